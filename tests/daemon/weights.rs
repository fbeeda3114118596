//! Learned weights outlive the daemon, and can be carried to another node.

use std::fs;

use crate::support::{client::*, kernel::write, node::*, pod::Pod, until};

/// Never change this file: nodes have ones like it.
const VERSION_1: &str = include_str!("fixtures/weights-v1.json");
const EXPORTED: &str = r#"[[weights]]
workload = "shop/cart"
container = "app"
image = "cart:1"
cores = 1.75
cpu_seconds = 12.5
idle_seconds = 2.0
"#;

async fn with_stored(stored: &str, config: &str) -> Node {
    let mut node = Node::new(config);
    write(&node.path("state/weights.json"), stored);
    node.boot().await;
    node
}

#[tokio::test]
async fn what_is_learned_is_stored_and_survives_a_crash() {
    let (mut node, kubelet) = Node::start("").await;
    assert_eq!(node.ask(&["weights"]).await, "# Nothing has been learned yet.\n");
    node.start_with_work(&kubelet, "cart").await;
    until("a save", async || fs::metadata(node.path("state/weights.json")).ok()).await;
    let learned = node.ask(&["weights"]).await;
    assert!(learned.contains("shop/cart"), "{learned}");

    node.signal(nix::sys::signal::SIGKILL);
    assert!(!node.exit().await);
    node.spawn(node.command()).await;
    assert_eq!(node.ask(&["weights"]).await, learned);
}

#[tokio::test]
async fn a_file_of_version_1_opens_and_wins_over_the_configuration() {
    let node = with_stored(VERSION_1, &EXPORTED.replace("1.75", "0.5")).await;
    assert_eq!(node.status().await["weights"][0]["cores"], 1.75);
}

#[tokio::test]
async fn a_weight_that_is_only_a_lower_bound_is_named_in_an_export_and_not_given() {
    let exported = with_stored(VERSION_1, "").await.ask(&["weights"]).await;
    assert_eq!(exported, "# Left out, since no start of it was seen to become Ready: shop/cart\n");
}

#[tokio::test]
async fn a_file_that_cannot_be_used_is_set_aside_with_a_warning() {
    for damaged in [&VERSION_1[..40], "", &VERSION_1.replace(":1,", ":99,"), &VERSION_1.replace("1.75", "-1")] {
        let node = with_stored(damaged, "").await;
        assert!(node.logs("the learned weights are set aside").await.contains("WARN"));
        assert_eq!(fs::read_to_string(node.path("state/weights.json.damaged")).unwrap(), damaged);
        assert!(!node.ask(&["weights"]).await.contains("[[weights]]"));
    }
}

#[tokio::test]
async fn exported_weights_are_a_configuration_that_a_new_daemon_uses_and_does_not_store() {
    let exported = with_stored(&VERSION_1.replace("}]", r#","clean":true}]"#), "").await.ask(&["weights"]).await;
    let (mut node, kubelet) = Node::start(&format!("{ONE_SLOT}\n{exported}")).await;
    let checked = output(cripace(&["config", "check"]).arg(node.path("config.toml"))).await.unwrap();
    assert!(checked.ends_with(EXPORTED), "{checked}");
    kubelet.call(SANDBOX, Pod::new("cart-x7k2p").sandbox()).succeeds().await;
    let status = node.status().await;
    assert_eq!([&status["weights"][0]["cores"], &status["pods"][0]["weight"]], [1.75, 1.75]);
    node.stop().await;
    assert!(!node.path("state/weights.json").exists());
}

#[tokio::test]
async fn a_stored_weight_is_believed_only_if_clean_starts_taught_it() {
    let light = VERSION_1.replace("1.75", "0.14");
    for (stored, expected) in [(light.clone(), 2.0), (light.replace("}]", r#","clean":true}]"#), 0.14)] {
        let mut node = with_stored(&stored, "").await;
        node.connect().await.call(SANDBOX, Pod::new("cart-x7k2p").sandbox()).succeeds().await;
        assert_eq!(node.status().await["pods"][0]["weight"], expected);
        node.stop().await;
        assert_eq!(fs::read_to_string(node.path("state/weights.json")).unwrap(), stored.trim_end());
    }
}

#[tokio::test]
async fn work_after_ready_is_remembered_through_a_restart() {
    let stored = VERSION_1.replace("}]", r#","works_after_ready":true}]"#);
    let mut node = with_stored(&stored.replace(',', ", "), "").await;
    node.stop().await;
    assert_eq!(fs::read_to_string(node.path("state/weights.json")).unwrap(), stored.trim_end());
}

#[tokio::test]
async fn weights_are_written_as_version_1() {
    let mut node = with_stored(&VERSION_1.replace(',', ", "), "").await;
    node.stop().await;
    assert_eq!(fs::read_to_string(node.path("state/weights.json")).unwrap(), VERSION_1.trim_end());
}
