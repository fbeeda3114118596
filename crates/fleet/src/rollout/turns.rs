//! Whose turn it is to restart a kubelet. The whole fleet shares one of these, so a halt and a turn cannot cross.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// A pool is judged by this many of its latest installs, so that a long good record cannot hide a new bad image.
const JUDGED: usize = 10;
/// Failed nodes that are remembered, and the characters of each one's reason: the Lease must stay small.
const MAX_FAILED: usize = 50;
const MAX_REASON: usize = 500;

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Job {
    Install,
    Remove,
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default)]
pub struct Turns {
    /// By node.
    pub holders: BTreeMap<String, Turn>,
    installed: usize,
    removed: usize,
    /// The removal that failed, which stops all others: it may have left a node without a kubelet.
    halted: Option<Failure>,
    /// Installs that failed, the latest last. These nodes are not tried again.
    failed: Vec<Failure>,
    /// For each pool, whether each of its latest installs failed. Nodes that are in none have the empty name.
    pools: BTreeMap<String, Vec<bool>>,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Turn {
    pub job: Job,
    #[serde(default)]
    pub pool: String,
    /// In Unix seconds.
    pub until: i64,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
struct Failure {
    node: String,
    job: Job,
    #[serde(default)]
    pool: String,
    reason: String,
}

#[derive(Debug, PartialEq)]
pub enum Answer {
    Go,
    Wait,
    /// This node's own install failed, and why.
    RolledBack(String),
    Halted(String),
}

#[derive(Clone)]
pub enum Outcome {
    Done,
    /// Nothing was changed, so nothing was learned.
    Untried,
    Failed(String),
}

impl Turns {
    /// Release 0.1.0 halted at one failed install, which is now one failure among others.
    pub fn upgraded(mut self) -> Self {
        if let Some(failure) = self.halted.take_if(|halt| halt.job == Job::Install) {
            self.note_failure(failure);
        }
        self
    }

    /// One node goes alone, and each success makes room for one more.
    pub fn ask(&mut self, node: &str, turn: &Turn, max_nodes: usize) -> Answer {
        if let Some(refusal) = self.refusal(node, turn) {
            self.holders.remove(node);
            return refusal;
        }
        let successes = if turn.job == Job::Install { self.installed } else { self.removed };
        let others = self.holders.values().filter(|other| other.job == turn.job).count();
        if !self.holders.contains_key(node) && others >= max_nodes.min(successes + 1) {
            return Answer::Wait;
        }
        self.holders.insert(node.to_owned(), turn.clone());
        Answer::Go
    }

    fn refusal(&self, node: &str, turn: &Turn) -> Option<Answer> {
        if let Some(Failure { node, reason, .. }) = &self.halted {
            return Some(Answer::Halted(format!("on {node}, {reason}")));
        }
        // Failed installs must not keep the fleet from getting rid of cripace.
        if turn.job == Job::Remove {
            return None;
        }
        if let Some(own) = self.failed.iter().find(|failure| failure.node == node) {
            return Some(Answer::RolledBack(own.reason.clone()));
        }
        let results = self.pools.get(&turn.pool)?;
        let failures = results.iter().filter(|failed| **failed).count();
        let last = self.failed.iter().rfind(|failure| failure.pool == turn.pool);
        let last = last.map(|it| format!("; on {}, {}", it.node, it.reason)).unwrap_or_default();
        (failures >= 2 && failures * 4 > results.len())
            .then(|| Answer::Halted(format!("{failures} of this pool's last {} installs failed{last}", results.len())))
    }

    /// `turn` is the one that the node asked for. It counts even if it has run out, or the Lease has been deleted.
    pub fn end(&mut self, node: &str, turn: Option<&Turn>, outcome: &Outcome) {
        let held = self.holders.remove(node);
        match (outcome, held.as_ref().or(turn)) {
            (Outcome::Done, Some(Turn { job: Job::Remove, .. })) if held.is_some() => self.removed += 1,
            (Outcome::Done, Some(Turn { job: Job::Install, pool, .. })) if held.is_some() => {
                self.installed += 1;
                self.note_result(pool, false);
            }
            (Outcome::Failed(reason), Some(Turn { job, pool, .. })) => {
                let reason = reason.chars().take(MAX_REASON).collect();
                self.note_failure(Failure { node: node.to_owned(), job: *job, pool: pool.clone(), reason });
            }
            _ => {}
        }
    }

    fn note_failure(&mut self, failure: Failure) {
        if failure.job == Job::Remove {
            self.halted.get_or_insert(failure);
        } else if self.failed.iter().all(|other| other.node != failure.node) {
            self.note_result(&failure.pool, true);
            push_within(&mut self.failed, failure, MAX_FAILED);
        }
    }

    fn note_result(&mut self, pool: &str, has_failed: bool) {
        push_within(self.pools.entry(pool.to_owned()).or_default(), has_failed, JUDGED);
    }

    /// A node that has been deleted proves nothing. One that is still there may have been killed by its turn.
    pub fn expire(&mut self, node: &str, exists: bool) {
        let silent = Outcome::Failed("its agent has not reported back".to_owned());
        self.end(node, None, if exists { &silent } else { &Outcome::Untried });
    }
}

/// The oldest make room.
fn push_within<T>(list: &mut Vec<T>, item: T, most: usize) {
    list.push(item);
    list.drain(..list.len().saturating_sub(most));
}

#[cfg(test)]
mod tests {
    use super::*;

    fn install(pool: &str) -> Turn {
        Turn { job: Job::Install, pool: pool.to_owned(), until: 0 }
    }

    /// Each letter is a node of the pool, which fails if it is `x`.
    fn after(turns: &mut Turns, pool: &str, results: &str) {
        for (index, result) in results.chars().enumerate() {
            let node = format!("{pool}-{index}");
            assert_eq!(turns.ask(&node, &install(pool), 5), Answer::Go, "{results}");
            turns.end(&node, None, &if result == 'x' { Outcome::Failed("why".repeat(1000)) } else { Outcome::Done });
        }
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
        ] {
            let mut turns = Turns::default();
            after(&mut turns, "odd", results);
            assert_eq!(matches!(turns.ask("new", &install("odd"), 5), Answer::Halted(_)), halts, "{results}");
            turns.end("new", None, &Outcome::Untried);
            assert_eq!(turns.ask("new", &install("other"), 5), Answer::Go, "{results}");
        }
    }

    #[test]
    fn a_failed_node_is_not_tried_again_and_counts_once() {
        let mut turns = Turns::default();
        after(&mut turns, "", "x");
        turns.end("-0", Some(&install("")), &Outcome::Failed("said late".to_owned()));
        assert!(matches!(turns.ask("-0", &install(""), 5), Answer::RolledBack(_)));
        assert_eq!(turns.ask("next", &install(""), 5), Answer::Go);
    }

    #[test]
    fn the_lease_stays_small_however_many_nodes_fail() {
        let mut turns = Turns::default();
        after(&mut turns, "", &".........x".repeat(500));
        assert!(serde_json::to_string(&turns).unwrap().len() < 32 << 10);
    }
}
