//! A wait as its owner sees it, with kubectl and the command line, and the ways out of it.

use std::fs;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use crate::{
    driver::{Setup, cripace, node, secs, wait_for, workload::Workload},
    on_the_node,
};

const QUEUED: usize = 5;

fn ask(arguments: &[&str]) -> Result<String> {
    node::output(cripace().args(arguments))
}

fn never_ready(name: &str) -> Workload {
    Workload::serving_after(name, "{ sleep 3600 & wait; }")
}

/// A pod that its probe kills.
fn doomed() -> Value {
    let liveness =
        json!({"tcpSocket": {"port": 1}, "initialDelaySeconds": 3, "periodSeconds": 1, "failureThreshold": 1});
    never_ready("doomed").with_main("livenessProbe", liveness).with("restartPolicy", json!("Never")).pod()
}

/// Waits for a line of `read` that has all of `parts`, and returns it.
fn line_with(parts: &[&str], read: impl Fn() -> Result<String>) -> Result<String> {
    let (mut text, has_all) = (String::new(), |line: &&str| parts.iter().all(|part| line.contains(part)));
    let found = wait_for(&format!("a line with {parts:?}"), secs(30), || {
        text = read()?;
        Ok(text.lines().any(|line| has_all(&line)))
    });
    found.map_err(|error| error.context(text.clone()))?;
    Ok(text.lines().find(has_all).unwrap_or_default().to_owned())
}

#[test]
#[ignore = "needs the lab: tests/lab/run test"]
fn kubectl_and_explain_say_why_a_pod_waits_and_an_annotation_or_a_pause_ends_the_wait() -> Result<()> {
    on_the_node(|lab| {
        lab.pace(&Setup::pacing("max_starting = 1\nannotation_namespaces = ['default']"))?;
        // It is exempt, so it only shares the only slot.
        let mut doomed = doomed();
        doomed["metadata"]["annotations"] = json!({"cripace/skip-queue": "true"});
        lab.create(&[never_ready("blocker").pod()])?;
        wait_for("the blocker's slot", secs(30), || Ok(ask(&["status"])?.contains("1 of 1 taken")))?;
        let queued = (0..QUEUED).map(|number| Workload::light(&format!("queued-{number}")).pod());
        lab.create(&queued.chain([doomed]).collect::<Vec<_>>())?;

        let describe = || node::kubectl(&["describe", "pod", "queued-4"]);
        let queue = format!("of {QUEUED} in the queue");
        let event = line_with(&["Normal", "StartQueued", "cripace", &queue, "(limit: slots)"], describe)?;
        println!("\n{event}");
        line_with(&[&queue, "(limit: slots)"], || ask(&["explain", "default/queued-4"]))?;
        line_with(&["a probe killed container main"], || ask(&["explain", "default/doomed"]))?;

        node::kubectl(&["annotate", "pod", "queued-4", "cripace/skip-queue=true"])?;
        lab.wait_until_ready("queued-4", 1, secs(30))?;
        println!("{}", line_with(&["StartReleased", "let this pod start after", "exempt"], describe)?);
        ensure!(lab.status()?.held_calls == QUEUED - 1, "the others did not stay in the queue");

        let folder = node::scratch()?;
        let page = folder.path().join("storm.html");
        let outcome = ask(&["report", "--out", &page.to_string_lossy()])?;
        ensure!(outcome.contains("7 pods") && outcome.contains("1 start killed by probes"), "{outcome}");
        ensure!(fs::read_to_string(page)?.contains("queued-3"), "the report lacks a pod");

        ask(&["pause"])?;
        lab.wait_until_ready("queued", QUEUED, secs(30))?;
        line_with(&["got a slot; pacing is paused"], || ask(&["explain", "default/queued-0"]))?;
        ask(&["resume"])?;
        Ok(())
    })
}

#[test]
#[ignore = "needs the lab: tests/lab/run test"]
fn observe_mode_holds_nothing_and_reports_the_storm_its_kills_and_the_limit() -> Result<()> {
    on_the_node(|lab| {
        lab.pace(&Setup { observe: true, ..Setup::pacing("max_starting = 1") })?;
        lab.create(&[never_ready("blocker").pod()])?;
        lab.wait_for_pods("blocker", 1, secs(30), |pod| pod.now().running.is_some())?;
        let free = (0..QUEUED).map(|number| Workload::light(&format!("free-{number}")).pod());
        lab.create(&free.chain([doomed()]).collect::<Vec<_>>())?;
        // With pacing, the blocker would keep the only slot for minutes.
        lab.wait_until_ready("free", QUEUED, secs(30))?;

        println!("\n{}", line_with(&["would have waited for", "slot"], || ask(&["explain", "default/free-0"]))?);
        println!("{}", line_with(&["7 pods", "1 start killed by probes"], || ask(&["status"]))?);
        ensure!(lab.log()?.contains("would have held"), "the log does not name the limit");
        let events = node::kubectl(&["get", "events", "--field-selector=reason=StartQueued"])?;
        ensure!(!events.contains("free-"), "pods were told that they wait: {events}");
        Ok(())
    })
}
