//! The Lease in which the agents keep their turns. A DaemonSet's `maxUnavailable` does not cover its creation.

use anyhow::{Context, Result, bail};
use cripace_node::store::Stored;
use jiff::Timestamp;
use k8s_openapi::{
    api::{coordination::v1::Lease, core::v1::Node},
    apimachinery::pkg::apis::meta::v1::OwnerReference,
};
use kube::{Api, Client, ResourceExt, api::PostParams};

use super::{
    api::{call, is_conflict},
    settings::Settings,
    turns::{Answer, Job, Outcome, Turn, Turns},
};

pub const LEASE: &str = "cripace-rollout";
const ANNOTATION: &str = "cripace/rollout";
/// Beyond the kubelet's restarts, for the service's start, an API server that is away, and clocks that differ.
const SLACK_SECONDS: i64 = 600;
const MAX_CONFLICTS: usize = 10;

impl Stored for Turns {
    const VERSION: u32 = 1;
    const WHAT: &str = "the rollout's turns";
}

pub struct Rollout {
    client: Client,
    node: String,
    /// The ConfigMap, with which the Lease is then deleted.
    pub owner: Option<OwnerReference>,
    /// The turn that was last asked for.
    asked: Option<Turn>,
}

impl Rollout {
    pub fn new(client: Client, node: String) -> Self {
        Self { client, node, owner: None, asked: None }
    }

    pub async fn ask(&mut self, job: Job, settings: &Settings) -> Result<Answer> {
        // One restart for the switch, and one for its rollback.
        let until = Timestamp::now().as_second() + 2 * settings.kubelet_timeout.as_secs() as i64 + SLACK_SECONDS;
        let turn = self.asked.insert(Turn { job, pool: settings.pool.clone(), until }).clone();
        self.change(|turns| turns.ask(&self.node, &turn, settings.max_nodes)).await
    }

    pub async fn end(&self, outcome: &Outcome) -> Result<()> {
        self.change(|turns| turns.end(&self.node, self.asked.as_ref(), outcome)).await
    }

    /// Writes only what changes, and only over the version that was read.
    async fn change<T>(&self, change: impl Fn(&mut Turns) -> T) -> Result<T> {
        let (leases, params) = (Api::<Lease>::default_namespaced(self.client.clone()), PostParams::default());
        for _ in 0..MAX_CONFLICTS {
            let found = call(leases.get_opt(LEASE)).await?;
            let text = found.as_ref().and_then(|lease| lease.annotations().get(ANNOTATION));
            let old = text.map(|text| Turns::parse(text.as_bytes())).transpose();
            let old = old.with_context(|| format!("cannot use the Lease {LEASE}; delete it"))?.unwrap_or_default();
            let mut turns = old.clone().upgraded();
            let now = Timestamp::now().as_second();
            for (node, _) in old.holders.iter().filter(|(node, turn)| turn.until < now && **node != self.node) {
                turns.expire(node, call(Api::<Node>::all(self.client.clone()).get_opt(node)).await?.is_some());
            }
            let answer = change(&mut turns);
            if turns == old {
                return Ok(answer);
            }

            let (exists, mut lease) = (found.is_some(), found.unwrap_or_default());
            let mut json = serde_json::to_value(&turns)?;
            json["version"] = Turns::VERSION.into();
            lease.annotations_mut().insert(ANNOTATION.to_owned(), json.to_string());
            lease.metadata.name = Some(LEASE.to_owned());
            lease.metadata.owner_references = self.owner.clone().map(|owner| vec![owner]);
            let written = match exists {
                true => call(leases.replace(LEASE, &params, &lease)).await,
                false => call(leases.create(&params, &lease)).await,
            };
            match written {
                Err(error) if is_conflict(&error) => {}
                written => return written.map(|_| answer),
            }
        }
        bail!("others keep changing the Lease {LEASE}")
    }
}
