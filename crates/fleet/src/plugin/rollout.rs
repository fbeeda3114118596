//! `kubectl cripace rollout`

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, bail};
use clap::Subcommand;
use cripace_core::text::{count, plain};
use jiff::Timestamp;
use k8s_openapi::api::{coordination::v1::Lease, core::v1::Pod, discovery::v1::EndpointSlice};
use kube::{
    Api, Client, ResourceExt,
    api::{ListParams, PostParams},
};

use super::plan::Plan;
use crate::{
    ask, ask_unless_outrun, coverage, each, if_available,
    nodes::{self, AGENTS, EVICTIONS, STATE_LABEL, forwarded, lease},
    resources::PacedNode,
    rollout::{Job, LEASE, Turn, Turns},
};

/// A controller that has not renewed its Lease for this many seconds is taken to be down.
const SILENT: i64 = 60;
/// How often a resume is tried. The controller writes the Lease every few seconds, so one try may conflict.
const TRIES: usize = 10;

#[derive(Subcommand)]
pub enum Rollout {
    /// List the nodes whose kubelets may not be restarted, and why. This works before cripace is installed
    Plan(Plan),
    /// Show which nodes have a turn, which have failed, and which pools are halted
    Status,
    /// Forget the failures, so that halted pools go on and failed nodes try again
    Resume,
}

impl Rollout {
    pub async fn run(self, client: &Client) -> Result<String> {
        let found = nodes::controller(client).await?;
        let namespace = found.as_ref().and_then(ResourceExt::namespace);
        match (self, namespace) {
            (Self::Plan(plan), _) => plan.run(client, found).await,
            (Self::Status, Some(namespace)) => status(client, &namespace).await,
            (Self::Resume, Some(namespace)) => resume(&Api::namespaced(client.clone(), &namespace)).await,
            (_, None) => {
                let left = if_available(forwarded(client).await)?.flatten().map(|it| format!("\n{it}"));
                bail!(
                    "this cluster has no cripace controller; install or upgrade the chart{}",
                    left.unwrap_or_default()
                )
            }
        }
    }
}

/// Each agent's node. The state is from the pod's label, which changes at once, and the mode from the node's record.
async fn nodes(client: &Client, namespace: &str) -> Result<Vec<PacedNode>> {
    let records = if_available(coverage::nodes(client).await)?.unwrap_or_default();
    let modes: BTreeMap<String, String> = records.into_iter().map(|it| (it.node, it.mode)).collect();
    let mut nodes = Vec::new();
    let note = |pod: Pod| {
        let state = pod.labels().get(STATE_LABEL).map_or("starting", String::as_str).to_owned();
        let node = pod.spec.and_then(|spec| spec.node_name).unwrap_or_default();
        nodes.push(PacedNode {
            mode: modes.get(&node).cloned().unwrap_or_default(),
            node,
            state,
            ..PacedNode::default()
        });
    };
    each(&Api::namespaced(client.clone(), namespace), ListParams::default().labels(AGENTS), note).await?;
    Ok(nodes)
}

async fn status(client: &Client, namespace: &str) -> Result<String> {
    let (lease, nodes) = (lease(client, namespace).await?, nodes(client, namespace).await?);
    let turns = Turns::read(&lease)?;
    let mut lines = vec![controller(&lease), coverage::states(&nodes)];
    lines.extend(coverage::unpaced(&nodes));
    lines.extend(webhook(client, namespace).await?);
    lines.extend(if_available(forwarded(client).await)?.flatten());
    lines.extend(turns.holders.iter().map(|(node, turn)| format!("{node} has a turn: {}.", doing(turn))));
    lines.extend(turns.failures().map(|it| format!("{} has failed: {}", it.node, it.reason)));
    let halts = turns.pools().chain([""]).filter_map(|pool| Some((pool, turns.halt(pool)?)));
    lines.extend(halts.collect::<BTreeSet<_>>().into_iter().map(|(pool, why)| match pool {
        "" => format!("The rollout is halted: {why}"),
        pool => format!("The rollout is halted in the pool {pool}: {why}"),
    }));
    if turns.failures().next().is_some() {
        lines.push("When the cause is mended, run `kubectl cripace rollout resume`.".to_owned());
    }
    Ok(lines.iter().map(|line| plain(line) + "\n").collect())
}

fn controller(lease: &Lease) -> String {
    let spec = lease.spec.clone().unwrap_or_default();
    let is_alive = spec.renew_time.is_some_and(|then| Timestamp::now().as_second() - then.0.as_second() < SILENT);
    match spec.holder_identity.filter(|_| is_alive) {
        Some(pod) => format!("The controller is running, in the pod {pod}."),
        None => "No controller is running, so only new nodes are switched.".to_owned(),
    }
}

/// A sentence, if the chart has the webhook for evictions. That fails open, so nothing else shows that it has no answer.
async fn webhook(client: &Client, namespace: &str) -> Result<Option<String>> {
    let (mut slices, mut is_ready) = (0, false);
    let note = |slice: EndpointSlice| {
        slices += 1;
        is_ready |= slice.endpoints.iter().any(|it| it.conditions.as_ref().and_then(|it| it.ready) == Some(true));
    };
    let of_service = ListParams::default().labels(&format!("kubernetes.io/service-name={EVICTIONS}"));
    if_available(each(&Api::namespaced(client.clone(), namespace), of_service, note).await)?;
    let sentence = if is_ready {
        "Evictions are held when there is no room."
    } else {
        "No controller answers evictions, so none is held."
    };
    Ok((slices > 0).then(|| sentence.to_owned()))
}

fn doing(turn: &Turn) -> &'static str {
    match turn {
        Turn { recovering: true, .. } => "its pods are becoming Ready again",
        Turn { prepares: true, .. } => "the service is being installed, with no restart of the kubelet",
        Turn { job: Job::Install, .. } => "its kubelet is being switched to cripace",
        Turn { job: Job::Remove, .. } => "its kubelet is being switched back",
    }
}

async fn resume(leases: &Api<Lease>) -> Result<String> {
    for _ in 0..TRIES {
        let mut lease = ask(leases.get_opt(LEASE)).await?.unwrap_or_default();
        let turns = Turns::read(&lease).ok();
        let failures = turns.as_ref().map(|turns| turns.failures().count());
        if failures == Some(0) {
            return Ok("No node has failed, so there is nothing to resume.".to_owned());
        }
        turns.unwrap_or_default().resumed().write(&mut lease)?;
        if ask_unless_outrun(leases.replace(LEASE, &PostParams::default(), &lease)).await?.is_some() {
            return Ok(format!(
                "The rollout goes on, and {} will try again.",
                count(failures.unwrap_or(0), "failed node")
            ));
        }
    }
    bail!("others keep changing the Lease {LEASE}")
}
