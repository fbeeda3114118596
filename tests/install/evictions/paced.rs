//! What holding evictions gains, against the same drain without it.

use anyhow::{Result, ensure};

use super::{Fleet, ON, Outcome, wait_until_answering};
use crate::{
    driver::{node::kubectl, solo, workload::Workload},
    support::{chart, eventually, note, reader::Reader},
};

const OBSERVE: &str = "config.mode=observe";

/// Sets the chart's values, and waits until the controllers and the nodes follow them.
fn configure(values: &[&str]) -> Result<()> {
    chart::upgrade(&[values, &["rollout.restartAnyway=true"]].concat())?;
    chart::in_namespace(&["rollout", "status", "deployment/cripace-controller"])?;
    let (mode, state) = if values.contains(&OBSERVE) { ("observe", "observing") } else { ("enforce", "active") };
    eventually(state, || {
        let fields = "--output=jsonpath={.items[*].spec.mode} {.items[*].spec.state}";
        Ok(kubectl(&["get", "pacednodes", fields])? == format!("{mode} {mode} {state} {state}"))
    })?;
    if values.contains(&ON) { wait_until_answering() } else { Ok(()) }
}

impl Fleet {
    /// Drains with pacing on the node alone, and then with evictions held too.
    fn compare(&self) -> Result<(Outcome, Outcome)> {
        configure(&[])?;
        let alone = self.drain()?;
        configure(&[ON])?;
        let held = self.drain()?;
        let (out, last) = (held.out_of_service / alone.out_of_service, held.last_ready / alone.last_ready);
        note(&format!("against pacing alone: {out:.2} of the time out of service, and {last:.2} for the last pod"));
        ensure!(held.kills == 0 && held.last_ready <= 1.25 * alone.last_ready + 10.0, "{held:?} against {alone:?}");
        Ok((alone, held))
    }

    fn ensure_cures_observed_nodes(&self) -> Result<()> {
        configure(&[OBSERVE, ON])?;
        let held = self.drain()?;
        ensure!(held.kills == 0 && held.was_held, "{held:?}");
        configure(&[OBSERVE])?;
        let drain = self.begin_drain()?;
        eventually("a kill with no hold", || Ok(drain.replacements().iter().any(|pod| pod.kills() > 0)))?;
        drain.finish().map(drop)
    }
}

#[test]
#[ignore = "needs the lab: tests/lab/run install"]
fn a_drain_is_paced() -> Result<()> {
    let mut fleet = Fleet::new(&["tomcat"])?;
    let tomcat = solo::tomcat("tomcat")?;
    fleet.run(&tomcat, 14, 2)?;
    // On the first day, only the pods' statuses say what a start costs.
    fleet.ensure_cures_observed_nodes()?;
    // The pods that were killed would take minutes to come back.
    fleet.run(&tomcat, 14, 2)?;

    let (alone, held) = fleet.compare()?;
    ensure!(held.out_of_service <= 0.5 * alone.out_of_service, "{held:?} against {alone:?}");
    let (reader, line) = (Reader::new()?, format!("cripace report --since={}s", held.last_ready.ceil()));
    eventually("the drain's end in the report", || {
        let felt = reader.json(&line)?["felt"]["held"].take();
        let out = felt["out_of_service"]["measured"].as_f64().filter(|_| felt["out_of_service"]["unfinished"] == false);
        ensure!(out.is_some_and(|it| (it / held.out_of_service - 1.0).abs() < 0.2), "{felt}");
        Ok(true)
    })?;
    reader.sees(&line, &["Held evictions: ", "kept serving for up to"])?;

    fleet.run(&Workload::light("light"), 14, 14)?;
    let (alone, held) = fleet.compare()?;
    ensure!(!held.was_held && held.last_ready <= 1.25 * alone.last_ready + 2.0, "{held:?} against {alone:?}");
    Ok(())
}

/// Four Puppet Servers on observed workers. Their probes allow 1.6 times a start that has the machine to itself.
fn puppet_servers() -> Result<Fleet> {
    let (mut fleet, puppet) = (Fleet::new(&["puppet"])?, Workload::puppet("puppet"));
    let solo = solo::start_time(&puppet)?;
    note(&format!("it starts alone in {solo:.1?}"));
    configure(&[OBSERVE])?;
    fleet.run(&puppet.killed_after(solo.mul_f64(1.6)), 4, 1).map(|()| fleet)
}

#[test]
#[ignore = "needs the lab: tests/lab/run install"]
fn puppet_servers_keep_serving_until_there_is_room() -> Result<()> {
    let (alone, held) = puppet_servers()?.compare()?;
    ensure!(held.out_of_service < alone.out_of_service, "{held:?} against {alone:?}");
    Ok(())
}

#[test]
#[ignore = "needs the lab: tests/lab/run install"]
fn puppet_servers_on_observed_nodes_are_not_killed() -> Result<()> {
    puppet_servers()?.ensure_cures_observed_nodes()
}
