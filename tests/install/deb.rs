//! The .deb, on a node that has no checkout and no compiler.

use anyhow::{Result, ensure};
use serde_json::Value;

use crate::support::{
    eventually, note, packages,
    pods::Pods,
    worker::{INSTALLED, Layout, PROXY, Worker},
};

#[test]
#[ignore = "needs the lab: tests/lab/run install"]
fn the_deb_runs_the_demo_and_the_daemon_and_its_removal_harms_no_node() -> Result<()> {
    let (worker, pods) = (Worker::joined("one", Layout::FlagsFile)?, Pods::watch()?);
    pods.ensure_works(&worker)?;
    let (before, kubelet) = (worker.files()?, worker.invocation("kubelet")?);
    worker.copy_in(&packages::build("deb", &packages::binary())?, "/root/cripace.deb")?;
    worker.run("dpkg --install /root/cripace.deb && systemctl daemon-reload")?;
    ensure!(worker.run("systemctl is-active cripace.socket").is_err(), "the package started its units");

    let offered = worker.run(
        r#"bash -c '. /usr/share/bash-completion/completions/cripace
        COMP_WORDS=(cripace uni) COMP_CWORD=1; _cripace cripace uni cripace; echo "${COMPREPLY[@]}"'"#,
    )?;
    ensure!(offered == "uninstall", "bash completes `cripace uni` to {offered:?}");
    let demo = worker.run("setpriv --reuid nobody cripace demo --storm 4 100 5000 30000")?;
    note(&format!("the demo printed:\n{demo}"));

    // The package's own units, which run `cripace run`.
    worker.run("systemctl start cripace.service")?;
    eventually("the daemon reach containerd", || {
        Ok(serde_json::from_str::<Value>(&worker.run("cripace status --json")?)?["runtime"] == "up")
    })?;
    worker.run("systemctl stop cripace.socket cripace.service")?;
    ensure!(worker.invocation("kubelet")? == kubelet, "the kubelet restarted");

    worker.run("cripace doctor && cripace install && dpkg --purge cripace")?;
    worker.reboot()?;
    pods.ensure_works(&worker)?;
    worker.ensure_endpoint(PROXY)?;
    worker.wait_for_status("watch", "up")?;
    worker.run(&format!("{INSTALLED} uninstall"))?;
    worker.ensure_restored(&before)
}
