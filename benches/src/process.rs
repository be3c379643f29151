//! A contender's process, and what it has cost so far.

use std::fs;
use std::process::{Child, ChildStdout, Command, Stdio};

use anyhow::Context;
use tempfile::TempDir;

/// The unit of the times in `/proc`, on every architecture that Linux still supports.
const TICKS_PER_SECOND: f64 = 100.0;

/// It runs in an empty folder, and is killed when this is dropped.
#[derive(Debug)]
pub(crate) struct Process {
    child: Child,
    folder: TempDir,
}

impl Process {
    pub(crate) fn start(mut command: Command) -> anyhow::Result<Self> {
        let folder = tempfile::tempdir()?;
        let log = fs::File::create(folder.path().join("log"))?;
        command.current_dir(&folder).stdin(Stdio::null()).stderr(log);
        let child = command.spawn().with_context(|| format!("cannot start {command:?}"))?;
        Ok(Self { child, folder })
    }

    #[cfg(feature = "kafka")]
    pub(crate) fn id(&self) -> u32 {
        self.child.id()
    }

    pub(crate) fn take_output(&mut self) -> Option<ChildStdout> {
        self.child.stdout.take()
    }

    pub(crate) fn log(&self) -> String {
        fs::read_to_string(self.folder.path().join("log")).unwrap_or_default()
    }

    pub(crate) fn ensure_running(&mut self) -> anyhow::Result<()> {
        match self.child.try_wait()? {
            Some(status) => anyhow::bail!("a contender ended with {status}:\n{}", self.log()),
            None => Ok(()),
        }
    }

    /// In user space and in the kernel, over all its threads.
    pub(crate) fn cpu_seconds(&mut self) -> anyhow::Result<f64> {
        let stat = self.read("stat")?;
        let (_, fields) = stat.rsplit_once(") ").context("an unknown kind of stat file")?;
        let ticks = fields.split(' ').skip(11).take(2).map(str::parse::<f64>);
        Ok(ticks.sum::<Result<f64, _>>()? / TICKS_PER_SECOND)
    }

    /// The most that was ever resident.
    pub(crate) fn peak_mib(&mut self) -> anyhow::Result<f64> {
        let status = self.read("status")?;
        let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"));
        Ok(line.context("an unknown kind of status file")?.trim().parse::<f64>()? / 1024.0)
    }

    fn read(&mut self, file: &str) -> anyhow::Result<String> {
        self.ensure_running()?;
        Ok(fs::read_to_string(format!("/proc/{}/{file}", self.child.id()))?)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
