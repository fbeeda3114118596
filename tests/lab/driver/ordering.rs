//! Storms in which it matters who goes first, or in which what the node has learned is wrong. They are sized for two
//! cores.

use std::time::Duration;

use serde_json::{Value, json};

use super::{
    case::Case,
    cases::{immortal_tomcat, requesting, sharing},
    secs,
    workload::{PORT, RUN_TOMCAT, TOMCAT_PAGE, Workload, probe, serve, shell},
};

/// A shell loop that takes new memory as it goes, as a real start does. A core does about ten steps a second.
fn work(steps: u32) -> String {
    let step = "eval \"kept$step=\\$block\"; i=0; while [ $i -lt 60000 ]; do i=$((i + 1)); done";
    format!("{{ block=$(printf %500000s .); for step in $(seq {steps}); do {step}; done; }}")
}

fn running(tomcat: Workload, script: &str) -> Workload {
    tomcat.with_main("command", json!(["sh", "-c", script]))
}

/// Its liveness probe has Kubernetes' defaults.
fn with_default_liveness(workload: Workload, page: &str) -> Workload {
    workload.with_main("livenessProbe", json!({"httpGet": {"port": PORT, "path": page}}))
}

/// Four different JVMs that each work for about 20 s, and that may take a minute. `then` arrives 4 s after them.
fn behind_slow_jvms(replicas: usize, then: Vec<Value>, measured: &'static [&'static str]) -> Case {
    let jvm = |number: usize| {
        let tomcat = Workload::tomcat(&format!("jvm{number}")).killed_after(secs(60));
        requesting(running(tomcat, &format!("{}; exec {RUN_TOMCAT}", work(150))), "100m").deployment(replicas)
    };
    Case { lead: secs(4), ..Case::new((0..4).map(jvm).collect(), then, measured) }
}

pub fn light_behind_jvms() -> Case {
    let light = |number: usize| {
        let light = Workload::serving_after(&format!("light{number}"), &work(1));
        requesting(with_default_liveness(light, "/"), "50m").deployment(1)
    };
    behind_slow_jvms(1, (0..16).map(light).collect(), &["light"])
}

pub fn priority_behind_slow() -> Case {
    let class = json!({
        "apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "value": 1000,
        "metadata": {"name": "urgent", "labels": {super::workload::OWNERLESS: ""}},
    });
    let gateway = requesting(with_default_liveness(Workload::tomcat("gateway"), TOMCAT_PAGE), "800m");
    let mut case =
        behind_slow_jvms(2, vec![gateway.with("priorityClassName", json!("urgent")).deployment(1)], &["gateway"]);
    case.before.push(class);
    case
}

/// Two members that each request nearly a core and need each other join a storm of BestEffort Tomcats.
pub fn guaranteed_pair() -> Case {
    let script = format!("{} && touch /data/$HOSTNAME && {}", work(25), until_there_are(2, "search", "sleep 0.2"));
    let whole = json!({"cpu": "900m", "memory": "128Mi"});
    let member = sharing(Workload::serving_after("search", &script))
        .with_main("resources", json!({"requests": whole, "limits": whole}));
    Case::new(vec![immortal_tomcat("backlog").deployment(20)], vec![member.stateful_set(2)], &["search"])
}

/// Six light members join a storm of Tomcats, each when the one before it is Ready.
pub fn ordered_members() -> Case {
    let mut members = requesting(Workload::serving_after("ingester", &work(2)), "250m").stateful_set(6);
    members["spec"]["podManagementPolicy"] = json!("OrderedReady");
    Case::new(vec![immortal_tomcat("backlog").deployment(24)], vec![members], &["ingester"])
}

/// Repeats `between` until so many pods of `workload` have left their marks.
fn until_there_are(count: usize, workload: &str, between: &str) -> String {
    format!("until set -- /data/{workload}-*; [ $# -ge {count} ]; do {between}; done")
}

/// Three StatefulSets of Tomcats. Brokers wait for stores, and stores for coordinators, which need each other and are
/// created last.
pub fn tiered_members() -> Case {
    const READY: u16 = 8081;
    let tier = |name: &str, then: &str| {
        let page = format!("wget -qO /dev/null http://127.0.0.1:{PORT}{TOMCAT_PAGE}");
        let script =
            format!("{RUN_TOMCAT} & until {page}; do sleep 1; done; touch /data/$HOSTNAME; {then}; {}", serve(READY));
        running(Workload::tomcat(name), &script).with_main("readinessProbe", probe(READY, "/")).killed_after(secs(60))
    };
    let after = |name: &str, needed: &str| {
        let check = format!("({})", work(7));
        let wait = shell("wait", &format!("{check}; {}", until_there_are(3, needed, &format!("sleep 3; {check}"))));
        sharing(tier(name, "true").with("initContainers", json!([wait])))
    };
    let coordinator = sharing(tier("coordinator", &until_there_are(3, "coordinator", "sleep 0.5")));
    let sets = [
        after("store", "coordinator").stateful_set(3),
        after("broker", "store").stateful_set(2),
        coordinator.stateful_set(3),
    ];
    Case::new(Vec::new(), sets.into(), &["store", "broker", "coordinator"])
}

/// Eight different stores that each do so many `steps` of work, with a probe that allows `budget`.
pub fn stores(steps: u32, budget: Duration) -> Case {
    let store = |number: usize| {
        Workload::serving_after(&format!("store{number}"), &work(steps)).killed_after(budget).stateful_set(1)
    };
    Case::new(Vec::new(), (0..8).map(store).collect(), &["store"])
}

/// Twelve pods pass their probes early, and then stop answering while they do most of their work. Each leaves a mark
/// when it has done that.
pub fn ready_then_blocks() -> Case {
    let (page, mark) = ("echo ok >/tmp/index.html", "touch /data/$HOSTNAME");
    let script = format!(
        "trap 'exit 0' TERM; {}; {page}; httpd -p {PORT} -h /tmp; sleep 1.5; rm /tmp/index.html; {}; {page}; {mark}; sleep 9999 & wait",
        work(5),
        work(30)
    );
    let with = |fields: (&str, u32, u32)| {
        let mut probe = probe(PORT, "/");
        (probe["periodSeconds"], probe["failureThreshold"]) = (json!(fields.1), json!(fields.2));
        (fields.0.to_owned(), probe)
    };
    let probes = [("readinessProbe", 1, 3), ("startupProbe", 1, 300), ("livenessProbe", 2, 5)].map(with);
    let hub = probes
        .into_iter()
        .fold(Workload::new("hub", shell("main", &script)), |hub, (name, probe)| hub.with_main(&name, probe));
    Case::new(Vec::new(), vec![sharing(hub).deployment(12)], &["hub"])
}
