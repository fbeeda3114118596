//! Agents as processes, each with a machine of its own, around one API server.

use std::fs::File;

use serde_json::{Value, json};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    process::{Child, Command},
};

use crate::{cluster::Cluster, machine::Machine, support::until};

pub const MAP: &str = "/api/v1/namespaces/cripace/configmaps/cripace";
pub const LEASE: &str = "/apis/coordination.k8s.io/v1/namespaces/cripace/leases/cripace-rollout";
pub const TOML: &str = "/etc/cripace/config.toml";

pub struct Agent {
    process: Option<Child>,
    pub machine: Machine,
    cluster: Cluster,
    name: String,
}

impl Cluster {
    pub async fn with_chart() -> Self {
        let cluster = Self::start().await;
        cluster.patch(MAP, &json!({"metadata": {"uid": "map-uid"}}));
        cluster.configure("");
        cluster
    }

    pub fn set(&self, key: &str, value: &str) {
        self.patch(MAP, &json!({"data": {key: value}}));
    }

    pub fn configure(&self, yaml: &str) {
        self.set("settings.yaml", &format!("version: 1\n{yaml}"));
    }

    /// Each event's reason and message.
    pub fn events(&self) -> String {
        let events = self.history("/api/v1/namespaces/default/events");
        events.iter().map(|event| format!("{} {}\n", event["reason"], event["message"])).collect()
    }

    /// Each state of the rollout.
    pub fn turns(&self) -> Vec<Value> {
        let parse =
            |lease: &Value| lease["metadata"]["annotations"]["cripace/rollout"].as_str().unwrap().parse().unwrap();
        self.history(LEASE).iter().map(parse).collect()
    }
}

impl Agent {
    /// It is not running yet.
    pub async fn new(cluster: &Cluster, name: &str) -> Self {
        let agent =
            Self { process: None, machine: Machine::kubeadm().await, cluster: cluster.clone(), name: name.to_owned() };
        let conditions = json!([{"type": "Ready", "status": "True"}]);
        cluster.patch(
            &agent.node(),
            &json!({"metadata": {"labels": {"pool": name}}, "status": {"conditions": conditions}}),
        );
        cluster.patch(&agent.pod(), &json!({"spec": {"nodeName": name, "containers": []}}));
        // The agent's own address leads to no API server, as a Service's does on a new node.
        for (path, server) in [
            ("/fake/account", format!("127.0.0.1:{}", agent.machine.healthz)),
            ("/etc/kubernetes/kubelet.conf", cluster.address.to_string()),
        ] {
            let config = json!({
                "clusters": [{"name": "it", "cluster": {"server": format!("http://{server}")}}],
                "contexts": [{"name": "it", "context": {"cluster": "it", "namespace": "cripace"}}],
                "current-context": "it",
            });
            agent.machine.write(path, &config.to_string());
        }
        agent
    }

    pub async fn started(cluster: &Cluster, name: &str) -> Self {
        let mut agent = Self::new(cluster, name).await;
        agent.start("").await;
        agent
    }

    pub fn node(&self) -> String {
        format!("/api/v1/nodes/{}", self.name)
    }

    pub fn pod(&self) -> String {
        format!("/api/v1/namespaces/cripace/pods/{}", self.name)
    }

    pub fn command(&self, flags: &str) -> Command {
        let mut command = self.machine.command(format!("agent --settle 100ms {flags}").trim());
        command.arg("--kubeconfig").arg(self.machine.path("/fake/account"));
        command
    }

    /// As a new pod, in place of any old one.
    pub async fn start(&mut self, flags: &str) {
        self.stop().await;
        self.cluster.patch(&self.pod(), &json!({"metadata": {"labels": {"cripace/state": "none"}}}));
        // The daemon's metrics are asked for where no metrics are, unless a test says otherwise.
        let daemon = Some(format!(" --daemon-metrics {}", self.cluster.address));
        let daemon = daemon.filter(|_| !flags.contains("--daemon-metrics")).unwrap_or_default();
        let mut command = self.command(&format!("--node-name {0} --pod-name {0} --port 0{daemon} {flags}", self.name));
        self.process =
            Some(command.stderr(File::create(self.machine.path("/fake/agent.log")).unwrap()).spawn().unwrap());
    }

    pub async fn stop(&mut self) {
        if let Some(mut process) = self.process.take() {
            process.kill().await.unwrap();
        }
    }

    pub fn state(&self) -> String {
        self.cluster.get(&self.pod())["metadata"]["labels"]["cripace/state"].as_str().unwrap_or_default().to_owned()
    }

    pub async fn becomes(&self, state: &str) {
        until(&format!("{} to be {state}", self.name), async || (self.state() == state).then_some(())).await;
    }

    pub async fn is_configured_with(&self, text: &str) {
        until(text, async || self.machine.read(TOML).contains(text).then_some(())).await;
    }

    /// The whole answer.
    pub async fn get(&self, path: &str) -> String {
        let log = self.machine.read("/fake/agent.log");
        let address = log.split_once("serving metrics address=").unwrap().1.lines().next().unwrap();
        let (mut stream, mut answer) = (TcpStream::connect(address).await.unwrap(), String::new());
        stream.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes()).await.unwrap();
        stream.read_to_string(&mut answer).await.unwrap();
        answer
    }
}

impl Drop for Agent {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("== {}\n{}", self.name, self.machine.read("/fake/agent.log"));
        }
    }
}
