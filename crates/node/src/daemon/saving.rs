//! Keeps the learned weights on disk, without ever waiting long for the disk.

use std::time::Duration;

use anyhow::Result;
use tokio::{
    task::spawn_blocking,
    time::{sleep, timeout},
};

use crate::{driver::Handle, store::WeightsFile};

/// How often weights are saved, if they changed.
const SAVE: Duration = Duration::from_secs(5);
/// How long a sick disk may hold up a stop.
const AT_EXIT: Duration = Duration::from_secs(2);

pub async fn keep_saved(file: &WeightsFile, pacer: &Handle, mut saved: u64) {
    let mut failing = false;
    loop {
        sleep(SAVE).await;
        let Some(revision) = pacer.ask(|pacer, _| pacer.weights_revision()).await.filter(|it| *it != saved) else {
            continue;
        };
        match save(file, pacer).await {
            Ok(()) => (saved, failing) = (revision, false),
            Err(error) if !std::mem::replace(&mut failing, true) => warn_unsaved(&error),
            Err(_) => {}
        }
    }
}

pub async fn save_at_exit(file: &WeightsFile, pacer: &Handle) {
    let saved = async { timeout(AT_EXIT, save(file, pacer)).await? };
    saved.await.unwrap_or_else(|error| warn_unsaved(&error));
}

async fn save(file: &WeightsFile, pacer: &Handle) -> Result<()> {
    let Some(weights) = pacer.ask(|pacer, _| pacer.learned()).await else { return Ok(()) };
    let file = file.clone();
    spawn_blocking(move || file.save(weights)).await?
}

fn warn_unsaved(error: &anyhow::Error) {
    tracing::warn!(problem = format!("{error:#}"), "the learned weights are not being saved");
}
