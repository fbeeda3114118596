//! The kernel's notation for a set of CPUs, such as `0-3,8`.

use std::collections::BTreeSet;

/// Linux has no CPU with a higher number.
const MAX_CPU: usize = 8192;

/// `None` if the list is empty, which usually stands for all CPUs.
pub fn parse(text: &str) -> Option<BTreeSet<usize>> {
    let range = |part: &str| {
        let (first, last) = part.split_once('-').unwrap_or((part, part));
        Some(first.parse().ok()?..=MAX_CPU.min(last.parse().ok()?))
    };
    Some(text.trim().split(',').map(range).collect::<Option<Vec<_>>>()?.into_iter().flatten().collect())
}
