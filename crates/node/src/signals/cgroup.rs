//! Where pods' cgroups are: on v1 or v2, named by the cgroupfs or the systemd driver.

use std::{
    fs::{self, File},
    io::Read,
    path::{Component, Path, PathBuf},
    time::Duration,
};

use cripace_core::pacer::PodSpec;

use super::roots::Roots;

/// Where CPU time is accounted under the cgroup root: v2, then v1.
pub(super) const MOUNTS: [&str; 3] = ["", "cpuacct", "cpu,cpuacct"];
/// The cgroup that holds every pod, as the cgroupfs driver names it: as a rule, and under kind.
const POD_PARENTS: [&str; 2] = ["kubepods", "kubelet/kubepods"];
/// Guaranteed pods have no folder for their class.
const CLASSES: [&str; 3] = ["", "/burstable", "/besteffort"];

/// The kernel's files claim to be empty, so `fs::read_to_string` would begin with reads of 32 bytes.
pub fn read(path: &Path) -> Option<String> {
    let mut text = String::with_capacity(4096);
    File::open(path).and_then(|file| file.take(u64::MAX).read_to_string(&mut text)).ok().map(|_| text)
}

pub fn children(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir())).map(|entry| entry.path())
}

/// Where a pod's threads may be. runc puts a container's threads in its cgroup, and crun in a subgroup of that.
pub fn containers(pod: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    children(pod).flat_map(|container| [container.join("container"), container])
}

pub(super) fn cpu_time(folder: &Path) -> Option<Duration> {
    if let Some(nanos) = read(&folder.join("cpuacct.usage")) {
        return nanos.trim().parse().ok().map(Duration::from_nanos);
    }
    let stat = read(&folder.join("cpu.stat"))?;
    stat.lines().find_map(|line| line.strip_prefix("usage_usec ")?.parse().ok()).map(Duration::from_micros)
}

/// The threads that are in this very cgroup, on v2 or v1.
pub fn threads(folder: &Path) -> Vec<u32> {
    let list = ["cgroup.threads", "tasks"].iter().find_map(|file| read(&folder.join(file)));
    list.unwrap_or_default().lines().flat_map(str::parse).collect()
}

/// Where the pod's folder may be, under any of these `mounts`.
pub fn folders(pod: &PodSpec, roots: &Roots, mounts: &[&str]) -> Vec<PathBuf> {
    let paths = if pod.cgroup.is_empty() { usual_places(&pod.uid).collect() } else { vec![expand(&pod.cgroup)] };
    let inside = |path: &&PathBuf| path.components().all(|part| matches!(part, Component::Normal(_)));
    paths.iter().filter(inside).flat_map(|path| mounts.iter().map(move |it| roots.cgroup.join(it).join(path))).collect()
}

/// The pod's folder, and its CPU time so far.
pub fn find(pod: &PodSpec, roots: &Roots) -> Option<(PathBuf, Duration)> {
    folders(pod, roots, &MOUNTS).into_iter().find_map(|folder| cpu_time(&folder).map(|total| (folder, total)))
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

/// The places of `cgroup` under the systemd driver and under cgroupfs.
fn by_either_driver(cgroup: &str) -> [PathBuf; 2] {
    [expand(&format!("{}.slice", cgroup.replace('-', "_").replace('/', "-"))), cgroup.into()]
}

/// Where the cgroup that holds every pod may be.
pub fn pod_parents() -> impl Iterator<Item = PathBuf> {
    POD_PARENTS.into_iter().flat_map(by_either_driver)
}

fn classes() -> impl Iterator<Item = String> {
    POD_PARENTS.into_iter().flat_map(|parent| CLASSES.map(|class| format!("{parent}{class}")))
}

/// Where the pods of each QoS class may be.
pub(super) fn class_places() -> impl Iterator<Item = PathBuf> {
    classes().flat_map(|class| by_either_driver(&class))
}

/// Where the Burstable and the BestEffort pods may be.
pub(super) fn shared_class_places() -> impl Iterator<Item = PathBuf> {
    classes().filter(|class| !POD_PARENTS.contains(&class.as_str())).flat_map(|class| by_either_driver(&class))
}

/// For a pod whose create came before cripace started.
fn usual_places(uid: &str) -> impl Iterator<Item = PathBuf> {
    classes().flat_map(move |class| by_either_driver(&format!("{class}/pod{uid}")))
}

/// From `pod<uid>`, or systemd's `kubepods-burstable-pod<uid>.slice`. A UID has 32 digits, with or without dashes.
pub(super) fn pod_uid(name: &str) -> Option<String> {
    let last = name.strip_suffix(".slice").map_or(Some(name), |slice| slice.rsplit('-').next())?;
    let uid = last.strip_prefix("pod")?.replace('_', "-");
    (uid.len() >= 32 && uid.bytes().all(|byte| byte == b'-' || byte.is_ascii_hexdigit())).then_some(uid)
}
