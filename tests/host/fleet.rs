//! Agents as processes, each with a machine of its own, around one API server.

use std::{
    fs::{self, File},
    path::PathBuf,
};

use serde_json::{Value, json};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    process::{Child, Command},
};

use crate::{
    cluster::Cluster,
    machine::Machine,
    support::{
        node::{cripace, output},
        until,
    },
};

pub const MAP: &str = "/api/v1/namespaces/cripace/configmaps/cripace";
pub const LEASE: &str = "/apis/coordination.k8s.io/v1/namespaces/cripace/leases/cripace-rollout";
pub const TOML: &str = "/etc/cripace/config.toml";

pub struct Agent {
    process: Option<Child>,
    pub machine: Machine,
    cluster: Cluster,
    name: String,
}

pub fn labels(component: &str) -> Value {
    json!({"app.kubernetes.io/name": "cripace", "app.kubernetes.io/component": component})
}

fn kubeconfig(server: &str) -> String {
    let config = json!({
        "clusters": [{"name": "it", "cluster": {"server": format!("http://{server}")}}],
        "contexts": [{"name": "it", "context": {"cluster": "it", "namespace": "cripace"}}],
        "current-context": "it",
    });
    config.to_string()
}

/// The whole answer of the process that wrote `log`.
pub async fn page(log: &str, path: &str) -> String {
    let address = log.split_once("address=").unwrap().1.lines().next().unwrap();
    let (mut stream, mut answer) = (TcpStream::connect(address).await.unwrap(), String::new());
    stream.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes()).await.unwrap();
    stream.read_to_string(&mut answer).await.unwrap();
    answer
}

impl Cluster {
    /// With the chart's objects, and its controller running.
    pub async fn with_chart() -> Self {
        let cluster = Self::without_controller().await;
        *cluster.controller.lock().unwrap() = Some(cluster.controller("first", ""));
        cluster
    }

    pub async fn without_controller() -> Self {
        let cluster = Self::start().await;
        let metadata = json!({"uid": "deployment-uid", "labels": labels("controller")});
        cluster
            .patch("/apis/apps/v1/namespaces/cripace/deployments/cripace-controller", &json!({"metadata": metadata}));
        cluster.configure("");
        cluster
    }

    pub fn kubeconfig(&self) -> PathBuf {
        let path = self.folder.path().join("kubeconfig");
        if !path.exists() {
            fs::write(&path, kubeconfig(&self.address.to_string())).unwrap();
        }
        path
    }

    /// It runs until it is dropped, or until the test ends.
    pub fn controller(&self, name: &str, flags: &str) -> Child {
        let line = format!("controller --pod-name {name} --port 0 --period 100ms {flags}");
        let mut command = cripace(&line.split_whitespace().collect::<Vec<_>>());
        command.arg("--kubeconfig").arg(self.kubeconfig()).stderr(File::create(self.folder.path().join(name)).unwrap());
        command.spawn().unwrap()
    }

    /// A page of the controller that was started under that `name`.
    pub async fn controller_page(&self, name: &str, path: &str) -> String {
        let log =
            async || fs::read_to_string(self.folder.path().join(name)).ok().filter(|log| log.contains("address="));
        page(&until("its address", log).await, path).await
    }

    pub async fn rollout(&self, command: &str) -> String {
        output(cripace(&["fleet", "rollout", command, "--kubeconfig"]).arg(self.kubeconfig())).await.unwrap()
    }

    /// Gives `node` a Ready pod with a readiness probe, in the Service `shop/cart`.
    pub fn serve_from(&self, node: &str) {
        let (name, container) = (format!("cart-{node}"), json!({"name": "app", "readinessProbe": {}}));
        let ready = json!({"conditions": [{"type": "Ready", "status": "True"}]});
        let pod = json!({"spec": {"nodeName": node, "containers": [container]}, "status": ready});
        self.patch(&format!("/api/v1/namespaces/shop/pods/{name}"), &pod);
        let endpoint = json!({"addresses": [], "targetRef": {"kind": "Pod", "name": name}});
        let slice = json!({"metadata": {"labels": {"kubernetes.io/service-name": "cart"}}, "endpoints": [endpoint]});
        self.patch(&format!("/apis/discovery.k8s.io/v1/namespaces/shop/endpointslices/{name}"), &slice);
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
        let parse = |lease: &Value| lease["metadata"]["annotations"]["cripace/rollout"].as_str()?.parse().ok();
        self.history(LEASE).iter().filter_map(parse).collect()
    }

    pub fn has_given_no_turn(&self) -> bool {
        self.turns().iter().all(|turns| turns["holders"] == json!({}))
    }

    /// As an earlier release or an earlier leader has left them.
    pub fn set_turns(&self, turns: &str) {
        self.patch(LEASE, &json!({"metadata": {"annotations": {"cripace/rollout": turns}}}));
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
        cluster.patch(
            &agent.pod(),
            &json!({"metadata": {"labels": labels("agent")}, "spec": {"nodeName": name, "containers": []}}),
        );
        // The agent's own address leads to no API server, as a Service's does on a new node.
        for (path, server) in [
            ("/fake/account", format!("127.0.0.1:{}", agent.machine.healthz)),
            ("/etc/kubernetes/kubelet.conf", cluster.address.to_string()),
        ] {
            agent.machine.write(path, &kubeconfig(&server));
        }
        agent
    }

    pub async fn started(cluster: &Cluster, name: &str) -> Self {
        let mut agent = Self::new(cluster, name).await;
        agent.start("").await;
        agent
    }

    /// Makes its Node a new one.
    pub fn join_now(&self) {
        self.cluster
            .patch(&self.node(), &json!({"metadata": {"creationTimestamp": format!("{:.0}", jiff::Timestamp::now())}}));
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

    pub async fn logs(&self, text: &str) {
        until(text, async || self.machine.read("/fake/agent.log").contains(text).then_some(())).await;
    }

    pub async fn is_configured_with(&self, text: &str) {
        until(text, async || self.machine.read(TOML).contains(text).then_some(())).await;
    }

    /// The whole answer.
    pub async fn get(&self, path: &str) -> String {
        page(&self.machine.read("/fake/agent.log"), path).await
    }
}

impl Drop for Agent {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("== {}\n{}", self.name, self.machine.read("/fake/agent.log"));
        }
    }
}
