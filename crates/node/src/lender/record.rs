//! The file that lists every quota that may be lent, written before any is. It is beside the socket, since a reboot
//! ends every loan. Each line has a quota's own value and its file, so that the service's unit can repay them with
//! nothing but a shell.

use std::path::Path;

use anyhow::Result;

use super::quota::{self, Quota};
use crate::{signals::cgroup::read, store::atomic::replace_unsynced};

const VERSION: &str = "version 1";

pub fn write<'a>(path: &Path, quotas: impl Iterator<Item = &'a Quota>) -> Result<()> {
    let lines = quotas.map(|quota| format!("{} {}\n", quota.own, quota.file.display()));
    replace_unsynced(path, format!("{VERSION}\n{}", lines.collect::<String>()).as_bytes(), 0o644)
}

/// Ends the loans of a daemon that was killed.
pub fn repay(path: &Path, cgroups: &Path) {
    let text = read(path).unwrap_or_default();
    for (own, file) in text.strip_prefix(VERSION).unwrap_or_default().lines().filter_map(|line| line.split_once(' ')) {
        let file = Path::new(file);
        let is_lent = file.starts_with(cgroups) && quota::current(file).is_some_and(quota::is_lent);
        match own.parse().ok().filter(|_| is_lent).map(|own| quota::write(file, own)) {
            Some(Ok(())) => tracing::info!(?file, "a loan of the last daemon's is repaid"),
            Some(Err(error)) => {
                tracing::error!(problem = format!("{error:#}"), "cannot repay a loan of the last daemon's")
            }
            None => {}
        }
    }
}
