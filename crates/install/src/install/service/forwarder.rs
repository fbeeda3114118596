//! After a removal that may not restart the kubelet, systemd's forwarder serves that kubelet until its next start. All
//! that this takes is in `/run`, so nothing of it outlasts a boot.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::Result;

use super::{FALLBACK_UNIT, PATIENCE};
use crate::{
    install::steps::Steps,
    node::{Node, SOCKET, wait},
    platform::Kubelet,
};

pub(super) const UNITS: [&str; 2] = [FALLBACK_UNIT, "cripace-fallback.service"];
/// This file exists until the kubelet has left the forwarder.
const IN_USE: &str = "/run/cripace/forwarded";

fn kept(name: &str) -> PathBuf {
    Path::new("/run/systemd/system").join(name)
}

fn drop_in(unit: &str) -> PathBuf {
    kept(&format!("{unit}.d/zz-cripace-forwarder.conf"))
}

pub fn is_in_use(node: &Node) -> bool {
    node.has(IN_USE)
}

pub fn take_over(node: &Node, kubelet: &Kubelet, timeout: Duration, steps: &mut Steps) -> Result<()> {
    steps.take("have systemd's forwarder serve the kubelet until its next start", || {
        for name in UNITS {
            let installed = node.read(Path::new("/etc/systemd/system").join(name))?;
            installed.map(|text| node.write(kept(name), text, 0o644)).transpose()?;
        }
        // A drop-in acts until systemd is reloaded, even when its file has gone. So the command looks for `IN_USE`.
        let stop = format!("[ ! -e {IN_USE} ] || {{ rm {IN_USE}; systemctl --no-block stop {}; }}", UNITS.join(" "));
        let text = format!("# Written by cripace's removal.\n[Service]\nExecStartPre=-/bin/sh -c '{stop}'\n");
        node.write(drop_in(kubelet.name), text, 0o644)?;
        node.write(IN_USE, "", 0o600)?;
        node.systemctl(&["start", FALLBACK_UNIT])?;
        wait(timeout.min(PATIENCE), || node.runtime_name(SOCKET)).map(drop)
    })
}

/// Takes away what `take_over` has written.
pub(super) fn remove(node: &Node) -> Result<()> {
    let drop_ins = Kubelet::units().map(|(unit, _)| drop_in(unit));
    [IN_USE.into()].into_iter().chain(UNITS.map(kept)).chain(drop_ins).try_for_each(|file| node.remove(file))
}
