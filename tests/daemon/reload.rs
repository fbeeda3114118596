//! The configuration changes under a running daemon, or is bad when it starts.

use std::{fs, os::unix::fs::symlink};

use nix::sys::signal::Signal;
use serde_json::Value;

use crate::support::{client::*, kernel::write, node::*, pod::Pod, until};

const BAD: &str = "[pacing]\nburst = 0";

#[tokio::test]
async fn a_changed_file_takes_effect_on_calls_that_are_held() {
    let (node, kubelet) = Node::start(ONE_SLOT).await;
    kubelet.occupy_slot().await;
    let held = kubelet.call(CREATE, Pod::new("cart").create("app"));
    node.holds(1, "slots").await;
    fs::write(node.path("config.toml"), ONE_SLOT.replace("starting = 1", "starting = 2")).unwrap();
    held.succeeds().await;
    assert_eq!(node.status().await["max_starting"], 2);
}

#[tokio::test]
async fn a_link_that_is_pointed_elsewhere_is_a_change_as_in_a_config_map() {
    let (node, _) = Node::start(ONE_SLOT).await;
    for slots in [7, 8] {
        write(&node.path(&format!("{slots}.toml")), &format!("[pacing]\nmax_starting = {slots}"));
        symlink(format!("{slots}.toml"), node.path("link")).unwrap();
        fs::rename(node.path("link"), node.path("config.toml")).unwrap();
        node.shows("max_starting", slots).await;
    }
}

#[tokio::test]
async fn sighup_reads_a_file_that_has_not_changed() {
    let (node, _) = Node::start(ONE_SLOT).await;
    node.signal(Signal::SIGHUP);
    node.logs("the configuration is reloaded").await;
    assert_eq!(node.metric(r#"reloads_total{result="applied"}"#).await, 1.0);
}

#[tokio::test]
async fn a_file_that_is_bad_or_gone_leaves_the_last_good_settings_and_says_so() {
    let (node, kubelet) = Node::start(ONE_SLOT).await;
    let complaint = async |text: &str| {
        let says = |status: &Value| status["config_error"].as_str().is_some_and(|error| error.contains(text));
        assert_eq!(node.status_when(text, says).await["max_starting"], 1);
    };
    write(&node.path("config.toml"), BAD);
    complaint("config.toml, line 2").await;
    assert!(node.logs("the configuration is rejected").await.contains("line 2"));
    assert!(node.ask(&["status"]).await.contains("line 2"));
    fs::remove_file(node.path("config.toml")).unwrap();
    node.signal(Signal::SIGHUP);
    complaint("cannot read").await;
    assert_eq!(node.metric("config_ok").await, 0.0);
    kubelet.round_trip().await;

    write(&node.path("config.toml"), "mode = 'observe'");
    assert!(node.shows("mode", "observe").await["config_error"].is_null());
    assert_eq!(node.metric("config_ok").await, 1.0);
}

#[tokio::test]
async fn a_bad_file_at_boot_gives_the_defaults_until_it_is_mended() {
    let (node, kubelet) = Node::start(BAD).await;
    kubelet.launch(&Pod::new("cart")).await;
    assert!(node.logs("the defaults are in force").await.contains("config.toml, line 2"));
    assert!(node.status().await["max_starting"].is_null());
    write(&node.path("config.toml"), ONE_SLOT);
    node.shows("max_starting", 1).await;
}

#[tokio::test]
async fn a_bad_file_at_boot_gives_the_settings_of_the_last_run() {
    let (mut node, _) = Node::start("mode = 'observe'").await;
    let copy = until("the copy", async || fs::read_to_string(node.path("state/config.json")).ok()).await;
    // Never change this text: nodes have ones like it.
    let version_1 = format!(r#"{{"version":1,"path":{:?},"text":"mode = 'observe'"}}"#, node.path("config.toml"));
    assert_eq!(copy, version_1);
    node.stop().await;
    write(&node.path("config.toml"), BAD);
    node.spawn(node.command()).await.round_trip().await;
    node.logs("the last good settings are in force").await;
    assert_eq!(node.status().await["mode"], "observe");
}

#[tokio::test]
async fn weights_in_the_file_are_replaced_and_withdrawn() {
    let weight =
        |cores| format!("[[weights]]\nworkload = 'shop/cart'\ncontainer = 'app'\ncores = {cores}\ncpu_seconds = 9");
    let (node, _) = Node::start(&weight("1.5")).await;
    for (text, shown) in [(weight("0.5").as_str(), "cores = 0.5"), (ONE_SLOT, "Nothing has been learned")] {
        write(&node.path("config.toml"), text);
        until(shown, async || node.ask(&["weights"]).await.contains(shown).then_some(())).await;
    }
}

#[tokio::test]
async fn pacing_stops_while_the_agents_heartbeat_does() {
    let mut node = Node::new(ONE_SLOT);
    write(&node.path("state/heartbeat"), "");
    let mut command = node.command();
    command.args(["--heartbeat-seconds", "1"]);
    node.spawn(command).await;
    node.shows("mode", "observe").await;
    write(&node.path("state/heartbeat"), "");
    node.logs("the agent is back").await;
    fs::remove_file(node.path("state/heartbeat")).unwrap();
    node.shows("mode", "enforce").await;
}

#[tokio::test]
async fn an_empty_file_leaves_the_last_good_settings_even_over_a_restart() {
    let (mut node, _) = Node::start("mode = 'observe'").await;
    until("the copy", async || node.path("state/config.json").exists().then_some(())).await;
    write(&node.path("config.toml"), "\n");
    let is_empty = |status: &Value| status["config_error"].as_str().is_some_and(|error| error.contains("is empty"));
    assert_eq!(node.status_when("a complaint", is_empty).await["mode"], "observe");
    node.stop().await;
    write(&node.path("config.toml"), "");
    node.spawn(node.command()).await;
    assert_eq!(node.status_when("a complaint", is_empty).await["mode"], "observe");
    write(&node.path("config.toml"), "# The defaults.");
    node.shows("mode", "enforce").await;
}
