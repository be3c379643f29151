//! The programs that are measured, and how each is started.

use std::process::{Command, Stdio};
use std::time::Duration;

use crate::destination::Destination;
use crate::replay::Replay;
use crate::settings::setting;
use crate::ticker::CHANGES_PER_TICK;

pub(crate) const WARM_UP: Duration = Duration::from_secs(2);
pub(crate) const JVM_WARM_UP: Duration = Duration::from_secs(20);

/// The heap's limit would also be that of the network's buffers, which need more.
const SMALL_HEAP: &[&str] = &["-Xmx64m", "-XX:MaxDirectMemorySize=1g"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Contender {
    Tail(Output),
    TailWithoutTls,
    TailTo(Destination),
    Bare(Destination),
    Released,
    Library,
    Tonic,
    Java,
    JavaSmallHeap,
    Beam,
    Python,
    PythonTouching,
    PythonJson,
    Package,
    PackageArrow,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Output {
    Null,
    Pipe,
}

impl Contender {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Tail(Output::Null) => "`tail` to /dev/null",
            Self::Tail(Output::Pipe) => "`tail` into a pipe",
            Self::TailWithoutTls => "`tail` without TLS",
            Self::TailTo(_) => "`tail`",
            Self::Bare(_) => "The bare client",
            Self::Released => "The latest release's `tail`",
            Self::Library => "The library, with a sink that only counts",
            Self::Tonic => "tonic, only decoding",
            Self::Java => "Java client, only receiving",
            Self::JavaSmallHeap => "Java client, with `-Xmx64m`",
            Self::Beam => "Beam, direct runner",
            Self::Python => "Python client, only receiving",
            Self::PythonTouching => "Python client, touching each key and value",
            Self::PythonJson => "Python client, JSON lines into a pipe",
            Self::Package => "Our Python package, touching each key and value",
            Self::PackageArrow => "Our Python package, through Arrow",
        }
    }

    /// How long it reads before it is measured.
    pub(crate) fn warm_up(self) -> Duration {
        if matches!(self, Self::Java | Self::JavaSmallHeap | Self::Beam) {
            JVM_WARM_UP
        } else {
            WARM_UP
        }
    }

    /// How many changes one line of its output stands for.
    pub(crate) fn changes_per_line(self) -> u64 {
        if matches!(self, Self::Tail(_) | Self::PythonJson) { 1 } else { CHANGES_PER_TICK }
    }

    /// The command that reads this server.
    pub(crate) fn command(self, server: &Replay) -> anyhow::Result<Command> {
        let mut command = self.command_at(&server.url())?;
        server.admit(&mut command);
        Ok(command)
    }

    /// The peers take only its port, and always use TLS.
    pub(crate) fn command_at(self, endpoint: &str) -> anyhow::Result<Command> {
        let port = endpoint.rsplit(':').next().unwrap_or_default();
        let this = std::env::current_exe()?;
        let mut command = Command::new(match self {
            Self::Tail(_) | Self::TailWithoutTls | Self::TailTo(_) => {
                this.with_file_name("braidstream")
            }
            Self::Released => setting("RELEASED")?.into(),
            Self::Library | Self::Tonic | Self::Bare(_) => this,
            Self::Java | Self::JavaSmallHeap | Self::Beam => "java".into(),
            Self::Python | Self::PythonTouching | Self::PythonJson => setting("PYTHON")?.into(),
            Self::Package | Self::PackageArrow => setting("PACKAGE_PYTHON")?.into(),
        });
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/peers/stream/receive.py");
        let package = concat!(env!("CARGO_MANIFEST_DIR"), "/peers/stream/package.py");
        let tail = ["tail", "--project=p", "--instance=i", "--table=t", "--endpoint", endpoint];
        match self {
            Self::Tail(_) | Self::TailWithoutTls | Self::Released => command.args(tail),
            Self::TailTo(to) => command.args(tail).arg("--store=sqlite:store.db").args(to.flags()?),
            Self::Bare(to) => command.args(["--bare", &to.address()?]),
            Self::Library => command.args(["--library", endpoint]),
            Self::Tonic => command.args(["--tonic", endpoint]),
            Self::Java | Self::JavaSmallHeap => command
                .args(if self == Self::JavaSmallHeap { SMALL_HEAP } else { &[] })
                .args(["-cp", &setting("JAVA_CLASSPATH")?, "Receive", port]),
            Self::Beam => command
                .args(["-cp", &setting("BEAM_CLASSPATH")?])
                .args(["org.apache.beam.sdk.io.gcp.bigtable.Count", port])
                .arg(setting("CBTEMULATOR_PORT")?),
            Self::Python => command.args([script, port]),
            Self::PythonTouching => command.args([script, port, "--touch"]),
            Self::PythonJson => command.args([script, port, "--json"]),
            Self::Package => command.args([package, endpoint]),
            Self::PackageArrow => command.args([package, endpoint, "--arrow"]),
        };
        let is_silent = matches!(
            self,
            Self::Tail(Output::Null) | Self::TailWithoutTls | Self::TailTo(_) | Self::Released
        );
        command.stdout(if is_silent { Stdio::null() } else { Stdio::piped() });
        Ok(command)
    }
}
