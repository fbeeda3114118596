//! Ordinary workloads that start well with no pacing, and that a pacer could stall. They are sized for two cores.

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::{
    Lab, Setup,
    case::{Case, SHARED_FOLDER},
    outcome::Cutoff,
    secs,
    workload::{PORT, Workload, probe, shell},
};

const SPIN: &str = "while :; do :; done";
/// Under a core-second of work.
const MIGRATE: &str = "{ i=0; while [ $i -lt 300000 ]; do i=$((i + 1)); done; touch /data/migrated; }";

pub fn sharing(workload: Workload) -> Workload {
    workload.with_data("hostPath", json!({"path": SHARED_FOLDER}))
}

pub fn immortal_tomcat(name: &str) -> Workload {
    Workload::tomcat(name).without("livenessProbe")
}

/// One pod replays a log on one core for many minutes, behind a generous startup probe. Then two Tomcats arrive.
pub fn slow_replay() -> Case {
    let startup = json!({"httpGet": {"port": PORT, "path": "/"}, "periodSeconds": 15, "failureThreshold": 60});
    let replay = Workload::new("replay", shell("main", SPIN))
        .with_main("readinessProbe", probe(PORT, "/"))
        .with_main("startupProbe", startup);
    Case::new(vec![replay.stateful_set(1)], vec![Workload::tomcat("web").deployment(2)], &["web"])
}

/// Six init containers spin until a migration has run. The migration's Job arrives after them.
pub fn spin_init() -> Case {
    spinning_until(sharing(Workload::task("migrate", MIGRATE)).job())
}

/// As `spin_init`, but a Deployment's pod migrates before it serves.
pub fn spin_init_deployment() -> Case {
    spinning_until(sharing(Workload::serving_after("migrate", MIGRATE)).deployment(1))
}

fn spinning_until(migration: Value) -> Case {
    let wait = shell("wait", "until [ -e /data/migrated ]; do :; done");
    let api = sharing(Workload::light("api").with("initContainers", json!([wait])));
    Case::new(vec![api.deployment(6)], vec![migration], &["api", "migrate"])
}

/// Five light members each sleep until all five have started. A liveness probe kills one that waits 14 s.
pub fn light_quorum() -> Case {
    let meet = "touch /data/$HOSTNAME; until set -- /data/*; [ $# -ge 5 ]; do sleep 0.2; done";
    let liveness = json!({
        "httpGet": {"port": PORT, "path": "/"},
        "initialDelaySeconds": 10, "periodSeconds": 2, "failureThreshold": 3,
    });
    let member = sharing(Workload::serving_after("member", meet)).with_main("livenessProbe", liveness);
    Case::new(Vec::new(), vec![member.stateful_set(5)], &["member"])
}

/// BestEffort pods burn every core. Then three Tomcats arrive that each request half a core.
pub fn starved_best_effort() -> Case {
    let scavenger = Workload::new("scavenger", shell("main", SPIN));
    let web = immortal_tomcat("web").with_main("resources", json!({"requests": {"cpu": "500m"}}));
    Case::new(vec![scavenger.deployment(4)], vec![web.deployment(3)], &["web"])
}

/// Eight builds of 25 s are running. Then six Tomcats arrive, and a trivial Job with a deadline of 20 s.
pub fn ci_burst() -> Case {
    let mut builds = Workload::task("build", &format!("timeout 25 sh -c '{SPIN}'; true")).job();
    builds["spec"]["completions"] = json!(8);
    builds["spec"]["parallelism"] = json!(8);
    let mut ping = Workload::task("ping", "true").job();
    ping["spec"]["activeDeadlineSeconds"] = json!(20);
    Case::new(vec![builds], vec![immortal_tomcat("payments").deployment(6), ping], &["payments", "ping"])
}

pub fn requesting(workload: Workload, cpu: &str) -> Workload {
    workload.with_main("resources", json!({"requests": {"cpu": cpu}}))
}

pub fn limited(workload: Workload, limit: &str) -> Workload {
    workload.with_main("resources", json!({"requests": {"cpu": "50m"}, "limits": {"cpu": limit}}))
}

/// Tomcats with no liveness probe on an idle node, each with this CPU request and limit.
pub fn capped(count: usize, request: &str, limit: &str) -> Case {
    let resources = json!({"requests": {"cpu": request}, "limits": {"cpu": limit}});
    Case::new(
        Vec::new(),
        vec![immortal_tomcat("capped").with_main("resources", resources).deployment(count)],
        &["capped"],
    )
}

/// Twenty Tomcats whose liveness probe kills them if they have no more than their limit.
pub fn capped_probe() -> Case {
    Case::new(Vec::new(), vec![limited(Workload::tomcat("capped"), "250m").deployment(20)], &["capped"])
}

/// Tomcats that their liveness probes kill when all start at once. The workload is named `tomcat`.
pub fn tomcats(tomcat: &Workload, count: usize) -> Case {
    Case::new(Vec::new(), vec![tomcat.deployment(count)], &["tomcat"])
}

/// Has a new cripace in observe mode see `tomcats` until there is a kill for each, and empties the node.
/// `Lab::restart` then starts a cripace that has whatever this one learned.
pub fn observe_killed_tomcats(lab: &mut Lab, tomcat: &Workload, count: usize) -> Result<()> {
    lab.pace(&Setup { observe: true, ..Setup::default() })?;
    let kills = tomcats(tomcat, count).run(lab, Cutoff { time: secs(120), kills: Some(count) })?.damage.kills;
    ensure!(kills >= count / 2, "probes killed only {kills} of {count} unpaced Tomcats, too few to mislead");
    lab.clear()
}
