//! One pod's cgroup, on v1 or v2, named by the cgroupfs or the systemd driver.

use std::{
    fs::{self, File},
    io::Read,
    path::{Component, Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use super::Roots;
use crate::pacer::PodSpec;

/// Where CPU time is accounted under the cgroup root: v2, then v1.
pub(super) const MOUNTS: [&str; 3] = ["", "cpuacct", "cpu,cpuacct"];
/// Threads looked at in one pod, which bounds the cost of a sample.
const MAX_THREADS: usize = 256;

pub(super) struct PodCgroup {
    pod: Arc<PodSpec>,
    /// The folder and its last reading.
    found: Option<(PathBuf, Duration)>,
}

impl PodCgroup {
    pub fn new(pod: Arc<PodSpec>, roots: &Roots) -> Self {
        Self { found: find(&pod, roots), pod }
    }

    /// CPU time since the last call. A cgroup that is missing is looked for again each time.
    pub fn used(&mut self, roots: &Roots) -> Option<Duration> {
        if let Some((folder, last)) = &mut self.found
            && let Some(total) = cpu_time(folder)
        {
            return Some(total.saturating_sub(std::mem::replace(last, total)));
        }
        self.found = find(&self.pod, roots);
        None
    }

    /// Whether any thread is runnable, and whether any waits for the disk.
    pub fn threads(&self, roots: &Roots) -> (bool, bool) {
        let Some((folder, _)) = &self.found else { return (false, false) };
        let children = fs::read_dir(folder).into_iter().flatten().flatten();
        let containers = children.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
        let lists: Vec<String> = containers
            .filter_map(|entry| ["cgroup.threads", "tasks"].iter().find_map(|it| read(&entry.path().join(it))))
            .collect();
        let threads = lists.iter().flat_map(|list| list.lines()).take(MAX_THREADS);
        let states: Vec<char> = threads.filter_map(|id| state(&roots.proc.join(id).join("task").join(id))).collect();
        (states.contains(&'R'), states.contains(&'D'))
    }
}

/// The kernel's files claim to be empty, so `fs::read_to_string` would begin with reads of 32 bytes.
pub(super) fn read(path: &Path) -> Option<String> {
    let mut text = String::with_capacity(4096);
    File::open(path).and_then(|file| file.take(u64::MAX).read_to_string(&mut text)).ok().map(|_| text)
}

/// The state follows the thread's name, which may hold any byte, brackets too.
fn state(thread: &Path) -> Option<char> {
    let stat = fs::read(thread.join("stat")).ok()?;
    stat.rsplit(|byte| *byte == b')').next()?.get(1).copied().map(char::from)
}

pub(super) fn cpu_time(folder: &Path) -> Option<Duration> {
    if let Some(nanos) = read(&folder.join("cpuacct.usage")) {
        return nanos.trim().parse().ok().map(Duration::from_nanos);
    }
    let stat = read(&folder.join("cpu.stat"))?;
    stat.lines().find_map(|line| line.strip_prefix("usage_usec ")?.parse().ok()).map(Duration::from_micros)
}

fn find(pod: &PodSpec, roots: &Roots) -> Option<(PathBuf, Duration)> {
    let paths = if pod.cgroup.is_empty() { usual_places(&pod.uid) } else { vec![expand(&pod.cgroup)] };
    let inside = |path: &&PathBuf| path.components().all(|part| matches!(part, Component::Normal(_)));
    let mut folders = paths.iter().filter(inside).flat_map(|path| MOUNTS.map(|it| roots.cgroup.join(it).join(path)));
    folders.find_map(|folder| cpu_time(&folder).map(|total| (folder, total)))
}

/// A slice's name alone stands for its whole path: `a-b.slice` is in `a.slice`.
fn expand(parent: &str) -> PathBuf {
    match parent.strip_suffix(".slice").filter(|name| !name.contains('/')) {
        Some(name) => {
            let ancestors = name.match_indices('-').filter_map(|(end, _)| name.get(..end));
            ancestors.chain([name]).map(|name| format!("{name}.slice")).collect()
        }
        None => parent.trim_start_matches('/').into(),
    }
}

/// For a pod whose create came before cripace started: each QoS class, under each driver.
fn usual_places(uid: &str) -> Vec<PathBuf> {
    let places = ["kubepods", "kubepods/burstable", "kubepods/besteffort"].map(|class| {
        let slice = format!("{}-pod{}.slice", class.replace('/', "-"), uid.replace('-', "_"));
        [expand(&slice), format!("{class}/pod{uid}").into()]
    });
    places.concat()
}
