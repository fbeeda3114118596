//! Situations that operators have reported, in which a pod's status or its probes mislead. They are sized for two cores.

use serde_json::{Value, json};

use super::{
    case::{Case, SHARED_FOLDER},
    secs,
    workload::{PORT, RUN_TOMCAT, Workload, probe, serve, shell},
};

/// A shell loop that stands for work. A core does about half a million rounds a second.
fn work(rounds: u32) -> String {
    format!("{{ i=0; while [ $i -lt {rounds} ]; do i=$((i + 1)); done; }}")
}

/// An idle native sidecar whose startup probe allows ten minutes, as a mesh's does.
fn meshed(workload: Workload) -> Workload {
    const ADMIN: u16 = 15021;
    let mut proxy = shell("proxy", &format!("sleep 1; {}", serve(ADMIN)));
    (proxy["restartPolicy"], proxy["readinessProbe"], proxy["startupProbe"]) =
        (json!("Always"), probe(ADMIN, "/"), probe(ADMIN, "/"));
    proxy["startupProbe"]["failureThreshold"] = json!(600);
    workload.with("initContainers", json!([proxy]))
}

fn parallel(task: &Workload, pods: usize) -> Value {
    let mut job = task.job();
    (job["spec"]["completions"], job["spec"]["parallelism"]) = (json!(pods), json!(pods));
    job
}

/// Twelve pods are Ready after a little work, and then warm up for six times as long. No probe can kill them.
pub fn jit_warmup() -> Case {
    let script = format!("{} && {{ {} & }}", work(450_000), work(2_700_000));
    let resources = json!({"requests": {"cpu": "150m"}, "limits": {"cpu": "1"}});
    Case::new(
        Vec::new(),
        vec![Workload::serving_after("api", &script).with_main("resources", resources).deployment(12)],
        &["api"],
    )
}

/// In a storm of Tomcats, a Job with a deadline of 45 s runs eight short pods, each with a mesh's sidecar.
pub fn meshed_jobs() -> Case {
    let mut report = parallel(&meshed(Workload::task("report", &work(200_000))), 8);
    report["spec"]["activeDeadlineSeconds"] = json!(45);
    Case::new(vec![Workload::tomcat("backlog").without("livenessProbe").deployment(20)], vec![report], &["report"])
}

/// Sixteen Tomcats with tight probes, each behind a mesh's sidecar.
pub fn mesh_sidecar() -> Case {
    Case::new(Vec::new(), vec![meshed(Workload::tomcat("meshed")).deployment(16)], &["meshed"])
}

/// A burst of Jobs lands beside two serving pods, whose health page costs some CPU and has a timeout of 1 s.
pub fn bystander_jobs() -> Case {
    let page = format!("#!/bin/sh\n{}; echo Content-Type: text/plain; echo; echo ok", work(45_000));
    let set_up = format!("mkdir /tmp/cgi-bin && echo '{page}' >/tmp/cgi-bin/health && chmod +x /tmp/cgi-bin/health");
    let liveness =
        json!({"httpGet": {"port": PORT, "path": "/cgi-bin/health"}, "initialDelaySeconds": 2, "periodSeconds": 2});
    let site = Workload::serving_after("site", &set_up).with_main("livenessProbe", liveness);
    Case::new(vec![site.deployment(2)], vec![parallel(&Workload::task("batch", &work(750_000)), 24)], &["batch"])
}

/// Ten Tomcats poll for a config server, and then all do their work. Their liveness probes run meanwhile.
pub fn config_server() -> Case {
    let sharing = |workload: Workload| workload.with_data("hostPath", json!({"path": SHARED_FOLDER}));
    let script = format!("{}; until [ -e /data/config ]; do sleep 1; done; exec {RUN_TOMCAT}", work(30_000));
    let client = Workload::tomcat("client").killed_after(secs(22)).with_main("command", json!(["sh", "-c", script]));
    let server = Workload::serving_after("config", &format!("sleep 5 && {} && touch /data/config", work(900_000)));
    Case::new(Vec::new(), vec![sharing(client).deployment(10), sharing(server).deployment(1)], &["client", "config"])
}

/// Sixteen pods are Ready by a TCP probe before their work begins, and a liveness probe waits on that work. The pod
/// named `clock` only keeps the run going for 45 s.
pub fn tcp_early() -> Case {
    let script = format!(
        "trap 'exit 0' TERM; httpd -p {PORT} -h /tmp; sleep 1.5; {}; echo ok >/tmp/index.html; sleep 9999 & wait",
        work(900_000)
    );
    let app = Workload::new("app", shell("main", &script))
        .with_main("readinessProbe", probe(PORT, "/"))
        .killed_after(secs(12));
    let app = app.with_main("readinessProbe", json!({"tcpSocket": {"port": PORT}, "periodSeconds": 1}));
    let clock = Workload::serving_after("clock", "{ sleep 45 & wait; }");
    Case { lead: secs(3), ..Case::new(vec![clock.deployment(1)], vec![app.deployment(16)], &["clock", "app"]) }
}
