//! Stand-ins for /proc and /sys/fs/cgroup, so that the machine's own load does not matter.

use std::{fs, path::Path};

use cripace_node::signals::Roots;

#[derive(Clone)]
pub struct Kernel(pub Roots);

/// A reader sees the old text or the new, as it does in the kernel's files.
pub fn write(path: &Path, text: &str) {
    let draft = path.with_added_extension("draft");
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(&draft, text).unwrap();
    fs::rename(draft, path).unwrap();
}

impl Kernel {
    /// It has no files yet.
    pub fn new(folder: &Path) -> Self {
        Self(Roots { proc: folder.join("proc"), cgroup: folder.join("cgroup") })
    }

    pub fn proc(&self, name: &str, text: &str) {
        write(&self.0.proc.join(name), text);
    }

    pub fn cgroup(&self, name: &str, text: &str) {
        write(&self.0.cgroup.join(name), text);
    }

    /// Each CPU's busy and idle ticks.
    pub fn cpus(&self, ticks: &[(u64, u64)], runnable: usize) {
        let line = |(number, (busy, idle))| format!("cpu{number} {busy} 0 0 {idle} 0 0 0 0 0 0\n");
        let cpus: String = ticks.iter().copied().enumerate().map(line).collect();
        self.proc("stat", &format!("cpu  1 1 1 1 1 1 1 1 0 0\n{cpus}ctxt 9\nprocs_running {runnable}\n"));
    }

    /// The averages are nonsense, since they must not be used.
    pub fn stall(&self, resource: &str, micros: u64) {
        let line = |kind, total| format!("{kind} avg10=99.00 avg60=99.00 avg300=99.00 total={total}\n");
        self.proc(&format!("pressure/{resource}"), &(line("some", micros) + &line("full", 0)));
    }

    /// The CPU time of a cgroup v2.
    pub fn usage(&self, cgroup: &str, micros: u64) {
        self.cgroup(&format!("{cgroup}/cpu.stat"), &format!("usage_usec {micros}\nuser_usec 1\nsystem_usec 1\n"));
    }
}
