//! `install --before-kubelet`, in an image and in user data.

use std::fs;

use crate::machine::*;

/// As `kubeadm join` does.
async fn join(node: &Machine) {
    node.write(CONFIG, &format!("{HEAD}containerRuntimeEndpoint: {DIRECT}\n"));
    node.restart_kubelet().await;
}

async fn prepared() -> Machine {
    let node = Machine::with(&[]).await;
    node.run("install --before-kubelet").await.unwrap();
    node
}

#[tokio::test]
async fn a_kubelet_whose_files_come_later_starts_through_cripace_and_is_adopted() {
    let node = prepared().await;
    // Until it is joined, the kubelet fails again and again.
    for _ in 0..6 {
        node.systemctl("crash").await;
    }
    join(&node).await;
    assert_eq!(node.working().unwrap(), OURS);
    assert_eq!(node.run("install").await.unwrap(), "Nothing needs to change.\n");

    node.run("uninstall").await.unwrap();
    assert_eq!(node.read(CONFIG), format!("{HEAD}containerRuntimeEndpoint: {DIRECT}\n"));
    assert_eq!(node.working().unwrap(), DIRECT);
    assert_eq!(fs::read_dir(node.path("/etc/systemd/system")).unwrap().count(), 0);
}

#[tokio::test]
async fn an_image_needs_no_running_systemd_or_runtime() {
    let mut node = Machine::with(&[]).await;
    node.runtime.crash().await;
    fs::remove_dir(node.path("/run/systemd/system")).unwrap();
    node.write("/fake/log", "");
    node.run("install --before-kubelet").await.unwrap();
    assert_eq!(node.read("/fake/log"), "enable --no-reload cripace.socket cripace.service cripace-guard.service\n");

    fs::create_dir(node.path("/run/systemd/system")).unwrap();
    node.runtime.start();
    node.systemctl("reboot").await;
    join(&node).await;
    assert_eq!(node.working().unwrap(), OURS);
}

#[tokio::test]
async fn a_kubelet_starts_without_a_proxy_that_does_not_answer() {
    let node = prepared().await;
    join(&node).await;
    node.systemctl("stop cripace.socket").await;
    node.restart_kubelet().await;
    assert_eq!(node.working().unwrap(), DIRECT);
    assert!(node.read("/fake/hook.log").contains("the kubelet starts without cripace"));
}

#[tokio::test]
async fn a_kubelet_that_keeps_failing_gets_its_runtime_back() {
    let node = prepared().await;
    node.write("/fake/kubelet.dies-with-cripace", "");
    join(&node).await;
    for _ in 0..4 {
        node.systemctl("crash").await;
    }
    assert_eq!(node.starts()[1..], [OURS, OURS, OURS, OURS, DIRECT]);
}

#[tokio::test]
async fn restarts_that_somebody_asks_for_are_not_failures() {
    let node = prepared().await;
    for _ in 0..6 {
        join(&node).await;
    }
    assert_eq!(node.starts()[1..], [OURS; 6]);
}

#[tokio::test]
async fn a_kubelet_that_is_too_old_or_has_another_runtime_is_left_alone() {
    let node = prepared().await;
    node.write(CONFIG, "containerRuntimeEndpoint: unix:///run/other.sock\n");
    node.restart_kubelet().await;
    node.script("/usr/bin/kubelet", "echo Kubernetes v1.30.9");
    join(&node).await;
    assert_eq!(node.starts()[1..], ["unix:///run/other.sock", DIRECT]);
}
