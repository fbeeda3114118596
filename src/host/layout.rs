//! The ways in which platforms set a kubelet up, and the steps for those that `install` does not switch.

use std::path::Path;

use super::{kubelet::Kubelet, node::Node};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layout {
    Kubeadm,
    Plain,
    Eks,
    Aks,
    Gke,
    K3s,
    Rke2,
    OpenShift,
    CriO,
    Unknown,
}

impl Layout {
    pub fn of(node: &Node, kubelet: Option<&Kubelet>, runtime: &Path) -> Self {
        let marked = |marks: &[(&str, Self)]| marks.iter().find(|(path, _)| node.has(path)).map(|(_, it)| *it);
        let clouds = [("/etc/eks", Self::Eks), ("/opt/azure/containers", Self::Aks), ("/home/kubernetes", Self::Gke)];
        let embedded = [("/etc/rancher/rke2", Self::Rke2), ("/var/lib/rancher/k3s", Self::K3s)];
        match kubelet {
            _ if node.has("/etc/machine-config-daemon") => Self::OpenShift,
            _ if runtime.ends_with("crio.sock") => Self::CriO,
            Some(kubelet) if kubelet.is_kubeadm(node) => Self::Kubeadm,
            Some(_) => marked(&clouds).unwrap_or(Self::Plain),
            None => marked(&embedded).or(marked(&clouds)).unwrap_or(Self::Unknown),
        }
    }

    pub fn word(self) -> &'static str {
        match self {
            Self::Kubeadm => "kubeadm",
            Self::Plain => "plain",
            Self::Eks => "eks",
            Self::Aks => "aks",
            Self::Gke => "gke",
            Self::K3s => "k3s",
            Self::Rke2 => "rke2",
            Self::OpenShift => "openshift",
            Self::CriO => "cri-o",
            Self::Unknown => "unknown",
        }
    }

    /// Whether a running kubelet is switched. Elsewhere the platform owns the files, and would undo the edit.
    pub fn is_automatic(self) -> bool {
        matches!(self, Self::Kubeadm | Self::Plain)
    }

    /// Whether the files are switched as the kubelet starts. An image may have no kubelet yet.
    pub fn takes_hook(self) -> bool {
        self.is_automatic() || matches!(self, Self::Eks | Self::Unknown)
    }

    /// Where a kubelet that has no unit of its own gets its flags, without `.d` for the drop-ins.
    pub fn settings(self) -> Option<&'static Path> {
        match self {
            Self::K3s => Some(Path::new("/etc/rancher/k3s/config.yaml")),
            Self::Rke2 => Some(Path::new("/etc/rancher/rke2/config.yaml")),
            _ => None,
        }
    }

    /// The runtime's socket, where the kubelet does not name it.
    pub fn runtime(self) -> &'static Path {
        Path::new(match self {
            Self::K3s | Self::Rke2 => "/run/k3s/containerd/containerd.sock",
            Self::OpenShift => "/run/crio/crio.sock",
            _ => super::CONTAINERD,
        })
    }

    /// Where the kubelet's credentials usually are. The daemon looks in all of these places by itself.
    pub fn kubeconfig(self) -> &'static Path {
        Path::new(match self {
            Self::Kubeadm | Self::CriO | Self::Unknown => "/etc/kubernetes/kubelet.conf",
            Self::K3s => "/var/lib/rancher/k3s/agent/kubelet.kubeconfig",
            Self::Rke2 => "/var/lib/rancher/rke2/agent/kubelet.kubeconfig",
            _ => "/var/lib/kubelet/kubeconfig",
        })
    }

    pub fn steps(self) -> String {
        const FLAG: &str = "container-runtime-endpoint=unix:///run/cripace/cri.sock";
        const CRIO: &str = "link /opt/cripace/run/crio/crio.sock to /run/cripace/cri.sock, since the kubelet knows \
                            CRI-O by the end of the path; set the kubelet's endpoint to that link";
        let rest = match self {
            Self::Eks => " in the node's user data, since nodeadm writes the kubelet's files at every boot".to_owned(),
            Self::Aks => format!(
                "; set --{FLAG} in /etc/systemd/system/kubelet.service.d/10-containerd-base-flag.conf; \
                 reload systemd and restart the kubelet"
            ),
            Self::Gke => format!("; after every boot, set --{FLAG} in /etc/default/kubelet and restart the kubelet"),
            Self::K3s | Self::Rke2 => {
                format!("; add {FLAG} to kubelet-arg in /etc/rancher/{0}/config.yaml; restart {0}", self.word())
            }
            Self::OpenShift => format!("; {CRIO}, in a MachineConfig's drop-in for kubelet.service"),
            Self::CriO => format!("; {CRIO}; restart the kubelet"),
            Self::Kubeadm | Self::Plain | Self::Unknown => format!("; start the kubelet with --{FLAG}"),
        };
        format!("run `cripace install --before-kubelet`{rest}")
    }
}
