//! Tells the platforms apart. Most differ only in their defaults, and some cannot be paced at all.

use std::path::Path;

use super::{kubelet::Kubelet, rancher::Rancher};
use crate::node::{CONTAINERD, Node};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Platform {
    Kubeadm,
    Plain,
    Eks,
    Aks,
    Gke,
    Rancher(Rancher),
    OpenShift,
    CriO,
    Bottlerocket,
    Talos,
    K0s,
    MicroK8s,
    /// It has no kubelet that cripace knows, or none yet.
    Unknown,
}

const CLOUDS: [(&str, Platform); 3] =
    [("/etc/eks", Platform::Eks), ("/opt/azure/containers", Platform::Aks), ("/home/kubernetes", Platform::Gke)];

/// These marks count only where no kubelet is found, since they can be left from something that was installed earlier.
const DISTRIBUTIONS: [(&str, Platform); 9] = [
    ("/var/lib/k0s", Platform::K0s),
    ("/etc/k0s", Platform::K0s),
    ("/usr/local/bin/k0s", Platform::K0s),
    ("/var/snap/microk8s", Platform::MicroK8s),
    ("/snap/microk8s", Platform::MicroK8s),
    ("/etc/rancher/rke2", Platform::Rancher(Rancher::Rke2)),
    ("/var/lib/rancher/rke2", Platform::Rancher(Rancher::Rke2)),
    ("/etc/rancher/k3s", Platform::Rancher(Rancher::K3s)),
    ("/var/lib/rancher/k3s", Platform::Rancher(Rancher::K3s)),
];

impl Platform {
    pub fn of(node: &Node, kubelet: Option<&Kubelet>, runtime: Option<&Path>) -> Self {
        let marked = |marks: &[(&str, Self)]| marks.iter().find(|(path, _)| node.has(path)).map(|(_, it)| *it);
        let release = node.read("/etc/os-release").ok().flatten().unwrap_or_default();
        if let Some(sealed) = release.lines().find_map(|line| Self::sealed(line.strip_prefix("NAME=")?)) {
            return sealed;
        }
        match kubelet {
            Some(Kubelet { rancher: Some(rancher), .. }) => Self::Rancher(*rancher),
            _ if node.has("/etc/machine-config-daemon") => Self::OpenShift,
            _ if runtime.is_some_and(|it| it.ends_with("crio.sock")) => Self::CriO,
            Some(kubelet) if kubelet.is_kubeadm(node) => Self::Kubeadm,
            Some(_) => marked(&CLOUDS).unwrap_or(Self::Plain),
            None => {
                let by_runtime = runtime.filter(|it| it.starts_with("/run/k3s")).map(|_| Self::Rancher(Rancher::K3s));
                marked(&DISTRIBUTIONS).or(by_runtime).or(marked(&CLOUDS)).unwrap_or(Self::Unknown)
            }
        }
    }

    /// Recognises a system to which no service can be added, by its name in `os-release` or in a Node's `osImage`.
    pub fn sealed(system: &str) -> Option<Self> {
        [Self::Bottlerocket, Self::Talos].into_iter().find(|it| system.to_lowercase().contains(it.word()))
    }

    pub fn word(self) -> &'static str {
        match self {
            Self::Kubeadm => "kubeadm",
            Self::Plain => "plain",
            Self::Eks => "eks",
            Self::Aks => "aks",
            Self::Gke => "gke",
            Self::Rancher(rancher) => rancher.word(),
            Self::OpenShift => "openshift",
            Self::CriO => "cri-o",
            Self::Bottlerocket => "bottlerocket",
            Self::Talos => "talos",
            Self::K0s => "k0s",
            Self::MicroK8s => "microk8s",
            Self::Unknown => "unknown",
        }
    }

    /// Why its pods cannot be paced.
    pub fn refusal(self) -> Option<&'static str> {
        match self {
            Self::Bottlerocket => Some("Bottlerocket is not supported: it has no way to add a host service"),
            Self::Talos => Some("Talos is not supported: it has no way to add a host service"),
            Self::K0s => Some("k0s is not supported: it starts its kubelet itself, from no unit"),
            Self::MicroK8s => Some("microk8s is not supported: its snap starts the kubelet, from no unit of its own"),
            _ => None,
        }
    }

    /// The units that may start its kubelet.
    pub fn units(self) -> &'static [&'static str] {
        match self {
            Self::Rancher(rancher) => rancher.units(),
            _ => &[Kubelet::UNIT],
        }
    }

    /// The runtime's socket, where the kubelet does not name it.
    pub fn runtime(self) -> &'static Path {
        Path::new(match self {
            Self::Rancher(_) => Rancher::RUNTIME,
            Self::OpenShift => "/run/crio/crio.sock",
            Self::K0s => "/run/k0s/containerd.sock",
            Self::MicroK8s => "/var/snap/microk8s/common/run/containerd.sock",
            _ => CONTAINERD,
        })
    }

    /// Where the kubelet's credentials usually are. The daemon looks by itself in those of the platforms that it paces.
    pub fn kubeconfig(self) -> &'static Path {
        Path::new(match self {
            Self::Kubeadm | Self::CriO | Self::Unknown => "/etc/kubernetes/kubelet.conf",
            Self::Rancher(Rancher::K3s) => "/var/lib/rancher/k3s/agent/kubelet.kubeconfig",
            Self::Rancher(Rancher::Rke2) => "/var/lib/rancher/rke2/agent/kubelet.kubeconfig",
            Self::Bottlerocket => "/etc/kubernetes/kubelet/kubeconfig",
            Self::Talos => "/etc/kubernetes/kubeconfig-kubelet",
            Self::K0s => "/var/lib/k0s/kubelet.conf",
            Self::MicroK8s => "/var/snap/microk8s/current/credentials/kubelet.config",
            _ => "/var/lib/kubelet/kubeconfig",
        })
    }
}
