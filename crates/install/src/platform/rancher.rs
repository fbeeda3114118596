//! k3s and RKE2, which start the kubelet and containerd themselves, and take the kubelet's flags from `kubelet-arg`.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::Value;

use super::{
    command::Command,
    config::{self, Keys},
};
use crate::node::Node;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rancher {
    K3s,
    Rke2,
}

impl Rancher {
    pub const ALL: [Self; 2] = [Self::K3s, Self::Rke2];
    pub const RUNTIME: &str = "/run/k3s/containerd/containerd.sock";

    pub fn word(self) -> &'static str {
        match self {
            Self::K3s => "k3s",
            Self::Rke2 => "rke2",
        }
    }

    pub fn units(self) -> &'static [&'static str] {
        match self {
            Self::K3s => &["k3s.service", "k3s-agent.service"],
            Self::Rke2 => &["rke2-server.service", "rke2-agent.service"],
        }
    }

    fn config(self) -> PathBuf {
        format!("/etc/rancher/{}/config.yaml", self.word()).into()
    }

    /// The last of its configuration files, which is cripace's.
    pub fn our_file(self) -> PathBuf {
        self.config().with_added_extension("d").join("zz-cripace.yaml")
    }

    /// The others, in the order in which they apply. The first need not exist.
    pub fn own_files(self, node: &Node) -> impl Iterator<Item = PathBuf> {
        let folder = self.config().with_added_extension("d");
        let is_read = move |file: &PathBuf| {
            let is_yaml = file.extension().is_some_and(|it| ["yaml", "yml"].iter().any(|e| it.eq_ignore_ascii_case(e)));
            is_yaml && file.parent() == self.our_file().parent() && *file != self.our_file()
        };
        [self.config()].into_iter().chain(node.files(&folder).into_iter().filter(is_read))
    }

    fn variable(self, command: &Command, name: &str) -> Option<String> {
        command.variables.get(&format!("{}_{name}", self.word().to_uppercase())).cloned()
    }

    /// The file that the unit has it read in place of the usual one.
    pub fn other_config(self, command: &Command) -> Option<String> {
        let flag = || command.flag("--config").or(command.flag("-c")).map(str::to_owned);
        self.variable(command, "CONFIG_FILE").or_else(flag).filter(|file| Path::new(file) != self.config())
    }

    /// Those of the kubelet's flags that bear on cripace, and then the user's own, which override them.
    pub fn kubelet_flags(self, node: &Node, command: &Command) -> Result<Command> {
        let files = config::read(node, self.own_files(node))?;
        let in_files = |key: &str| files.iter().rev().find_map(|(_, keys)| config::text(keys.get(key)?));
        let setting = |key: &str| command.flag(&format!("--{key}")).map(str::to_owned).or_else(|| in_files(key));
        let uses_docker =
            command.words.iter().any(|it| it == "--docker") || setting("docker").is_some_and(|it| it == "true");
        let runtime = match setting("container-runtime-endpoint").filter(|it| !it.is_empty()) {
            _ if uses_docker => "/run/k3s/cri-dockerd/cri-dockerd.sock".to_owned(),
            given => given.unwrap_or_else(|| Self::RUNTIME.to_owned()),
        };
        let data = command.flag("-d").map(str::to_owned).or_else(|| setting("data-dir"));
        let data = data.or_else(|| self.variable(command, "DATA_DIR"));
        let data = data.unwrap_or_else(|| format!("/var/lib/rancher/{}", self.word()));

        let mut flags = vec![
            format!("container-runtime-endpoint={runtime}"),
            format!("kubeconfig={data}/agent/kubelet.kubeconfig"),
            format!("config-dir={data}/agent/etc/kubelet.conf.d"),
        ];
        flags.extend(setting("image-service-endpoint").map(|it| format!("image-service-endpoint={it}")));
        flags.extend(files.iter().fold(Vec::new(), |earlier, (_, keys)| kubelet_args(earlier, keys)));
        flags.extend(command.values("--kubelet-arg").map(str::to_owned));
        let words = flags.iter().map(|flag| format!("--{}", flag.trim_start_matches('-'))).collect();
        Ok(Command { words, ..Command::default() })
    }
}

/// The plain key replaces what earlier files gave, and the one with `+` adds to it.
fn kubelet_args(earlier: Vec<String>, keys: &Keys) -> Vec<String> {
    let list = |value: &Value| match value {
        Value::Array(values) => values.iter().filter_map(config::text).collect(),
        value => Vec::from_iter(config::text(value)),
    };
    [keys.get("kubelet-arg").map_or(earlier, list), keys.get("kubelet-arg+").map(list).unwrap_or_default()].concat()
}
