//! The records that agents keep in the cluster, and the answers that are made from them. Pacing never depends on them.
//!
//! The kubectl plugin runs on laptops, so nothing here may depend on Linux.

#![cfg_attr(not(test), deny(clippy::unwrap_used, clippy::expect_used, clippy::panic))]

pub mod api_error;
pub mod exit;
pub mod explain;
pub mod incident;
pub mod plugin;
pub mod prune;
pub mod resources;
pub mod weights;

use std::{fmt::Debug, time::Duration};

use anyhow::{Context, Result, bail};
use kube::{Api, Client, api::ListParams};
use serde::de::DeserializeOwned;

use self::resources::{Kind, Resource};

/// Objects in one answer of the API server, and how long it may take.
const PAGE: u32 = 250;
const TIMEOUT: Duration = Duration::from_secs(60);

/// With the two usual failures put in a user's terms.
async fn ask<T>(request: impl Future<Output = kube::Result<T>>) -> Result<T> {
    match tokio::time::timeout(TIMEOUT, request).await.context("the API server does not answer")? {
        Err(kube::Error::Api(status)) if status.code == 404 => {
            bail!("this cluster has no records of cripace: install or upgrade its chart, with fleet.enabled")
        }
        Err(kube::Error::Api(status)) if status.code == 403 => {
            bail!("{}; the ClusterRole view allows it, if the chart is installed with fleet.enabled", status.message)
        }
        result => result.map_err(|error| anyhow::anyhow!(api_error::describe(&error.into()))),
    }
}

/// Shows `visit` each object that `selection` picks, a page at a time.
async fn each<T: Clone + Debug + DeserializeOwned>(
    api: &Api<T>,
    selection: ListParams,
    mut visit: impl FnMut(T),
) -> Result<()> {
    let mut selection = selection.limit(PAGE);
    loop {
        let page = ask(api.list(&selection)).await?;
        page.items.into_iter().for_each(&mut visit);
        match page.metadata.continue_.filter(|token| !token.is_empty()) {
            Some(token) => selection = selection.continue_token(&token),
            None => return Ok(()),
        }
    }
}

/// Shows `visit` every record of one kind.
pub async fn each_record<K: Kind>(client: &Client, visit: impl FnMut(Resource<K>)) -> Result<()> {
    each(&K::api(client), ListParams::default(), visit).await
}
