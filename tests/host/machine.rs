//! A node in a temporary folder, with a scripted systemd and kubelet.

use std::{
    collections::BTreeMap,
    fs::{self, Permissions},
    os::unix::fs::{PermissionsExt, symlink},
    path::{Path, PathBuf},
};

use serde_json::Value;
use tempfile::TempDir;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpListener,
    process::Command,
};

use crate::support::{
    node::{cripace, output},
    runtime::Runtime,
};

pub const OURS: &str = "unix:///run/cripace/cri.sock";
pub const DIRECT: &str = "unix:///run/containerd/containerd.sock";
pub const FLAGS: &str = "/var/lib/kubelet/kubeadm-flags.env";
pub const CONFIG: &str = "/var/lib/kubelet/config.yaml";
pub const INSTANCE: &str = "/var/lib/kubelet/instance-config.yaml";
pub const BINARY: &str = "/opt/cripace/bin/cripace";
pub const UNIT: &str = "/etc/systemd/system/kubelet.service";
pub const DROP_IN: &str = "/etc/systemd/system/kubelet.service.d/zz-cripace.conf";
pub const HEAD: &str = "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n";

/// As `systemctl show` prints the unit of kubeadm's packages.
const KUBEADM_UNIT: &str = r#"LoadState=loaded
ExecStart={ path=/usr/bin/kubelet ; argv[]=/usr/bin/kubelet HEALTHZ $KUBELET_KUBECONFIG_ARGS $KUBELET_CONFIG_ARGS $KUBELET_KUBEADM_ARGS $KUBELET_EXTRA_ARGS ; pid=0 }
Environment="KUBELET_KUBECONFIG_ARGS=--bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf --kubeconfig=/etc/kubernetes/kubelet.conf" KUBELET_CONFIG_ARGS=--config=/var/lib/kubelet/config.yaml
EnvironmentFiles=/var/lib/kubelet/kubeadm-flags.env (ignore_errors=yes)
EnvironmentFiles=/etc/default/kubelet (ignore_errors=yes)
"#;

pub struct Machine {
    pub runtime: Runtime,
    _proxy: Runtime,
    folder: TempDir,
    pub healthz: u16,
}

impl Machine {
    /// With a runtime and systemd, and no kubelet.
    pub async fn bare() -> Self {
        let folder = tempfile::tempdir().unwrap();
        for path in ["run/containerd", "run/systemd/system", "etc/systemd/system", "usr/local/bin", "usr/bin", "opt"] {
            fs::create_dir_all(folder.path().join(path)).unwrap();
        }
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (healthz, sick) = (listener.local_addr().unwrap().port(), folder.path().join("fake/kubelet.sick"));
        tokio::spawn(async move {
            while let Ok((mut stream, _)) = listener.accept().await {
                drop(stream.read(&mut [0; 1024]).await);
                let status = if sick.exists() { 500 } else { 200 };
                drop(stream.write_all(format!("HTTP/1.0 {status} It\r\n\r\n").as_bytes()).await);
            }
        });
        let [runtime, proxy] = ["run/containerd/containerd.sock", "fake/proxy.sock"].map(|path| {
            fs::create_dir_all(folder.path().join(path).parent().unwrap()).unwrap();
            let mut runtime = Runtime::new(&folder.path().join(path));
            runtime.start();
            runtime
        });
        let node = Self { runtime, _proxy: proxy, folder, healthz };
        for path in ["/proc/net/unix", "/lib/systemd/systemd-socket-proxyd", "/var/lib/other", "/fake/log"] {
            node.write(path, "");
        }
        node.write("/fake/pid", "100\n");
        node.script("/fake/new", "# one");
        node.script("/usr/bin/systemd-run", r#"echo "$*" >"${0%/usr/*}/fake/systemd-run""#);
        symlink(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/host/systemctl"), node.path("/usr/bin/systemctl"))
            .unwrap();
        symlink(env!("CARGO_BIN_EXE_cripace"), node.path("/fake/cripace")).unwrap();
        node
    }

    /// A running kubelet, with kubeadm's unit and these files.
    pub async fn with(files: &[(&str, &str)]) -> Self {
        let node = Self::bare().await;
        node.set_unit(KUBEADM_UNIT);
        files.iter().for_each(|(path, text)| node.write(path, text));
        node.restart_kubelet().await;
        node
    }

    /// As kubeadm 1.34 leaves it.
    pub async fn kubeadm() -> Self {
        let (config, instance) = (
            format!("{HEAD}containerRuntimeEndpoint: {DIRECT}\n"),
            format!("containerRuntimeEndpoint: \"{DIRECT}\"\n"),
        );
        Self::with(&[(FLAGS, "KUBELET_KUBEADM_ARGS=\"--v=2\"\n"), (CONFIG, &config), (INSTANCE, &instance)]).await
    }

    /// A running kubelet whose unit has these arguments.
    pub async fn plain(arguments: &str, files: &[(&str, &str)]) -> Self {
        let node = Self::bare().await;
        node.set_command(&format!("/usr/bin/kubelet HEALTHZ {arguments}"));
        files.iter().for_each(|(path, text)| node.write(path, text));
        node.restart_kubelet().await;
        node
    }

    /// A running k3s or RKE2 agent, whose own containerd is at the usual place.
    pub async fn rancher(name: &str, arguments: &str) -> Self {
        let node = Self::bare().await;
        let program = format!("/usr/local/bin/{name}");
        node.script(&program, &format!("echo {name} version v1.34.1+{name}1"));
        node.write("/fake/unit", &format!("{name}-agent.service"));
        let start = format!("argv[]={program} agent {arguments} ; pid=0");
        node.write(&format!("/fake/{name}-agent.show"), &format!("LoadState=loaded\nExecStart={{ {start} }}\n"));
        node.write(
            &format!("/etc/rancher/{name}/config.yaml"),
            &format!("kubelet-arg: healthz-port={}\n", node.healthz),
        );
        node.link_runtime("/run/k3s/containerd/containerd.sock");
        node.restart_kubelet().await;
        node
    }

    pub fn link_runtime(&self, path: &str) {
        fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        symlink(self.path("/run/containerd/containerd.sock"), self.path(path)).unwrap();
    }

    /// In the unit's file, and as systemd has loaded it.
    pub fn set_command(&self, command: &str) {
        self.set_unit(&format!("LoadState=loaded\nFragmentPath={UNIT}\nExecStart={{ argv[]={command} ; pid=0 }}\n"));
        self.write(UNIT, &format!("[Service]\nExecStart={command}\n"));
    }

    fn set_unit(&self, unit: &str) {
        self.write("/fake/kubelet.show", &unit.replace("HEALTHZ", &format!("--healthz-port={}", self.healthz)));
        self.script("/usr/bin/kubelet", "echo Kubernetes v1.34.1");
    }

    pub fn path(&self, path: &str) -> PathBuf {
        self.folder.path().join(path.trim_start_matches('/'))
    }

    pub fn write(&self, path: &str, text: &str) {
        fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        fs::write(self.path(path), text).unwrap();
    }

    pub fn read(&self, path: &str) -> String {
        fs::read_to_string(self.path(path)).unwrap_or_default()
    }

    /// Another process writes it: a file that this one has open while it forks cannot be run.
    pub fn script(&self, path: &str, body: &str) {
        let mut write = std::process::Command::new("sh");
        write.args(["-c", r#"printf '#!/bin/sh\n%s\n' "$1" >"$2""#, "sh", body]).arg(self.path(path));
        assert!(write.status().unwrap().success());
        fs::set_permissions(self.path(path), Permissions::from_mode(0o755)).unwrap();
    }

    pub async fn systemctl(&self, arguments: &str) {
        output(Command::new(self.path("/usr/bin/systemctl")).args(arguments.split(' '))).await.unwrap();
    }

    pub async fn restart_kubelet(&self) {
        self.systemctl(&format!("restart --no-block {}", self.unit())).await;
    }

    fn unit(&self) -> String {
        fs::read_to_string(self.path("/fake/unit")).unwrap_or("kubelet.service".to_owned())
    }

    /// What is installed is `/fake/new`, since copying the real binary hundreds of times is slow.
    pub fn command(&self, line: &str) -> Command {
        let mut command = cripace(&line.split(' ').collect::<Vec<_>>());
        command.arg("--root").arg(self.folder.path());
        if !line.contains("--settle") {
            command.args(["--settle", "0s"]);
        }
        if line.starts_with("install") || line.starts_with("agent") {
            command.arg("--binary").arg(self.path("/fake/new"));
        }
        command
    }

    pub async fn run(&self, line: &str) -> Result<String, String> {
        output(&mut self.command(line)).await
    }

    /// The report, and whether it passes the node.
    pub async fn doctor(&self) -> (Value, bool) {
        let output = self.command("doctor --json").output().await.unwrap();
        (serde_json::from_slice(&output.stdout).unwrap(), output.status.success())
    }

    pub fn reloads(&self) -> usize {
        let is_reload =
            |line: &&str| *line == "daemon-reload" || (line.contains("able ") && !line.contains("--no-reload"));
        self.read("/fake/log").lines().filter(is_reload).count()
    }

    /// The endpoint of each start of the kubelet.
    pub fn starts(&self) -> Vec<String> {
        self.read("/fake/kubelet.starts").lines().map(str::to_owned).collect()
    }

    /// The endpoint of a kubelet that is running, and whose socket is served.
    pub fn working(&self) -> Option<String> {
        let is_served = |endpoint: &String| self.path(&endpoint["unix://".len()..]).exists();
        self.starts()
            .pop()
            .filter(is_served)
            .filter(|_| self.read(&format!("/fake/{}", self.unit())).contains("=active"))
    }

    /// Every file and folder that outlives a reboot, with its mode and content.
    pub fn disk(&self) -> BTreeMap<PathBuf, String> {
        let (mut found, mut paths) =
            (BTreeMap::new(), ["/etc", "/opt", "/usr", "/var", "/home"].map(|it| self.path(it)).to_vec());
        paths.retain(|path| path.exists());
        while let Some(path) = paths.pop() {
            let about = path.symlink_metadata().unwrap();
            let text = if about.is_file() { fs::read_to_string(&path).unwrap() } else { String::new() };
            paths.extend(fs::read_dir(&path).into_iter().flatten().map(|entry| entry.unwrap().path()));
            let name = path.strip_prefix(self.folder.path()).unwrap().to_owned();
            found.insert(name, format!("{:o} {text}", about.permissions().mode()));
        }
        found
    }
}
