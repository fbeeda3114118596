//! A container's process: this binary again, which computes for a fixed amount of CPU time and is then Ready.

use std::{
    env::current_exe,
    hint::black_box,
    io::{self, Write},
    process::Stdio,
    thread,
    time::Duration,
};

use anyhow::{Result, bail};
use nix::time::ClockId;
use tokio::{
    io::AsyncReadExt,
    process::{Child, Command},
    sync::oneshot,
};

/// Like a JVM, which compiles on one thread while it loads classes on another.
pub(super) const THREADS: usize = 2;

pub(super) struct Process {
    child: Child,
    ready: oneshot::Receiver<()>,
}

impl Process {
    pub fn spawn(work: Duration) -> io::Result<Self> {
        let mut command = Command::new(current_exe()?);
        command.args(["demo", "--compute", &work.as_millis().to_string()]);
        Self::of(&mut command)
    }

    fn of(command: &mut Command) -> io::Result<Self> {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let mut output = child.stdout.take().ok_or(io::ErrorKind::NotConnected)?;
        let (announce, ready) = oneshot::channel();
        tokio::spawn(async move { output.read_u8().await.map(|_| announce.send(())) });
        Ok(Self { child, ready })
    }

    pub fn id(&self) -> Option<u32> {
        self.child.id()
    }

    /// Fails if the process has exited, which would otherwise pass for starvation. One that a signal killed is only not
    /// Ready, since Ctrl-C reaches it too.
    pub fn is_ready(&mut self) -> Result<bool> {
        if let Some(code) = self.child.try_wait()?.and_then(|status| status.code()) {
            bail!("a pod's process exited with status {code}: the demo must be able to run its own binary again");
        }
        Ok(!self.ready.is_empty())
    }

    pub async fn kill(mut self) -> io::Result<()> {
        self.child.kill().await
    }
}

/// The process's own side. It lives until its input closes, which the kernel sees to however the demo ends.
pub fn compute(work: Duration) -> io::Result<()> {
    thread::Builder::new().spawn(move || {
        thread::scope(|scope| {
            for _ in 1..THREADS {
                scope.spawn(|| spin(work));
            }
            spin(work)
        })?;
        writeln!(io::stdout(), "ready")
    })?;
    io::copy(&mut io::stdin(), &mut io::sink()).map(drop)
}

/// Burns so much CPU time. Counting that, and not steps, makes the work the same on every processor and in a debug
/// build.
fn spin(work: Duration) -> io::Result<()> {
    while Duration::from(ClockId::CLOCK_PROCESS_CPUTIME_ID.now()?) < work {
        black_box((0..50_000).map(black_box).fold(0, u64::wrapping_add));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn ended(script: &str) -> Process {
        let mut process = Process::of(Command::new("sh").args(["-c", script])).unwrap();
        process.child.wait().await.unwrap();
        process
    }

    #[tokio::test]
    async fn a_process_that_exits_is_an_error_and_not_a_slow_pod() {
        let error = ended("exit 127").await.is_ready().unwrap_err();
        assert!(error.to_string().contains("exited with status 127"), "{error}");
    }

    #[tokio::test]
    async fn a_process_that_a_signal_killed_is_only_not_ready() {
        assert!(!ended("kill -KILL $$").await.is_ready().unwrap());
    }
}
