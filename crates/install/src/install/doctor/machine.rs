//! Checks of the machine.

use std::fs;

use cripace_core::config::{Config, DEFAULT_PATH};
use nix::unistd::Uid;

use super::{Finding, fail, ok, warn};
use crate::{
    install::{
        service::{self, Home},
        survey::Survey,
    },
    node::{Node, SOCKET, STATE_DIR},
};

/// Where the fallback's unit looks for it.
const PROXYD: [&str; 2] = ["/usr/lib/systemd/systemd-socket-proxyd", "/lib/systemd/systemd-socket-proxyd"];

pub fn access(node: &Node) -> Finding {
    if node.is_real() && !Uid::effective().is_root() {
        return fail("this is not root", "run it as root");
    }
    const FIX: &str = "use a node image on which it can";
    let home = Home::of(node);
    match ["/etc/systemd/system/cripace.service", STATE_DIR].into_iter().find(|path| !node.can_write(path)) {
        Some(path) => fail(format!("{path} cannot be written"), FIX),
        None if !home.is_fit(node) => fail(format!("{} cannot be written, or cannot be run", home.binary()), FIX),
        None => ok(format!("{}, /etc and /var/lib can be written", home.0)),
    }
}

pub fn selinux(node: &Node) -> Finding {
    ok(match node.enforces_selinux() {
        true => "it enforces; the service and its fallback are each tried under it before the switch",
        false => "it does not enforce",
    })
}

pub fn systemd(node: &Node, may_be_image: bool) -> Finding {
    let version = match node.systemctl(&["--version"]) {
        Ok(text) => text.split_whitespace().take(2).collect::<Vec<_>>().join(" "),
        Err(error) => return fail(format!("{error:#}"), "use a node that runs systemd"),
    };
    if !node.runs_systemd() && !may_be_image {
        fail("systemd is not running", "while an image is being built, use `cripace install --before-kubelet`")
    } else if !PROXYD.iter().any(|path| node.has(path)) {
        fail("systemd-socket-proxyd is missing, so there would be no fallback", "install all of the systemd package")
    } else {
        ok(format!("{version}, with systemd-socket-proxyd for the fallback"))
    }
}

pub fn service(node: &Node, survey: &Survey) -> Finding {
    if let Some(problem) = &survey.damaged {
        return fail(problem, "use the cripace that wrote it, or run `cripace uninstall`, which can do without it");
    }
    let is_active = |unit| node.unit(unit).is_ok_and(|unit| unit.is_active());
    let is_managed = is_active(service::SOCKET_UNIT) || is_active(service::FALLBACK_UNIT);
    if !is_managed && node.runtime_name(SOCKET).is_ok() {
        return fail(
            format!("a process that is not the service serves {SOCKET}"),
            "stop the cripace that was run by hand",
        );
    }
    ok(format!(
        "this is cripace {}, and {SOCKET} is {}",
        env!("CARGO_PKG_VERSION"),
        if is_managed { "systemd's" } else { "free" }
    ))
}

pub fn configuration(node: &Node) -> Finding {
    if !node.has(DEFAULT_PATH) {
        return ok("the defaults");
    }
    match Config::load(&node.path(DEFAULT_PATH)) {
        Ok(_) => ok(format!("{DEFAULT_PATH} is valid")),
        Err(error) => fail(format!("{error:#}"), "correct the file, or remove it"),
    }
}

pub fn cgroups(node: &Node) -> Finding {
    if node.has("/sys/fs/cgroup/cgroup.controllers") {
        ok("v2")
    } else if node.has("/sys/fs/cgroup/cpuacct") {
        ok("v1")
    } else {
        warn("none count CPU time, so no weight is learned", "mount them at /sys/fs/cgroup")
    }
}

pub fn pressure(node: &Node) -> Finding {
    // The file exists, and cannot be read, in a kernel that has PSI turned off.
    match fs::read(node.path("/proc/pressure/cpu")) {
        Ok(_) => ok("the kernel reports stalls (PSI)"),
        Err(_) => warn("there is no PSI, so pressure is judged from /proc/stat and /proc/diskstats", "boot with psi=1"),
    }
}
