//! The watch on this node's pods. Pacing goes on without it, so it only ever retries.

mod events;
mod pod;

use std::{
    collections::{HashMap, HashSet},
    path::{Path, PathBuf},
    pin::pin,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail};
use futures_util::TryStreamExt;
use k8s_openapi::api::authentication::v1::SelfSubjectReview;
use kube::{
    Api, Client, Config,
    api::PostParams,
    client::AuthError,
    config::{KubeConfigOptions, Kubeconfig},
    runtime::watcher,
};

use self::pod::Pod;
use crate::{
    driver::Handle,
    journal,
    pacer::{Event, Name, PodFacts},
};

/// Where kubelets keep their credentials: kubeadm and kind; EKS, AKS, GKE and OpenShift; k3s; RKE2.
const KUBECONFIGS: [&str; 4] = [
    "/etc/kubernetes/kubelet.conf",
    "/var/lib/kubelet/kubeconfig",
    "/var/lib/rancher/k3s/agent/kubelet.kubeconfig",
    "/var/lib/rancher/rke2/agent/kubelet.kubeconfig",
];
/// The wait after a failure doubles between these, so that a fleet does not hammer an API server that is recovering.
const RETRY: (Duration, Duration) = (Duration::from_millis(500), Duration::from_secs(15));
/// Pods in one page of a list, which bounds the memory that listing takes.
const PAGE: u32 = 50;
/// The server ends a watch after this many seconds, so one that has silently died is noticed soon after.
const WATCH_SECONDS: u32 = 60;

pub struct Watch {
    kubeconfig: Option<PathBuf>,
    node: Option<String>,
    pacer: Handle,
    journal: journal::Handle,
    known: HashMap<Name, Arc<PodFacts>>,
    up: bool,
}

impl Watch {
    pub fn new(kubeconfig: Option<PathBuf>, node: Option<String>, pacer: Handle, journal: journal::Handle) -> Self {
        Self { kubeconfig, node, pacer, journal, known: HashMap::new(), up: false }
    }

    /// Reads the credentials afresh after every failure: they may have appeared, or been rotated.
    pub async fn run(mut self) {
        let (mut wait, mut logged) = (RETRY.0, false);
        loop {
            let began = Instant::now();
            let usual = || KUBECONFIGS.iter().map(PathBuf::from).find(|path| path.exists());
            let problem = match self.kubeconfig.clone().or_else(usual) {
                Some(path) if path.exists() => self.follow(&path).await.err().map(|error| describe(&error)),
                // Looking for a file troubles nobody.
                missing => {
                    wait = RETRY.0;
                    Some(missing.map_or("no kubeconfig was found".to_owned(), |it| format!("no {}", it.display())))
                }
            };
            self.journal.counts.watch_failures.inc();
            if std::mem::take(&mut self.up) {
                self.pacer.send(Event::WatchUp(false));
                logged = false;
            }
            if !std::mem::replace(&mut logged, true) {
                tracing::warn!(problem, "the pod watch is away; pods are judged by their CPU use until it is back");
            }
            wait = if began.elapsed() > RETRY.1 { RETRY.0 } else { (wait * 2).min(RETRY.1) };
            tokio::time::sleep(wait).await;
        }
    }

    async fn follow(&mut self, kubeconfig: &Path) -> Result<()> {
        let file = Kubeconfig::read_from(kubeconfig).map_err(|_| {
            // The parser's own message can quote the file, credentials and all.
            anyhow::anyhow!("{} is not a readable kubeconfig", kubeconfig.display())
        })?;
        let mut config = Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await?;
        // kube is built without proxy support, and would refuse to connect on a node that sets HTTPS_PROXY.
        config.proxy_url = None;
        let client = Client::try_from(config)?;
        let node = match &self.node {
            Some(node) => node.clone(),
            None => node_name(&client).await?,
        };
        self.journal.read(|journal, _| journal.node.clone_from(&node));
        let events = events::Writer::new(client.clone(), node.clone(), self.journal.clone());
        tokio::select! {
            never = events.run() => match never {},
            result = self.follow_pods(client, &node) => result,
        }
    }

    async fn follow_pods(&mut self, client: Client, node: &str) -> Result<()> {
        let config =
            watcher::Config::default().fields(&format!("spec.nodeName={node}")).page_size(PAGE).timeout(WATCH_SECONDS);
        let mut changes = pin!(watcher(Api::<Pod>::all(client), config));
        let mut listed = HashSet::new();
        while let Some(change) = changes.try_next().await? {
            match change {
                watcher::Event::Init => listed.clear(),
                watcher::Event::InitApply(pod) => drop(listed.insert(self.update(&pod))),
                watcher::Event::InitDone => {
                    let gone: Vec<Name> = self.known.keys().filter(|uid| !listed.contains(*uid)).cloned().collect();
                    gone.into_iter().for_each(|uid| self.remove(uid));
                    self.up = true;
                    self.pacer.send(Event::WatchUp(true));
                    tracing::info!(node, pods = std::mem::take(&mut listed).len(), "the pod watch is up");
                }
                watcher::Event::Apply(pod) => drop(self.update(&pod)),
                watcher::Event::Delete(pod) => self.remove(pod.facts().uid),
            }
        }
        bail!("the watch ended")
    }

    fn update(&mut self, pod: &Pod) -> Name {
        let facts = Arc::new(pod.facts());
        let uid = facts.uid.clone();
        if self.known.get(&uid) != Some(&facts) {
            self.known.insert(uid.clone(), facts.clone());
            self.pacer.send(Event::Watched(facts));
        }
        uid
    }

    fn remove(&mut self, uid: Name) {
        self.known.remove(&uid);
        self.pacer.send(Event::Removed { uid });
    }
}

/// The error of a credential plugin that failed holds all that it printed, which may be a token.
fn describe(error: &anyhow::Error) -> String {
    match error.chain().find_map(|cause| cause.downcast_ref()) {
        Some(AuthError::AuthExecRun { cmd, out }) => format!("the credential plugin {cmd} failed: {}", out.status),
        Some(_) => "the kubeconfig's credentials cannot be used".to_owned(),
        None => format!("{error:#}"),
    }
}

/// A kubelet's credentials name its node, which on some clouds is not the host's name.
async fn node_name(client: &Client) -> Result<String> {
    let reviews = Api::<SelfSubjectReview>::all(client.clone());
    let user = reviews.create(&PostParams::default(), &SelfSubjectReview::default()).await.ok();
    let user = user.and_then(|review| review.status?.user_info?.username);
    match user.as_deref().and_then(|user| user.strip_prefix("system:node:")) {
        Some(node) => Ok(node.to_owned()),
        None => Ok(nix::unistd::gethostname().context("no host name")?.to_string_lossy().to_lowercase()),
    }
}
