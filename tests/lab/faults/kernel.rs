//! The kernel's files vanish, and the clock jumps. Both happen to cripace alone: the machine is not the lab's to change.

use std::{fs, path::Path, process::Command};

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use serde_json::Value;

use super::storm::{SLOTS, Storm};
use crate::{
    driver::{Lab, Setup, cripace, node, secs, wait_for, within},
    on_the_node,
};

/// The loader fills in `$LIB`.
pub const FAKETIME: &str = "/usr/$LIB/faketime/libfaketimeMT.so.1";

/// The rate is left to follow the signals, since they are what is broken.
fn launched_by(launcher: &[&str]) -> Setup {
    let launcher = launcher.iter().map(|word| (*word).to_owned()).collect();
    Setup { launcher, ..Setup::pacing(&format!("max_starting = {SLOTS}")) }
}

/// Puts an empty folder over `folder`, in the daemon's own mount namespace.
fn hide(lab: &Lab, folder: &str) -> Result<()> {
    let pid = lab.pid()?.to_string();
    let mounts = |process: &str| fs::read_link(format!("/proc/{process}/ns/mnt"));
    ensure!(mounts(&pid)? != mounts("self")?, "cripace shares the node's mounts");
    let files = || anyhow::Ok(fs::read_dir(format!("/proc/{pid}/root{folder}"))?.count());
    ensure!(files()? > 0, "{folder} was empty already");
    node::output(Command::new("nsenter").args(["--target", &pid, "--mount", "mount", "-t", "tmpfs", "none", folder]))?;
    ensure!(files()? == 0 && fs::read_dir(folder)?.count() > 0, "{folder} was not hidden from cripace alone");
    Ok(())
}

#[test]
#[ignore = "needs the lab: tests/lab/run test"]
fn psi_and_then_the_cgroups_vanish() -> Result<()> {
    on_the_node(|lab| {
        lab.pace(&launched_by(&["unshare", "--mount", "--propagation", "private"]))?;
        let mut storm = Storm::new()?;
        for folder in ["/proc/pressure", "/sys/fs/cgroup"] {
            storm.prime(lab)?;
            hide(lab, folder)?;
            storm.goes_on(&format!("without {folder}"))?;
        }
        storm.finish_whole(lab)
    })
}

/// How many days ahead of the true time the last line of the log is.
fn days_ahead(lab: &Lab) -> Result<i64> {
    let log = lab.log()?;
    let logged = log.lines().rev().find_map(|line| line.split(' ').next()?.parse::<Timestamp>().ok());
    Ok((logged.context("the log has no times")?.duration_since(Timestamp::now()).as_secs_f64() / 86_400.0).round()
        as i64)
}

#[test]
#[ignore = "needs the lab: tests/lab/run test"]
fn the_clock_jumps_forwards_and_backwards() -> Result<()> {
    on_the_node(|lab| {
        let file = Path::new("/run/lab/faketime");
        let set_clock = |days: i64| {
            let draft = file.with_added_extension("new");
            fs::write(&draft, format!("{days:+}d")).and_then(|()| fs::rename(&draft, file))
        };
        set_clock(0)?;
        lab.pace(&launched_by(&[
            &format!("LD_PRELOAD={FAKETIME}"),
            &format!("FAKETIME_TIMESTAMP_FILE={}", file.display()),
            "FAKETIME_NO_CACHE=1",
            // Setting the clock moves neither the monotonic one nor the times of files.
            "FAKETIME_DONT_FAKE_MONOTONIC=1",
            "NO_FAKE_STAT=1",
        ]))?;
        let mut storm = Storm::new()?;
        for days in [30, -30] {
            storm.prime(lab)?;
            set_clock(days)?;
            storm.goes_on("after the jump")?;
            ensure!(days_ahead(lab)? == days, "cripace's clock did not jump: is libfaketime installed?");
        }
        storm.finish_whole(lab)?;
        for days in [30, -30] {
            let is_paused =
                || anyhow::Ok(node::output(cripace().args(["status", "--json"]))?.parse::<Value>()?["paused"] == true);
            node::output(cripace().args(["pause", "--for", "10s"]))?;
            set_clock(days)?;
            ensure!(!within(secs(5), || Ok(!is_paused()?))?, "a jump to {days:+} days ended the pause");
            wait_for("the pause's end", secs(30), || Ok(!is_paused()?))?;
        }
        Ok(())
    })
}
