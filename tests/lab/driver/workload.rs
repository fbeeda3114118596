//! Manifests. By default no pod requests CPU, so each has the same share of it.

use std::time::Duration;

use serde_json::{Value, json};

pub const PORT: u16 = 8080;
pub const TOMCAT_PAGE: &str = "/examples/servlets/servlet/HelloWorldExample";
pub const PUPPET_PAGE: &str = "/status/v1/simple";
/// What the Tomcat image runs.
pub const RUN_TOMCAT: &str = "java -Xmx256m -XX:+UseSerialGC -Dcatalina.home=/tomcat -Dcatalina.base=/tomcat \
    -cp /tomcat/bin/bootstrap.jar:/tomcat/bin/tomcat-juli.jar org.apache.catalina.startup.Bootstrap start";
/// Labels what the driver creates itself, as opposed to what controllers make of it.
pub const OWNERLESS: &str = "ownerless";

/// A container that runs a shell script.
pub fn shell(name: &str, script: &str) -> Value {
    json!({"name": name, "image": "lab.local/busybox:1", "imagePullPolicy": "Never", "command": ["sh", "-c", script]})
}

/// A script that serves /tmp on `port`. Process 1 ignores SIGTERM unless it asks for it, which would slow deletion.
pub fn serve(port: u16) -> String {
    format!("trap 'exit 0' TERM; echo ok >/tmp/index.html; httpd -f -p {port} -h /tmp & wait")
}

pub fn probe(port: u16, path: &str) -> Value {
    json!({"httpGet": {"port": port, "path": path}, "periodSeconds": 1})
}

/// A pod's spec under a name.
#[derive(Clone, Debug)]
pub struct Workload {
    pub name: String,
    spec: Value,
}

impl Workload {
    pub fn new(name: &str, main: Value) -> Self {
        let spec = json!({
            "containers": [main],
            "dnsPolicy": "Default",
            "automountServiceAccountToken": false,
            // At 0 the API server would drop a pod without waiting for the kubelet.
            "terminationGracePeriodSeconds": 1,
        });
        Self { name: name.to_owned(), spec }
    }

    /// Killed if it does not serve its page 10 s after its start, which suits a machine that starts one in 3 s.
    /// `solo::tomcat` suits any machine.
    pub fn tomcat(name: &str) -> Self {
        Self::from_image(name, "tomcat", TOMCAT_PAGE).killed_after(Duration::from_secs(10))
    }

    /// A Puppet Server, whose start is a JVM's work for the better part of a minute. It has no liveness probe.
    pub fn puppet(name: &str) -> Self {
        Self::from_image(name, "puppet", PUPPET_PAGE)
    }

    /// An ActiveMQ broker, which opens its port at the end of its start.
    pub fn activemq(name: &str) -> Self {
        let open = json!({"tcpSocket": {"port": PORT}, "periodSeconds": 1});
        Self::from_image(name, "activemq", "/").with_main("readinessProbe", open).patient()
    }

    /// Adds a startup probe like its readiness probe, which allows five minutes.
    pub fn patient(self) -> Self {
        let mut startup = self.spec["containers"][0]["readinessProbe"].clone();
        startup["failureThreshold"] = json!(300);
        self.with_main("startupProbe", startup)
    }

    fn from_image(name: &str, image: &str, page: &str) -> Self {
        Self::new(name, json!({"name": "main", "image": format!("lab.local/{image}:1"), "imagePullPolicy": "Never"}))
            .with_main("readinessProbe", probe(PORT, page))
    }

    /// Adds a liveness probe of the readiness probe's page. Its third failure kills the container, which comes
    /// `budget` after the start or up to one period later.
    pub fn killed_after(self, budget: Duration) -> Self {
        let budget = budget.as_secs_f64().round() as u64;
        let period = (budget / 15).max(2);
        let liveness = json!({
            "httpGet": self.spec["containers"][0]["readinessProbe"]["httpGet"],
            "initialDelaySeconds": budget.saturating_sub(2 * period),
            "periodSeconds": period, "timeoutSeconds": period / 2, "failureThreshold": 3,
        });
        self.with_main("livenessProbe", liveness)
    }

    /// A web server that starts at once.
    pub fn light(name: &str) -> Self {
        Self::serving_after(name, "true")
    }

    /// A web server that is Ready when `script` has succeeded.
    pub fn serving_after(name: &str, script: &str) -> Self {
        Self::new(name, shell("main", &format!("trap 'exit 0' TERM; {script} || exit 1; {}", serve(PORT))))
            .with_main("readinessProbe", probe(PORT, "/"))
    }

    /// Runs `script` once.
    pub fn task(name: &str, script: &str) -> Self {
        Self::new(name, shell("main", script)).with("restartPolicy", json!("Never"))
    }

    /// Sets a field of the pod's spec.
    pub fn with(mut self, field: &str, value: Value) -> Self {
        self.spec[field] = value;
        self
    }

    /// Sets a field of the main container.
    pub fn with_main(mut self, field: &str, value: Value) -> Self {
        self.spec["containers"][0][field] = value;
        self
    }

    pub fn without(self, field: &str) -> Self {
        self.with_main(field, Value::Null)
    }

    pub fn with_container(self, container: Value) -> Self {
        let containers = json!([self.spec["containers"][0], container]);
        self.with("containers", containers)
    }

    /// Mounts a volume of that `kind`, such as `emptyDir`, at /data in the main container and the init containers.
    pub fn with_data(mut self, kind: &str, source: Value) -> Self {
        let mounts = json!([{"name": "data", "mountPath": "/data"}]);
        for init in self.spec.get_mut("initContainers").and_then(Value::as_array_mut).into_iter().flatten() {
            init["volumeMounts"] = mounts.clone();
        }
        self.with("volumes", json!([{"name": "data", kind: source}])).with_main("volumeMounts", mounts)
    }

    pub fn pod(&self) -> Value {
        self.object("v1", "Pod", self.spec.clone())
    }

    pub fn deployment(&self, replicas: usize) -> Value {
        let spec = json!({"replicas": replicas, "selector": self.selector(), "template": self.template()});
        self.object("apps/v1", "Deployment", spec)
    }

    /// Its pods are created together.
    pub fn stateful_set(&self, replicas: usize) -> Value {
        let spec = json!({
            "replicas": replicas, "selector": self.selector(), "template": self.template(),
            "serviceName": self.name, "podManagementPolicy": "Parallel",
        });
        self.object("apps/v1", "StatefulSet", spec)
    }

    pub fn daemon_set(&self) -> Value {
        self.object("apps/v1", "DaemonSet", json!({"selector": self.selector(), "template": self.template()}))
    }

    /// A Job that one failure or restart fails.
    pub fn job(&self) -> Value {
        self.object("batch/v1", "Job", json!({"backoffLimit": 0, "template": self.template()}))
    }

    fn selector(&self) -> Value {
        json!({"matchLabels": {"app": self.name}})
    }

    fn template(&self) -> Value {
        json!({"metadata": {"labels": {"app": self.name}}, "spec": self.spec})
    }

    fn object(&self, version: &str, kind: &str, spec: Value) -> Value {
        let metadata = json!({"name": self.name, "namespace": "default", "labels": {OWNERLESS: ""}});
        json!({"apiVersion": version, "kind": kind, "metadata": metadata, "spec": spec})
    }
}
