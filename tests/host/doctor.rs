//! What `doctor` says of each kind of node, and that `install` heeds it.

use std::{fs, os::unix::fs::symlink};

use serde_json::Value;

use crate::machine::*;

fn check<'a>(report: &'a Value, name: &str) -> &'a Value {
    report["checks"].as_array().unwrap().iter().find(|check| check["name"] == name).unwrap()
}

/// The check fails with `words`, and neither command changes anything.
async fn assert_refused(node: &Machine, name: &str, words: &str) -> Value {
    let before = (node.disk(), node.read("/fake/log"));
    let (report, passes) = node.doctor().await;
    let check = check(&report, name);
    assert!(!passes && check["verdict"] == "fail" && check.to_string().contains(words), "{report}");
    assert!(node.run("install").await.unwrap_err().contains(words));
    assert_eq!((node.disk(), node.read("/fake/log")), before);
    report
}

#[tokio::test]
async fn a_sound_node_passes_and_what_it_lacks_has_a_fix() {
    let node = Machine::kubeadm().await;
    let (report, passes) = node.doctor().await;
    assert!(passes && report["layout"] == "kubeadm" && report["state"] == "absent", "{report}");
    for name in ["cgroups", "pressure", "credentials"] {
        assert!(check(&report, name)["verdict"] == "warn" && check(&report, name)["fix"].is_string(), "{name}");
    }
    node.write("/sys/fs/cgroup/cgroup.controllers", "cpu");
    node.write("/proc/pressure/cpu", "some total=0");
    node.write("/etc/kubernetes/kubelet.conf", "kind: Config\n");
    let text = node.run("doctor").await.unwrap();
    assert!(text.lines().all(|line| line.starts_with("ok ")), "{text}");
    assert!(text.contains(&format!("{DIRECT}, in {CONFIG}")), "{text}");
    for check in report["checks"].as_array().unwrap() {
        let name = check["name"].as_str().unwrap();
        assert!(include_str!("../../docs/install.md").contains(&format!("| `{name}` |")), "{name}");
    }
}

#[tokio::test]
async fn each_danger_stops_the_install() {
    let node = Machine::kubeadm().await;
    node.script("/usr/bin/kubelet", "echo Kubernetes v1.30.14-eks-1");
    assert_refused(&node, "version", "kubelet 1.30 is too old").await;

    let mut node = Machine::kubeadm().await;
    node.runtime.crash().await;
    assert_refused(&node, "runtime", "containerd.sock does not answer").await;

    let node = Machine::kubeadm().await;
    node.write("/fake/kubelet.sick", "");
    assert_refused(&node, "kubelet", "status 500").await;

    let node = Machine::kubeadm().await;
    node.write("/etc/cripace/config.toml", "[pacing]\nrate = 3\n");
    assert_refused(&node, "configuration", "line 2").await;

    let node = Machine::kubeadm().await;
    fs::remove_file(node.path("/lib/systemd/systemd-socket-proxyd")).unwrap();
    assert_refused(&node, "systemd", "no fallback").await;

    let node = Machine::kubeadm().await;
    fs::create_dir(node.path("/run/cripace")).unwrap();
    symlink(node.path("/fake/proxy.sock"), node.path("/run/cripace/cri.sock")).unwrap();
    assert_refused(&node, "service", "run by hand").await;

    assert_refused(&Machine::with(&[]).await, "endpoint", "--before-kubelet").await;
}

#[tokio::test]
async fn the_kubelet_is_not_moved_to_another_runtime() {
    let node = Machine::kubeadm().await;
    assert!(node.run("install --runtime /fake/proxy.sock").await.unwrap_err().contains("in another runtime"));
    assert!(node.run(&format!("install --runtime {OURS}")).await.unwrap_err().contains("cripace's own socket"));
}

#[tokio::test]
async fn other_platforms_are_recognised_and_get_their_steps() {
    let flag = format!("--container-runtime-endpoint={DIRECT}");
    for (layout, mark, arguments, step) in [
        ("eks", "/etc/eks/release", Some(&*format!("--config={CONFIG}")), "user data"),
        ("aks", "/opt/azure/containers/provision.sh", Some(&flag), "10-containerd-base-flag.conf"),
        ("gke", "/home/kubernetes/kube-env", Some(&flag), "/etc/default/kubelet"),
        ("openshift", "/etc/machine-config-daemon/currentconfig", Some(&flag), "MachineConfig"),
        ("cri-o", "/etc/crio", Some("--container-runtime-endpoint=/var/run/crio/crio.sock"), "run/crio/crio.sock"),
        ("plain", "/etc/motd", Some(&flag), "start the kubelet with"),
        ("k3s", "/var/lib/rancher/k3s/agent/x", None, "/etc/rancher/k3s/config.yaml"),
        ("rke2", "/etc/rancher/rke2/config.yaml", None, "kubelet-arg"),
        ("unknown", "/etc/motd", None, "start the kubelet with"),
    ] {
        let node = match arguments {
            Some(arguments) => Machine::plain(arguments, &[(CONFIG, HEAD)]).await,
            None => Machine::bare().await,
        };
        node.write(mark, "");
        assert_eq!(assert_refused(&node, "endpoint", step).await["layout"], layout);
        assert!(include_str!("../../docs/platforms.md").contains(&format!("| `{layout}` |")), "{layout}");
    }
}

#[tokio::test]
async fn uninstall_does_not_strand_a_kubelet_that_was_switched_by_hand() {
    let node = Machine::plain(&format!("--container-runtime-endpoint={OURS}"), &[]).await;
    node.run("install --before-kubelet").await.unwrap();
    assert!(node.run("uninstall").await.unwrap_err().contains("the kubelet's unit names"));
    assert!(node.path(BINARY).exists());

    let node = Machine::bare().await;
    node.write("/var/lib/rancher/k3s/agent/x", "");
    assert!(node.run("install --before-kubelet").await.unwrap().contains("kubelet-arg"));
    assert!(node.read("/etc/systemd/system/cripace.service").contains("=/run/k3s/containerd/containerd.sock\n"));
    let drop_in = "/etc/rancher/k3s/config.yaml.d/pacing.yaml";
    node.write(drop_in, &format!("kubelet-arg+:\n  - container-runtime-endpoint={OURS}\n"));
    assert!(node.run("uninstall").await.unwrap_err().contains(drop_in));
    node.write(drop_in, &format!("# - container-runtime-endpoint={OURS}\n"));
    node.run("uninstall").await.unwrap();
    assert!(!node.path(BINARY).exists());
}
