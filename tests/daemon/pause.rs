//! `cripace pause` and `cripace resume`

use std::{
    fs,
    time::{Duration, Instant},
};

use nix::sys::signal::Signal;
use serde_json::json;

use crate::{
    explain::complaint,
    support::{client::*, kernel::write, node::*, pod::Pod, until},
    watch::{object, schedule, watched},
};

#[tokio::test]
async fn a_pause_lets_the_backlog_out_gradually_and_outlasts_a_crash() {
    let (mut node, kubelet) = Node::start(ONE_SLOT).await;
    kubelet.occupy_slot().await;
    let held = ["a", "b", "c"].map(|name| kubelet.call(CREATE, Pod::new(name).create("app")));
    node.holds(3, "slots").await;
    let began = Instant::now();
    let text = node.ask(&["pause"]).await;
    assert!(text.contains("until `cripace resume`") && text.contains("Those that wait (3)"), "{text}");
    for call in held {
        call.succeeds().await;
    }
    // A lower bound, which a slow machine cannot break.
    assert!(began.elapsed() >= Duration::from_secs(1));
    assert_eq!(node.metric(r#"releases_total{call="CreateContainer",reason="paused"}"#).await, 3.0);

    node.signal(Signal::SIGKILL);
    node.exit().await;
    let kubelet = node.spawn(node.command()).await;
    for name in ["d", "e"] {
        kubelet.call(CREATE, Pod::new(name).create("app")).succeeds().await;
    }
    assert!(node.ask(&["status"]).await.contains("Paused") && node.metric("paused").await == 1.0);

    assert_eq!(node.ask(&["resume"]).await, "The pause is over.\n");
    let _held = kubelet.call(CREATE, Pod::new("f").create("app"));
    assert_eq!(node.holds(1, "slots").await["paused"], false);
    assert!(!node.path("state/pause.json").exists());
    assert_eq!(node.ask(&["resume"]).await, "Pacing was not paused.\n");
}

#[tokio::test]
async fn a_pause_for_a_time_ends_by_itself_and_shortens_no_other() {
    let (node, _) = Node::start("").await;
    node.ask(&["pause", "--for", "2 hours"]).await;
    let until_then: jiff::Timestamp = node.status().await["paused_until"].as_str().unwrap().parse().unwrap();
    assert!((110..=120).contains(&jiff::Timestamp::now().duration_until(until_then).as_mins()));
    assert!(node.ask(&["pause", "--for", "1s"]).await.starts_with("Pacing is already paused until 2"));
    node.ask(&["pause"]).await;
    assert!(node.ask(&["pause", "--for", "1s"]).await.contains("until `cripace resume`, and stays so"));
    assert!(node.status().await["paused_until"].is_null());
    node.ask(&["resume"]).await;
    node.ask(&["pause", "--for", "1s"]).await;
    node.shows("paused", false).await;
    until("the file to go", async || (!node.path("state/pause.json").exists()).then_some(())).await;
    for time in ["30", "0s", "5M", "soon"] {
        assert!(complaint(&node, &["pause", "--for", time]).await.contains("a time with its unit"), "{time}");
    }
}

#[tokio::test]
async fn a_stored_pause_of_version_1_holds_unless_it_is_over_or_damaged() {
    let stored = include_str!("fixtures/pause-v1.json");
    for (text, until) in [
        (stored, Some("2100-01-01T00:00:00Z")),
        (&stored.replace("4102444800", "1000"), None),
        (&stored.replace("4102444800", "9000000000000000"), None),
        ("{", None),
    ] {
        let mut node = Node::new("");
        write(&node.path("state/pause.json"), text);
        node.boot().await;
        let status = node.status().await;
        assert_eq!((status["paused"] == true, status["paused_until"].as_str()), (until.is_some(), until), "{text}");
    }
}

#[tokio::test]
async fn a_pause_that_cannot_be_stored_is_in_force_and_says_so() {
    let (node, _) = Node::start("").await;
    fs::create_dir_all(node.path("state/pause.json/in-the-way")).unwrap();
    assert!(complaint(&node, &["pause"]).await.contains("a restart of cripace may undo it: cannot write"));
    assert_eq!(node.status().await["paused"], true);
}

#[tokio::test]
async fn a_pause_keeps_its_length_when_the_calendar_has_jumped_under_a_restart() {
    for jump in [-100_000, 100_000] {
        let (mut node, _) = Node::start("").await;
        node.ask(&["pause", "--for", "1h"]).await;
        node.stop().await;
        let mut stored: serde_json::Value = fs::read_to_string(node.path("state/pause.json")).unwrap().parse().unwrap();
        stored["until"] = (stored["until"].as_i64().unwrap() + jump).into();
        write(&node.path("state/pause.json"), &stored.to_string());
        node.spawn(node.command()).await;
        let until: jiff::Timestamp = node.status().await["paused_until"].as_str().unwrap().parse().unwrap();
        assert!((50..=60).contains(&jiff::Timestamp::now().duration_until(until).as_mins()));
    }
}

#[tokio::test]
async fn the_fleets_pause_is_a_pause_everywhere_and_no_resume_ends_it() {
    let (node, kubelet) = Node::start("paused = true").await;
    for name in ["a", "b", "c", "d", "e"] {
        kubelet.launch(&Pod::new(name)).await;
    }
    let status = node.status_when("a storm", |status| status["storm"]["ongoing"] == true).await;
    assert!(status["paused"] == true && status["storm"]["mode"] == "paused", "{status}");
    assert_eq!((node.metric("paused").await, node.metric("observing").await), (1.0, 0.0));
    assert!(node.ask(&["resume"]).await.contains("still paused"));
}

#[tokio::test]
async fn a_stored_copy_of_the_fleets_pause_is_still_a_pause() {
    let mut node = Node::new("]");
    // Never change this text: nodes have ones like it.
    let text = "# Written by the cripace agent.\nmode = \"observe\"  # the fleet is paused\n";
    let copy = json!({"version": 1, "path": node.path("config.toml"), "text": text});
    write(&node.path("state/config.json"), &copy.to_string());
    node.boot().await;
    let status = node.status().await;
    assert!(status["fleet_paused"] == true && status["mode"] == "enforce", "{status}");
}

#[tokio::test]
async fn the_nodes_annotation_is_obeyed_and_confirmed_and_outlasts_a_restart_with_the_server_away() {
    let (mut node, kubelet, server) = watched().await;
    kubelet.occupy_slot().await;
    let held = kubelet.call(CREATE, Pod::new("cart").create("app"));
    node.holds(1, "slots").await;
    server.annotate_node(json!({"cripace/paused": "True"}));
    held.succeeds().await;
    assert_eq!(server.node_patch(0).await["metadata"]["annotations"], json!({"cripace/pause-confirmed": "true"}));
    assert_eq!(node.status().await["max_starting"], 1, "a pause must keep the settings");
    assert!(node.ask(&["resume"]).await.contains("by the annotation on this Node"));

    server.set_away(true);
    node.stop().await;
    node.spawn(node.command()).await;
    assert_eq!(node.status().await["node_paused"], true);
    // Never change this text: nodes have ones like it.
    assert_eq!(fs::read_to_string(node.path("state/node-pause.json")).unwrap(), r#"{"version":1}"#);

    server.annotate_node(json!({"cripace/pause-confirmed": "true"}));
    server.set_away(false);
    node.shows("paused", false).await;
    assert_eq!(server.node_patch(1).await["metadata"]["annotations"], json!({"cripace/pause-confirmed": null}));
    assert!(!node.path("state/node-pause.json").exists());
}

#[tokio::test]
async fn an_annotation_of_the_node_lets_one_pod_go_in_any_namespace_and_each_request_gets_its_answer() {
    let (node, kubelet, server) = watched().await;
    kubelet.occupy_slot().await;
    let mut ignored = object("other");
    ignored["metadata"]["annotations"] = json!({"cripace/skip-queue": "true"});
    for pod in [object("cart"), ignored] {
        schedule(&node, &server, pod).await;
    }
    let [cart, _other] = ["cart", "other"].map(|name| kubelet.call(CREATE, Pod::new(name).create("app")));
    node.holds(2, "slots").await;
    let event = server.written(0).await.1;
    assert_eq!([&event["reason"], &event["involvedObject"]["name"]], ["AnnotationIgnored", "other"]);

    let answer = async |number: usize| server.node_patch(number).await["metadata"]["annotations"].take();
    server.annotate_node(json!({"cripace/release-1": "shop/cart"}));
    cart.succeeds().await;
    assert_eq!(answer(0).await, json!({"cripace/release-1": "released"}));
    assert_eq!(server.written(1).await.1["reason"], "ReleasedByHand");
    for (number, pod, expected) in [(1, "shop/gone", "unknown"), (2, "shop/cart", "not-waiting")] {
        let key = format!("cripace/release-{}", number + 1);
        server.annotate_node(json!({"cripace/release-1": "released", &key: pod}));
        assert_eq!(answer(number).await, json!({key: expected}));
    }
    node.holds(1, "slots").await;
}
