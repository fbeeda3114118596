//! `cripace explain`, `cripace status --watch`, annotations and observe mode.

use std::process::Stdio;

use cripace_node::cri::api;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};

use crate::{
    support::{client::*, node::*, pod::Pod, until, within},
    watch::{object, ready, schedule, watched},
};

async fn explained(node: &Node, state: &str) -> Value {
    let ask = async || serde_json::from_str::<Value>(&node.ask(&["explain", "shop/cart", "--json"]).await).unwrap();
    until(state, async || Some(ask().await).filter(|it| it["state"] == state)).await
}

pub async fn complaint(node: &Node, arguments: &[&str]) -> String {
    output(cripace(arguments).args(["--listen", &node.listen])).await.unwrap_err()
}

#[tokio::test]
async fn a_pod_is_explained_while_it_waits_and_once_it_is_ready() {
    let ((node, kubelet, server), pod) = (watched().await, Pod::new("cart"));
    schedule(&node, &server, object("cart")).await;
    let occupant = kubelet.occupy_slot().await;
    kubelet.call(SANDBOX, pod.sandbox()).succeeds().await;
    let held = kubelet.call(CREATE, pod.create("app"));
    node.status_when("a wait", |status| status["pods"][1]["place"] == 1).await;
    until("it to last", async || (explained(&node, "waiting").await["waited_seconds"].as_f64()? > 0.2).then_some(()))
        .await;
    let text = node.ask(&["explain", "shop/cart"]).await;
    assert!(text.contains("number 1 of 1 in the queue") && text.contains("(limit: slots)"), "{text}");

    kubelet.stop(&occupant).await;
    held.succeeds().await;
    kubelet.call(START, pod.start("app")).succeeds().await;
    server.emit("MODIFIED", ready("cart", &pod.container_id("app")));
    let done = explained(&node, "ready").await;
    let kinds: Vec<&Value> = done["timeline"].as_array().unwrap().iter().map(|moment| &moment["kind"]).collect();
    assert_eq!(kinds, ["sandbox", "waited", "slot", "started", "ready"]);
    let began: jiff::Timestamp = done["timeline"][0]["time"].as_str().unwrap().parse().unwrap();
    assert!(began.duration_until(jiff::Timestamp::now()).as_secs().abs() < 600);
    assert_eq!((node.metric("pod_wait_seconds_count").await, node.metric("pod_ready_seconds_count").await), (2.0, 1.0));
}

#[tokio::test]
async fn a_pod_that_cripace_has_not_seen_gets_a_reason() {
    let (node, _, server) = watched().await;
    assert!(complaint(&node, &["explain", "cart"]).await.contains("give the pod with its namespace"));
    assert!(complaint(&node, &["explain", "shop/cart"]).await.contains("on node-7 has not seen shop/cart"));
    schedule(&node, &server, object("cart")).await;
    assert!(complaint(&node, &["explain", "shop/cart"]).await.contains("It is on this node"));
}

#[tokio::test]
async fn a_start_that_its_probe_kills_is_counted_and_explained() {
    let ((node, kubelet, server), pod) = (watched().await, Pod::new("cart"));
    let mut hasty = object("cart");
    hasty["spec"]["containers"][0]["livenessProbe"] = json!({"failureThreshold": 1});
    schedule(&node, &server, hasty).await;
    kubelet.launch(&pod).await;
    node.shows("in_flight", 0).await;
    let stop = framed(&api::StopContainerRequest { container_id: pod.container_id("app") });
    kubelet.call("/runtime.v1.RuntimeService/StopContainer", stop).succeeds().await;
    assert!(node.logs("a probe killed a start").await.contains("shop/cart"));
    assert_eq!(node.metric("probe_kills_total").await, 1.0);
    let text = node.ask(&["explain", "shop/cart"]).await;
    assert!(text.contains("a probe killed container app") && text.contains("Pacing cannot help"), "{text}");
}

#[tokio::test]
async fn annotations_in_a_request_count_only_where_they_are_allowed_and_make_sense() {
    let (node, kubelet) = Node::start(&format!("{ONE_SLOT}\nannotation_namespaces = ['shop']")).await;
    kubelet.occupy_slot().await;
    let annotated = |namespace: &str, name: &str, value: &str| {
        let mut pod = Pod::named(namespace, name);
        pod.0.annotations.insert("cripace/skip-queue".to_owned(), value.to_owned());
        pod.0.annotations.insert("cripace/weight".to_owned(), "250m".to_owned());
        kubelet.call(CREATE, pod.create("app"))
    };
    let _held = [annotated("other", "barred", "true"), annotated("shop", "garbled", "yes")];
    annotated("shop", "vital", "true").succeeds().await;
    let status = node.holds(2, "slots").await;
    let weight =
        |name| status["pods"].as_array().unwrap().iter().find(|pod| pod["name"] == name).unwrap()["weight"].clone();
    assert_eq!([weight("garbled"), weight("barred")], [0.25, 2.0]);
    assert!(node.ask(&["explain", "other/barred"]).await.contains("not in annotation_namespaces"));
    assert!(node.ask(&["explain", "shop/garbled"]).await.contains(r#"write cripace/skip-queue as "true""#));
}

#[tokio::test]
async fn observe_mode_says_what_it_would_have_held() {
    let (node, kubelet) = Node::start(&format!("mode = 'observe'\n{ONE_SLOT}")).await;
    for name in ["a", "b", "c", "d", "e"] {
        kubelet.launch(&Pod::new(name)).await;
    }
    let text = node.ask(&["status"]).await;
    assert!(text.contains("5 pods") && text.contains("pacing would have held 4 by slots"), "{text}");
    assert!(node.ask(&["explain", "shop/b"]).await.contains("would have waited for other pods"));
    assert!(node.logs("would have held").await.contains(r#"pod="shop/b" limit="slots""#));
    for (series, value) in [(r#"would_hold_total{limit="slots"}"#, 4.0), ("observing", 1.0), ("storm_active", 1.0)] {
        assert_eq!(node.metric(series).await, value, "{series}");
    }
}

#[tokio::test]
async fn a_watched_status_follows_the_queue_through_a_restart() {
    let (mut node, _) = Node::start(ONE_SLOT).await;
    let mut command = cripace(&["status", "--watch", "--json", "--listen", &node.listen]);
    let mut watcher = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(watcher.stdout.take().unwrap()).lines();
    let mut next = async || serde_json::from_str::<Value>(&lines.next_line().await.unwrap().unwrap()).unwrap();
    assert_eq!(within("a status", next()).await["held_calls"], 0);
    node.stop().await;
    let mut errors = BufReader::new(watcher.stderr.take().unwrap()).lines();
    assert!(within("a complaint", errors.next_line()).await.unwrap().is_some());
    let kubelet = node.spawn(node.command()).await;
    kubelet.occupy_slot().await;
    let _held = kubelet.call(CREATE, Pod::new("cart").create("app"));
    until("the held call", async || (next().await["held_calls"] == 1).then_some(())).await;
}

#[tokio::test]
async fn status_shows_the_weights_of_waiting_pods_first_and_names_stay_text() {
    let weight = |name: &str, work: u32| {
        format!("\n[[weights]]\nworkload = 'shop/{name}'\ncontainer = 'app'\ncores = 1.5\ncpu_seconds = {work}")
    };
    let (node, kubelet) =
        Node::start(&[ONE_SLOT.to_owned(), weight("cart", 2), weight("light", 1), weight("heavy", 9)].concat()).await;
    kubelet.launch(&Pod::new("cart")).await;
    let _held = kubelet.call(CREATE, Pod::new("bell\x07").create("app"));
    let status = node.holds(1, "slots").await;
    let workloads: Vec<&Value> = status["weights"].as_array().unwrap().iter().map(|it| &it["workload"]).collect();
    assert_eq!(workloads, ["shop/cart", "shop/heavy", "shop/light"]);
    let text = node.ask(&["status"]).await;
    assert!(text.contains("shop/heavy") && text.contains(r"shop/bell\u{7}"), "{text}");
}
