use serde_json::{Value, json};

use super::*;

fn facts(pod: Value) -> PodFacts {
    serde_json::from_value::<WatchedPod>(pod).unwrap().facts()
}

fn owned_by(kind: &str, name: &str, controller: bool) -> PodFacts {
    let owner = json!({"apiVersion": "apps/v1", "kind": kind, "name": name, "uid": "o", "controller": controller});
    facts(
        json!({"metadata": {"namespace": "shop", "labels": {"pod-template-hash": "6d4b"}, "ownerReferences": [owner]}}),
    )
}

#[test]
fn the_controller_names_the_workload_and_a_daemon_set_is_critical() {
    let deployed = owned_by("ReplicaSet", "cart-6d4b", true);
    assert_eq!((deployed.workload.as_deref(), deployed.critical), (Some("shop/cart"), false));
    assert!(owned_by("DaemonSet", "agent", true).critical);
    assert_eq!(owned_by("DaemonSet", "agent", false), PodFacts::default());
}

#[test]
fn priority_deadline_deletion_and_the_end_are_read() {
    let pod = json!({
        "metadata": {"uid": "u", "deletionTimestamp": "2026-01-01T00:00:00Z"},
        "spec": {"priority": -5, "priorityClassName": "system-cluster-critical", "activeDeadlineSeconds": 60},
        "status": {"phase": "Failed"},
    });
    let PodFacts { uid, priority, active_deadline, critical, deleted, ended, .. } = facts(pod);
    assert_eq!((&*uid, priority, active_deadline), ("u", -5, Some(Duration::from_secs(60))));
    assert!(critical && deleted && ended);
    assert_eq!(facts(json!({"spec": {"containers": null}, "status": {"phase": "Running"}})), PodFacts::default());
}

#[test]
fn a_pod_completes_unless_it_is_always_restarted() {
    let is_task = |policy: &str| facts(json!({"spec": {"restartPolicy": policy}})).is_task;
    assert_eq!(["Never", "OnFailure", "Always"].map(is_task), [true, true, false]);
}

#[test]
fn one_off_pods_are_kin_by_image_and_container_and_replicas_are_not() {
    let template = |kind: &str, name: &str, image: &str| {
        let owner = json!({"apiVersion": "v1", "kind": kind, "name": name, "uid": "o", "controller": true});
        let spec = json!({"containers": [{"name": "main", "image": image}]});
        facts(json!({"metadata": {"ownerReferences": [owner]}, "spec": spec})).template
    };
    assert_eq!(template("Workflow", "run-1f3a", "etl:1").unwrap(), template("Workflow", "run-77c0", "etl:1").unwrap());
    assert_ne!(template("Workflow", "run-1f3a", "etl:1"), template("Workflow", "run-1f3a", "etl:2"));
    assert_eq!(template("ReplicaSet", "cart", "etl:1"), None);
}

#[test]
fn a_native_sidecar_lasts_and_an_init_container_does_not() {
    let pod = facts(json!({"spec": {
        "initContainers": [{"name": "setup"}, {"name": "mesh", "restartPolicy": "Always"}],
        "containers": [{"name": "app"}],
        "ephemeralContainers": [{"name": "debug"}],
    }}));
    let roles: Vec<Role> = pod.containers.iter().map(|container| container.role).collect();
    assert_eq!(roles, [Role::Init, Role::Sidecar, Role::Main, Role::Ephemeral]);
}

#[test]
fn the_budget_is_that_of_the_first_probe_that_can_kill() {
    let liveness = json!({"initialDelaySeconds": 6, "periodSeconds": 2, "failureThreshold": 3});
    for (container, probed, budget) in [
        (json!({}), false, None),
        (json!({"readinessProbe": {}}), true, None),
        (json!({"livenessProbe": liveness}), false, Some(10)),
        (json!({"livenessProbe": liveness, "startupProbe": {}}), true, Some(20)),
        (json!({"livenessProbe": liveness, "startupProbe": {"tcpSocket": {"port": 80}}}), true, Some(10)),
    ] {
        let read = facts(json!({"spec": {"containers": [container]}})).containers.remove(0);
        assert_eq!((read.probed, read.budget), (probed, budget.map(Duration::from_secs)), "{container}");
    }
}

#[test]
fn ready_is_early_only_if_no_probe_before_the_liveness_probe_goes_as_deep() {
    let (tcp, http) = (json!({"tcpSocket": {"port": 80}}), json!({"httpGet": {"port": 80}}));
    for (container, early) in [
        (json!({"readinessProbe": tcp, "livenessProbe": http}), true),
        (json!({"readinessProbe": tcp, "livenessProbe": http, "startupProbe": http}), false),
        (json!({"readinessProbe": tcp, "livenessProbe": tcp}), false),
        (json!({"readinessProbe": http, "livenessProbe": http}), false),
        (json!({"readinessProbe": tcp}), false),
    ] {
        assert_eq!(facts(json!({"spec": {"containers": [container]}})).containers[0].ready_early, early, "{container}");
    }
}

#[test]
fn the_image_the_limit_and_the_passing_of_the_startup_probe_are_read() {
    let liveness = json!({"initialDelaySeconds": 6, "periodSeconds": 2});
    let container = json!({
        "name": "app", "image": "cart:2", "resources": {"limits": {"cpu": "1500m"}},
        "startupProbe": {}, "livenessProbe": liveness,
    });
    let status = json!({"containerStatuses": [{"name": "app", "started": true}]});
    let read = facts(json!({"spec": {"containers": [container]}, "status": status})).containers.remove(0);
    assert_eq!((&*read.image, read.cpu_limit, read.started), ("cart:2", Some(1.5), true));
    assert_eq!(read.liveness, Some(Liveness { delay: Duration::from_secs(6), grace: Duration::from_secs(4) }));
}

#[test]
fn a_state_is_about_the_latest_instance() {
    let crashed = json!({"terminated": {"exitCode": 137, "containerID": "containerd://old"}});
    for (mut status, id, state) in [
        (json!({"state": {"waiting": {}}}), "new", State::Absent),
        (json!({"state": {"running": {}}, "lastState": crashed}), "new", State::Running),
        (json!({"state": {"running": {}}, "ready": true}), "new", State::Ready),
        (json!({"state": {"terminated": {"exitCode": 0}}, "ready": true}), "new", State::Succeeded),
        (json!({"state": {"waiting": {}}, "lastState": crashed}), "old", State::Failed),
    ] {
        (status["name"], status["containerID"]) = ("app".into(), "containerd://new".into());
        for list in ["containerStatuses", "initContainerStatuses"] {
            let pod = facts(json!({"spec": {"containers": [{"name": "app"}]}, "status": {list: [status]}}));
            assert_eq!((pod.containers[0].id.as_deref(), pod.containers[0].state), (Some(id), state), "{status}");
        }
    }
}

#[test]
fn what_a_pod_requests_as_a_whole_replaces_the_sum_and_its_limit_is_for_each_container_that_has_none() {
    let cpu = |request: &str, limit: &str| json!({"requests": {"cpu": request}, "limits": {"cpu": limit}});
    let containers = json!([{"name": "app"}, {"name": "mesh", "resources": cpu("100m", "500m")}]);
    let metadata = json!({"name": "cart", "namespace": "shop", "uid": "u"});
    let pod = json!({"metadata": metadata, "spec": {"resources": cpu("1500m", "2"), "containers": containers}});
    assert_eq!(serde_json::from_value::<WatchedPod>(pod.clone()).unwrap().spec().unwrap().cpu_request, 1.5);
    assert_eq!(Vec::from_iter(facts(pod).containers.iter().map(|it| it.cpu_limit)), [Some(2.0), Some(0.5)]);
}
