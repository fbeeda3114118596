//! The kernel's pressure files, which the node and each cgroup have in one format.

/// The microseconds for which `some` tasks have stalled, or the `full` set.
///
/// procfs is given one line. Its readers of a whole file need both, and the CPU has no `full` before Linux 5.13. The
/// line must have a space after its first word, because procfs panics on one that ends there.
pub(super) fn stall_total(pressure: &str, tasks: &str) -> Option<u64> {
    let line = pressure.lines().find(|line| line.split_once(' ').is_some_and(|(first, _)| first == tasks))?;
    procfs::parse_pressure_record(line).ok().map(|record| record.total)
}
