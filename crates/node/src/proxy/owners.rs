//! Remembers the pod of each created container, since `StartContainer` carries only the container's ID.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use cripace_core::pacer::{ContainerSpec, PodSpec};
use tokio::{sync::oneshot, time::timeout};

use super::drain::OpenCall;

/// Containers that were created and never started are forgotten at this many. The runtime still knows them.
const MAX_OWNERS: usize = 4096;
/// The kubelet starts a container as soon as it is created. After this long it is not going to.
const START_FOLLOWS: Duration = Duration::from_secs(3);

pub type Owner = (Arc<PodSpec>, ContainerSpec);

#[derive(Default)]
pub struct Owners(Mutex<HashMap<String, (Owner, oneshot::Sender<()>)>>);

impl Owners {
    /// `open_call` is kept until the container's start comes.
    pub fn note(&self, id: String, owner: Owner, open_call: OpenCall) {
        let Ok(mut owners) = self.0.lock() else { return };
        if owners.len() >= MAX_OWNERS {
            owners.clear();
        }
        let (taken, awaited) = oneshot::channel();
        owners.insert(id, (owner, taken));
        tokio::spawn(async move {
            timeout(START_FOLLOWS, awaited).await.ok();
            drop(open_call);
        });
    }

    pub fn take(&self, id: &str) -> Option<Owner> {
        Some(self.0.lock().ok()?.remove(id)?.0)
    }
}
