//! The Helm chart and its agents, as a user with helm and kubectl sees them.

use std::process::Command;

use anyhow::{Result, ensure};

use super::{eventually, in_repository, note, worker::Worker};
use crate::driver::node::{self, kubectl, kubectl_with_input, output};

const AGENTS: &str = "--selector=app.kubernetes.io/component=agent";

fn helm() -> Result<Command> {
    let mut helm = Command::new("helm");
    helm.env("HOME", node::folder()?).args(["--namespace", "cripace"]);
    Ok(helm)
}

/// A helm command that takes the chart. Each of `values` is as for `--set`.
fn with_chart(command: &[&str], values: &[&str]) -> Result<String> {
    note(&format!("helm {} {}", command.join(" "), values.join(" ")));
    let image = ["image.repository=lab.local/cripace", "image.tag=1", "image.pullPolicy=Never"];
    let settings = image.iter().chain(values).flat_map(|value| ["--set", value]);
    output(helm()?.args(command).arg("cripace").arg(in_repository("deploy/helm/cripace")).args(settings))
}

pub fn install(values: &[&str]) -> Result<()> {
    with_chart(&["install", "--create-namespace", "--wait"], values).map(drop)
}

/// Installs too, and does not wait.
pub fn upgrade(values: &[&str]) -> Result<()> {
    with_chart(&["upgrade", "--install", "--create-namespace"], values).map(drop)
}

pub fn uninstall() -> Result<()> {
    note("helm uninstall");
    output(helm()?.args(["uninstall", "cripace", "--wait"])).map(drop)
}

/// `helm template | kubectl <verb>`
pub fn template_into(verb: &str, values: &[&str]) -> Result<()> {
    let manifest = with_chart(&["template", "--no-hooks"], values)?;
    kubectl_with_input(&[verb, "--namespace=cripace", "--filename=-"], &manifest).map(drop)
}

pub fn in_namespace(arguments: &[&str]) -> Result<String> {
    kubectl(&[&["--namespace=cripace"], arguments].concat())
}

fn of_agent(worker: &Worker, field: &str) -> Result<String> {
    let on_it = format!("--field-selector=spec.nodeName={}", worker.name);
    in_namespace(&["get", "pods", AGENTS, &on_it, &format!("--output=jsonpath={{.items[*]{field}}}")])
}

pub fn agent_pod(worker: &Worker) -> Result<String> {
    of_agent(worker, ".metadata.name")
}

/// Differs after each start of the agent, in the same pod or another.
pub fn agent_container(worker: &Worker) -> Result<String> {
    of_agent(worker, ".status.containerStatuses[0].containerID")
}

pub fn state(worker: &Worker) -> Result<String> {
    of_agent(worker, ".metadata.labels.cripace/state")
}

pub fn wait_for_state(worker: &Worker, expected: &str) -> Result<()> {
    eventually(&format!("{} {expected}", worker.name), || {
        let state = state(worker)?;
        ensure!(state == expected, "it is {state:?}");
        Ok(true)
    })
}

pub fn restart_agent(worker: &Worker) -> Result<()> {
    in_namespace(&["delete", "pod", &agent_pod(worker)?]).map(drop)
}

pub fn ensure_no_agents() -> Result<()> {
    eventually("no agent", || Ok(in_namespace(&["get", "pods", AGENTS, "--output=name"])?.is_empty()))
}
