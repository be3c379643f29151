//! Standard output, where changes go without `--to`.

use std::io::IsTerminal;

use anyhow::Context;
use braidstream::sinks::{JsonEncoder, JsonLines};

use super::{Kind, Tail};
use crate::tail::examine::Unopened;

pub(in crate::tail) const KIND: Kind = Kind {
    schemes: &[],
    form: "",
    repeats: Some("standard output cannot take back a line that was written before a crash"),
    serial: Some("standard output has one end"),
    refuses: false,
};

pub(in crate::tail) async fn run(
    tail: Tail<'_, impl Future>,
    encoder: JsonEncoder,
) -> anyhow::Result<()> {
    if tail.is_examined() {
        return tail.run(Unopened::writable("stdout", &encoder)).await;
    }
    let sink = JsonLines::stdout(encoder).context("cannot write to standard output")?;
    let Tail { flags, builder, stop } = tail;
    // A stop waits for the batch under way, and a pipe's reader may be as slow as a shell loop.
    let is_slow = std::io::stdout().is_terminal() || is_pipe_or_socket();
    let builder = if is_slow { builder.batch_bytes(32 << 10) } else { builder };
    let stop = async {
        tokio::select! {
            _ = stop => {}
            () = stdout_closed() => {}
        }
    };
    Tail { flags, builder, stop }.run(sink).await
}

fn is_pipe_or_socket() -> bool {
    #[cfg(unix)]
    if let Ok(kind) = std::fs::metadata("/dev/stdout").map(|stdout| stdout.file_type()) {
        use std::os::unix::fs::FileTypeExt;
        return kind.is_fifo() || kind.is_socket();
    }
    false
}

/// Resolves when the reader of a pipe has gone, so that `tail | head` ends on an idle table too.
async fn stdout_closed() {
    #[cfg(target_os = "linux")]
    {
        use std::os::fd::AsFd;

        use tokio::net::unix::pipe::Sender;

        // Unchecked leaves the descriptor blocking. Files cannot be watched, and need not be.
        let stdout = std::io::stdout().as_fd().try_clone_to_owned();
        if let Ok(stdout) = stdout.and_then(Sender::from_owned_fd_unchecked)
            && stdout.ready(tokio::io::Interest::ERROR).await.is_ok()
        {
            return;
        }
    }
    std::future::pending().await
}
