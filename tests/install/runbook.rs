//! The runbook's commands handle a queue, and the report afterwards agrees with a watch of the pods.

use std::time::Instant;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::{
    driver::{History, node::kubectl, secs, wait_for, workload::Workload},
    support::{
        chart, eventually,
        manual::{Terminal, commands},
        note,
        pods::Pods,
        reader::Reader,
        worker::Worker,
    },
};

const PODS: usize = 12;
/// What kubectl shows may be this many seconds behind. The commands themselves take a moment.
const BEHIND: u64 = 6;

/// The name of the pod that is last in the queue.
fn last_in_the_queue(reader: &Reader) -> Result<String> {
    let queue = reader.json("cripace queue")?;
    let last = queue["pods"].as_array().into_iter().flatten().max_by_key(|it| it["place"].as_u64());
    Ok(last.and_then(|it| it["pod"].as_str()?.strip_prefix("default/")).context("no pod waits")?.to_owned())
}

fn ensure_shown_soon(reader: &Reader, field: &str, is_it: impl Fn(&Value) -> bool) -> Result<()> {
    let began = Instant::now();
    wait_for(field, secs(BEHIND), || Ok(is_it(&reader.json("cripace status")?["nodes"][0][field])))?;
    note(&format!("the status showed {field} after {:.1?}", began.elapsed()));
    Ok(())
}

fn ensure_close(what: &str, reported: &Value, watched: f64, tolerance: f64) -> Result<()> {
    note(&format!("{what}: {reported} by the report, and {watched:.1} by the watch"));
    ensure!(reported["measured"].as_f64().is_some_and(|it| (it - watched).abs() <= tolerance), "they differ");
    Ok(())
}

#[test]
#[ignore = "needs the lab: tests/lab/run install"]
fn a_queue_is_handled_from_kubectl_alone() -> Result<()> {
    let (_worker, pods, terminal) = (Worker::with_image("one")?, Pods::watch()?, Terminal::new()?);
    chart::install(&["config.pacing.max_starting=1", "rollout.restartAnyway=true"])?;
    let reader = Reader::new()?;
    reader.sees_nodes(&[json!({"state": "active", "mode": "enforce"})])?;
    pods.create(&[Workload::serving_after("cart", "sleep 20").deployment(PODS)])?;
    eventually("the pods", || Ok(pods.named("cart").iter().any(|pod| !pod.starts.is_empty())))?;
    ensure_shown_soon(&reader, "waiting", |it| it.as_u64() >= Some(PODS as u64 - 1))?;

    let urgent = last_in_the_queue(&reader)?;
    kubectl(&["annotate", "pod", &urgent, "cripace/skip-queue=true"])?;
    wait_for(
        "a complaint",
        secs(BEHIND),
        || Ok(kubectl(&["describe", "pod", &urgent])?.contains("AnnotationIgnored")),
    )?;
    for (command, shown) in commands(include_str!("../../docs/runbook.md")) {
        let words = command.split(' ').map(|word| if word.starts_with("cart-") { &*urgent } else { word });
        terminal.run(&Vec::from_iter(words).join(" "), &shown)?;
        match command.split(' ').nth(2) {
            Some("release") => wait_for("its start", secs(BEHIND), || Ok(!pods.named(&urgent)[0].starts.is_empty()))?,
            Some("pause") => ensure_shown_soon(&reader, "mode", |it| it == "paused")?,
            Some("resume") => ensure_shown_soon(&reader, "mode", |it| it == "enforce")?,
            _ => {}
        }
    }
    let all = pods.wait_until_ready("cart", PODS)?;
    ensure_shown_soon(&reader, "starting", |it| it == 0)?;
    ensure!(!kubectl(&["get", "node", "one", "--output=yaml"])?.contains("cripace/release"), "a request is left");

    let report = reader.report_of("enforce", 1)?;
    terminal.run("kubectl cripace report", &["Paced. 1 storm on 1 node: 12 of 12 pods up,"])?;
    ensure!(
        report["storms"].as_array().map(Vec::len) == Some(1) && report["totals"]["enforce"]["up"] == PODS,
        "{report}"
    );
    let began = all.iter().map(History::arrived).min().context("no pods")?;
    let times = || all.iter().filter_map(|pod| Some((pod.ready()? - began).as_secs_f64()));
    let felt = &report["felt"]["enforce"];
    ensure_close("with no Ready pod", &felt["unserved"][0][1], times().fold(f64::MAX, f64::min), 2.0)?;
    ensure_close("out of service", &felt["out_of_service"], times().sum(), 1.5 * PODS as f64)?;
    ensure_close("the whole storm", &felt["longest_evacuation"], times().fold(0.0, f64::max), 2.0)
}
