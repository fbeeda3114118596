//! One agent and its node.

use serde_json::json;

use crate::{
    cluster::Cluster,
    fleet::*,
    machine::*,
    support::{node::Node, until},
};

async fn active() -> (Cluster, Agent) {
    let cluster = Cluster::with_chart().await;
    let agent = Agent::started(&cluster, "a").await;
    agent.becomes("active").await;
    (cluster, agent)
}

#[tokio::test]
async fn it_installs_keeps_the_configuration_and_uninstalls_without_a_trace() {
    let cluster = Cluster::with_chart().await;
    let mut agent = Agent::new(&cluster, "a").await;
    agent.machine.write(TOML, "# baked into the image\n");
    let before = agent.machine.disk();
    agent.start("").await;
    agent.becomes("active").await;
    assert!(agent.get("/readyz").await.contains(" 200 "));
    assert!(!agent.machine.read("/var/lib/cripace/heartbeat").is_empty());

    let log = agent.machine.read("/fake/log");
    cluster.configure("config: {pacing: {max_starting: 3}}");
    agent.is_configured_with("[pacing]\nmax_starting = 3\n").await;
    assert_eq!(agent.machine.read("/fake/log"), log);

    cluster.set("state", "absent");
    agent.becomes("absent").await;
    assert_eq!(agent.machine.starts(), [DIRECT, OURS, DIRECT]);
    assert_eq!(agent.machine.disk(), before);
    assert_eq!(cluster.get(LEASE)["metadata"]["ownerReferences"][0]["uid"], "deployment-uid");

    cluster.set("state", "present");
    agent.becomes("active").await;
}

#[tokio::test]
async fn the_daemon_may_set_priorities_only_while_it_is_to_defer_compilers() {
    let (cluster, agent) = active().await;
    let may = || agent.machine.read("/etc/systemd/system/cripace.service").contains("SEARCH CAP_SYS_NICE\n");
    let restarts = || agent.machine.read("/fake/log").matches("restart cripace.service").count();
    for is_on in [true, false] {
        let before = restarts();
        assert_eq!(may(), !is_on);
        cluster.configure(&format!("config: {{jvm: {{defer_compiler: {is_on}}}}}"));
        until("the daemon's restart", async || (may() == is_on && restarts() == before + 1).then_some(())).await;
        agent.becomes("active").await;
    }
    assert_eq!(agent.machine.starts(), [DIRECT, OURS]);
}

#[tokio::test]
async fn a_node_follows_the_first_pool_that_selects_it() {
    let (cluster, agent) = active().await;
    cluster.configure(
        "config: {pacing: {max_starting: 3, burst: 2}}\npools:\n\
         - {name: other, nodeSelector: {pool: a, zone: b}, state: absent}\n\
         - {name: mine, nodeSelector: {pool: a}, config: {pacing: {burst: 7}}}\n\
         - {name: rest, nodeSelector: {}, state: absent}",
    );
    agent.is_configured_with("burst = 7\n").await;
    agent.is_configured_with("max_starting = 3\n").await;
    cluster.patch(&agent.node(), &json!({"metadata": {"labels": {"zone": "b"}}}));
    agent.becomes("absent").await;
}

#[tokio::test]
async fn bad_settings_change_nothing_and_the_off_switch_works_in_spite_of_them() {
    let (cluster, agent) = active().await;
    cluster.set("settings.yaml", "\u{feff}version: 1\r\nconfig:\r\n  pacing: {burst: \"2\"}\r\n");
    agent.is_configured_with("burst").await;
    let good = agent.machine.read(TOML);
    for (yaml, cause) in [
        ("config: {pacing: {rate: 3}}", "a rate with its unit"),
        ("config: {pacing: }", "has no value"),
        ("pool: []", "unknown field"),
        ("rollout: {maxNodes: 0}", "from 1 to 1000"),
        ("pools: [{name: x, nodeSelector: {}, state: gone}]", "write present or absent"),
    ] {
        cluster.configure(yaml);
        until(cause, async || cluster.events().contains(cause).then_some(())).await;
        assert_eq!(agent.machine.read(TOML), good);
    }
    agent.becomes("rejected").await;
    assert!(agent.get("/readyz").await.contains(" 503 "));
    assert!(agent.get("/metrics").await.contains("\ncripace_agent_settings_ok 0\n"));

    cluster.set("paused", "True");
    agent.is_configured_with("paused = true").await;
    cluster.set("paused", "false");
    agent.is_configured_with(&good).await;
}

#[tokio::test]
async fn a_pool_can_be_paused_whatever_is_wrong_with_its_settings() {
    let (cluster, agent) = active().await;
    cluster.configure("pools: [{name: other, nodeSelector: {pool: b}, paused: true}]\nconfig: {pacing: {burst: 2}}");
    agent.is_configured_with("burst = 2").await;
    cluster.configure("pools: [{name: mine, nodeSelector: {pool: a}, paused: true, config: {pacing: {burst: 0}}}]");
    agent.is_configured_with("paused = true").await;
    agent.becomes("paused").await;
    assert!(agent.machine.read(TOML).contains("burst = 2"), "a pause must keep the settings");
}

#[tokio::test]
async fn an_agent_that_has_seen_no_good_settings_pauses_and_resumes_those_of_its_node() {
    let (cluster, mut agent) = active().await;
    cluster.configure("config: {pacing: {burst: 2}}");
    agent.is_configured_with("burst = 2").await;
    let good = agent.machine.read(TOML);
    cluster.configure("config: {pacing: {burst: 0}}");
    cluster.set("paused", "true");
    agent.start("").await;
    agent.becomes("paused").await;
    assert!(["paused = true", "burst = 2"].iter().all(|line| agent.machine.read(TOML).contains(line)));
    cluster.set("paused", "false");
    agent.is_configured_with(&good).await;
}

#[tokio::test]
async fn a_doubtful_value_is_rejected_and_an_unlikely_one_draws_a_warning() {
    let (cluster, agent) = active().await;
    cluster.configure("config: {mode: observe, pacing: {exempt_namespaces: [mesh]}}");
    agent.is_configured_with("mode = \"observe\"").await;
    until("a warning", async || cluster.events().contains("CripaceSettingsWarning").then_some(())).await;
    assert!(agent.get("/readyz").await.contains(" 200 "));

    cluster.configure("config: {pacing: {max_wait: '1,200s'}}");
    until("a rejection", async || cluster.events().contains("the comma could mark").then_some(())).await;
    assert!(agent.get("/readyz").await.contains(" 503 "));
    agent.is_configured_with("mode = \"observe\"").await;
}

#[tokio::test]
async fn a_new_node_obeys_the_off_switch() {
    let cluster = Cluster::with_chart().await;
    cluster.set("paused", "true");
    let (fresh, mut baked) = (Agent::started(&cluster, "a").await, Agent::new(&cluster, "b").await);
    baked.machine.run("install").await.unwrap();
    baked.start("").await;
    fresh.becomes("paused").await;
    baked.becomes("paused").await;
    assert!(!fresh.machine.path(BINARY).exists() && baked.machine.read(TOML).contains("paused = true"));
    cluster.set("paused", "false");
    fresh.becomes("active").await;
}

#[tokio::test]
async fn it_adopts_and_upgrades_a_prepared_node_with_no_turn_and_no_kubelet_restart() {
    let cluster = Cluster::with_chart().await;
    let mut agent = Agent::new(&cluster, "a").await;
    agent.machine.run("install --before-kubelet").await.unwrap();
    agent.machine.restart_kubelet().await;
    agent.machine.script("/fake/new", "# two");
    let reloads = agent.machine.reloads();
    agent.start("").await;
    agent.becomes("active").await;
    assert!(agent.machine.read(BINARY).contains("two") && cluster.has_given_no_turn());

    agent.machine.script("/fake/new", "exit 1");
    agent.start("").await;
    agent.becomes("rolled-back").await;
    assert!(agent.machine.read(BINARY).contains("two") && agent.get("/readyz").await.contains(" 503 "));
    assert_eq!(agent.machine.starts(), [DIRECT, OURS]);
    assert_eq!(agent.machine.reloads(), reloads, "no unit has changed");
}

#[tokio::test]
async fn it_reports_a_bypass_and_a_fallback_and_a_new_agent_repairs_them() {
    let (cluster, mut agent) = active().await;
    std::fs::remove_file(agent.machine.path(DROP_IN)).unwrap();
    agent.machine.systemctl("daemon-reload").await;
    agent.machine.restart_kubelet().await;
    agent.becomes("bypassed").await;
    assert!(agent.get("/metrics").await.contains("cripace_agent_state{state=\"bypassed\"} 1\n"));
    until("an event", async || cluster.events().contains("CripaceBypassed").then_some(())).await;
    assert_eq!(agent.machine.starts(), [DIRECT, OURS, DIRECT]);
    agent.start("").await;
    agent.becomes("active").await;

    agent.machine.systemctl("start cripace-fallback.socket").await;
    agent.becomes("fallback").await;
    agent.start("").await;
    agent.becomes("active").await;
    assert_eq!(agent.machine.starts(), [DIRECT, OURS, DIRECT, OURS]);
}

#[tokio::test]
async fn it_serves_the_daemons_metrics_with_its_own_which_are_documented() {
    let (cluster, (daemon, _)) = (Cluster::with_chart().await, Node::start("").await);
    let mut agent = Agent::new(&cluster, "a").await;
    let line = daemon.logs("serving metrics").await;
    agent.start(&format!("--daemon-metrics {}", line.split_once("address=").unwrap().1)).await;
    agent.becomes("active").await;
    let text = agent.get("/metrics").await;
    assert!(text.contains("\ncripace_pacer_up 1\n") && text.contains("\ncripace_agent_daemon_up 1\n"), "{text}");
    let docs = [include_str!("../../docs/runbook.md"), include_str!("../../docs/metrics.md")].concat();
    for line in text.lines().filter(|line| line.starts_with("cripace_agent")) {
        let words = line.split(['{', ' ']).take(1).chain(line.split('"').nth(1));
        words.for_each(|word| assert!(docs.contains(&format!("| `{word}` |")), "{word}"));
    }
    agent.start("").await;
    agent.becomes("active").await;
    assert!(agent.get("/metrics").await.contains("\ncripace_agent_daemon_up 0\n"));
}

#[tokio::test]
async fn the_taint_comes_off_after_success_failure_or_a_time_out() {
    let other = json!({"key": "other", "effect": "NoSchedule"});
    for (state, timeout) in [("active", "1h"), ("rolled-back", "1h"), ("waiting", "1s")] {
        let cluster =
            if state == "waiting" { Cluster::without_controller().await } else { Cluster::with_chart().await };
        let mut agent = Agent::new(&cluster, "a").await;
        if state == "rolled-back" {
            agent.machine.script("/fake/new", "exit 1");
        }
        cluster.patch(&agent.node(), &json!({"spec": {"taints": [{"key": "new", "effect": "NoSchedule"}, other]}}));
        agent.start(&format!("--startup-taint new --taint-timeout {timeout}")).await;
        until(state, async || (cluster.get(&agent.node())["spec"]["taints"] == json!([other])).then_some(())).await;
        assert_eq!(agent.machine.working().unwrap(), if state == "active" { OURS } else { DIRECT });
        agent.becomes(state).await;
    }
}

#[tokio::test]
async fn a_taint_that_cannot_be_taken_off_is_an_event_a_metric_and_a_reason() {
    let cluster = Cluster::without_controller().await;
    let mut agent = Agent::new(&cluster, "a").await;
    cluster.patch(&agent.node(), &json!({"spec": {"taints": [{"key": "new", "effect": "NoSchedule"}]}}));
    cluster.forbid("PATCH /api/v1/nodes");
    agent.start("--records --startup-taint new --taint-timeout 1s").await;
    let problem = "the node takes no pods, because the taint new cannot be taken off: Forbidden";
    let reason = || cluster.get("/apis/fleet.cripace/v1/pacednodes/a")["spec"]["reason"].to_string();
    until("the reason", async || reason().contains(problem).then_some(())).await;
    until("the event", async || cluster.events().contains(&format!("TaintStuck\" \"{problem}")).then_some(())).await;
    assert!(agent.get("/metrics").await.contains("\ncripace_agent_taint_stuck 1\n"));
}
