//! Stops one of the node's programs, and starts it again as it was.

use std::{fs::File, process::Command};

use anyhow::{Context, Result, ensure};
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use procfs::process::all_processes;

use crate::driver::{node, secs, wait_for};

/// The program is started again when this is dropped, so that a test that fails leaves a whole node to the next.
pub struct Stopped {
    pub command: Vec<String>,
    log: File,
}

/// Sends `signal` to the program called `name`, waits for its end, and returns its command line.
pub fn end(name: &str, signal: Signal) -> Result<Vec<String>> {
    // Only in the lab's namespace is every process one of the lab's own.
    ensure!(node::is_here(), "this runs only on the lab's node");
    let mut commands = all_processes()?.flatten().filter_map(|process| Some((process.cmdline().ok()?, process)));
    let (command, process) = commands
        .find(|(command, _)| command.first().is_some_and(|first| first == name))
        .with_context(|| format!("{name} is not running"))?;
    let pid = Pid::from_raw(process.pid);
    kill(pid, signal)?;
    wait_for(&format!("{name} to end"), secs(30), || Ok(kill(pid, None).is_err()))?;
    Ok(command)
}

/// `log` is the program's file among the node's logs.
pub fn stop(name: &str, log: &str, signal: Signal) -> Result<Stopped> {
    let log = File::options().append(true).open(node::folder()?.join("log").join(log))?;
    Ok(Stopped { command: end(name, signal)?, log })
}

impl Drop for Stopped {
    fn drop(&mut self) {
        let start = || {
            let mut setsid = Command::new("setsid");
            setsid.arg("--fork").args(&self.command).stdout(self.log.try_clone()?).stderr(self.log.try_clone()?);
            setsid.status()
        };
        if let Err(error) = start() {
            eprintln!("cannot start {:?} again: {error}", self.command);
        }
    }
}
