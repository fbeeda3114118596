//! A switch and a removal that may not restart the kubelet, or may not reload systemd.

use serde_json::json;

use crate::{cluster::Cluster, fleet::*, machine::*, support::until};

/// Its node has the only pod of a Service.
pub async fn blocked(cluster: &Cluster) -> Agent {
    let mut agent = Agent::new(cluster, "a").await;
    cluster.serve_from("a");
    agent.start("--records").await;
    let is_named = || {
        let record = cluster.get("/apis/fleet.cripace/v1/pacednodes/a")["spec"].take();
        record["reason"].to_string().contains("the pod shop/cart-a is in the Service shop/cart")
            && record["mode"] == "observe"
    };
    until("the pod's name", async || is_named().then_some(())).await;
    assert_eq!((agent.state().as_str(), agent.machine.starts()), ("waiting", vec![DIRECT.to_owned()]));
    assert!(agent.get("/readyz").await.contains(" 200 "));
    agent
}

#[tokio::test]
async fn a_node_with_a_services_only_pod_is_observed_until_its_kubelets_next_start() {
    let cluster = Cluster::with_chart().await;
    let mut agent = blocked(&cluster).await;
    agent.machine.script("/fake/new", "# two");
    agent.start("").await;
    agent.becomes("waiting").await;
    assert!(agent.machine.read(BINARY).contains("two"));
    agent.machine.restart_kubelet().await;
    agent.becomes("active").await;
    assert_eq!(agent.machine.starts(), [DIRECT, OURS]);
}

#[tokio::test]
async fn it_is_switched_once_the_service_has_a_pod_elsewhere_or_a_restart_is_allowed_anyway() {
    for anyway in [false, true] {
        let cluster = Cluster::with_chart().await;
        let agent = blocked(&cluster).await;
        match anyway {
            true => *cluster.controller.lock().unwrap() = Some(cluster.controller("second", "--restart-anyway")),
            false => cluster.serve_from("b"),
        }
        agent.becomes("active").await;
    }
}

#[tokio::test]
async fn a_pause_keeps_it_from_switching_at_its_kubelets_next_start_and_keeps_its_records() {
    let cluster = Cluster::with_chart().await;
    let agent = blocked(&cluster).await;
    agent.machine.write("/var/lib/cripace/learned", "kept");
    cluster.set("paused", "true");
    agent.becomes("paused").await;
    agent.machine.restart_kubelet().await;
    assert_eq!(agent.machine.starts(), [DIRECT, DIRECT]);
    assert!(!agent.machine.path(BINARY).exists() && agent.machine.read("/var/lib/cripace/learned") == "kept");
}

#[tokio::test]
async fn a_removal_leaves_a_serving_kubelet_on_the_forwarder_and_nothing_after_a_boot() {
    let cluster = Cluster::with_chart().await;
    let mut agent = Agent::new(&cluster, "a").await;
    let before = agent.machine.disk();
    agent.start("").await;
    agent.becomes("active").await;
    cluster.serve_from("a");
    for state in ["absent", "present", "absent"] {
        cluster.set("state", state);
        agent.becomes(if state == "absent" { state } else { "active" }).await;
        assert_eq!((agent.machine.starts().len(), agent.machine.working().unwrap().as_str()), (2, OURS));
        assert_eq!(agent.machine.path("/run/systemd/system/cripace-fallback.socket").exists(), state == "absent");
        let is_listed = || cluster.get(&agent.node())["metadata"]["labels"]["cripace/forwarded"].is_string();
        until("the label", async || (is_listed() == (state == "absent")).then_some(())).await;
    }
    until("the event", async || cluster.events().contains("uses systemd's forwarder").then_some(())).await;
    let log = String::from_utf8(agent.command("--remove-all").output().await.unwrap().stderr).unwrap();
    assert!(log.contains("could not restart the kubelet of a.") && !log.contains("restored"), "{log}");
    assert_eq!(agent.machine.disk(), before);
    agent.machine.systemctl("reboot").await;
    assert_eq!(agent.machine.working().unwrap(), DIRECT);
}

#[tokio::test]
async fn a_node_whose_container_holds_a_gpu_is_never_reloaded_and_switches_at_its_next_boot() {
    let cluster = Cluster::with_chart().await;
    let mut agent = Agent::new(&cluster, "a").await;
    for device in ["1/root/dev/nvidia0", "1/root/dev/kmsg", "4711/root/dev/nvidia0"] {
        agent.machine.write(&format!("/proc/{device}"), "");
    }
    agent.start("").await;
    agent.logs("holds a GPU, so").await;
    assert!(agent.machine.run("install --dry-run").await.unwrap().contains("NOT switched until the next boot"));
    assert_eq!((agent.machine.reloads(), agent.machine.starts().len()), (0, 1));

    std::fs::remove_dir_all(agent.machine.path("/proc/4711")).unwrap();
    agent.stop().await;
    agent.machine.systemctl("reboot").await;
    assert_eq!(agent.machine.working().unwrap(), OURS);
}

#[tokio::test]
async fn a_kubelet_that_rke2_keeps_starting_in_vain_gets_its_runtime_back() {
    let node = Machine::rancher("rke2", "").await;
    node.run("install").await.unwrap();
    assert!(node.read("/fake/systemd-run").contains("cripace install --watch-kubelet"));
    node.run("install --watch-kubelet --timeout 0s").await.unwrap();
    node.write("/fake/kubelet.sick", "");
    node.run("install --watch-kubelet --timeout 0s").await.unwrap_err();
    assert_eq!(node.starts(), [DIRECT, OURS, DIRECT]);
}

#[tokio::test]
async fn a_node_that_its_annotation_or_a_command_has_paused_is_not_switched_even_if_it_is_new() {
    for by_annotation in [true, false] {
        let cluster = Cluster::with_chart().await;
        let mut agent = Agent::new(&cluster, "a").await;
        let (annotate, file) =
            (|value| json!({"metadata": {"annotations": {"cripace/paused": value}}}), "/var/lib/cripace/pause.json");
        agent.join_now();
        cluster.patch(&agent.node(), &annotate(by_annotation.to_string()));
        if !by_annotation {
            agent.machine.write(file, r#"{"version": 1, "until": null}"#);
        }
        agent.start("").await;
        agent.becomes("paused").await;
        assert_eq!(agent.machine.starts(), [DIRECT]);
        cluster.patch(&agent.node(), &annotate("false".to_owned()));
        std::fs::remove_file(agent.machine.path(file)).ok();
        agent.becomes("active").await;
    }
}

#[tokio::test]
async fn a_new_node_is_switched_only_when_no_container_is_in_its_startup_probe() {
    let cluster = Cluster::without_controller().await;
    let (mut agent, path) = (Agent::new(&cluster, "a").await, "/api/v1/namespaces/kube-system/pods/network");
    let status = |started| json!({"containerStatuses": [{"name": "it", "state": {"running": {}}, "started": started}]});
    let spec = json!({"nodeName": "a", "containers": [{"name": "it", "startupProbe": {}}]});
    cluster.patch(path, &json!({"spec": spec, "status": status(false)}));
    agent.join_now();
    agent.start("").await;
    agent.logs("kube-system/network has yet to pass its startup probe").await;
    assert_eq!(agent.machine.starts(), [DIRECT]);
    cluster.patch(path, &json!({"status": status(true)}));
    agent.becomes("active").await;
}
