//! Obeys the annotation `cripace/paused` on this node's Node, and confirms that there.

use std::{
    convert::Infallible,
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::Result;
use cripace_core::{annotations::PAUSE_CONFIRMED, pacer::Event};
use cripace_fleet::api_error::describe;
use kube::{
    Api,
    api::{Patch, PatchParams},
};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::{
    sync::watch,
    task::spawn_blocking,
    time::{sleep, timeout},
};

use super::{connection::Connection, node::Node, retry::Retry};
use crate::{driver::Handle, store::Stored};

const TIMEOUT: Duration = Duration::from_secs(5);

/// `node-pause.json` exists while the annotation does, so that a pause outlasts a restart with the API server away.
#[derive(Deserialize, Serialize)]
struct Remembered {}

impl Stored for Remembered {
    const VERSION: u32 = 1;
    const WHAT: &str = "the notes of the Node's pause";
}

/// What the Node's annotations say.
#[derive(Clone, Copy, PartialEq)]
struct Marks {
    paused: bool,
    confirmed: bool,
}

#[derive(Clone)]
pub struct NodePause {
    file: PathBuf,
    pacer: Handle,
    marks: watch::Sender<Marks>,
}

impl NodePause {
    /// To be called before the first call can come.
    pub fn new(state_dir: &Path, pacer: Handle) -> Self {
        let file = state_dir.join("node-pause.json");
        let paused = Remembered::load(&file).is_some();
        pacer.send(Event::NodePaused(paused));
        Self { file, pacer, marks: watch::Sender::new(Marks { paused, confirmed: paused }) }
    }

    pub(super) fn note(&self, node: &Node) {
        let marks = Marks { paused: node.is_paused(), confirmed: node.confirms_pause() };
        if self.marks.borrow().paused != marks.paused {
            self.pacer.send(Event::NodePaused(marks.paused));
            tracing::warn!(paused = marks.paused, "the annotation cripace/paused of the Node has changed");
        }
        self.marks.send_if_modified(|known| std::mem::replace(known, marks) != marks);
    }

    /// Keeps the file and the confirmation in step with the annotation. The pause waits for neither.
    pub(super) async fn record(self, connection: Connection, node: String) -> Infallible {
        let (mut changes, mut retry, mut failing) = (self.marks.subscribe(), Retry::new(), false);
        loop {
            let Marks { paused, confirmed } = *changes.borrow_and_update();
            self.remember(paused).await;
            let result = if paused == confirmed {
                Ok(())
            } else {
                annotate(&connection, &node, PAUSE_CONFIRMED, paused.then_some("true")).await
            };
            if let (Err(error), false) = (&result, failing) {
                tracing::warn!(problem = describe(error), "the Node's pause is obeyed, but cannot be confirmed");
            }
            failing = result.is_err();
            if let Err(error) = &result {
                sleep(retry.after_failure(&connection, error)).await;
            } else {
                changes.changed().await.ok();
            }
        }
    }

    async fn remember(&self, paused: bool) {
        let file = self.file.clone();
        let write = move || match (paused, file.exists()) {
            (true, false) => Remembered {}.save(&file),
            (false, true) => Ok(fs::remove_file(&file)?),
            _ => Ok(()),
        };
        if let Ok(Ok(Err(error))) = timeout(TIMEOUT, spawn_blocking(write)).await {
            tracing::warn!(problem = format!("{error:#}"), "the Node's pause is not being saved");
        }
    }
}

/// With no `value`, the annotation is removed.
pub(super) async fn annotate(connection: &Connection, node: &str, key: &str, value: Option<&str>) -> Result<()> {
    let patch = Patch::Merge(json!({"metadata": {"annotations": {key: value}}}));
    let nodes = Api::<Node>::all(connection.client().await?);
    timeout(TIMEOUT, nodes.patch(node, &PatchParams::default(), &patch)).await??;
    Ok(())
}
