//! JSON lines on standard output or in a file, which several workers may share.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek, SeekFrom, Write};
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use super::JsonEncoder;
use crate::{Batch, Sink, SinkError};

/// The most that Linux writes to a pipe in one piece.
const ATOMIC_PIPE_WRITE: usize = 4096;
/// A line that another worker is writing at this moment is complete well within this time.
const LONGEST_WRITE: Duration = Duration::from_millis(50);
/// The buffer is kept between batches, unless one huge change has made it larger than this.
const KEPT_BUFFER: usize = 4 << 20;

/// Writes changes as JSON lines.
///
/// A batch is acknowledged once it is written, and in a file, synced. Every write holds whole
/// lines. A kill can still cut one, so an unterminated last line is ended before the next write;
/// its change was not acknowledged, and comes again. Readers should skip a line that is not JSON.
#[derive(Debug)]
pub struct JsonLines {
    destination: String,
    encoder: JsonEncoder,
    buffer: Vec<u8>,
    writer: Arc<Mutex<Writer>>,
}

#[derive(Debug)]
struct Writer {
    output: File,
    kind: Kind,
}

#[derive(Debug)]
enum Kind {
    /// With a second handle for reading, where the system gives one.
    File(Option<File>),
    Pipe,
    Device,
}

impl JsonLines {
    /// Writes to standard output. Nothing else in the process should.
    pub fn stdout(encoder: JsonEncoder) -> io::Result<Self> {
        #[cfg(unix)]
        let handle = std::os::fd::AsFd::as_fd(&io::stdout()).try_clone_to_owned()?;
        #[cfg(windows)]
        let handle =
            std::os::windows::io::AsHandle::as_handle(&io::stdout()).try_clone_to_owned()?;
        Self::new("stdout".to_owned(), handle.into(), Path::new("/proc/self/fd/1"), encoder)
    }

    /// Appends to the file at `path`, and creates it if need be.
    pub fn append(path: impl AsRef<Path>, encoder: JsonEncoder) -> io::Result<Self> {
        let path = std::path::absolute(path)?;
        let output = File::options().append(true).create(true).open(&path)?;
        // A new file is durable only once its folder is. Not every system can open a folder.
        if let Some(Ok(folder)) = path.parent().filter(|_| path.is_file()).map(File::open) {
            folder.sync_all()?;
        }
        Self::new(format!("file:{}", path.display()), output, &path, encoder)
    }

    fn new(place: String, mut output: File, path: &Path, encoder: JsonEncoder) -> io::Result<Self> {
        let metadata = output.metadata()?;
        let kind = if metadata.is_file() {
            let mut reader = File::open(path).ok();
            match &mut reader {
                Some(reader) => drop(end_last_line(&mut output, reader)?),
                // An empty line does less harm than two lines run together.
                None if metadata.len() > 0 => output.write_all(b"\n")?,
                None => {}
            }
            Kind::File(reader)
        } else if is_pipe(&metadata) {
            Kind::Pipe
        } else {
            Kind::Device
        };
        let destination = encoder.destination(&place);
        let writer = Arc::new(Mutex::new(Writer { output, kind }));
        Ok(Self { destination, encoder, buffer: Vec::new(), writer })
    }

    /// Like [`Sink::write`], for lines that are encoded already. It gives them back.
    pub(super) async fn write_lines<L>(&self, lines: L) -> io::Result<L>
    where
        L: AsRef<[u8]> + Send + 'static,
    {
        self.write_after(|| Ok(()), lines).await
    }

    async fn write_after<L, E>(
        &self,
        check: impl FnOnce() -> Result<(), E> + Send + 'static,
        lines: L,
    ) -> Result<L, E>
    where
        L: AsRef<[u8]> + Send + 'static,
        E: From<io::Error> + Send + 'static,
    {
        let writer = self.writer.clone();
        let write = move || {
            let mut writer = writer.lock().unwrap_or_else(PoisonError::into_inner);
            check()?;
            Ok(writer.put(lines.as_ref()).map(|()| lines)?)
        };
        tokio::task::spawn_blocking(write).await.map_err(io::Error::from)?
    }
}

impl Sink for JsonLines {
    async fn write(&mut self, batch: Batch) -> Result<(), SinkError> {
        // Only the write leaves this thread, whose caches and allocator already know the changes.
        let mut lines = std::mem::take(&mut self.buffer);
        let lease = batch.lease().clone();
        self.encoder.encode_batch(batch, &mut lines)?;
        // As late as it can be, since a file cannot refuse the lines of a deposed worker.
        self.buffer = self.write_after(move || Ok::<_, SinkError>(lease.check()?), lines).await?;
        self.buffer.clear();
        self.buffer.shrink_to(KEPT_BUFFER);
        Ok(())
    }

    fn destination(&self) -> String {
        self.destination.clone()
    }
}

impl Writer {
    fn put(&mut self, lines: &[u8]) -> io::Result<()> {
        let Self { output, kind } = self;
        match kind {
            Kind::File(Some(reader)) => append(output, reader, lines)?,
            Kind::File(None) | Kind::Device => write_patiently(output, lines)?,
            Kind::Pipe => pieces(lines).try_for_each(|piece| write_patiently(output, piece))?,
        }
        if matches!(kind, Kind::File(_)) {
            output.sync_data()?;
        }
        Ok(())
    }
}

/// Appends `lines`, and again if they landed on the end of a line that a kill cut just then.
fn append(output: &mut File, reader: &mut File, lines: &[u8]) -> io::Result<()> {
    let first_line = lines.split_inclusive(|byte| *byte == b'\n').next().unwrap_or_default();
    loop {
        let before = end_last_line(output, reader)?;
        output.write_all(lines)?;
        let by_others = reader.metadata()?.len().saturating_sub(before + lines.len() as u64);
        if by_others == 0 {
            return Ok(());
        }
        let mut since = Vec::new();
        reader.seek(SeekFrom::Start(before))?;
        reader.take(by_others + first_line.len() as u64).read_to_end(&mut since)?;
        if since.split_inclusive(|byte| *byte == b'\n').any(|line| line == first_line) {
            return Ok(());
        }
    }
}

/// Makes sure that the file is empty or ends in a newline, and gives its length then.
///
/// No lock tells a cut line from one that is being written, because a paused worker would keep
/// it. A line is cut if the file stays as it is for a moment.
fn end_last_line(output: &mut File, reader: &mut File) -> io::Result<u64> {
    let mut unterminated_at = None;
    loop {
        let length = reader.metadata()?.len();
        let mut last = [b'\n'];
        reader.seek(SeekFrom::Start(length.saturating_sub(1)))?;
        if length == 0 || reader.read(&mut last)? == 0 || last == [b'\n'] {
            return Ok(length);
        }
        if unterminated_at.replace(length) == Some(length) {
            output.write_all(b"\n")?;
            return Ok(length + 1);
        }
        std::thread::sleep(LONGEST_WRITE);
    }
}

/// Whole lines, as many at a time as a pipe takes in one piece, or else one.
fn pieces(mut lines: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let is_newline = |byte: &u8| *byte == b'\n';
        let fitting = lines[..lines.len().min(ATOMIC_PIPE_WRITE)].iter().rposition(is_newline);
        lines.split_off(..=fitting.or_else(|| lines.iter().position(is_newline))?)
    })
}

/// Like `write_all`, also where the parent process has left the descriptor non-blocking.
fn write_patiently(output: &mut File, mut bytes: &[u8]) -> io::Result<()> {
    while !bytes.is_empty() {
        match output.write(bytes) {
            Ok(0) => return Err(ErrorKind::WriteZero.into()),
            Ok(written) => bytes = &bytes[written..],
            Err(error)
                if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) =>
            {
                std::thread::sleep(Duration::from_millis(1));
            }
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

#[cfg(unix)]
fn is_pipe(metadata: &std::fs::Metadata) -> bool {
    std::os::unix::fs::FileTypeExt::is_fifo(&metadata.file_type())
}

#[cfg(not(unix))]
fn is_pipe(_: &std::fs::Metadata) -> bool {
    false
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Change, Generation, KeyRange, Partition, Timestamp};

    #[tokio::test]
    async fn a_cut_line_is_ended_at_the_start_and_before_every_write() {
        let mut file = tempfile::NamedTempFile::new().unwrap();
        file.write_all(b"{\"cut").unwrap();
        let mut sink = JsonLines::append(file.path(), JsonEncoder::default()).unwrap();
        assert_eq!(std::fs::read_to_string(&file).unwrap(), "{\"cut\n");

        File::options().append(true).open(&file).unwrap().write_all(b"{\"also cut").unwrap();
        let mut batch = Batch::default();
        let partition = Partition { range: KeyRange::ALL, generation: Generation(1) };
        batch.push(partition, vec![Change::new("key", Timestamp::default(), Vec::new())]);
        sink.write(batch).await.unwrap();

        let text = std::fs::read_to_string(&file).unwrap();
        let lines: Vec<_> = text.lines().collect();
        assert_eq!((&lines[..2], lines.len()), (&["{\"cut", "{\"also cut"][..], 3));
        assert!(lines[2].starts_with("{\"row_key\":\"key\""), "{text}");
    }

    #[test]
    fn a_pipe_gets_whole_lines_in_atomic_pieces() {
        let line = |length: usize| "x".repeat(length - 1) + "\n";
        let text = [2000, 2096, 1, 9000, 10].map(line).concat();
        let lengths: Vec<_> = pieces(text.as_bytes()).map(<[u8]>::len).collect();
        assert_eq!(lengths, [4096, 1, 9000, 10]);
    }
}
