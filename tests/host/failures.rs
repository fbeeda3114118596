//! Whatever goes wrong, the node works afterwards.

use std::fs;

use crate::machine::*;

/// Whether the command got as far as `step`, and ended there.
async fn interrupt(node: &Machine, command: &str, step: usize) -> bool {
    let output = node.command(&format!("{command} --timeout 0s --interrupt-at {step}")).output().await.unwrap();
    output.status.code() == Some(137)
}

#[tokio::test]
async fn an_interrupted_install_leaves_a_working_node_and_is_finished_or_undone() {
    for step in 1.. {
        let (node, other) = (Machine::kubeadm().await, Machine::kubeadm().await);
        let before = other.disk();
        if !interrupt(&node, "install", step).await {
            return assert!(step > 12);
        }
        assert!(node.working().is_some(), "step {step}");
        node.run("install").await.unwrap();
        assert_eq!(node.starts(), [DIRECT, OURS], "step {step}");
        assert_eq!(node.run("install").await.unwrap(), "Nothing needs to change.\n", "step {step}");

        interrupt(&other, "install", step).await;
        other.systemctl("reboot").await;
        assert!(other.working().is_some(), "step {step}");
        other.run("uninstall").await.unwrap();
        assert_eq!((other.working().unwrap(), other.disk()), (DIRECT.to_owned(), before), "step {step}");
    }
}

#[tokio::test]
async fn an_interrupted_uninstall_leaves_a_working_node_and_is_finished() {
    for step in 1.. {
        for reboots in [false, true] {
            let node = Machine::kubeadm().await;
            let before = node.disk();
            node.run("install").await.unwrap();
            if !interrupt(&node, "uninstall", step).await {
                return assert!(step > 7);
            }
            if reboots {
                node.systemctl("reboot").await;
            }
            assert!(node.working().is_some(), "step {step}");
            node.run("uninstall").await.unwrap();
            assert_eq!((node.working().unwrap(), node.disk()), (DIRECT.to_owned(), before), "step {step}");
        }
    }
}

#[tokio::test]
async fn a_kubelet_that_does_not_come_back_is_rolled_back_even_after_an_interruption() {
    // From the last steps of the switch to the end of its rollback, and then with no interruption.
    for step in 12.. {
        let node = Machine::kubeadm().await;
        let before = node.disk();
        node.write("/fake/kubelet.dies-with-cripace", "");
        let was_interrupted = interrupt(&node, "install", step).await;
        let error = node.run("install --timeout 0s").await.unwrap_err();
        assert!(error.contains("the kubelet was not healthy") && error.ends_with("was rolled back\n"), "{error}");
        assert_eq!((node.working().unwrap(), node.disk()), (DIRECT.to_owned(), before), "step {step}");
        if !was_interrupted {
            return assert!(step > 20);
        }
    }
}

#[tokio::test]
async fn a_kubelet_that_runs_and_ignores_the_flag_is_rolled_back() {
    let node = Machine::kubeadm().await;
    // Only the scripted kubelet reads this.
    node.write("/fake/wrapper", DIRECT);
    let before = node.disk();
    let error = node.run("install --timeout 0s").await.unwrap_err();
    assert!(error.contains("has not connected") && error.ends_with("was rolled back\n"), "{error}");
    assert_eq!(node.disk(), before);
}

#[tokio::test]
async fn a_kubelet_that_does_not_come_back_at_all_loses_the_drop_in() {
    let node = Machine::kubeadm().await;
    node.write("/fake/kubelet.dies", "");
    let error = node.run("install --timeout 0s").await.unwrap_err();
    assert!(error.contains("rolled back only in part") && error.contains("journalctl -u kubelet"), "{error}");
    assert!(!node.path(DROP_IN).exists() && node.starts().ends_with(&[DIRECT.to_owned()]));
}

#[tokio::test]
async fn a_fallback_that_does_not_work_stops_the_install_before_the_kubelet() {
    for command in ["install", "install --before-kubelet"] {
        let node = Machine::kubeadm().await;
        node.write("/sys/fs/selinux/enforce", "1");
        node.write("/fake/fallback.denied", "");
        let before = node.disk();
        let error = node.run(&format!("{command} --timeout 0s")).await.unwrap_err();
        assert!(error.contains("the fallback does not work") && error.contains("SELinux"), "{error}");
        assert_eq!((node.starts(), node.disk()), (vec![DIRECT.to_owned()], before));
    }
}

#[tokio::test]
async fn a_broken_binary_never_reaches_the_kubelet() {
    let node = Machine::kubeadm().await;
    let before = node.disk();
    node.script("/fake/new", "exit 1");
    assert!(node.run("install").await.unwrap_err().ends_with("was rolled back\n"));
    assert_eq!((node.starts(), node.disk()), (vec![DIRECT.to_owned()], before));
}

#[tokio::test]
async fn a_broken_upgrade_brings_the_old_binary_back_even_after_an_interruption() {
    for step in 1.. {
        let node = Machine::kubeadm().await;
        node.run("install").await.unwrap();
        let before = node.disk();
        node.script("/fake/new", "exit 1");
        let was_interrupted = interrupt(&node, "install", step).await;
        assert!(node.run("install").await.unwrap_err().ends_with("was rolled back\n"));
        assert_eq!((node.working().unwrap(), node.disk()), (OURS.to_owned(), before), "step {step}");
        assert_eq!(node.starts(), [DIRECT, OURS]);
        if !was_interrupted {
            return assert!(step > 4);
        }
    }
}

#[tokio::test]
async fn with_no_binary_that_works_the_fallback_serves_until_one_is_installed() {
    let node = Machine::kubeadm().await;
    node.run("install").await.unwrap();
    node.script(BINARY, "exit 1");
    node.script("/fake/new", "exit 2");
    assert!(node.run("install").await.unwrap_err().contains("the fallback forwards"));
    assert_eq!((node.working().unwrap(), &node.doctor().await.0["state"]), (OURS.to_owned(), &"fallback".into()));
    node.script("/fake/new", "# mended");
    node.run("install").await.unwrap();
    assert_eq!(node.doctor().await.0["state"], "active");
    assert_eq!(node.starts(), [DIRECT, OURS]);
}

#[tokio::test]
async fn uninstall_does_without_its_record_and_install_does_not_overwrite_it() {
    let node = Machine::kubeadm().await;
    let before = node.disk();
    node.run("install").await.unwrap();
    node.write("/var/lib/cripace/install.json", r#"{"version": 2}"#);
    assert!(node.run("install").await.unwrap_err().contains("its format is version 2"));
    node.run("uninstall").await.unwrap();
    assert_eq!(node.disk(), before);
}

#[tokio::test]
async fn uninstall_does_not_hand_the_kubelet_to_a_runtime_that_is_away() {
    let mut node = Machine::kubeadm().await;
    node.run("install").await.unwrap();
    let before = node.disk();
    node.runtime.crash().await;
    assert!(node.run("uninstall").await.unwrap_err().contains("the kubelet needs its runtime back"));
    assert_eq!(node.disk(), before);
}

#[tokio::test]
async fn two_installers_do_not_run_at_once() {
    let node = Machine::kubeadm().await;
    node.write("/run/cripace/install.lock", "");
    let lock = fs::File::open(node.path("/run/cripace/install.lock")).unwrap();
    lock.lock().unwrap();
    assert!(node.run("install").await.unwrap_err().contains("another cripace install"));
    assert!(!node.path(BINARY).exists());
}
