//! The `braidstream` program. It holds flags and output only: whatever it can do, a library can.

#[cfg(feature = "acid")]
mod acid;
#[cfg(feature = "acid")]
mod columns;
mod confirm;
mod consumer;
mod demo;
mod doctor;
mod emulator;
mod environment;
#[cfg(feature = "snapshot")]
mod handles;
mod import_beam;
#[cfg(feature = "kafka")]
mod kafka;
mod keyspace;
mod list;
mod logging;
mod metrics;
mod remedy;
mod reset;
mod rewind;
#[cfg(feature = "snapshot")]
mod savepoint;
#[cfg(feature = "acid")]
mod size;
#[cfg(feature = "snapshot")]
mod snapshot;
mod source;
mod status;
mod stop;
mod store;
mod tail;
mod time;
#[cfg(feature = "tree")]
mod tree;
#[cfg(feature = "acid")]
mod verify;

use std::io::Write;
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

/// Move changes between data systems without losing one.
#[derive(Debug, Parser)]
#[command(name = "braidstream", version)]
#[command(after_help = "Examples:
  braidstream demo
  braidstream tail --project shop --instance main --table orders
  braidstream status --name orders")]
struct Program {
    #[command(flatten)]
    logging: logging::Flags,
    #[command(subcommand)]
    command: Command,
}

#[derive(Debug, Subcommand)]
enum Command {
    /// Watch a consumer survive splits, merges and a crash. Needs no account.
    Demo(demo::Flags),
    /// Follow a Bigtable change stream, as JSON lines or into a sink.
    Tail(Box<tail::Flags>),
    /// Check that a tail with these flags would work, and change nothing.
    Doctor(Box<doctor::Flags>),
    /// Show the consumers of a store, and their lag.
    List(list::Flags),
    /// Show a consumer's partitions, owners, lag, parked shares and gaps.
    Status(status::Flags),
    /// Compare a replica or a lake table with Bigtable, and mend what differs.
    #[cfg(feature = "acid")]
    Verify(Box<verify::Flags>),
    /// Move a stopped consumer back or forward to a time.
    Rewind(rewind::Flags),
    /// Remove a consumer with all its positions.
    Reset(reset::Flags),
    /// Prepare the database that holds consumers.
    #[command(
        subcommand,
        after_help = "Example:\n  braidstream store init --store sqlite:orders.db"
    )]
    Store(store::Action),
    /// Start a consumer where a stopped Beam pipeline left off.
    ImportBeam(import_beam::Flags),
    /// Save a consumer's positions, and start new consumers from them.
    #[cfg(feature = "snapshot")]
    Savepoint(savepoint::Flags),
    /// Add change streams to Google's Bigtable emulator.
    Emulator(emulator::Flags),
    /// Keep tables' lake snapshots in files, behind small handles.
    #[cfg(feature = "snapshot")]
    Snapshot(snapshot::Snapshot),
    /// Check, edit and sync trees that live in lft and rgt columns.
    #[cfg(feature = "tree")]
    Tree(tree::Tree),
    /// Create, change and read Hive ACID tables.
    #[cfg(feature = "acid")]
    Acid(acid::Command),
    /// Print a shell's completion script.
    #[command(after_help = "Example:\n  source <(braidstream completions bash)")]
    Completions {
        /// The shell.
        shell: clap_complete::Shell,
    },
}

impl Command {
    async fn run(self) -> anyhow::Result<ExitCode> {
        match self {
            Self::Demo(command) => command.run().await,
            Self::Tail(command) => command.run().await,
            Self::Status(command) => command.run().await,
            #[cfg(feature = "acid")]
            Self::Verify(command) => command.run().await,
            Self::Doctor(command) => command.run().await,
            Self::List(command) => command.run().await,
            Self::Rewind(command) => command.run().await,
            Self::Reset(command) => command.run().await,
            Self::Store(command) => command.run().await,
            Self::ImportBeam(command) => command.run().await,
            #[cfg(feature = "snapshot")]
            Self::Savepoint(command) => command.run().await,
            Self::Emulator(command) => command.run().await,
            #[cfg(feature = "snapshot")]
            Self::Snapshot(command) => command.run().await,
            #[cfg(feature = "tree")]
            Self::Tree(command) => command.run().await,
            #[cfg(feature = "acid")]
            Self::Acid(command) => command.run().await,
            Self::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Program::command(), "braidstream", &mut script);
                std::io::stdout().write_all(&script)?;
                Ok(ExitCode::SUCCESS)
            }
        }
    }
}

fn main() -> ExitCode {
    let matches = environment::name_variables(Program::command()).get_matches();
    let program = Program::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    program.logging.install();
    // The first choice holds, and a bucket's client would make another.
    braidstream_credentials::choose_ciphers();
    run(program.command).unwrap_or_else(|error| {
        if is_closed_pipe(&error) {
            return ExitCode::SUCCESS;
        }
        tracing::error!("{}", remedy::explain(&error));
        ExitCode::FAILURE
    })
}

fn run(command: Command) -> anyhow::Result<ExitCode> {
    let mut runtime = match command {
        // Passing changes between cores costs more than reading them. More workers use more cores.
        Command::Tail(ref tail) if !tail.may_block_a_task() => {
            tokio::runtime::Builder::new_current_thread()
        }
        _ => tokio::runtime::Builder::new_multi_thread(),
    };
    let runtime = runtime.enable_all().build()?;
    let outcome = runtime.block_on(command.run());
    // A thread may be stuck in a write to a full pipe or a read of the terminal.
    runtime.shutdown_background();
    outcome
}

/// Only a bare I/O error counts: one that a library wrapped came from a socket, not from our output.
fn is_closed_pipe(error: &anyhow::Error) -> bool {
    let closed = |error: &std::io::Error| error.kind() == std::io::ErrorKind::BrokenPipe;
    error.chain().count() == 1 && error.downcast_ref().is_some_and(closed)
}
