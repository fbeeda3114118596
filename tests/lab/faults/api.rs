//! The API server goes away, and credentials are missing, expire and are rotated.

use std::{fs, path::Path, process::Command, thread, time::Instant};

use anyhow::{Result, ensure};
use nix::sys::signal::Signal;
use serde_json::{Value, json};

use super::{
    kernel::FAKETIME,
    program::{self, Stopped},
    storm::{Storm, two_slots},
};
use crate::{
    driver::{Lab, Setup, node, secs, wait_for},
    on_the_node,
};

const DAY: u64 = 86_400;
const AUTHORITY: &str = "/run/lab/authority.pem";
/// The watch is renewed this often, and only then are its credentials looked at again.
const RENEWAL: u64 = 60;

/// On SIGTERM it would go on serving its watches for a minute.
fn kill_the_server() -> Result<Stopped> {
    program::stop("kube-apiserver", "apiserver", Signal::SIGKILL)
}

fn start_the_server(stopped: Stopped) -> Result<()> {
    drop(stopped);
    wait_for("the API server", secs(90), || Ok(node::kubectl(&["get", "--raw", "/readyz"]).is_ok()))
}

fn watch_returns(lab: &Lab, after: &str) -> Result<()> {
    let began = Instant::now();
    wait_for("the watch to return", secs(30), || Ok(lab.status()?.watching()))?;
    print!("the watch was back {:.1?} after {after}; ", began.elapsed());
    Ok(())
}

fn goes_on_unwatched(lab: &Lab, storm: &Storm, during: &str) -> Result<()> {
    wait_for("the watch to be away", secs(30), || Ok(!lab.status()?.watching()))?;
    storm.goes_on(during)?;
    ensure!(!lab.status()?.watching(), "the watch was up {during}");
    Ok(())
}

/// Writes a key and a certificate that expires in `seconds` to one file, as the kubelet keeps them.
fn certify(file: &Path, subject: &str, seconds: u64, signer: &[&str]) -> Result<()> {
    let mut openssl = Command::new("openssl");
    // It counts in whole days, so its clock is set back.
    openssl.env("LD_PRELOAD", FAKETIME).env("FAKETIME", format!("-{}", DAY - seconds));
    openssl.args("req -x509 -days 1 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -keyout -".split(' '));
    let draft = file.with_added_extension("new");
    fs::write(&draft, node::output(openssl.args(["-subj", subject]).args(signer))?)?;
    Ok(fs::rename(draft, file)?)
}

fn certify_the_node(file: &Path, seconds: u64) -> Result<()> {
    let signer = ["-CA", AUTHORITY, "-CAkey", AUTHORITY, "-addext", "basicConstraints=CA:FALSE"];
    certify(file, "/O=system:nodes/CN=system:node:lab", seconds, &signer)
}

#[test]
#[ignore = "needs the lab: tests/lab/run test"]
fn the_server_goes_away() -> Result<()> {
    on_the_node(|lab| {
        lab.pace(&two_slots())?;
        let mut storm = Storm::new()?;
        storm.prime(lab)?;
        let stopped = kill_the_server()?;
        goes_on_unwatched(lab, &storm, "without the API server")?;
        start_the_server(stopped)?;
        watch_returns(lab, "the server")?;
        storm.finish_whole(lab)
    })
}

#[test]
#[ignore = "needs the lab: tests/lab/run test"]
fn credentials_are_missing_then_expire_and_are_rotated() -> Result<()> {
    on_the_node(|lab| {
        certify(Path::new(AUTHORITY), "/CN=lab", DAY / 2, &[])?;
        let mut stopped = kill_the_server()?;
        stopped.command.push(format!("--client-ca-file={AUTHORITY}"));
        start_the_server(stopped)?;

        let folder = node::scratch()?;
        let (kubeconfig, certificate) = (folder.path().join("kubeconfig"), folder.path().join("current.pem"));
        lab.pace(&Setup { watch: false, kubeconfig: Some(kubeconfig.clone()), ..two_slots() })?;
        let mut storm = Storm::new()?;
        storm.prime(lab)?;
        goes_on_unwatched(lab, &storm, "without credentials")?;

        certify_the_node(&certificate, RENEWAL / 2)?;
        let mut config: Value = serde_json::from_slice(&fs::read(node::folder()?.join("node.kubeconfig"))?)?;
        config["users"][0]["user"] = json!({"client-certificate": certificate, "client-key": certificate});
        fs::write(&kubeconfig, config.to_string())?;
        watch_returns(lab, "they appeared")?;

        thread::sleep(secs(RENEWAL - 5));
        storm.reach(lab, |status| !status.watching())?;
        ensure!(lab.log()?.contains("Unauthorized"), "the watch was lost, and not to the expiry");
        storm.prime(lab)?;
        goes_on_unwatched(lab, &storm, "with expired credentials")?;
        certify_the_node(&certificate, DAY / 2)?;
        watch_returns(lab, "their rotation")?;
        storm.finish_whole(lab)
    })
}
