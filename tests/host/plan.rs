//! `kubectl cripace rollout plan`, and accepting what it shows.

use serde_json::{Value, json};

use crate::{cluster::Cluster, fleet::Agent};

const SERVICE: &str = "/api/v1/namespaces/shop/services/cart";

#[tokio::test]
async fn with_no_cripace_it_lists_everything_that_would_keep_a_node_waiting() {
    let cluster = Cluster::start().await;
    for (node, label) in [("a", "pool"), ("b", "pool"), ("boss", "node-role.kubernetes.io/control-plane")] {
        cluster.patch(&format!("/api/v1/nodes/{node}"), &json!({"metadata": {"labels": {label: ""}}}));
    }
    cluster.serve_from("a");
    let probe = json!({"name": "app", "readinessProbe": {"periodSeconds": 3, "successThreshold": 2}});
    cluster.patch("/api/v1/namespaces/shop/pods/cart-a", &json!({"spec": {"containers": [probe]}}));
    let misfit = json!({"nodeName": "a", "containers": [], "nodeSelector": {"zone": "east\u{1b}"}});
    cluster.patch("/api/v1/namespaces/shop/pods/old", &json!({"spec": misfit}));

    let plan: Value = cluster.plugin("rollout plan --json").await.unwrap().parse().unwrap();
    let obstacles = &plan["waiting"][0]["obstacles"];
    assert!(
        plan["unblocked"] == json!(["b"]) && obstacles[0]["kind"] == "misfit" && obstacles[1]["seconds"] == 6,
        "{plan}"
    );
    let text = cluster.plugin("rollout plan").await.unwrap();
    for words in [
        r"the label zone=east\u{1b}",
        "the Service shop/cart, which would have no endpoint for up to 6 s",
        "kubectl annotate service cart -n shop cripace/restart-anyway=true",
        "Of 2 nodes: 1 would wait, 1 free to switch.",
    ] {
        assert!(text.contains(words), "{text}");
    }
    assert!(cluster.requests().iter().all(|it| it.starts_with("GET ")));
    cluster.forbid("GET /apis/policy");
    assert!(cluster.plugin("rollout plan").await.unwrap_err().contains("cannot list poddisruptionbudgets"));
}

#[tokio::test]
async fn the_controller_obeys_each_annotation_that_the_plan_names() {
    for object in [SERVICE, "/api/v1/namespaces/shop", "/api/v1/nodes/a"] {
        let cluster = Cluster::with_chart().await;
        cluster.patch(SERVICE, &json!({"spec": {}}));
        let agent = crate::harmless::blocked(&cluster).await;
        assert!(cluster.rollout("plan").await.starts_with("a would wait:"));
        assert!(cluster.rollout("status").await.contains("Not paced: 1 of 1 node (1 waiting to be switched)."));
        cluster.patch(object, &json!({"metadata": {"annotations": {"cripace/restart-anyway": "true"}}}));
        agent.becomes("active").await;
        assert_eq!(cluster.rollout("plan").await, "Of 1 node: 0 would wait, 1 switched.\n");
    }
}

#[tokio::test]
async fn the_gate_of_a_recent_kubelet_is_read_on_its_node() {
    const GATE: &str = "ChangeContainerStatusOnKubeletRestart";
    for (in_file, flag, state) in [
        (true, String::new(), "waiting"),
        (false, format!("--feature-gates=A=false,{GATE}=True"), "waiting"),
        (true, format!("--feature-gates={GATE}=false"), "active"),
    ] {
        let cluster = Cluster::with_chart().await;
        let mut agent = Agent::new(&cluster, "a").await;
        let (config, flags) = (crate::machine::CONFIG, crate::machine::FLAGS);
        agent.machine.write(config, &format!("{}featureGates: {{{GATE}: {in_file}}}\n", agent.machine.read(config)));
        agent.machine.write(flags, &format!("KUBELET_KUBEADM_ARGS=\"{flag}\"\n"));
        cluster.patch(&agent.node(), &json!({"status": {"nodeInfo": {"kubeletVersion": "v1.36.0"}}}));
        cluster.serve_from("a");
        agent.start("").await;
        if state == "waiting" {
            agent.logs("is in the Service shop/cart").await;
        }
        agent.becomes(state).await;
    }
}
