//! Finds the name of this node.

use std::time::Duration;

use anyhow::{Context, Result};
use k8s_openapi::api::authentication::v1::SelfSubjectReview;
use kube::{Api, api::PostParams};
use tokio::time::timeout;

use super::connection::Connection;

const TIMEOUT: Duration = Duration::from_secs(10);

/// A kubelet's credentials name its node, which on some clouds is not the host's name. Others leave the host's name.
pub async fn ask(connection: &Connection) -> Result<String> {
    let reviews = Api::<SelfSubjectReview>::all(connection.client().await?);
    let user = match timeout(TIMEOUT, reviews.create(&PostParams::default(), &SelfSubjectReview::default())).await? {
        Ok(review) => review.status.and_then(|status| status.user_info?.username),
        // The server will never tell. After any other error it may yet.
        Err(kube::Error::Api(status)) if matches!(status.code, 403..=405) => None,
        Err(error) => return Err(error.into()),
    };
    match user.as_deref().and_then(|user| user.strip_prefix("system:node:")) {
        Some(node) => Ok(node.to_owned()),
        None => Ok(nix::unistd::gethostname().context("no host name")?.to_string_lossy().to_lowercase()),
    }
}
