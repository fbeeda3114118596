//! What the node's systemd says and does, through its own `systemctl`.

use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use super::Node;

/// The properties of one unit, as `systemctl show` prints them.
#[derive(Default)]
pub struct Unit(pub String);

impl Unit {
    pub fn all(&self, property: &str) -> impl Iterator<Item = &str> {
        self.0.lines().filter_map(move |line| line.strip_prefix(property)?.strip_prefix('='))
    }

    pub fn get(&self, property: &str) -> &str {
        self.all(property).next().unwrap_or_default()
    }

    pub fn is_active(&self) -> bool {
        self.get("ActiveState") == "active"
    }

    /// Stopped on purpose, or never started. A unit that crashed is not.
    pub fn is_stopped(&self) -> bool {
        matches!(self.get("ActiveState"), "inactive" | "")
    }

    /// The unit's own file and its drop-ins, in the order in which they apply.
    pub fn files(&self) -> impl Iterator<Item = &str> {
        self.get("FragmentPath").split_whitespace().chain(self.get("DropInPaths").split_whitespace())
    }

    pub fn pid(&self) -> Option<u32> {
        self.get("MainPID").parse().ok().filter(|pid| *pid != 0)
    }
}

impl Node {
    /// It does not while an image is being built.
    pub fn runs_systemd(&self) -> bool {
        self.has("/run/systemd/system")
    }

    pub fn systemctl(&self, arguments: &[&str]) -> Result<String> {
        // Not through PATH, which in a pod is the image's.
        let program = ["/usr/bin/systemctl", "/bin/systemctl"].into_iter().find(|path| self.has(path));
        let mut command = Command::new(self.path(program.context("this node has no systemctl")?));
        let output = command.args(arguments).stdin(Stdio::null()).output().context("cannot run systemctl")?;
        let complaint = String::from_utf8_lossy(&output.stderr);
        let complaint = complaint.lines().next().unwrap_or_default();
        ensure!(output.status.success(), "`systemctl {}` failed: {complaint}", arguments.join(" "));
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    }

    pub fn unit(&self, name: &str) -> Result<Unit> {
        const PROPERTIES: &str = "--property=LoadState,ActiveState,MainPID,NRestarts,NeedDaemonReload,\
                                  ExecStart,Environment,EnvironmentFiles,FragmentPath,DropInPaths";
        if self.runs_systemd() { self.systemctl(&["show", PROPERTIES, name]).map(Unit) } else { Ok(Unit::default()) }
    }

    /// This does nothing while a container holds a GPU. systemd then reads the changed units at the next boot.
    pub fn reload_units(&self) -> Result<()> {
        if self.runs_systemd() && !self.has_gpu_in_use() {
            self.systemctl(&["daemon-reload"]).map(drop)
        } else {
            Ok(())
        }
    }
}
