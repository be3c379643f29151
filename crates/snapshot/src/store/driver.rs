//! Carries out the requests of the protocol's machines. It decides nothing.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};

use super::Store;
use super::files::{self, Directory, MAX_FILE_BYTES};
use super::series::Series;
use crate::format::node::{self, Node};
use crate::handles::{Change, Failure, Versioned};
use crate::protocol::{
    Collect, Commit, Machine, Outcome, Read, Reply, Request, Seen, Trim, Version,
};
use crate::{Error, FormatError};

/// A handle, with the verified contents of its current file if it names one.
#[derive(Clone, Copy)]
pub(super) struct Stored<'a> {
    pub(super) node: &'a Node,
    pub(super) contents: &'a [u8],
    /// Those of the node's [rival](Node::rival), if it has one.
    pub(super) rival: &'a [u8],
}

impl Stored<'_> {
    /// Blames the file.
    pub(super) fn unreadable(&self, source: FormatError) -> Error {
        let place = self.node.target().map_or("a handle without a file", |target| target.url);
        Error::Unreadable { place: place.to_owned(), source }
    }
}

/// The next file of a series.
pub(super) struct Draft {
    pub(super) snapshot_id: i64,
    pub(super) contents: String,
}

/// Makes the next file from the latest one, or `None` if there is nothing to change.
type Merge<'a> = dyn FnMut(Option<Stored<'_>>) -> Result<Option<Draft>, Error> + Send + 'a;

/// Makes a shorter node from one of this many bytes, or `None` if there is nothing to change.
type Shorten<'a> = dyn FnMut(&Node, usize) -> Option<Node> + Send + 'a;

/// One operation on one series.
pub(super) struct Driver<'a> {
    store: &'a Store,
    series: &'a Series,
    directory: Directory,
    retries: Retries,
    merge: Option<&'a mut Merge<'a>>,
    shorten: Option<&'a mut Shorten<'a>>,
    min_age: Duration,
    /// A damaged handle must not stand in the way of its own removal.
    ignores_damage: bool,

    /// The handle as it was last read, raw and decoded, and its files.
    data: Option<Vec<u8>>,
    node: Option<Node>,
    contents: Vec<u8>,
    rival: Vec<u8>,
    /// The handle that the next swap installs.
    next: String,
    /// The error behind the last [`Reply::Failed`].
    file_error: Option<Error>,
}

impl<'a> Driver<'a> {
    pub(super) fn new(store: &'a Store, series: &'a Series) -> Result<Self, Error> {
        Ok(Self {
            store,
            series,
            directory: Directory::new(&store.files, &series.directory())?,
            retries: Retries::default(),
            merge: None,
            shorten: None,
            min_age: Duration::ZERO,
            ignores_damage: false,
            data: None,
            node: None,
            contents: Vec::new(),
            rival: Vec::new(),
            next: String::new(),
            file_error: None,
        })
    }

    pub(super) async fn read<T>(
        mut self,
        decode: impl FnOnce(Stored<'_>) -> Result<Option<T>, Error>,
    ) -> Result<Option<T>, Error> {
        self.run(&mut Read::new()).await?;
        let (contents, rival) = (&self.contents, &self.rival);
        self.node.as_ref().map_or(Ok(None), |node| decode(Stored { node, contents, rival }))
    }

    pub(super) async fn trim(mut self, shorten: &'a mut Shorten<'a>) -> Result<(), Error> {
        self.shorten = Some(shorten);
        self.run(&mut Trim::new()).await
    }

    pub(super) async fn commit(
        mut self,
        mut commit: Commit<String>,
        merge: &'a mut Merge<'a>,
    ) -> Result<(), Error> {
        self.merge = Some(merge);
        match self.run(&mut commit).await {
            Err(error) if commit.is_in_doubt() => {
                Err(Error::InDoubt { subject: self.series.to_string(), source: error.into() })
            }
            outcome => outcome,
        }
    }

    /// Gives the URLs of the garbage.
    pub(super) async fn collect(
        mut self,
        mut collect: Collect<String>,
        min_age: Duration,
    ) -> Result<Vec<String>, Error> {
        self.min_age = min_age;
        self.run(&mut collect).await?;
        Ok(collect.files().iter().map(|name| self.directory.url_of(name)).collect())
    }

    /// Tells whether there was a handle.
    pub(super) async fn remove(mut self) -> Result<bool, Error> {
        self.ignores_damage = true;
        let existed = self.store.versioned(self.series).await?.data.is_some();
        self.run(&mut Collect::everything()).await?;
        Ok(existed)
    }

    async fn run(&mut self, machine: &mut (impl Machine<String> + Send)) -> Result<(), Error> {
        let timeout = self.store.timeout;
        // Stopping at any point is no worse than a crash there.
        let outcome = tokio::time::timeout(timeout, self.run_to_end(machine)).await;
        outcome.unwrap_or_else(|_| Err(self.retries.timed_out(self.series, timeout)))
    }

    async fn run_to_end(
        &mut self,
        machine: &mut (impl Machine<String> + Send),
    ) -> Result<(), Error> {
        loop {
            let reply = match machine.request() {
                Request::ReadHandle => Reply::Handle(self.read_handle().await?),
                Request::ReadFile(_) => match self.read_files().await {
                    Ok(()) => Reply::Done,
                    Err(error) => self.file_failed(error),
                },
                Request::Shorten => self.shorten(),
                Request::WriteFile => self.write_file().await?,
                Request::ListFiles => Reply::Listed(self.directory.list(self.min_age).await?),
                Request::Swap(expected) => {
                    let next = self.next.clone();
                    self.write_handle(expected, Change::Set(next.as_bytes())).await?
                }
                Request::Bump(expected) => {
                    let data = self.data.take();
                    self.write_handle(expected, Change::Bump(data.as_deref())).await?
                }
                Request::Remove(expected) => self.write_handle(expected, Change::Remove).await?,
                Request::Delete(names) => {
                    self.directory.delete(names).await.map(|()| Reply::Done)?
                }
                Request::Discard(names) => {
                    self.store.delete_in_background(self.directory.clone(), names);
                    Reply::Done
                }
                Request::BackOff => {
                    self.retries.pause().await;
                    Reply::Done
                }
                Request::Finish(Outcome::Done) => return Ok(()),
                Request::Finish(Outcome::Dropped) => {
                    return Err(Error::Dropped { subject: self.series.to_string() });
                }
                Request::Finish(Outcome::Absent) => {
                    return Err(Error::Absent { subject: self.series.to_string() });
                }
                Request::Finish(Outcome::Failed) => {
                    return Err(self
                        .file_error
                        .take()
                        .expect("a machine fails only after a failed reply"));
                }
            };
            machine.advance(reply);
        }
    }

    async fn read_handle(&mut self) -> Result<Seen<String>, Error> {
        let (handles, key) = (&*self.store.handles, self.series.key());
        let Versioned { version, data } =
            self.retries.insist(self.store, || handles.read(&key)).await?;
        self.node = match data.as_deref().map(|json| self.store.decode(self.series, json)) {
            Some(Err(_)) if self.ignores_damage => None,
            node => node.transpose()?,
        };
        self.data = data;
        self.contents = Vec::new();
        Ok(Seen { version, handle: self.node.as_ref().map(Node::files) })
    }

    async fn read_files(&mut self) -> Result<(), Error> {
        let target = self.node.as_ref().and_then(Node::target);
        let target = target.expect("a machine reads only the file of the handle that it last read");
        self.contents = self.directory.read(target).await?;
        if let Some(rival) = self.node.as_ref().and_then(Node::rival) {
            self.rival = self.directory.read(rival).await?;
        }
        Ok(())
    }

    fn shorten(&mut self) -> Reply<String> {
        let shorten = self.shorten.as_mut().expect("only a trim shortens");
        let read = self.node.as_ref().zip(self.data.as_ref());
        let Some(shorter) = read.and_then(|(node, data)| shorten(node, data.len())) else {
            return Reply::Unchanged;
        };
        self.next = shorter.encode();
        Reply::Written(shorter.files())
    }

    async fn write_file(&mut self) -> Result<Reply<String>, Error> {
        let merge = self.merge.as_mut().expect("only a commit writes files");
        let old_contents = std::mem::take(&mut self.contents);
        let rival = &self.rival;
        let stored = self.node.as_ref().map(|node| Stored { node, contents: &old_contents, rival });
        let Some(Draft { snapshot_id, contents }) = merge(stored)? else {
            return Ok(Reply::Unchanged);
        };
        drop(old_contents);
        if contents.len() as u64 > MAX_FILE_BYTES {
            return Err(Error::Unwritable {
                subject: self.series.to_string(),
                source: files::too_large(),
            });
        }

        let name = files::fresh_name(snapshot_id);
        let (table_id, url) = (self.series.table_id(), self.directory.url_of(&name));
        let next = Node::after(self.node.as_ref(), table_id, snapshot_id, url, contents.as_bytes());
        self.next = next.encode();
        if self.next.len() > node::MAX_BYTES {
            let (subject, bytes) = (self.series.to_string(), self.next.len());
            return Err(Error::ListTooLong { subject, bytes, limit: node::MAX_BYTES });
        }
        let handle = next.files();
        Ok(match self.directory.write(&name, contents).await {
            Ok(()) => Reply::Written(handle),
            Err(error) => self.file_failed(error),
        })
    }

    fn file_failed(&mut self, error: Error) -> Reply<String> {
        self.file_error = Some(error);
        Reply::Failed
    }

    async fn write_handle(
        &mut self,
        expected: Version,
        change: Change<'_>,
    ) -> Result<Reply<String>, Error> {
        match self.store.handles.write(&self.series.key(), expected, change).await {
            Ok(true) => Ok(Reply::Done),
            Ok(false) => Ok(Reply::Conflict),
            Err(failure) => {
                self.retries.outlast(self.store, failure).await.map(|()| Reply::Unknown)
            }
        }
    }
}

/// The pauses of one operation, and the last failure that it waited out.
pub(super) struct Retries {
    pauses: ExponentialBackoff,
    last_error: Option<Error>,
}

impl Default for Retries {
    fn default() -> Self {
        let pauses = ExponentialBuilder::new()
            .with_min_delay(Duration::from_millis(2))
            .with_max_delay(Duration::from_millis(256))
            .with_jitter()
            .without_max_times();
        Self { pauses: pauses.build(), last_error: None }
    }
}

impl Retries {
    /// Repeats a call to the store of handles until it succeeds or fails for good.
    pub(super) async fn insist<T, F>(
        &mut self,
        store: &Store,
        call: impl Fn() -> F,
    ) -> Result<T, Error>
    where
        F: Future<Output = Result<T, Failure>>,
    {
        loop {
            match call().await {
                Ok(answer) => return Ok(answer),
                Err(failure) => self.outlast(store, failure).await?,
            }
        }
    }

    pub(super) fn timed_out(&mut self, subject: impl ToString, timeout: Duration) -> Error {
        Error::Timeout {
            subject: subject.to_string(),
            timeout,
            source: self.last_error.take().map(Box::new),
        }
    }

    async fn outlast(&mut self, store: &Store, failure: Failure) -> Result<(), Error> {
        if !failure.is_transient {
            return Err(failure.in_store(&*store.handles));
        }
        tracing::debug!(cause = %failure.cause, "trying {} again", store.handles);
        self.last_error = Some(failure.in_store(&*store.handles));
        self.pause().await;
        Ok(())
    }

    async fn pause(&mut self) {
        tokio::time::sleep(self.pauses.next().unwrap_or_default()).await;
    }
}
