//! The operator's side of the pass-through checks, which the one-node lab and the guest share.

use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use crate::driver::{History, node, wait_for, workload::Workload};

pub const SUBJECT: &str = "subject";

/// What came back, for comparing with and without the proxy.
#[derive(Debug, PartialEq)]
pub struct Answers {
    exec: String,
    failed_exec: Option<String>,
    logs: String,
}

impl Answers {
    pub fn ensure_right(&self) -> Result<()> {
        ensure!(self.exec == "subject\nfrom stdin\n" && self.logs == "hello\n", "the wrong output: {self:?}");
        ensure!(self.failed_exec.as_ref().is_some_and(|it| it.contains("exit code 7")), "no exit code: {self:?}");
        Ok(())
    }
}

/// A pod that is Ready for as long as it has /tmp/ready, by an exec probe of that `period`.
pub fn subject(period: Duration) -> Workload {
    let probe = json!({
        "exec": {"command": ["test", "-e", "/tmp/ready"]},
        "periodSeconds": period.as_secs(), "timeoutSeconds": 5 * period.as_secs(), "failureThreshold": 1,
    });
    Workload::serving_after(SUBJECT, "echo hello && touch /tmp/ready").with_main("readinessProbe", probe)
}

fn has_stats(node_name: &str) -> Result<bool> {
    let page = format!("/api/v1/nodes/{node_name}/proxy/stats/summary");
    let summary: Value = serde_json::from_str(&node::kubectl(&["get", "--raw", &page])?)?;
    let mut subject = summary["pods"].as_array().into_iter().flatten().filter(|pod| pod["podRef"]["name"] == SUBJECT);
    Ok(subject.any(|pod| pod["containers"][0]["cpu"]["usageCoreNanoSeconds"].as_u64() > Some(0)))
}

/// Works on the subject, which is Ready, and deletes it. `watched` gives its history, and each wait may take `limit`.
pub fn operate(node_name: &str, limit: Duration, watched: impl Fn() -> Vec<History>) -> Result<Answers> {
    let exec = |script| node::kubectl_with_input(&["exec", "-i", SUBJECT, "--", "sh", "-c", script], "from stdin\n");
    let answers = Answers {
        exec: exec("hostname; cat")?,
        failed_exec: exec("exit 7").err().map(|error| error.to_string()),
        logs: node::kubectl(&["logs", SUBJECT])?,
    };
    for (script, ready) in [("rm /tmp/ready", false), ("touch /tmp/ready", true)] {
        exec(script)?;
        let noticed = || Ok(watched().iter().any(|pod| pod.now().ready == ready));
        wait_for(&format!("the probe to notice `{script}`"), limit, noticed)?;
    }
    wait_for("the pod's stats", limit, || has_stats(node_name))?;
    node::kubectl(&["delete", "pod", SUBJECT, "--wait=false"])?;
    wait_for("the pod to go", limit, || Ok(watched().iter().any(|pod| pod.gone.is_some())))?;
    Ok(answers)
}
