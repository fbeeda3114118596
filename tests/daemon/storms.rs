//! The storm recorder, and `cripace report`.

use std::fs;

use crate::{
    explain::complaint,
    support::{client::Client, kernel::write, node::*, pod::Pod, until},
};

const MANY_SLOTS: &str = "[pacing]\nmax_starting = 100\nrate = '1000/s'";

async fn storm(node: &Node, kubelet: &Client) -> [Pod; 5] {
    let pods = ["cart", "b", "c", "d", "<script>"].map(Pod::new);
    for pod in &pods {
        kubelet.launch(pod).await;
    }
    node.status_when("a storm", |status| status["storm"]["ongoing"] == true).await;
    pods
}

#[tokio::test]
async fn a_storm_is_drawn_while_it_lasts_logged_once_and_kept_across_a_crash() {
    let (mut node, kubelet) = Node::start(MANY_SLOTS).await;
    assert!(complaint(&node, &["report", "--out", "-"]).await.contains("no storm has been recorded"));
    let pods = storm(&node, &kubelet).await;
    let page = node.ask(&["report", "--out", "-"]).await;
    assert!(page.contains("cart") && page.contains("&lt;script&gt;") && !page.contains("<script>"));
    assert!(node.ask(&["report", "--list"]).await.contains("so far"));
    for pod in &pods {
        kubelet.stop(pod).await;
    }
    assert!(node.logs("storm over").await.contains("pods=5"));
    assert_eq!((node.metric("storms_total").await, node.metric("storm_active").await), (1.0, 0.0));
    until("the file", async || {
        fs::read_to_string(node.path("state/storms.json")).ok().filter(|it| it.contains(r#""ongoing":false"#))
    })
    .await;

    node.signal(nix::sys::signal::Signal::SIGKILL);
    node.exit().await;
    node.spawn(node.command()).await;
    node.status_when("the last storm", |status| status["storm"]["pods"] == 5).await;
    let out = node.path("storm.html");
    assert!(node.ask(&["report", "--out", out.to_str().unwrap()]).await.contains("5 pods"));
    assert!(fs::read_to_string(out).unwrap().contains("cart"));
    assert!(complaint(&node, &["report", "--out", "-", "--storm", "2"]).await.contains("only 1"));
}

#[tokio::test]
async fn a_file_of_version_1_is_read_and_a_stop_adds_the_unfinished_storm() {
    let mut node = Node::new(MANY_SLOTS);
    write(&node.path("state/storms.json"), include_str!("fixtures/storms-v1.json"));
    let kubelet = node.boot().await;
    storm(&node, &kubelet).await;
    assert!(node.stop().await.contains("storm left unfinished"));
    node.spawn(node.command()).await;
    let list =
        until("both storms", async || Some(node.ask(&["report", "--list"]).await).filter(|it| it.lines().count() == 3))
            .await;
    let stored =
        "2 2026-01-01T00:00:00Z 22s enforce 1 pod, 1 up, 1 held for up to 7s, 1 restart, 1 start killed by probes";
    assert_eq!(list.lines().last().unwrap().split_whitespace().collect::<Vec<_>>().join(" "), stored);
    assert!(node.ask(&["report", "--out", "-"]).await.contains("cart"));
    assert!(node.ask(&["report", "--out", "-", "--storm", "2"]).await.contains("stored"));
}

#[tokio::test]
async fn a_damaged_file_is_set_aside() {
    let mut node = Node::new("");
    write(&node.path("state/storms.json"), r#"{"version":1,"storms":[{"#);
    node.boot().await;
    node.logs("the recorded storms are set aside").await;
    assert!(
        node.ask(&["report", "--list"]).await.contains("No storm") && node.path("state/storms.json.damaged").exists()
    );
}

#[tokio::test]
async fn stored_files_with_huge_numbers_are_set_aside_and_break_no_command() {
    let mut node = Node::new("");
    let storms = include_str!("fixtures/storms-v1.json").replace("21.5", "1e308");
    write(&node.path("state/storms.json"), &storms);
    write(&node.path("state/weights.json"), &include_str!("fixtures/weights-v1.json").replace("12.5", "1e308"));
    node.boot().await;
    for what in ["the recorded storms are set aside", "the learned weights are set aside"] {
        assert!(node.logs(what).await.contains("a number above"));
    }
    assert!(
        node.ask(&["status"]).await.contains("Held calls")
            && node.ask(&["report", "--list"]).await.contains("No storm")
    );
}

#[tokio::test]
async fn the_status_shows_hidden_characters_in_a_name_as_text() {
    let (node, kubelet) = Node::start("").await;
    kubelet.launch(&Pod::new("a\u{202e}b\u{1b}[2J")).await;
    assert!(node.ask(&["status"]).await.contains(r"a\u{202e}b\u{1b}[2J"));
}
