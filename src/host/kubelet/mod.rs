//! The kubelet's unit and files: which endpoint it would use if it started now, and where that is set.

pub mod command;
pub mod edit;
pub mod environment;
pub mod restart;
pub mod switch;

use std::{
    net::{IpAddr, Ipv4Addr, SocketAddr},
    path::{Path, PathBuf},
    process::Stdio,
};

use anyhow::{Context, Result};
use serde_json::{Map, Value};

use self::command::Command;
pub use self::edit::Edit;
use super::{CONTAINERD, SOCKET, node::Node, systemd::Unit};
use crate::socket;

pub const UNIT: &str = "kubelet.service";
const KUBEADM_FLAGS: &str = "/var/lib/kubelet/kubeadm-flags.env";
/// From 1.34 kubeadm keeps the endpoint here, and copies it into the kubelet's configuration at every upgrade.
const KUBEADM_INSTANCE: &str = "/var/lib/kubelet/instance-config.yaml";

#[derive(Clone, Debug, PartialEq)]
pub enum Place {
    /// A variable in an environment file.
    Flag(PathBuf, String),
    Key(PathBuf),
    /// A flag in the unit, or a default that no file overrides.
    Unit,
}

pub struct Kubelet {
    pub unit: Unit,
    command: Command,
    /// Those that exist. A later one overrides an earlier one, and a flag overrides them all.
    configs: Vec<(PathBuf, Map<String, Value>)>,
}

/// Whether an endpoint leads to cripace, by whatever name.
pub fn is_ours(node: &Node, endpoint: &str) -> bool {
    socket::parse(endpoint).is_ok_and(|path| node.is_same(&path, SOCKET) || path.ends_with("run/cripace/cri.sock"))
        || endpoint.contains("/opt/cripace/")
}

impl Kubelet {
    /// `None` where systemd knows no such unit.
    pub fn find(node: &Node) -> Result<Option<Self>> {
        let unit = node.unit(UNIT)?;
        if unit.get("LoadState") != "loaded" {
            return Ok(None);
        }
        let command = Command::of(&unit, |file| node.read(file))?;
        let path = |flag| command.flag(flag).map(|(path, _)| PathBuf::from(path)).filter(|path| path.is_absolute());
        let drop_ins = path("--config-dir").map(|folder| node.files(&folder)).unwrap_or_default();
        let drop_ins = drop_ins.into_iter().filter(|file| file.extension().is_some_and(|it| it == "conf"));
        let mut configs = Vec::new();
        for file in path("--config").into_iter().chain(drop_ins) {
            let Some(text) = node.read(&file)? else { continue };
            let config = edit::parse(&text).with_context(|| format!("cannot parse {}", file.display()))?;
            configs.push((file, config));
        }
        Ok(Some(Self { unit, command, configs }))
    }

    pub fn is_kubeadm(&self, node: &Node) -> bool {
        self.command.environment_files.iter().any(|file| file == Path::new(KUBEADM_FLAGS)) || node.has(KUBEADM_INSTANCE)
    }

    fn setting(&self, flag: &str, key: &str) -> Option<(String, Place)> {
        if let Some((value, origin)) = self.command.flag(flag) {
            let place = origin.map_or(Place::Unit, |(file, variable)| Place::Flag(file.clone(), variable.clone()));
            return Some((value.to_owned(), place));
        }
        self.configs.iter().rev().find_map(|(file, config)| {
            let value = config.get(key).filter(|value| !value.is_null())?;
            Some((value.as_str().map_or_else(|| value.to_string(), str::to_owned), Place::Key(file.clone())))
        })
    }

    pub fn endpoint(&self) -> (String, Place) {
        let unset = || (String::new(), self.configs.first().map_or(Place::Unit, |(file, _)| Place::Key(file.clone())));
        let (value, place) = self.setting(edit::FLAG, edit::KEY).unwrap_or_else(unset);
        (if value.is_empty() { format!("unix://{CONTAINERD}") } else { value }, place)
    }

    /// It is not until kubeadm has joined the node.
    pub fn is_configured(&self) -> bool {
        !self.configs.is_empty() || self.command.flag(edit::FLAG).is_some() || self.command.flag("--config").is_none()
    }

    pub fn is_switched(&self, node: &Node) -> bool {
        is_ours(node, &self.endpoint().0)
    }

    /// Unless it is set, pulls go where the other calls do.
    pub fn image_endpoint(&self) -> Option<String> {
        let (endpoint, _) = self.setting("--image-service-endpoint", "imageServiceEndpoint")?;
        Some(endpoint).filter(|it| !it.is_empty())
    }

    pub fn kubeconfig(&self) -> Option<PathBuf> {
        self.command.flag("--kubeconfig").map(|(path, _)| path.into())
    }

    /// `None` where it is turned off.
    fn healthz(&self) -> Option<SocketAddr> {
        let port = self.setting("--healthz-port", "healthzPort").map_or(Some(10248), |(port, _)| port.parse().ok())?;
        let address = self.setting("--healthz-bind-address", "healthzBindAddress");
        let address = address.and_then(|(it, _)| it.parse::<IpAddr>().ok()).filter(|it| !it.is_unspecified());
        (port != 0).then(|| SocketAddr::new(address.unwrap_or(Ipv4Addr::LOCALHOST.into()), port))
    }

    /// Major and minor. A wrapper is not asked: it might start a second kubelet.
    pub fn version(&self, node: &Node) -> Option<(u32, u32)> {
        let program = Some(&self.command.program).filter(|program| program.ends_with("kubelet"))?;
        let output = std::process::Command::new(node.path(program)).arg("--version").stdin(Stdio::null()).output();
        let text = String::from_utf8(output.ok()?.stdout).ok()?;
        let mut numbers = text.split_once(" v")?.1.split('.').map(str::parse);
        Some((numbers.next()?.ok()?, numbers.next()?.ok()?))
    }
}
