//! What cripace keeps in the cluster, and the kubectl plugin that reads it.
//!
//! This crate owns the formats that the agents, the controller and the plugin share: the settings in the ConfigMap, the
//! rollout's turns, and the custom resources. Pacing never depends on them. It also judges whether a kubelet may be
//! restarted, so that all three agree on that. The plugin runs on laptops, so nothing here
//! may depend on Linux.

#![cfg_attr(not(test), deny(clippy::unwrap_used, clippy::expect_used, clippy::panic))]

pub mod api_error;
pub mod cluster;
mod coverage;
pub mod drains;
pub mod exit;
pub mod explain;
pub mod felt;
pub mod incident;
pub mod nodes;
pub mod numbers;
mod outlook;
pub mod plugin;
mod queue;
pub mod resources;
pub mod restart;
pub mod rollout;
mod scan;
pub mod settings;
pub mod starts;
pub mod weights;

use std::{
    fmt::{self, Debug, Display, Formatter},
    time::Duration,
};

use anyhow::{Context, Result, bail};
use kube::{
    Api, Client,
    api::{ListParams, ObjectList, TypeMeta},
};
use serde::de::DeserializeOwned;

use self::resources::{Kind, Resource};

/// Objects in one answer of the API server, and how long it may take.
const PAGE: u32 = 250;
const TIMEOUT: Duration = Duration::from_secs(60);

/// The API server forbids a request, or has nothing of that name.
#[derive(Debug)]
struct Unavailable(String);

impl Display for Unavailable {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        out.write_str(&self.0)
    }
}

/// Sends a request, and gives up on it if no answer comes.
pub async fn ask<T>(request: impl Future<Output = kube::Result<T>>) -> Result<T> {
    match tokio::time::timeout(TIMEOUT, request).await.context("the API server does not answer")? {
        Err(kube::Error::Api(status)) if matches!(status.code, 403 | 404) => bail!(Unavailable(status.message)),
        result => result.map_err(|error| anyhow::anyhow!(api_error::describe(&error.into()))),
    }
}

/// As `ask`, but gives `None` if the object has gone, or if somebody else has written it first.
pub async fn ask_unless_outrun<T>(request: impl Future<Output = kube::Result<T>>) -> Result<Option<T>> {
    ask(async {
        match request.await {
            Err(kube::Error::Api(status)) if matches!(status.code, 404 | 409) => Ok(None),
            result => result.map(Some),
        }
    })
    .await
}

/// For what a command can do without.
fn if_available<T>(result: Result<T>) -> Result<Option<T>> {
    result.map(Some).or_else(|error| if error.is::<Unavailable>() { Ok(None) } else { Err(error) })
}

/// Shows `visit` each object that `selection` picks, a page at a time.
pub async fn each<T: Clone + Debug + DeserializeOwned>(
    api: &Api<T>,
    selection: ListParams,
    mut visit: impl FnMut(T),
) -> Result<()> {
    let mut selection = selection.limit(PAGE);
    loop {
        let page = ask(async { api.list(&selection).await.or_else(past_expiry) }).await?;
        page.items.into_iter().for_each(&mut visit);
        match page.metadata.continue_.filter(|token| !token.is_empty()) {
            Some(token) => selection = selection.continue_token(&token),
            None => return Ok(()),
        }
    }
}

/// A list that takes over five minutes outlasts its snapshot. The server then offers to go on from the present.
fn past_expiry<T: Clone>(error: kube::Error) -> kube::Result<ObjectList<T>> {
    let status = if let kube::Error::Api(status) = &error { Some(status).filter(|it| it.code == 410) } else { None };
    let metadata = status.and_then(|it| it.metadata.clone()).filter(|it| it.continue_.is_some()).ok_or(error)?;
    Ok(ObjectList { types: TypeMeta::default(), metadata, items: Vec::new() })
}

/// Shows `visit` every record of one kind.
pub async fn each_record<K: Kind>(client: &Client, visit: impl FnMut(Resource<K>)) -> Result<()> {
    let needs = "cannot read cripace's records, which need its chart with fleet.enabled, and the ClusterRole view";
    each(&K::api(client), ListParams::default(), visit).await.context(needs)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_list_whose_snapshot_has_expired_goes_on_only_if_the_server_says_where() {
        let next = |code: u16, token: Option<&str>| {
            let status = serde_json::from_value(json!({"code": code, "metadata": {"continue": token}})).unwrap();
            past_expiry::<()>(kube::Error::Api(status)).ok().and_then(|page| page.metadata.continue_)
        };
        assert_eq!(
            [next(410, Some("on")), next(410, None), next(500, Some("on"))],
            [Some("on".to_owned()), None, None]
        );
    }
}
