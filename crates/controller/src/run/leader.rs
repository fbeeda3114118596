//! The leader's steps: it decides, stores the turns, and then brings the Nodes in line with its decisions.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use anyhow::{Context, Result};
use cripace_fleet::{
    ask_unless_outrun,
    cluster::{self, Cluster},
    rollout::{self, Answer, REPLY, Reply, Turns},
};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Node;
use kube::{
    Api, Client, ResourceExt,
    api::{Patch, PatchParams},
};
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use super::{
    Options, evictions::Keeper, lease::Election, metrics::Metrics, moves::Mover, outage_log::Logger, watches::Watches,
};
use crate::{rollout::Rollout, spread::Plan};

/// A step that takes longer is given up, well before the Lease would go to another controller.
const STEP: Duration = Duration::from_secs(12);
/// How many Nodes one step writes at most.
const MAX_WRITES: usize = 50;

pub struct Leader<'a> {
    client: &'a Client,
    watches: &'a Watches,
    metrics: &'a Metrics,
    election: &'a mut Election,
    period: Duration,
    rollout: Rollout,
    /// As they were last stored.
    turns: Turns,
    /// `None` if spreading is off.
    mover: Option<Mover>,
    /// `None` if no eviction is held.
    keeper: Option<Keeper>,
    /// `None` if no records are kept.
    logger: Option<Logger>,
}

impl<'a> Leader<'a> {
    pub fn new(
        client: &'a Client,
        watches: &'a Watches,
        metrics: &'a Metrics,
        options: &Options,
        election: &'a mut Election,
        keeper: Option<Keeper>,
    ) -> Self {
        let (rollout, mover) =
            (Rollout::new(options.restart_anyway), options.spread.then(|| Mover::new(client.clone())));
        let logger =
            options.retention.map(|_| Logger::new(client.clone(), options.period.as_secs_f64(), election.last_renewal));
        Self {
            logger,
            client,
            watches,
            metrics,
            election,
            period: options.period,
            rollout,
            turns: Turns::default(),
            mover,
            keeper,
        }
    }

    /// Returns when another controller has the Lease.
    pub async fn lead(&mut self) {
        loop {
            match timeout(STEP, self.step()).await.unwrap_or_else(|_| Err(anyhow::anyhow!("the API server is slow"))) {
                Ok(true) => {}
                Ok(false) => return,
                Err(error) => {
                    self.metrics.leader.set(0);
                    tracing::warn!(problem = format!("{error:#}"), "this will be tried again");
                }
            }
            sleep(self.period).await;
        }
    }

    /// Takes the taints off, since no controller may follow, and frees the Lease for one that does.
    pub async fn resign(&mut self) -> Result<()> {
        let Some(lease) = self.election.read().await? else { return Ok(()) };
        self.log_outages(true).await;
        let untaint = |cluster: &Cluster| taint_patches(cluster, &BTreeSet::new());
        self.patch_nodes(self.watches.look(untaint).unwrap_or_default()).await?;
        self.election.give(lease, None).await.map(drop)
    }

    /// The result says whether this controller still leads.
    async fn step(&mut self) -> Result<bool> {
        let Some(mut lease) = self.election.read().await? else { return Ok(false) };
        if let Some(keeper) = &mut self.keeper
            && let Some(successor) = keeper.successor()
        {
            keeper.store().await?;
            self.log_outages(true).await;
            tracing::info!(successor, "this controller's node is being drained, so it hands over");
            return self.election.give(lease, Some(successor)).await.map(|has_given| !has_given);
        }
        // Deleting the Lease resumes the rollout. The turns that are running still count against the limit.
        let stored = lease.resource_version().map(|_| Turns::read(&lease)).transpose()?;
        let mut turns = stored.clone().unwrap_or_else(|| self.turns.clone().resumed());
        let now = Timestamp::now().as_second();
        let replies = self.watches.look(|cluster| self.rollout.step(&mut turns, cluster, now));
        if stored.as_ref() != Some(&turns) || self.election.is_due(&lease) {
            turns.write(&mut lease)?;
            if !self.election.keep(lease).await? {
                return Ok(true);
            }
        }
        self.note_turns(turns);
        self.metrics.leader.set(replies.is_some().into());
        let Some(replies) = replies else { return Ok(true) };
        self.metrics.blocked.set(replies.values().filter(|it| matches!(it.answer, Answer::Blocked(_))).count() as i64);
        let evictions = match &mut self.keeper {
            Some(keeper) => keeper.step().await.context("evictions are not being held"),
            None => Ok(()),
        };
        self.log_outages(false).await;
        let mut patches =
            self.watches.look(|cluster| reply_patches(cluster, &replies)).transpose()?.unwrap_or_default();
        patches.truncate(MAX_WRITES);
        self.patch_nodes(patches).await?;
        self.spread(now).await.and(evictions).map(|()| true)
    }

    /// Only the report needs these, so a failure stops nothing.
    async fn log_outages(&mut self, is_last: bool) {
        if let Some(logger) = &mut self.logger
            && let Err(error) = logger.step(self.watches, is_last).await
        {
            tracing::warn!(problem = format!("{error:#}"), "cannot record the workloads' outages");
        }
    }

    fn note_turns(&mut self, turns: Turns) {
        for node in turns.holders.keys().filter(|node| !self.turns.holders.contains_key(*node)) {
            tracing::info!(node, "a turn has begun");
        }
        for node in self.turns.holders.keys().filter(|node| !turns.holders.contains_key(*node)) {
            tracing::info!(node, "a turn has ended");
        }
        self.metrics.turns.set(turns.holders.len() as i64);
        self.turns = turns;
    }

    /// With spreading off, only the nodes for which evictions wait keep the taint.
    async fn spread(&mut self, now: i64) -> Result<()> {
        let plan = match &mut self.mover {
            Some(mover) => mover.plan(self.watches, now).await?,
            None => Some(Plan::default()),
        };
        let Some(Plan { mut tainted, moves }) = plan else { return Ok(()) };
        tainted.extend(self.keeper.iter().flat_map(Keeper::bottlenecks));
        self.metrics.tainted.set(tainted.len() as i64);
        let mut patches = self.watches.look(|cluster| taint_patches(cluster, &tainted)).unwrap_or_default();
        patches.truncate(MAX_WRITES);
        self.patch_nodes(patches).await?;
        match &mut self.mover {
            Some(mover) => mover.carry_out(moves, &self.metrics.moves).await,
            None => Ok(()),
        }
    }

    /// One Node that cannot be written does not keep the others from being written.
    async fn patch_nodes(&self, patches: Vec<(String, Value)>) -> Result<()> {
        let (nodes, mut result) = (Api::<Node>::all(self.client.clone()), Ok(()));
        for (name, patch) in patches {
            result = result.and(
                ask_unless_outrun(nodes.patch(&name, &PatchParams::default(), &Patch::Merge(patch))).await.map(drop),
            );
        }
        result
    }
}

/// The replies that a turn is waiting for come first.
fn reply_patches(cluster: &Cluster, replies: &BTreeMap<String, Reply>) -> Result<Vec<(String, Value)>> {
    let wanted = cluster.nodes.iter().map(|(name, node)| (name, node, replies.get(&**name)));
    let mut changes: Vec<_> = wanted.filter(|(_, node, reply)| node.reply.as_ref() != *reply).collect();
    changes.sort_by_key(|(.., reply)| {
        !reply.is_some_and(|it| matches!(it.answer, Answer::Go | Answer::Prepare | Answer::Noted))
    });
    changes.into_iter().map(|(name, _, reply)| Ok((name.to_string(), rollout::patch(REPLY, reply)?))).collect()
}

/// A Node's taints are replaced whole, so its version guards those that others have added since it was seen.
fn taint_patches(cluster: &Cluster, tainted: &BTreeSet<String>) -> Vec<(String, Value)> {
    let patch = |(name, node): (&str, &cluster::Node)| {
        let is_long = Some(tainted.contains(name)).filter(|is_long| *is_long != node.has_long_queue_taint())?;
        let patch = json!({"metadata": {"resourceVersion": node.resource_version}, "spec": {"taints": node.taints_with(is_long)}});
        Some((name.to_owned(), patch))
    };
    cluster.nodes.iter().map(|(name, node)| (&**name, node)).filter_map(patch).collect()
}
