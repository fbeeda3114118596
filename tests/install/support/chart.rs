//! The Helm chart and its agents, as a user with helm and kubectl sees them.

use std::{path::Path, process::Command};

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::{eventually, in_repository, note, worker::Worker};
use crate::driver::node::{self, kubectl, kubectl_with_input, output};

const AGENTS: &str = "--selector=app.kubernetes.io/component=agent";
/// The commits of the releases.
pub const FIRST_RELEASE: &str = "d208c68";
pub const SECOND_RELEASE: &str = "6070e35";
const CHART: &str = "deploy/helm/cripace";

fn helm() -> Result<Command> {
    let mut helm = Command::new("helm");
    helm.env("HOME", node::folder()?).args(["--namespace", "cripace"]);
    Ok(helm)
}

pub fn helm_version() -> Result<String> {
    output(helm()?.args(["version", "--template={{.Version}}"]))
}

/// A helm command that takes the chart. Each of `values` is as for `--set`.
fn with_chart(command: &[&str], values: &[&str]) -> Result<String> {
    with_chart_in(&in_repository(CHART), command, values)
}

fn with_chart_in(chart: &Path, command: &[&str], values: &[&str]) -> Result<String> {
    let words = command.iter().chain(values).filter(|word| !word.starts_with("--api-versions="));
    note(&format!("helm {}", words.copied().collect::<Vec<_>>().join(" ")));
    let image = ["image.repository=lab.local/cripace", "image.tag=1", "image.pullPolicy=Never"];
    let settings = image.iter().chain(values).flat_map(|value| ["--set", value]);
    output(helm()?.args(command).arg("cripace").arg(chart).args(settings))
}

/// Returns when every agent is Ready, and has got past waiting for its turn.
pub fn install(values: &[&str]) -> Result<()> {
    with_chart(&["install", "--create-namespace", "--wait"], values)?;
    in_namespace(&["rollout", "status", "daemonsets", "--timeout=5m"])?;
    eventually("the end of the rollout", || {
        let states =
            in_namespace(&["get", "pods", AGENTS, "--output=jsonpath={.items[*].metadata.labels.cripace/state}"])?;
        Ok(!["starting", "waiting", "installing"].iter().any(|state| states.contains(state)))
    })
}

/// Installs the chart of a release, which comes from the repository's history.
pub fn install_released(commit: &str, values: &[&str]) -> Result<()> {
    let folder = node::scratch()?;
    let archive = folder.path().join("cripace.tgz");
    let mut git = Command::new("git");
    git.current_dir(in_repository("")).args(["archive", "--prefix=cripace/", "--output"]).arg(&archive);
    output(git.arg(format!("{commit}:{CHART}")))?;
    with_chart_in(&archive, &["install", "--create-namespace", "--wait"], values).map(drop)
}

/// The values that the installed chart lacked stay missing.
pub fn upgrade_reusing_values(values: &[&str]) -> Result<()> {
    with_chart(&["upgrade", "--reuse-values", "--wait"], values).map(drop)
}

/// Installs too, and does not wait.
pub fn upgrade(values: &[&str]) -> Result<()> {
    upgrade_aloud(values).map(drop)
}

/// The same, with the chart's notes as its result.
pub fn upgrade_aloud(values: &[&str]) -> Result<String> {
    with_chart(&["upgrade", "--install", "--create-namespace"], values)
}

/// Adds the values of a file to the release's.
pub fn upgrade_from(file: &Path) -> Result<()> {
    with_chart(&["upgrade", "--reset-then-reuse-values", &format!("--values={}", file.display())], &[]).map(drop)
}

pub fn uninstall() -> Result<()> {
    uninstall_aloud().map(drop)
}

/// The same, with all that Helm prints as its result.
pub fn uninstall_aloud() -> Result<String> {
    note("helm uninstall");
    let done = helm()?.args(["uninstall", "cripace", "--wait"]).output()?;
    let printed = String::from_utf8([done.stderr, done.stdout].concat())?;
    ensure!(done.status.success(), "{printed}");
    Ok(printed)
}

/// `helm template | kubectl <verb>`
pub fn template_into(verb: &str, values: &[&str]) -> Result<()> {
    let manifest = with_chart(&["template", "--no-hooks"], values)?;
    kubectl_with_input(&[verb, "--namespace=cripace", "--filename=-"], &manifest).map(drop)
}

/// The objects that `helm template` prints with these flags, hooks included.
pub fn render(flags: &[&str], values: &[&str]) -> Result<Vec<Value>> {
    Ok(serde_saphyr::from_multiple(&with_chart(&[&["template"], flags].concat(), values)?)?)
}

/// A Node with no kubelet, to which the scheduler binds pods all the same.
pub fn add_bare_node(name: &str, mut labels: Value, taints: Value) -> Result<()> {
    labels["kubernetes.io/os"] = json!("linux");
    let node = json!({
        "apiVersion": "v1", "kind": "Node", "metadata": {"name": name, "labels": labels}, "spec": {"taints": taints},
        "status": {"capacity": {"cpu": "1", "memory": "1Gi", "pods": "10"}},
    });
    kubectl_with_input(&["create", "--filename=-"], &node.to_string()).map(drop)
}

/// The nodes that have an agent's pod, in order.
pub fn nodes_with_agents() -> Result<Vec<String>> {
    let names = in_namespace(&["get", "pods", AGENTS, "--output=jsonpath={.items[*].spec.nodeName}"])?;
    let mut names: Vec<_> = names.split_whitespace().map(str::to_owned).collect();
    names.sort();
    Ok(names)
}

/// `kubectl cripace`, as the cluster's administrator.
pub fn plugin(line: &str) -> Result<String> {
    let text = output(Command::new(super::packages::binary()).arg("fleet").args(line.split(' ')))?;
    note(text.trim());
    Ok(text)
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
