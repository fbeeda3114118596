//! What an operator does to a running pod, which cripace must leave alone.

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use crate::{
    driver::{Lab, Setup, node, secs, wait_for, workload::Workload},
    on_the_node,
};

/// What came back, for comparing with and without the proxy.
#[derive(Debug, PartialEq)]
struct Answers {
    exec: String,
    failed_exec: Option<String>,
    logs: String,
}

/// Starts a pod that is Ready for as long as it has /tmp/ready.
fn start_subject(lab: &Lab) -> Result<()> {
    let probe = json!({
        "exec": {"command": ["test", "-e", "/tmp/ready"]},
        "periodSeconds": 1, "timeoutSeconds": 5, "failureThreshold": 1,
    });
    let subject = Workload::serving_after("subject", "echo hello && touch /tmp/ready");
    lab.create(&[subject.with_main("readinessProbe", probe).pod()])?;
    lab.wait_until_ready("subject", 1, secs(30)).map(drop)
}

fn has_stats() -> Result<bool> {
    let summary: Value =
        serde_json::from_str(&node::kubectl(&["get", "--raw", "/api/v1/nodes/lab/proxy/stats/summary"])?)?;
    let mut subject = summary["pods"].as_array().into_iter().flatten().filter(|pod| pod["podRef"]["name"] == "subject");
    Ok(subject.any(|pod| pod["containers"][0]["cpu"]["usageCoreNanoSeconds"].as_u64() > Some(0)))
}

fn operate(lab: &Lab) -> Result<Answers> {
    let exec = |script| node::kubectl_with_input(&["exec", "-i", "subject", "--", "sh", "-c", script], "from stdin\n");
    let answers = Answers {
        exec: exec("hostname; cat")?,
        failed_exec: exec("exit 7").err().map(|error| error.to_string()),
        logs: node::kubectl(&["logs", "subject"])?,
    };
    for (script, ready) in [("rm /tmp/ready", false), ("touch /tmp/ready", true)] {
        exec(script)?;
        lab.wait_for_pods("subject", 1, secs(20), |pod| pod.now().ready == ready)?;
    }
    wait_for("the pod's stats", secs(30), has_stats)?;
    node::kubectl(&["delete", "pod", "subject", "--wait=false"])?;
    lab.wait_for_pods("subject", 1, secs(20), |pod| pod.gone.is_some())?;
    Ok(answers)
}

#[test]
#[ignore = "needs the lab: tests/lab/run test"]
fn exec_logs_probes_stats_and_deletion_work_during_a_storm() -> Result<()> {
    on_the_node(|lab| {
        lab.bypass()?;
        start_subject(lab)?;
        let direct = operate(lab)?;
        ensure!(direct.exec == "subject\nfrom stdin\n" && direct.logs == "hello\n", "without the proxy: {direct:?}");
        ensure!(direct.failed_exec.as_ref().is_some_and(|it| it.contains("exit code 7")), "no exit code: {direct:?}");
        lab.clear()?;

        lab.pace(&Setup::default())?;
        start_subject(lab)?;
        // Far more than can start in the time that this takes. Most never do.
        lab.create(&[Workload::tomcat("tomcat").deployment(10 * node::cores()?)])?;
        lab.wait_until_held(5)?;
        let proxied = operate(lab)?;
        let held = lab.status()?.held_calls;
        print!("{held} calls still held at the end ");
        ensure!(held > 0, "the storm was over first");
        ensure!(proxied == direct, "through the proxy: {proxied:?}, without it: {direct:?}");
        Ok(())
    })
}
