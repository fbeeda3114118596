//! Where the flag goes on each kind of unit, and that the kubelet does without it when anything is missing.

use std::fs;

use crate::machine::*;

const ENVIRONMENT: &str = "/run/cripace/kubelet.env";
const COPY: &str = "/run/systemd/system/kubelet.service.d/zz-cripace-command.conf";

/// Installs, reboots and uninstalls. No file that the node had changes at any time.
async fn round_trip(node: &Machine, endpoint: &str) {
    let (before, own) = (node.disk(), node.working().unwrap());
    node.run("install").await.unwrap();
    node.systemctl("reboot").await;
    assert_eq!(node.starts()[1..], [endpoint, endpoint]);
    let installed = node.disk();
    assert!(before.iter().all(|(path, content)| installed.get(path) == Some(content)));
    assert_eq!(node.run("install").await.unwrap(), "Nothing needs to change.\n");
    node.run("uninstall").await.unwrap();
    assert_eq!((node.working().unwrap(), node.disk()), (own, before));
}

const RAISED: &str = "runtime-request-timeout=900s";

#[tokio::test]
async fn each_platform_is_named_and_switched() {
    let flag = format!("--container-runtime-endpoint={DIRECT}");
    for (layout, mark, arguments) in [
        ("eks", "/etc/eks/release", format!("--config={CONFIG} $ARGS")),
        ("aks", "/opt/azure/containers/provision.sh", format!("{flag} $ARGS")),
        ("gke", "/home/kubernetes/kube-env", "$ARGS".to_owned()),
        ("plain", "/etc/motd", flag),
    ] {
        let node = Machine::plain(&arguments, &[(CONFIG, HEAD), (mark, "")]).await;
        assert_eq!(node.doctor().await.0["layout"], layout);
        round_trip(&node, OURS).await;
        assert!(include_str!("../../docs/platforms.md").contains(&format!("`{layout}`")), "{layout}");
    }
}

#[tokio::test]
async fn k3s_and_rke2_get_a_late_file_that_adds_to_the_users_flags() {
    for name in ["k3s", "rke2"] {
        let node = Machine::rancher(name, "").await;
        assert_eq!(node.doctor().await.0["layout"], name);
        round_trip(&node, OURS).await;

        node.run("install").await.unwrap();
        let file = format!("/etc/rancher/{name}/config.yaml.d/zz-cripace.yaml");
        assert!(
            node.read(&file)
                .ends_with(&format!("\nkubelet-arg+:\n  - {RAISED}\n  - container-runtime-endpoint={OURS}\n"))
        );
        fs::remove_file(node.path(BINARY)).unwrap();
        node.restart_kubelet().await;
        assert!(!node.path(&file).exists() && node.working().unwrap() == DIRECT);
    }
}

#[tokio::test]
async fn k3s_is_switched_before_its_containerd_is_up_and_keeps_another_runtime() {
    let mut node = Machine::rancher("k3s", "").await;
    node.run("install").await.unwrap();
    node.runtime.crash().await;
    node.systemctl("reboot").await;
    assert_eq!(node.starts().pop().unwrap(), OURS);

    node.runtime.start();
    node.write("/etc/rancher/k3s/config.yaml.d/own.yml", "docker: true\n");
    node.restart_kubelet().await;
    assert!(node.starts().pop().unwrap() != OURS && node.read("/fake/hook.log").contains("its runtime is not"));
}

#[tokio::test]
async fn cri_o_is_reached_by_a_path_that_the_kubelet_knows_it_by() {
    let node = Machine::bare().await;
    node.link_runtime("/run/crio/crio.sock");
    node.set_command("/usr/bin/kubelet HEALTHZ --container-runtime-endpoint=unix:///run/crio/crio.sock $ARGS");
    node.restart_kubelet().await;
    assert_eq!(node.doctor().await.0["layout"], "cri-o");
    round_trip(&node, "unix:///run/cripace/run/crio/crio.sock").await;
}

#[tokio::test]
async fn on_openshift_the_drop_in_is_a_machine_configs_to_bring_and_to_keep() {
    let node = Machine::plain("--v=${LEVEL}", &[("/etc/machine-config-daemon/currentconfig", "")]).await;
    let before = node.disk();
    assert!(node.run("install").await.unwrap_err().contains("openshift.machineConfig.enabled"));
    assert_eq!((node.disk(), &node.doctor().await.0["layout"]), (before, &"openshift".into()));

    node.write(DROP_IN, include_str!("../../deploy/helm/cripace/files/kubelet.conf"));
    fs::remove_file(node.path("/fake/kubelet.starts")).unwrap();
    node.systemctl("reboot").await;
    round_trip(&node, OURS).await;
}

#[tokio::test]
async fn the_platforms_own_value_is_kept_whatever_is_in_it() {
    let node = Machine::kubeadm().await;
    node.write("/fake/environment", r#"KUBELET_EXTRA_ARGS=--sysctls='a=1 2' --labels="$b\\" `c`"#);
    node.run("install").await.unwrap();
    let value = r#"--sysctls='a=1 2' --labels=\"\$b\\\\\" \`c\`"#;
    assert_eq!(
        node.read(ENVIRONMENT),
        format!("KUBELET_EXTRA_ARGS=\"{value} --{RAISED} --container-runtime-endpoint={OURS}\"\n")
    );

    // Our flag would become part of the last one's value.
    node.write("/fake/environment", "KUBELET_EXTRA_ARGS=--labels='a");
    node.restart_kubelet().await;
    assert!(node.working().unwrap() == DIRECT && node.read("/fake/hook.log").contains("ends inside"));
}

#[tokio::test]
async fn a_copy_of_the_command_follows_the_unit_and_goes_when_the_hook_cannot_run() {
    let node = Machine::plain("--v=2", &[]).await;
    node.run("install").await.unwrap();
    node.set_command("/usr/bin/kubelet HEALTHZ --labels=\"a b\" --name=%H");
    node.restart_kubelet().await;
    assert!(node.read(COPY).ends_with(" --labels=\"a b\" --name=%H $CRIPACE_KUBELET_ARGS\n"));

    let reloads = || node.read("/fake/log").matches("daemon-reload").count();
    let before = reloads();
    node.restart_kubelet().await;
    assert_eq!((node.working().unwrap(), reloads()), (OURS.to_owned(), before));
    fs::remove_file(node.path(BINARY)).unwrap();
    node.restart_kubelet().await;
    assert!(node.working().unwrap() == DIRECT && !node.path(COPY).exists());
}

#[tokio::test]
async fn a_kubelet_starts_on_its_runtime_without_the_binary_or_the_record() {
    for missing in [BINARY, "/var/lib/cripace/install.json"] {
        let node = Machine::kubeadm().await;
        node.run("install").await.unwrap();
        fs::remove_file(node.path(missing)).unwrap();
        node.restart_kubelet().await;
        assert_eq!(node.starts(), [DIRECT, OURS, DIRECT], "{missing}");
    }
}

#[tokio::test]
async fn the_binary_lives_elsewhere_on_a_node_with_no_use_for_opt() {
    let node = Machine::kubeadm().await;
    fs::remove_dir(node.path("/opt")).unwrap();
    round_trip(&node, OURS).await;
    node.run("install").await.unwrap();
    assert!(node.read(DROP_IN).contains(" /var/lib/cripace-service/bin/cripace install"));
}

#[tokio::test]
async fn the_kubelets_timeout_is_raised_unless_it_is_longer_or_applies_elsewhere_and_the_daemon_is_told_what_it_was() {
    let (node, told) = (Machine::kubeadm().await, "/run/cripace/cri.sock.timeout");
    let config = node.read(CONFIG);
    node.run("install").await.unwrap();
    for (in_file, flag, millis) in [
        ("0s", "", Some(120_000)),
        ("5m0s", "", Some(300_000)),
        ("20m0s", "", None),
        ("20m0s", "--runtime-request-timeout=1m30s", Some(90_000)),
        ("1m", "--runtime-request-timeout 1h", None),
        ("1m", "--image-service-endpoint=/run/soci/soci.sock", None),
    ] {
        node.write(CONFIG, &format!("{config}runtimeRequestTimeout: {in_file}\n"));
        node.write(FLAGS, &format!("KUBELET_KUBEADM_ARGS=\"{flag}\"\n"));
        node.restart_kubelet().await;
        assert_eq!(node.read(ENVIRONMENT).contains(RAISED), millis.is_some(), "{in_file} {flag}");
        let expected = millis.map(|from| format!(r#"{{"version":1,"from":{from},"to":900000}}"#));
        assert_eq!(fs::read_to_string(node.path(told)).ok(), expected, "{in_file} {flag}");
    }
}
