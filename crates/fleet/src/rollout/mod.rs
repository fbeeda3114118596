//! How agents get their turns from the controller.
//!
//! An agent writes a `Request` in an annotation of its own pod. The controller writes its `Reply` in an annotation of
//! the agent's Node, which the agent watches and cannot write. The controller keeps the fleet's `Turns` in a Lease.

mod turns;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize, de::DeserializeOwned};

pub use self::turns::{Failure, LEASE, Turn, Turns};

pub const REQUEST: &str = "cripace/request";
pub const REPLY: &str = "cripace/turn";
/// The characters that are kept of a failure's reason, so that annotations stay small.
pub const MAX_REASON: usize = 500;
/// A node that serves nothing needs no turn for this long after it has joined. An older one takes a turn even if it is
/// empty, so that a bad version which reaches the whole fleet at once still stops at the first nodes.
pub const NEW_NODE_SECONDS: i64 = 900;

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Job {
    Install,
    Remove,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Request {
    /// It differs for each request, so that an old reply is never taken for the answer to a new one.
    pub id: String,
    pub job: Job,
    /// The service is installed already, and only the kubelet's restart is missing.
    #[serde(default)]
    pub prepared: bool,
    /// The kubelet has the gate `ChangeContainerStatusOnKubeletRestart`, which its Node does not show.
    #[serde(default)]
    pub resets_readiness: bool,
    /// The agent adds this when it has done the job.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub outcome: Option<Outcome>,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Done,
    /// The service works, and the kubelet was not restarted.
    Prepared,
    /// Nothing was changed, so nothing was learned.
    Untried,
    Failed(String),
}

/// A request that only has to wait for other nodes gets no reply.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Reply {
    pub id: String,
    pub answer: Answer,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Answer {
    /// It is this node's turn, and its kubelet may be restarted.
    Go,
    /// It is this node's turn to install the service, but its kubelet may not be restarted.
    Prepare,
    /// The kubelet may not be restarted now, and why.
    Blocked(String),
    /// This node's own install has failed, and why.
    RolledBack(String),
    Halted(String),
    /// The outcome is on record, so the agent may drop its request.
    Noted,
}

/// The request or the reply in these annotations. One that cannot be read counts as none.
pub fn read<T: DeserializeOwned>(annotations: &BTreeMap<String, String>, key: &str) -> Option<T> {
    serde_json::from_str(annotations.get(key)?).ok()
}

/// A merge patch that sets an annotation to `message`, or takes it off.
pub fn patch<T: Serialize>(key: &str, message: Option<&T>) -> serde_json::Result<serde_json::Value> {
    Ok(serde_json::json!({"metadata": {"annotations": {key: message.map(serde_json::to_string).transpose()?}}}))
}
