//! The webhook's certificate. Each controller makes its own when it starts, and the key never leaves its memory. So
//! there is no Secret to guard, and the certificate needs no date on which it would expire.

use std::sync::Arc;

use anyhow::{Context, Result};
use cripace_fleet::{ask, nodes::EVICTIONS};
use k8s_openapi::{ByteString, api::admissionregistration::v1::ValidatingWebhookConfiguration};
use kube::{
    Api, Client,
    api::{Patch, PatchParams},
};
use serde_json::json;
use tokio_rustls::{
    TlsAcceptor,
    rustls::{ServerConfig, pki_types::PrivateKeyDer},
};

/// The chart's name for the webhook's configuration.
const CONFIGURATION: &str = "cripace";
const END: &str = "-----END CERTIFICATE-----\n";

pub struct Certificate {
    pem: String,
    pub acceptor: TlsAcceptor,
}

impl Certificate {
    pub fn new(namespace: &str) -> Result<Self> {
        let made = rcgen::generate_simple_self_signed([format!("{EVICTIONS}.{namespace}.svc")])?;
        let key = PrivateKeyDer::Pkcs8(made.signing_key.serialize_der().into());
        #[allow(deprecated, reason = "the provider is the one that kube uses, which is ring")]
        let config =
            ServerConfig::builder().with_no_client_auth().with_single_cert(vec![made.cert.der().clone()], key)?;
        Ok(Self { pem: made.cert.pem(), acceptor: Arc::new(config).into() })
    }

    /// Has the API server trust this certificate, and that of the leader before, which may still be answering.
    pub async fn publish(&self, client: &Client) -> Result<()> {
        let api = Api::<ValidatingWebhookConfiguration>::all(client.clone());
        let webhook = ask(api.get(CONFIGURATION)).await?.webhooks.into_iter().flatten().next();
        let webhook = webhook.context("the webhook's configuration is empty")?;
        let trusted = webhook.client_config.ca_bundle.unwrap_or_default();
        let trusted = String::from_utf8_lossy(&trusted.0);
        if trusted.starts_with(&self.pem) {
            return Ok(());
        }
        let last = trusted.split_inclusive(END).next().filter(|it| it.ends_with(END)).unwrap_or_default();
        let bundle = ByteString(format!("{}{last}", self.pem).into_bytes());
        let patch = json!({"webhooks": [{"name": webhook.name, "clientConfig": {"caBundle": bundle}}]});
        ask(api.patch(CONFIGURATION, &PatchParams::default(), &Patch::Strategic(patch))).await.map(drop)
    }
}
