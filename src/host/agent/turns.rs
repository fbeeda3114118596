//! Whose turn it is to restart a kubelet. The whole fleet shares one of these, so a halt and a turn cannot cross.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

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
    halted: Option<Halt>,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Turn {
    job: Job,
    /// In Unix seconds.
    pub until: i64,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Halt {
    pub node: String,
    pub job: Job,
    pub reason: String,
}

pub enum Answer {
    Go,
    Wait,
    Halted(Halt),
}

#[derive(Clone)]
pub enum Outcome {
    Done,
    /// Nothing was changed, so nothing was learned.
    Untried,
    Failed(Job, String),
}

impl Turns {
    /// One node goes alone, and each success makes room for one more.
    pub fn ask(&mut self, node: &str, job: Job, max_nodes: usize, until: i64) -> Answer {
        // A failed install must not keep the fleet from getting rid of cripace.
        if let Some(halt) = self.halted.as_ref().filter(|halt| job == Job::Install || halt.job == Job::Remove) {
            self.holders.remove(node);
            return Answer::Halted(halt.clone());
        }
        let successes = if job == Job::Install { self.installed } else { self.removed };
        let others = self.holders.values().filter(|turn| turn.job == job).count();
        if !self.holders.contains_key(node) && others >= max_nodes.min(successes + 1) {
            return Answer::Wait;
        }
        self.holders.insert(node.to_owned(), Turn { job, until });
        Answer::Go
    }

    pub fn end(&mut self, node: &str, outcome: &Outcome) {
        match (outcome, self.holders.remove(node).map(|turn| turn.job)) {
            (Outcome::Done, Some(Job::Install)) => self.installed += 1,
            (Outcome::Done, Some(Job::Remove)) => self.removed += 1,
            (Outcome::Failed(job, reason), _)
                if self.halted.as_ref().is_none_or(|halt| halt.job != *job && *job == Job::Remove) =>
            {
                self.halted = Some(Halt { node: node.to_owned(), job: *job, reason: reason.clone() });
            }
            _ => {}
        }
    }

    /// A node that has been deleted proves nothing. One that is still there may have been killed by its turn.
    pub fn expire(&mut self, node: &str, exists: bool) {
        let Some(turn) = self.holders.get(node) else { return };
        let silent = Outcome::Failed(turn.job, "its agent has not reported back".to_owned());
        self.end(node, if exists { &silent } else { &Outcome::Untried });
    }
}
