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
    assert!(text.contains(&format!("{DIRECT}; cripace's goes into $KUBELET_EXTRA_ARGS")), "{text}");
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
async fn a_platform_that_cannot_be_paced_is_refused_by_name_in_every_way_of_installing() {
    for (layout, name, mark, text) in [
        ("bottlerocket", "Bottlerocket", "/etc/os-release", "NAME=Bottlerocket\nID=bottlerocket\n"),
        ("talos", "Talos", "/etc/os-release", "NAME=\"Talos\"\nID=talos\n"),
        ("k0s", "k0s", "/var/lib/k0s/bin/kubelet", ""),
        ("microk8s", "microk8s", "/var/snap/microk8s/current/args/kubelet", ""),
    ] {
        let node = Machine::bare().await;
        node.write(mark, text);
        let (words, before) = (format!("{name} is not supported"), node.disk());
        assert_eq!(assert_refused(&node, "platform", &words).await["layout"], layout);
        assert!(node.run("install --before-kubelet").await.unwrap_err().contains(&words));
        assert_eq!(node.disk(), before);
        assert!(include_str!("../../docs/platforms.md").contains(&format!("`{layout}`")), "{layout}");
    }
}

#[tokio::test]
async fn a_kubelet_that_can_take_no_flag_is_refused_with_the_cause() {
    let node = Machine::plain("", &[]).await;
    node.set_command("/bin/bash -ec exec /usr/bin/kubelet HEALTHZ");
    assert_refused(&node, "endpoint", "a shell's script").await;
    assert_refused(&Machine::rancher("k3s", "-c /etc/mine.yaml").await, "endpoint", "/etc/mine.yaml").await;
    let late = format!("--kubelet-arg container-runtime-endpoint={DIRECT}");
    assert_refused(&Machine::rancher("k3s", &late).await, "endpoint", "--kubelet-arg").await;
    assert_eq!(assert_refused(&Machine::bare().await, "endpoint", "no kubelet.service").await["layout"], "unknown");
}

#[tokio::test]
async fn a_file_that_cannot_be_understood_is_named_and_not_quoted() {
    for (bytes, cause) in
        [(&b"\xff\xfek\0i\0"[..], "is not UTF-8 text"), (b"secret: [hunter2\nkind: K\n", "cannot parse")]
    {
        let node = Machine::with(&[(CONFIG, HEAD)]).await;
        fs::write(node.path(CONFIG), bytes).unwrap();
        let error = node.run("install").await.unwrap_err();
        assert!(error.contains(cause) && error.contains(CONFIG) && !error.contains("hunter2"), "{error}");
        assert!(!node.path(BINARY).exists());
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
    assert!(node.run("install --before-kubelet").await.unwrap().contains("only once k3s.service or k3s-agent.service"));
    assert!(node.read("/etc/systemd/system/cripace.service").contains("=/run/k3s/containerd/containerd.sock\n"));
    let drop_in = "/etc/rancher/k3s/config.yaml.d/pacing.yaml";
    node.write(drop_in, &format!("kubelet-arg+:\n  - container-runtime-endpoint={OURS}\n"));
    assert!(node.run("uninstall").await.unwrap_err().contains(drop_in));
    node.write(drop_in, &format!("# - container-runtime-endpoint={OURS}\n"));
    node.run("uninstall").await.unwrap();
    assert!(!node.path(BINARY).exists());
}
