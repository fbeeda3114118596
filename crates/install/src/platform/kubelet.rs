//! The kubelet as its platform would start it now, were cripace's drop-in not there.

use std::{
    net::{IpAddr, Ipv4Addr, SocketAddr},
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};

use anyhow::Result;
use cripace_core::config::values;
use cripace_node::socket;

use super::{
    command::Command,
    config::{self, Keys},
    rancher::Rancher,
};
use crate::node::{CONTAINERD, Node, RUN_DIR, SOCKET, systemd::Unit};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(120);

pub struct Kubelet {
    /// The name of the unit that starts it.
    pub name: &'static str,
    pub unit: Unit,
    pub command: Command,
    pub(super) rancher: Option<Rancher>,
    /// Under k3s and RKE2, the flags that they give it. Otherwise the unit's command has them.
    flags: Option<Command>,
    /// Those that exist. A later one overrides an earlier one, and a flag overrides them all.
    configs: Vec<(PathBuf, Keys)>,
}

/// Whether an endpoint leads to cripace, by whatever name.
pub fn is_ours(node: &Node, endpoint: &str) -> bool {
    socket::parse(endpoint).is_ok_and(|path| node.is_same(&path, SOCKET))
        || ["/run/cripace/", "/opt/cripace/"].iter().any(|folder| endpoint.contains(folder))
}

impl Kubelet {
    pub const UNIT: &str = "kubelet.service";
    pub const FLAG: &str = "--container-runtime-endpoint";
    pub const TIMEOUT_FLAG: &str = "--runtime-request-timeout";
    pub const KEY: &str = "containerRuntimeEndpoint";
    pub const KUBEADM_FLAGS: &str = "/var/lib/kubelet/kubeadm-flags.env";
    /// From 1.34 kubeadm keeps the endpoint here, and copies it into the kubelet's configuration at every upgrade.
    pub const KUBEADM_INSTANCE: &str = "/var/lib/kubelet/instance-config.yaml";

    /// Every unit that may start a kubelet.
    pub fn units() -> impl Iterator<Item = (&'static str, Option<Rancher>)> {
        let ranchers = Rancher::ALL.into_iter().flat_map(|it| it.units().iter().map(move |name| (*name, Some(it))));
        [(Self::UNIT, None)].into_iter().chain(ranchers)
    }

    /// `None` where systemd knows no such unit. Of several, the one that runs counts.
    pub fn find(node: &Node) -> Result<Option<Self>> {
        let mut stopped = None;
        for (name, rancher) in Self::units() {
            match node.unit(name)? {
                unit if unit.get("LoadState") != "loaded" => {}
                unit if unit.is_stopped() => stopped = stopped.or(Some((name, rancher, unit))),
                unit => return Self::read(node, name, rancher, unit).map(Some),
            }
        }
        stopped.map(|(name, rancher, unit)| Self::read(node, name, rancher, unit)).transpose()
    }

    fn read(node: &Node, name: &'static str, rancher: Option<Rancher>, unit: Unit) -> Result<Self> {
        let command = Command::of(&unit, |file| if file.starts_with(RUN_DIR) { Ok(None) } else { node.read(file) })?;
        let flags = rancher.map(|it| it.kubelet_flags(node, &command)).transpose()?;
        let mut kubelet = Self { name, unit, command, rancher, flags, configs: Vec::new() };
        let path = |flag| kubelet.flag(flag).map(PathBuf::from).filter(|path| path.is_absolute());
        let drop_ins = path("--config-dir").map(|folder| node.files(&folder)).unwrap_or_default();
        let drop_ins = drop_ins.into_iter().filter(|file| file.extension().is_some_and(|it| it == "conf"));
        kubelet.configs = config::read(node, path("--config").into_iter().chain(drop_ins))?;
        Ok(kubelet)
    }

    fn flag(&self, name: &str) -> Option<&str> {
        self.flags.as_ref().unwrap_or(&self.command).flag(name)
    }

    fn setting(&self, flag: &str, key: &str) -> Option<String> {
        let in_files = || self.configs.iter().rev().find_map(|(_, keys)| config::text(keys.get(key)?));
        self.flag(flag).map(str::to_owned).or_else(in_files).filter(|value| !value.is_empty())
    }

    /// Its environment and configuration files.
    pub fn files(&self) -> impl Iterator<Item = &PathBuf> {
        let environment = self.command.environment_files.iter().filter(|file| !file.starts_with(RUN_DIR));
        environment.chain(self.configs.iter().map(|(file, _)| file))
    }

    pub fn is_kubeadm(&self, node: &Node) -> bool {
        self.files().any(|file| file == Path::new(Self::KUBEADM_FLAGS)) || node.has(Self::KUBEADM_INSTANCE)
    }

    /// It is not until kubeadm has joined the node.
    pub fn is_configured(&self) -> bool {
        !self.configs.is_empty() || self.flag(Self::FLAG).is_some() || self.flag("--config").is_none()
    }

    pub fn endpoint(&self) -> String {
        self.setting(Self::FLAG, Self::KEY).unwrap_or_else(|| format!("unix://{CONTAINERD}"))
    }

    /// Whether its own files or unit name cripace, as after a switch by hand.
    pub fn names_cripace(&self, node: &Node) -> bool {
        is_ours(node, &self.endpoint())
    }

    /// The runtime's socket, if it names that and not cripace's. One that has no files yet names nothing.
    pub fn runtime(&self, node: &Node) -> Option<PathBuf> {
        socket::parse(&self.endpoint()).ok().filter(|_| !self.names_cripace(node) && self.is_configured())
    }

    /// Whether its unit starts the runtime too, which is then away whenever the kubelet is.
    pub fn brings_runtime(&self) -> bool {
        self.rancher.is_some()
    }

    /// Whether its unit starts it again by itself when it fails, as RKE2 does. systemd then sees no failure.
    pub fn is_supervised(&self) -> bool {
        self.rancher == Some(Rancher::Rke2)
    }

    /// Unless it is set, pulls go where the other calls do.
    pub fn image_endpoint(&self) -> Option<String> {
        self.setting("--image-service-endpoint", "imageServiceEndpoint")
    }

    /// How long it waits for the runtime. `None` if that cannot be read. kubeadm writes the default as `0s`.
    pub fn request_timeout(&self) -> Option<Duration> {
        let given = self.setting(Self::TIMEOUT_FLAG, "runtimeRequestTimeout");
        let given = given.map_or(Some(Duration::ZERO), |text| values::duration(&text))?;
        Some(if given.is_zero() { DEFAULT_TIMEOUT } else { given })
    }

    /// Whether it has the gate by which it marks its pods as not Ready when it restarts, whatever its version.
    pub fn resets_readiness(&self) -> bool {
        const GATE: &str = "ChangeContainerStatusOnKubeletRestart";
        let gates = self.flags.as_ref().unwrap_or(&self.command).values("--feature-gates").flat_map(|it| it.split(','));
        let mut values = gates.filter_map(|gate| gate.split_once('=')).filter(|(name, _)| name.trim() == GATE);
        // These are the ways in which Go spells "true".
        let in_flags = values.next_back().map(|(_, value)| ["1", "t", "true"].contains(&&*value.trim().to_lowercase()));
        let in_files =
            || self.configs.iter().rev().find_map(|(_, keys)| keys.get("featureGates")?.get(GATE)?.as_bool());
        in_flags.or_else(in_files).unwrap_or_default()
    }

    pub fn kubeconfig(&self) -> Option<PathBuf> {
        self.flag("--kubeconfig").map(PathBuf::from)
    }

    /// `None` where it is turned off.
    pub(super) fn healthz(&self) -> Option<SocketAddr> {
        let port = self.setting("--healthz-port", "healthzPort").map_or(Some(10248), |port| port.parse().ok())?;
        let address = self.setting("--healthz-bind-address", "healthzBindAddress");
        let address = address.and_then(|it| it.parse::<IpAddr>().ok()).filter(|it| !it.is_unspecified());
        (port != 0).then(|| SocketAddr::new(address.unwrap_or(Ipv4Addr::LOCALHOST.into()), port))
    }

    /// Major and minor. A wrapper is passed over: asking it might start a second kubelet.
    pub fn version(&self, node: &Node) -> Option<(u32, u32)> {
        let name = self.rancher.map_or("kubelet", Rancher::word);
        let program = self.command.words.iter().take(2).map(Path::new).find(|program| program.ends_with(name))?;
        let output = std::process::Command::new(node.path(program)).arg("--version").stdin(Stdio::null()).output();
        let text = String::from_utf8(output.ok()?.stdout).ok()?;
        text.split_whitespace().find_map(|word| {
            let mut numbers = word.strip_prefix('v')?.split('.').map(str::parse);
            Some((numbers.next()?.ok()?, numbers.next()?.ok()?))
        })
    }
}
