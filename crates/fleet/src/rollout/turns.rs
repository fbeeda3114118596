//! Which nodes have a turn, and how earlier turns went. This is stored in an annotation of the controller's Lease.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::coordination::v1::Lease;
use kube::ResourceExt;
use serde::{Deserialize, Serialize};

use super::{Answer, Job, MAX_REASON, Outcome};

pub const LEASE: &str = "cripace-rollout";
const ANNOTATION: &str = "cripace/rollout";
const VERSION: u32 = 1;
/// A pool is judged by this many of its latest installs, so that a long good record cannot hide a new bad image.
const JUDGED: usize = 10;
/// How many failed nodes are remembered. The Lease must stay small.
const MAX_FAILED: usize = 50;

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default)]
pub struct Turns {
    /// By the node's name.
    pub holders: BTreeMap<String, Turn>,
    /// How many kubelets have been switched to cripace, and how many back.
    installed: usize,
    removed: usize,
    /// Earlier releases halted the whole fleet at one failure. Such a halt stands until it is resumed.
    halted: Option<Failure>,
    /// The latest is last. These nodes are not tried again.
    failed: Vec<Failure>,
    /// For each pool, whether each of its latest installs failed. Nodes that are in no pool have the empty name.
    pools: BTreeMap<String, Vec<bool>>,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Turn {
    pub job: Job,
    /// When the turn is taken away, in Unix seconds.
    pub until: i64,
    /// The id of the request that it answers.
    #[serde(default)]
    pub request: String,
    /// The kubelet may not be restarted in this turn.
    #[serde(default)]
    pub prepares: bool,
    /// The agent has finished, and the turn lasts only until the node's pods are Ready again.
    #[serde(default)]
    pub recovering: bool,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Failure {
    pub node: String,
    pub job: Job,
    #[serde(default)]
    pub pool: String,
    pub reason: String,
}

#[derive(Deserialize, Serialize)]
struct Stored {
    version: u32,
    #[serde(flatten)]
    turns: Turns,
}

impl Turns {
    pub fn read(lease: &Lease) -> Result<Self> {
        let parse = |text: &String| {
            let Stored { version, turns } = crate::numbers::parse(text.as_bytes())?;
            ensure!(version == VERSION, "its format is version {version}, and this cripace reads {VERSION}");
            Ok(turns)
        };
        let turns = lease.annotations().get(ANNOTATION).map_or(Ok(Self::default()), parse);
        turns.with_context(|| format!("cannot use the Lease {LEASE}; `kubectl cripace rollout resume` resets it"))
    }

    pub fn write(&self, lease: &mut Lease) -> Result<()> {
        let text = serde_json::to_string(&Stored { version: VERSION, turns: self.clone() })?;
        lease.annotations_mut().insert(ANNOTATION.to_owned(), text);
        Ok(())
    }

    /// Forgets every result, so that the rollout begins again with one node. Turns that are running go on.
    pub fn resumed(self) -> Self {
        Self { holders: self.holders, ..Self::default() }
    }

    /// How many kubelets may be restarting for `job`. One node goes alone, and each success makes room for one more.
    pub fn restarts_allowed(&self, job: Job) -> usize {
        1 + if job == Job::Install { self.installed } else { self.removed }
    }

    /// The nodes whose kubelets may restart at any moment.
    pub fn busy(&self) -> BTreeSet<String> {
        self.holders.iter().filter(|(_, turn)| !turn.prepares).map(|(node, _)| node.clone()).collect()
    }

    pub fn failures(&self) -> impl Iterator<Item = &Failure> {
        self.halted.iter().chain(&self.failed)
    }

    pub fn pools(&self) -> impl Iterator<Item = &str> {
        self.pools.keys().map(String::as_str)
    }

    /// Why a node may not have a turn, however long it waits.
    pub fn refusal(&self, node: &str, pool: &str, job: Job) -> Option<Answer> {
        let own = self.failures().find(|failure| failure.node == node && failure.job == job);
        match (job, own) {
            (Job::Install, Some(own)) => Some(Answer::RolledBack(own.reason.clone())),
            (Job::Install, None) => self.halt(pool).map(Answer::Halted),
            (Job::Remove, Some(own)) => Some(Answer::Halted(own.reason.clone())),
            // That removal may have left its node without a kubelet, so the others do without a restart.
            (Job::Remove, None) => {
                let other = self.failures().find(|failure| failure.job == Job::Remove)?;
                Some(Answer::Blocked(format!("the kubelet of {} did not come back from its restart", other.node)))
            }
        }
    }

    /// Why no more nodes of `pool` are switched. That takes failures on two nodes, so one node cannot cause it.
    pub fn halt(&self, pool: &str) -> Option<String> {
        if let Some(Failure { node, reason, .. }) = &self.halted {
            return Some(format!("on {node}, {reason}"));
        }
        let results = self.pools.get(pool)?;
        let failures = results.iter().filter(|failed| **failed).count();
        let last = self.failed.iter().rfind(|failure| failure.pool == pool);
        let last = last.map(|it| format!("; on {}, {}", it.node, it.reason)).unwrap_or_default();
        (failures >= 2 && failures * 4 > results.len())
            .then(|| format!("{failures} of this pool's last {} installs failed{last}", results.len()))
    }

    /// A node's failure counts only once, and no success lifts a halt.
    pub fn record(&mut self, node: &str, pool: &str, job: Job, outcome: &Outcome) {
        match outcome {
            Outcome::Done if job == Job::Remove => self.removed += 1,
            Outcome::Done | Outcome::Prepared if job == Job::Install && self.halt(pool).is_none() => {
                self.installed += usize::from(*outcome == Outcome::Done);
                self.judge(pool, false);
            }
            Outcome::Failed(reason) if !self.failures().any(|it| it.node == node && it.job == job) => {
                let (node, reason) = (node.to_owned(), reason.chars().take(MAX_REASON).collect());
                push_within(&mut self.failed, Failure { node, job, pool: pool.to_owned(), reason }, MAX_FAILED);
                if job == Job::Install {
                    self.judge(pool, true);
                }
            }
            _ => {}
        }
    }

    fn judge(&mut self, pool: &str, has_failed: bool) {
        push_within(self.pools.entry(pool.to_owned()).or_default(), has_failed, JUDGED);
    }
}

/// The oldest items make room.
fn push_within<T>(list: &mut Vec<T>, item: T, most: usize) {
    list.push(item);
    list.drain(..list.len().saturating_sub(most));
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each letter is a node of the pool, which fails if it is `x`.
    fn after(pool: &str, results: &str) -> Turns {
        let mut turns = Turns::default();
        for (index, result) in results.chars().enumerate() {
            let outcome = if result == 'x' { Outcome::Failed("why".repeat(1000)) } else { Outcome::Done };
            turns.record(&format!("{pool}-{index}"), pool, Job::Install, &outcome);
        }
        turns
    }

    #[test]
    fn a_pool_halts_at_over_a_quarter_of_its_latest_installs_and_never_at_one() {
        let long = ".".repeat(500);
        for (results, halts) in [
            ("x", false),
            ("xx", true),
            ("x.....x", true),
            ("x......x", false),
            (&format!("{long}xx"), false),
            (&format!("{long}x.x.x"), true),
            (&format!("xx{long}"), true),
        ] {
            let turns = after("odd", results);
            assert_eq!(turns.halt("odd").is_some(), halts, "{results}");
            assert_eq!(turns.refusal("new", "other", Job::Install), None, "{results}");
            assert_eq!(turns.refusal("new", "odd", Job::Remove), None, "{results}");
        }
    }

    #[test]
    fn a_failed_node_is_not_tried_again_and_counts_once() {
        let mut turns = after("", "x");
        turns.record("-0", "", Job::Install, &Outcome::Failed("said again".to_owned()));
        assert!(matches!(turns.refusal("-0", "", Job::Install), Some(Answer::RolledBack(_))));
        assert_eq!(turns.refusal("next", "", Job::Install), None);
    }

    #[test]
    fn the_lease_stays_small_however_many_nodes_fail() {
        assert!(serde_json::to_string(&after("", &".........x".repeat(500))).unwrap().len() < 32 << 10);
    }
}
