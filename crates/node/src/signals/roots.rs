//! Where /proc and the cgroups are mounted. Tests and the demo put ordinary folders in their place.

use std::path::PathBuf;

/// Where the kernel's files are.
#[derive(Clone, Debug)]
pub struct Roots {
    pub proc: PathBuf,
    pub cgroup: PathBuf,
}
