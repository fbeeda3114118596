//! `kubectl cripace rollout status` and `resume`

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};
use clap::Subcommand;
use cripace_core::text::{count, plain};
use jiff::Timestamp;
use k8s_openapi::api::{apps::v1::Deployment, coordination::v1::Lease, core::v1::Pod};
use kube::{
    Api, Client, ResourceExt,
    api::{ListParams, PartialObjectMeta, PostParams},
};

use crate::{
    ask, ask_unless_outrun, each,
    nodes::{AGENTS, CONTROLLER, STATE_LABEL},
    rollout::{Job, LEASE, Turn, Turns},
};

/// A controller that has not renewed its Lease for this many seconds is taken to be down.
const SILENT: i64 = 60;
/// How often a resume is tried. The controller writes the Lease every few seconds, so one try may conflict.
const TRIES: usize = 10;

#[derive(Subcommand)]
pub enum Rollout {
    /// Show which nodes have a turn, which have failed, and which pools are halted
    Status,
    /// Forget the failures, so that halted pools go on and failed nodes try again
    Resume,
}

impl Rollout {
    pub async fn run(self, client: &Client) -> Result<String> {
        let mut namespace = None;
        let controllers = Api::<PartialObjectMeta<Deployment>>::all(client.clone());
        each(&controllers, ListParams::default().labels(CONTROLLER), |it| namespace = it.namespace()).await?;
        let namespace = namespace.context("this cluster has no cripace controller; install or upgrade the chart")?;
        let leases = Api::<Lease>::namespaced(client.clone(), &namespace);
        match self {
            Self::Status => status(client, &namespace, &ask(leases.get_opt(LEASE)).await?.unwrap_or_default()).await,
            Self::Resume => resume(&leases).await,
        }
    }
}

async fn status(client: &Client, namespace: &str, lease: &Lease) -> Result<String> {
    let (turns, mut states) = (Turns::read(lease)?, BTreeMap::<String, usize>::new());
    let agents = Api::<PartialObjectMeta<Pod>>::namespaced(client.clone(), namespace);
    let note = |pod: PartialObjectMeta<Pod>| {
        *states.entry(pod.labels().get(STATE_LABEL).map_or("starting", String::as_str).to_owned()).or_default() += 1;
    };
    each(&agents, ListParams::default().labels(AGENTS), note).await?;
    let states: Vec<String> = states.iter().map(|(state, count)| format!("{count} {state}")).collect();

    let mut lines = vec![controller(lease)];
    lines.push(format!("Nodes: {}.", if states.is_empty() { "none".to_owned() } else { states.join(", ") }));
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
    anyhow::bail!("others keep changing the Lease {LEASE}")
}
