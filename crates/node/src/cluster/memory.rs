//! Whether memory is past the kubelet's hard eviction threshold, worked out from the cgroups as the kubelet does it.
//!
//! The kubelet posts MemoryPressure up to 10 s after it has begun to evict, so that condition alone comes too late.

use std::{fs, path::Path};

use crate::signals::pod_parents;

/// A node's memory in bytes, as its Node gives it.
#[derive(Clone, Copy, Debug)]
pub struct Sizes {
    pub capacity: u64,
    pub allocatable: u64,
    pub huge_pages: u64,
}

/// Where the memory controller keeps its numbers.
struct Layout {
    mount: &'static str,
    limit: &'static str,
    usage: &'static str,
    /// A key of `memory.stat`.
    inactive_file: &'static str,
}

const LAYOUTS: [Layout; 2] = [
    Layout { mount: "", limit: "memory.max", usage: "memory.current", inactive_file: "inactive_file" },
    Layout {
        mount: "memory",
        limit: "memory.limit_in_bytes",
        usage: "memory.usage_in_bytes",
        inactive_file: "total_inactive_file",
    },
];

/// False if it cannot be told.
pub fn is_short(cgroups: &Path, sizes: Sizes) -> bool {
    LAYOUTS.iter().find_map(|layout| layout.is_short(&cgroups.join(layout.mount), sizes)).unwrap_or(false)
}

impl Layout {
    fn is_short(&self, root: &Path, sizes: Sizes) -> Option<bool> {
        let (pods, limit) = pod_parents()
            .map(|name| root.join(name))
            .find_map(|pods| Some((pods.clone(), number(&pods.join(self.limit))?)))?;
        // Cgroup v1 shows the lack of a limit as a huge number.
        if limit > sizes.capacity {
            return None;
        }
        // The pods' limit is the capacity less the reservations. Allocatable is that, less threshold and huge pages.
        let threshold = limit.checked_sub(sizes.allocatable)?.checked_sub(sizes.huge_pages)?;
        let is_short =
            |group, size: u64| self.working_set(group).is_some_and(|used| size.saturating_sub(used) < threshold);
        Some(is_short(root, sizes.capacity) || is_short(&pods, limit))
    }

    fn working_set(&self, group: &Path) -> Option<u64> {
        let stat = fs::read_to_string(group.join("memory.stat")).ok()?;
        let field =
            |key: &str| stat.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(' ')?.parse::<u64>().ok());
        // The root of cgroup v2 has no file for its usage.
        let usage = number(&group.join(self.usage)).or_else(|| field("anon")?.checked_add(field("file")?))?;
        Some(usage.saturating_sub(field(self.inactive_file)?))
    }
}

fn number(file: &Path) -> Option<u64> {
    fs::read_to_string(file).ok()?.trim().parse().ok()
}
