//! Faults in the middle of a drain, none of which may keep it from ending. The chart comes from `helm template`.

use std::time::Instant;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::{Drain, Fleet, HELD, ON, leader, wait_until_answering};
use crate::{
    driver::{
        node::kubectl,
        secs, wait_for,
        workload::{PORT, Workload},
    },
    support::{chart, eventually, note},
};

const PODS: usize = 7;
/// No agent runs, since one would find out that the pods are light.
const VALUES: [&str; 3] = [ON, "nodeSelector.pool=none", "drain.maxHold=5m"];
/// A request is open for up to 8 s, and kubectl then pauses for 5 s.
const AT_ONCE: u64 = 15;

/// It does no work, but its probes suggest a start of 25 s. So a paced drain of these would take minutes.
fn seemingly_slow() -> Workload {
    let liveness =
        json!({"exec": {"command": ["true"]}, "initialDelaySeconds": 40, "periodSeconds": 600, "failureThreshold": 1});
    Workload::serving_after("slow", "while [ -e /data/broken ]; do sleep 1; done")
        .with_data("hostPath", json!({"path": "/run/lab/case", "type": "DirectoryOrCreate"}))
        .with_main("readinessProbe", json!({"tcpSocket": {"port": PORT}, "periodSeconds": 1}))
        .with_main("livenessProbe", liveness)
}

fn run(line: &str) -> Result<()> {
    kubectl(&Vec::from_iter(line.split(' '))).map(drop)
}

fn apply(more: &[&str]) -> Result<()> {
    chart::template_into("apply", &[&VALUES, more].concat())?;
    run("-n cripace rollout status deployment/cripace-controller")
}

impl Fleet {
    /// Each drain takes the controllers along, so the next must hand over without opening.
    fn held_drain(&self) -> Result<Drain<'_>> {
        wait_until_answering()?;
        let drain = self.begin_drain()?;
        drain.wait_until_held()?;
        let on_it = format!("--field-selector=spec.nodeName={}", drain.node);
        eventually("no controller on the drained node", || {
            Ok(chart::in_namespace(&["get", "pods", &on_it])?.is_empty())
        })?;
        ensure!(drain.replacements().len() <= 2, "the drain has opened:\n{}", drain.printed()?);
        Ok(drain)
    }

    /// After the `fault`, every eviction must pass within `limit` seconds.
    fn ensure_ends(
        &self,
        what: &str,
        limit: u64,
        fault: impl FnOnce(&str) -> Result<()>,
        mend: impl FnOnce(&str) -> Result<()>,
    ) -> Result<()> {
        note(&format!("== {what}"));
        let drain = self.held_drain()?;
        fault(drain.node)?;
        let (at, on_it) = (Instant::now(), format!("--field-selector=spec.nodeName={}", drain.node));
        let is_empty = || Ok(kubectl(&["get", "pods", &on_it])?.is_empty());
        wait_for("the last eviction", secs(limit + 3), is_empty).context(what.to_owned())?;
        note(&format!("the last pod had gone {:.0?} after the fault", at.elapsed()));
        mend(drain.node)?;
        self.wait_until_serving()?;
        drain.finish().map(drop)
    }

    fn signal_leader(&self, (pod, node): &(String, String), signal: &str) -> Result<()> {
        let id = chart::in_namespace(&["get", "pod", pod, "--output=jsonpath={..containerStatuses[0].containerID}"])?;
        let worker = self.workers.iter().find(|it| it.name == node).context("no such worker")?;
        worker
            .run(&format!("ctr -n k8s.io tasks kill -s {signal} {}", id.trim_start_matches("containerd://")))
            .map(drop)
    }

    /// No replacement is ever Ready here, and the controllers are restarted while no drainer asks.
    fn ensure_the_clock_holds(&self) -> Result<()> {
        const MAX_HOLD: u64 = 70;
        note("== replacements that are never Ready, and a restart");
        apply(&[&format!("drain.maxHold={MAX_HOLD}s")])?;
        self.workers.iter().try_for_each(|it| it.run("touch /run/lab/case/broken").map(drop))?;
        let mut first = self.held_drain()?;
        first.command.kill()?;
        first.command.wait()?;
        run("-n cripace delete pods --all")?;
        wait_until_answering()?;
        let second = self.begin_drain_of(first.node)?;
        wait_for("the last eviction", secs(MAX_HOLD), || Ok(first.replacements().len() == PODS))?;
        let mut times = Vec::from_iter(first.replacements().iter().map(|it| (it.arrived() - first.began).as_secs()));
        times.sort_unstable();
        note(&format!("the pods went after {times:?} s"));
        ensure!(times[PODS - 1] <= MAX_HOLD && times[PODS - 1] - times[PODS - 4] >= 10, "{times:?}");
        ensure!(chart::plugin("report")?.contains("went with no room"), "the report does not say so");
        self.workers.iter().try_for_each(|it| it.run("rm /run/lab/case/broken").map(drop))?;
        self.wait_until_serving()?;
        second.finish().map(drop)
    }
}

/// What shows of a held drain, and what passes it.
fn look_around(node: &str) -> Result<()> {
    eventually("the drain in the status", || Ok(chart::plugin("status")?.contains(&format!("The drain of {node} "))))?;
    let began = Instant::now();
    let dry_run = kubectl(&["drain", node, "--ignore-daemonsets", "--dry-run=server", "--timeout=1m"])?;
    ensure!(!dry_run.contains(HELD) && began.elapsed() < secs(AT_ONCE), "a dry run is held:\n{dry_run}");
    Ok(())
}

/// The controller would mend the certificate at once, so it loses that right first.
fn spoil_certificate() -> Result<()> {
    let role: Value = kubectl(&["get", "clusterrole/cripace-controller", "--output=json"])?.parse()?;
    let is_it = |rule: &Value| rule["resources"][0] == "validatingwebhookconfigurations";
    let rule = role["rules"].as_array().and_then(|all| all.iter().position(is_it)).context("no such rule")?;
    run(&format!(r#"patch clusterrole/cripace-controller --type=json -p [{{"op":"remove","path":"/rules/{rule}"}}]"#))?;
    let other = kubectl(&["config", "view", "--raw", "--flatten", "--output=jsonpath={..certificate-authority-data}"])?;
    let patch = json!([{"op": "replace", "path": "/webhooks/0/clientConfig/caBundle", "value": other}]);
    run(&format!("patch validatingwebhookconfiguration/cripace --type=json -p {patch}"))
}

#[test]
#[ignore = "needs the lab: tests/lab/run install"]
fn a_drain_never_sticks() -> Result<()> {
    let mut fleet = Fleet::new(&[])?;
    fleet.run(&seemingly_slow(), PODS, PODS)?;
    run("create namespace cripace")?;
    apply(&[])?;
    let other = |node: &str| if node == "one" { "two" } else { "one" };

    let pause = |node: &str| look_around(node).and_then(|()| run(&format!("annotate node {node} cripace/paused=true")));
    fleet.ensure_ends("a paused node", AT_ONCE, pause, |node| run(&format!("annotate node {node} cripace/paused-")))?;
    fleet.ensure_ends("a paused chart", AT_ONCE, |_| apply(&["paused=true"]), |_| apply(&[]))?;
    let stop = |_: &str| run("-n cripace scale deployment/cripace-controller --replicas=0");
    fleet.ensure_ends("no controller", AT_ONCE, stop, |_| apply(&[]))?;
    let signal = |name: &str| fleet.signal_leader(&leader()?, name);
    fleet.ensure_ends("a frozen controller", AT_ONCE + 10, |_| signal("SIGSTOP"), |_| signal("SIGCONT"))?;
    let mend = |_: &str| {
        let log = std::fs::read_to_string(crate::driver::node::folder()?.join("log/apiserver"))?;
        ensure!(log.contains("certificate signed by unknown authority"), "the API server saw no bad certificate");
        let bundle = || kubectl(&["get", "validatingwebhookconfiguration/cripace", "--output=jsonpath={..caBundle}"]);
        let bad = bundle()?;
        apply(&[])?;
        // Evictions pass until the controller has written its own again.
        eventually("the controller's certificate", || Ok(bundle()? != bad))
    };
    fleet.ensure_ends("a bad certificate", AT_ONCE, |_| spoil_certificate(), mend)?;
    let close = |node: &str| run(&format!("taint node {} full:NoSchedule", other(node)));
    let open = |node: &str| run(&format!("taint node {} full-", other(node)));
    fleet.ensure_ends("replacements with no node", AT_ONCE, close, open)?;
    // The start that is under way is waited for, and then each missing replacement for a moment.
    let forbid = |_: &str| run("create quota none --hard=pods=0");
    fleet.ensure_ends("replacements that are never made", 60, forbid, |_| run("delete quota none"))?;
    fleet.ensure_the_clock_holds()?;
    apply(&[])?;
    fleet.ensure_ends("a removal", AT_ONCE, |_| chart::template_into("delete", &VALUES), |_| Ok(()))
}
