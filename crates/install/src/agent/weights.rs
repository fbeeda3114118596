//! Brings the fleet's weights to the node, in a file that the daemon and the observer follow.

use std::{collections::BTreeMap, path::Path, pin::pin, sync::Arc};

use anyhow::Result;
use cripace_fleet::resources::{FleetWeights, Kind};
use cripace_node::store::{SharedWeights, Stored};
use futures_util::StreamExt;
use kube::{
    Client, ResourceExt,
    runtime::{
        WatchStreamExt,
        watcher::{Config, Event, watcher},
    },
};
use tokio::sync::watch;

use super::on_node;
use crate::node::{Node, STATE_DIR};

type Parts = BTreeMap<String, FleetWeights>;
/// Shared, since each round looks at the table and few rounds write it.
type Latest = Option<Arc<Parts>>;

pub struct Weights {
    /// `None` until they have been listed. Until then, the node keeps the file that it has.
    parts: watch::Receiver<Latest>,
    is_written: bool,
}

impl Weights {
    /// With no `client`, weights are not shared, and the node has none of the fleet's.
    pub fn follow(client: Option<Client>) -> Self {
        let (sender, parts) = watch::channel(client.is_none().then(Arc::default));
        if let Some(client) = client {
            tokio::spawn(watch_parts(client, sender));
        }
        Self { parts, is_written: false }
    }

    /// Writes the file if the weights have changed or it is missing, but only on a node that has the state's folder.
    pub async fn tend(&mut self, node: &Node) -> Result<()> {
        let (parts, has_changed) = {
            let latest = self.parts.borrow_and_update();
            (latest.clone(), latest.has_changed())
        };
        let Some(parts) = parts else { return Ok(()) };
        let is_current = std::mem::take(&mut self.is_written) && !has_changed;
        on_node(node, move |node| {
            let file = Path::new(STATE_DIR).join(SharedWeights::FILE);
            if parts.is_empty() {
                return node.remove(file);
            } else if !node.has(STATE_DIR) || (is_current && node.has(&file)) {
                return Ok(());
            }
            let weights = parts.values().flat_map(|part| part.weights().unwrap_or_default()).collect();
            SharedWeights { weights }.save(&node.path(file))
        })
        .await?;
        self.is_written = true;
        Ok(())
    }
}

async fn watch_parts(client: Client, parts: watch::Sender<Latest>) {
    let (mut events, mut listed) =
        (pin!(watcher(FleetWeights::api(&client), Config::default()).default_backoff()), Parts::new());
    while let Some(event) = events.next().await {
        match event {
            Ok(Event::Init) => listed.clear(),
            Ok(Event::InitApply(part)) => drop(listed.insert(part.name_any(), part.spec)),
            Ok(Event::InitDone) => drop(parts.send(Some(Arc::new(std::mem::take(&mut listed))))),
            Ok(Event::Apply(part)) => parts
                .send_modify(|all| drop(Arc::make_mut(all.get_or_insert_default()).insert(part.name_any(), part.spec))),
            Ok(Event::Delete(part)) => {
                parts.send_modify(|all| drop(Arc::make_mut(all.get_or_insert_default()).remove(&part.name_any())))
            }
            Err(error) => tracing::warn!(%error, "cannot watch the fleet's weights"),
        }
    }
}
