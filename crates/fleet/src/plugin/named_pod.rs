//! A pod as it is named on the command line.

use anyhow::{Result, bail, ensure};
use clap::Args;
use cripace_core::{config::values, workload::is_name};
use kube::Client;

#[derive(Args)]
pub struct NamedPod {
    /// The pod, such as cart-6d4b75cb6d-x7k2p or shop/cart-6d4b75cb6d-x7k2p
    #[arg(value_name = "[NAMESPACE/]POD")]
    pod: String,
    /// Its namespace [default: the context's]
    #[arg(short, long, value_name = "NAMESPACE")]
    namespace: Option<String>,
}

impl NamedPod {
    /// Its namespace and its name.
    pub fn resolve<'a>(&'a self, client: &'a Client) -> Result<(&'a str, &'a str)> {
        let (namespace, name) = match (self.pod.split_once('/'), self.namespace.as_deref()) {
            // As kubectl itself names a pod.
            (Some(("pod" | "pods", name)), Some(flag)) => (flag, name),
            (Some((namespace, _)), Some(flag)) if namespace != flag => bail!("the pod is named with two namespaces"),
            (Some(both), _) => both,
            (None, flag) => (flag.unwrap_or(client.default_namespace()), &*self.pod),
        };
        ensure!(
            values::is_namespace(namespace) && is_name(name),
            "no pod can be named {:?}",
            format!("{namespace}/{name}")
        );
        Ok((namespace, name))
    }
}
