//! Installing, upgrading and uninstalling where all goes well.

use std::fs;

use crate::{
    machine::*,
    support::node::{cripace, output},
};

#[tokio::test]
async fn install_switches_the_kubelet_once_and_uninstall_leaves_no_trace() {
    let node = Machine::kubeadm().await;
    let before = node.disk();
    node.run("install").await.unwrap();
    assert_eq!(node.working().unwrap(), OURS);
    assert!(before.iter().all(|(path, content)| node.disk().get(path) == Some(content)));
    assert_eq!(fs::read_link(node.path("/usr/local/bin/cripace")).unwrap().to_str(), Some(BINARY));
    assert_eq!(node.doctor().await.0["state"], "active");

    let (installed, log) = (node.disk(), node.read("/fake/log"));
    assert_eq!(node.run("install").await.unwrap(), "Nothing needs to change.\n");
    assert_eq!((node.disk(), node.read("/fake/log")), (installed, log));

    node.run("uninstall").await.unwrap();
    assert_eq!(node.run("uninstall").await.unwrap(), "Nothing needs to change.\n");
    assert_eq!(node.starts(), [DIRECT, OURS, DIRECT]);
    assert_eq!(node.disk(), before);
    assert!(!node.path("/fake/enabled").exists());
}

#[tokio::test]
async fn a_dry_run_names_the_steps_of_the_real_one_and_takes_none() {
    let node = Machine::kubeadm().await;
    for command in ["install", "uninstall"] {
        let before = (node.disk(), node.read("/fake/log"));
        let planned = node.run(&format!("{command} --dry-run")).await.unwrap();
        assert_eq!((node.disk(), node.read("/fake/log")), before);
        let planned: Vec<&str> = planned.lines().filter_map(|line| line.strip_prefix("would ")).collect();
        let done = node.run(command).await.unwrap();
        assert_eq!(planned, done.lines().filter(|line| !line.starts_with("cripace is")).collect::<Vec<_>>());
    }
}

#[tokio::test]
async fn the_binary_installs_itself() {
    let node = Machine::kubeadm().await;
    output(cripace(&["install", "--settle", "0s", "--root"]).arg(node.path("/"))).await.unwrap();
    assert!(fs::read(node.path(BINARY)).unwrap() == fs::read(env!("CARGO_BIN_EXE_cripace")).unwrap());
}

#[tokio::test]
async fn an_upgrade_restarts_the_service_and_not_the_kubelet() {
    let node = Machine::kubeadm().await;
    node.run("install").await.unwrap();
    let starts = node.read("/fake/log").matches("restart cripace.service").count();
    node.script("/fake/new", "# two");
    node.run("install").await.unwrap();
    assert_eq!(node.read(BINARY), node.read("/fake/new"));
    assert_eq!(node.read("/fake/log").matches("restart cripace.service").count(), starts + 1);
    assert_eq!(node.starts(), [DIRECT, OURS]);
}

#[tokio::test]
async fn the_units_name_the_kubelets_own_runtime_and_credentials() {
    let node = Machine::plain(&format!("--config {CONFIG} --kubeconfig /etc/node.conf"), &[(CONFIG, HEAD)]).await;
    fs::rename(node.path("/run/containerd/containerd.sock"), node.path("/run/other.sock")).unwrap();
    node.write(CONFIG, &format!("{HEAD}containerRuntimeEndpoint: unix:///run/other.sock\n"));
    node.restart_kubelet().await;
    node.run("install").await.unwrap();
    let unit = |name: &str| node.read(&format!("/etc/systemd/system/{name}.service"));
    for line in
        ["=CRIPACE_RUNTIME=/run/other.sock\n", "=--kubeconfig=/etc/node.conf\n", " /opt/cripace/bin/cripace run"]
    {
        assert!(unit("cripace").contains(line), "{line}");
    }
    assert!(unit("cripace-fallback").contains("=CRIPACE_RUNTIME=/run/other.sock\n"));
    assert_eq!(node.run("install").await.unwrap(), "Nothing needs to change.\n");
}

#[tokio::test]
async fn a_path_cannot_add_to_a_unit() {
    let node = Machine::bare().await;
    let before = node.disk();
    for path in ["/run/a\nExecStartPre=/bin/evil", "/run/%h.sock", "/run/$HOME"] {
        let error = node.run(&format!("install --before-kubelet --runtime {path}")).await.unwrap_err();
        assert!(error.contains("cannot go into a unit file"), "{error}");
    }
    assert_eq!(node.disk(), before);
}

#[tokio::test]
async fn a_bypass_is_seen_and_another_install_ends_it() {
    let node = Machine::kubeadm().await;
    node.run("install").await.unwrap();
    fs::remove_file(node.path(DROP_IN)).unwrap();
    node.systemctl("daemon-reload").await;
    node.restart_kubelet().await;
    assert_eq!(node.doctor().await.0["state"], "bypassed");
    node.run("install").await.unwrap();
    assert_eq!(node.working().unwrap(), OURS);
}

#[tokio::test]
async fn uninstall_keeps_what_is_not_its_own() {
    let node = Machine::kubeadm().await;
    node.write("/etc/cripace/config.toml", "mode = 'observe'\n");
    node.write("/usr/local/bin/cripace", "from the tarball");
    fs::create_dir(node.path(DROP_IN).parent().unwrap()).unwrap();
    let before = node.disk();
    node.run("install").await.unwrap();
    node.run("uninstall").await.unwrap();
    assert_eq!(node.disk(), before);
}
