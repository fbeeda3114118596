//! One Lease both elects the leader and stores its turns. Each write names the version that was read, so a controller
//! that has lost the Lease cannot give a turn.

use std::time::{Duration, Instant};

use anyhow::Result;
use cripace_fleet::{ask, ask_unless_outrun, rollout::LEASE};
use k8s_openapi::{
    api::{apps::v1::Deployment, coordination::v1::Lease},
    apimachinery::pkg::apis::meta::v1::{MicroTime, OwnerReference},
    jiff::Timestamp,
};
use kube::{Api, Client, Resource, ResourceExt, api::PostParams};
use tokio::time::sleep;

const DEPLOYMENT: &str = "cripace-controller";
/// In steps of 2 s: how long a Lease that nobody writes stays with its holder, and how often the holder writes it.
const EXPIRES: u32 = 10;
const RENEWAL: u32 = 2;

pub struct Election {
    client: Client,
    name: String,
    period: Duration,
    /// The Deployment, with which the Lease is deleted.
    owner: Option<OwnerReference>,
    /// The Lease's version, and when this process first saw it. The clocks of two nodes need not agree.
    seen: (Option<String>, Instant),
    /// When the leader before this one last wrote the Lease, in Unix seconds, or 0.
    pub last_renewal: f64,
}

impl Election {
    pub fn new(client: Client, name: String, period: Duration) -> Self {
        Self { client, name, period, owner: None, seen: (None, Instant::now()), last_renewal: 0.0 }
    }

    fn leases(&self) -> Api<Lease> {
        Api::default_namespaced(self.client.clone())
    }

    /// Returns once this controller holds the Lease.
    pub async fn win(&mut self) {
        loop {
            match self.try_to_win().await {
                Ok(true) => return,
                Ok(false) => {}
                Err(error) => tracing::warn!(problem = format!("{error:#}"), "cannot take part in the election"),
            }
            sleep(self.period).await;
        }
    }

    async fn try_to_win(&mut self) -> Result<bool> {
        let Some(lease) = self.read().await? else { return Ok(false) };
        let deployment = ask(Api::<Deployment>::default_namespaced(self.client.clone()).get_opt(DEPLOYMENT)).await?;
        let renewal = lease.spec.as_ref().and_then(|spec| spec.renew_time.as_ref());
        self.last_renewal = renewal.map_or(0.0, |time| time.0.as_millisecond() as f64 / 1000.0);
        self.owner = deployment.and_then(|it| it.owner_ref(&()));
        self.keep(lease).await
    }

    /// The Lease, unless another controller holds it. If it does not exist, this is one with no version.
    pub async fn read(&mut self) -> Result<Option<Lease>> {
        let lease = ask(self.leases().get_opt(LEASE)).await?.unwrap_or_default();
        if lease.resource_version() != self.seen.0 {
            self.seen = (lease.resource_version(), Instant::now());
        }
        let holder = lease.spec.as_ref().and_then(|spec| spec.holder_identity.as_ref());
        let is_free = holder.is_none_or(|holder| *holder == self.name) || self.seen.1.elapsed() > self.period * EXPIRES;
        Ok(is_free.then_some(lease))
    }

    /// Whether `lease` must be written to keep it, even if nothing in it has changed.
    pub fn is_due(&self, lease: &Lease) -> bool {
        let holder = lease.spec.as_ref().and_then(|spec| spec.holder_identity.as_ref());
        holder != Some(&self.name) || self.seen.1.elapsed() >= self.period * RENEWAL
    }

    /// Writes it as its holder. The result is false if somebody else has written it since it was read.
    pub async fn keep(&mut self, lease: Lease) -> Result<bool> {
        self.give(lease, Some(self.name.clone())).await
    }

    /// The same for another `holder`, or for none.
    pub async fn give(&mut self, mut lease: Lease, holder: Option<String>) -> Result<bool> {
        let spec = lease.spec.get_or_insert_default();
        (spec.holder_identity, spec.renew_time) = (holder, Some(MicroTime(Timestamp::now())));
        spec.lease_duration_seconds = Some((self.period * EXPIRES).as_secs_f64().ceil() as i32);
        lease.metadata.name = Some(LEASE.to_owned());
        lease.metadata.owner_references = self.owner.clone().map(|owner| vec![owner]);
        let (leases, params) = (self.leases(), PostParams::default());
        let written = match lease.resource_version() {
            Some(_) => ask_unless_outrun(leases.replace(LEASE, &params, &lease)).await?,
            None => ask_unless_outrun(leases.create(&params, &lease)).await?,
        };
        Ok(written.inspect(|lease| self.seen = (lease.resource_version(), Instant::now())).is_some())
    }
}
