//! The way to the API server, whose credentials may appear late or be rotated.

use std::{
    env, fs,
    path::PathBuf,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use anyhow::{Context, Result, anyhow, ensure};
use kube::{
    Client, Config,
    config::{ExecConfig, KubeConfigOptions, Kubeconfig},
};

/// Where kubelets keep their credentials: kubeadm and kind; EKS, AKS, GKE and OpenShift; k3s; RKE2.
const KUBECONFIGS: [&str; 4] = [
    "/etc/kubernetes/kubelet.conf",
    "/var/lib/kubelet/kubeconfig",
    "/var/lib/rancher/k3s/agent/kubelet.kubeconfig",
    "/var/lib/rancher/rke2/agent/kubelet.kubeconfig",
];

/// What systemd gives a service, such as the kubelet.
const SYSTEMD_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// Clones share one client.
#[derive(Clone)]
pub struct Connection {
    kubeconfig: Option<PathBuf>,
    cached: Arc<Mutex<Option<Cached>>>,
}

struct Cached {
    client: Client,
    /// The kubeconfig's content, if it gets its credentials by running a program.
    with_plugin: Option<Vec<u8>>,
}

impl Connection {
    /// With no `kubeconfig`, the kubelet's is looked for.
    pub fn new(kubeconfig: Option<PathBuf>) -> Self {
        Self { kubeconfig, cached: Arc::default() }
    }

    /// Reads the credentials, unless that has been done since the last `reset`.
    pub async fn client(&self) -> Result<Client> {
        if let Some(cached) = &*self.cached() {
            return Ok(cached.client.clone());
        }
        let path = self.find_kubeconfig()?;
        // The parser's own message can quote the file, credentials and all.
        let file =
            Kubeconfig::read_from(&path).map_err(|_| anyhow!("{} is not a readable kubeconfig", path.display()))?;
        let mut config = Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await?;
        // A node's HTTPS_PROXY is for pulling images, and its API server is reached without.
        config.proxy_url = None;
        // kube's own retries would hide for minutes that a watch is down.
        config.default_retry = false;
        config.auth_info.exec.iter_mut().for_each(give_path);
        let with_plugin = config.auth_info.exec.as_ref().and_then(|_| fs::read(&path).ok());
        let client = Client::try_from(config)?;
        Ok(self.cached().insert(Cached { client, with_plugin }).client.clone())
    }

    /// Has the next request read the credentials afresh, since they may have been rotated. Requests that are open go on.
    ///
    /// A credential plugin costs CPU each time that it runs, and renews its own token. So it is run again only if the
    /// API server has refused the token, or if the kubeconfig has changed.
    pub fn reset(&self, error: &anyhow::Error) {
        let is_refused = api_status(error).is_some_and(|status| status.code == 401);
        let content = self.find_kubeconfig().ok().and_then(|path| fs::read(path).ok());
        self.cached().take_if(|it| is_refused || it.with_plugin.is_none() || it.with_plugin != content);
    }

    pub fn find_kubeconfig(&self) -> Result<PathBuf> {
        // On OpenShift the first of these is the kubelet's configuration, and names no cluster.
        let names_cluster = |path: &PathBuf| Kubeconfig::read_from(path).is_ok_and(|file| !file.clusters.is_empty());
        let usual = || KUBECONFIGS.iter().map(PathBuf::from).find(names_cluster);
        let path = self.kubeconfig.clone().or_else(usual).context("no kubeconfig was found")?;
        ensure!(path.exists(), "no {}", path.display());
        Ok(path)
    }

    fn cached(&self) -> MutexGuard<'_, Option<Cached>> {
        self.cached.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A credential plugin is one of the node's programs, so it must be found where the kubelet finds it. A process that was
/// started in a pod has the image's `PATH`. A `PATH` in the kubeconfig comes later, and so wins.
fn give_path(plugin: &mut ExecConfig) {
    let path = env::var("PATH").map_or(SYSTEMD_PATH.to_owned(), |own| format!("{own}:{SYSTEMD_PATH}"));
    plugin.env.get_or_insert_default().insert(0, [("name".into(), "PATH".into()), ("value".into(), path)].into());
}

/// The API server's own answer, if the error is one.
pub fn api_status(error: &anyhow::Error) -> Option<&kube::core::Status> {
    error.chain().find_map(|cause| match (cause.downcast_ref(), cause.downcast_ref()) {
        (Some(kube::Error::Api(status)), _) | (_, Some(kube::runtime::watcher::Error::WatchError(status))) => {
            Some(&**status)
        }
        _ => None,
    })
}
