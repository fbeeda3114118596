//! The controller's webhook, asked as the API server asks it.

use std::{fs, time::Duration};

use futures_util::future::join_all;
use http::Request;
use k8s_openapi::ByteString;
use kube::{Client, Config, config::Kubeconfig};
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use serde_json::{Value, json};
use tokio::process::Child;

use crate::{
    cluster::Cluster,
    fleet::labels,
    support::{
        node::{cripace, output},
        until,
    },
};

const WEBHOOK: &str = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/cripace";
const DRAINS: &str = "/apis/fleet.cripace/v1/helddrains";
const FLAGS: &str = "--records --share-weights --drain-port 0 --drain-taint node.kubernetes.io/unschedulable";
/// That is more than are kept open on one node.
const PODS: usize = 12;

fn ready() -> Value {
    json!({"conditions": [{"type": "Ready", "status": "True"}], "allocatable": {"cpu": "2", "pods": "110"}})
}

fn controller_pod(name: &str) -> String {
    format!("/api/v1/namespaces/cripace/pods/{name}")
}

impl Cluster {
    /// The cordoned node `old` has the pods `shop/0` and so on. The node `new` is full with a start.
    async fn in_a_drain() -> Self {
        let cluster = Self::without_controller().await;
        cluster.patch(WEBHOOK, &json!({"webhooks": [{"name": "drain", "clientConfig": {}}]}));
        cluster.patch("/api/v1/nodes/old", &json!({"spec": {"unschedulable": true}, "status": ready()}));
        cluster.patch("/api/v1/nodes/new", &json!({"status": ready()}));
        let owner =
            json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "cart", "uid": "", "controller": true});
        let metadata =
            json!({"ownerReferences": [owner], "creationTimestamp": format!("{:.0}", jiff::Timestamp::now())});
        for (pod, node) in (0..PODS).map(|it| (it, "old")).chain([(PODS, "new")]) {
            let spec = json!({"nodeName": node, "containers": [{"name": "app", "readinessProbe": {}}]});
            let status = if node == "old" { ready() } else { json!({}) };
            let object = json!({"metadata": metadata, "spec": spec, "status": status});
            cluster.patch(&format!("/api/v1/namespaces/shop/pods/{pod}"), &object);
        }
        cluster
    }

    fn start_controller(&self, name: &str, node: &str) -> Child {
        let (metadata, spec) = (json!({"labels": labels("controller")}), json!({"nodeName": node, "containers": []}));
        self.patch(&controller_pod(name), &json!({"metadata": metadata, "spec": spec, "status": ready()}));
        self.controller(name, FLAGS)
    }

    fn is_labelled(&self, name: &str) -> bool {
        self.get(&controller_pod(name))["metadata"]["labels"]["cripace/leader"] == "true"
    }

    /// A client for the controller of that `name`, once it has the label. It trusts what the API server would.
    async fn webhook(&self, name: &str) -> Client {
        until("the label", async || self.is_labelled(name).then_some(())).await;
        let log = fs::read_to_string(self.folder.path().join(name)).unwrap();
        let port = log.split_once("port=").unwrap().1.lines().next().unwrap();
        let server = json!({
            "server": format!("https://127.0.0.1:{port}"), "tls-server-name": "cripace-evictions.cripace.svc",
            "certificate-authority-data": self.get(WEBHOOK)["webhooks"][0]["clientConfig"]["caBundle"],
        });
        let context = json!({"name": "it", "context": {"cluster": "it"}});
        let file =
            json!({"clusters": [{"name": "it", "cluster": server}], "contexts": [context], "current-context": "it"});
        let file = Kubeconfig::from_yaml(&file.to_string()).unwrap();
        let mut config = Config::from_custom_kubeconfig(file, &Default::default()).await.unwrap();
        config.proxy_url = None;
        Client::try_from(config).unwrap()
    }

    fn open_requests_are_recorded(&self) -> Option<()> {
        self.history(DRAINS).last().is_some_and(|it| it["spec"]["waiting"] == PODS).then_some(())
    }
}

async fn post(webhook: &Client, body: String) -> kube::Result<Value> {
    webhook.request(Request::post("/").body(body.into_bytes()).unwrap()).await
}

async fn evict(webhook: &Client, pod: usize, options: Value) -> Value {
    let kind = json!({"group": "policy", "version": "v1", "kind": "Eviction"});
    let request = json!({
        "uid": "it", "kind": kind, "resource": {"group": "", "version": "v1", "resource": "pods"}, "operation": "CREATE",
        "namespace": "shop", "name": pod.to_string(), "userInfo": {"username": "admin"},
        "object": {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {}, "deleteOptions": options},
    });
    let review = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request});
    post(webhook, review.to_string()).await.unwrap()["response"].take()
}

#[tokio::test]
async fn a_held_eviction_is_answered_when_a_taint_has_made_room_elsewhere_and_a_dry_run_is_not_held() {
    let cluster = Cluster::in_a_drain().await;
    // When the node `idle` joins, the scheduler will still prefer `new`, which has fewer pods.
    let pod = json!({"spec": {"nodeName": "idle", "containers": []}, "status": ready()});
    (0..3).for_each(|number| cluster.patch(&format!("/api/v1/namespaces/mail/pods/{number}"), &pod));
    let _controller = cluster.start_controller("first", "new");
    let webhook = cluster.webhook("first").await;
    assert_eq!(evict(&webhook, 0, json!({"dryRun": ["All"]})).await["allowed"], true);
    for bad in ["{}".to_owned(), " ".repeat(100_000)] {
        assert!(post(&webhook, bad).await.is_err());
    }
    let make_room = async {
        until("the record", async || cluster.history(DRAINS).pop()).await;
        let status = output(cripace(&["fleet", "status", "--kubeconfig"]).arg(cluster.kubeconfig())).await.unwrap();
        assert!(status.contains("and has 1 eviction waiting. The replacement would probably go to new"), "{status}");
        assert!(cluster.controller_page("first", "/metrics").await.contains("_held_evictions 1\n"));
        cluster.patch("/api/v1/nodes/idle", &json!({"status": ready()}));
        let taint = async || cluster.get("/api/v1/nodes/new")["spec"]["taints"][0]["key"].as_str().map(str::to_owned);
        assert_eq!(until("the taint", taint).await, "cripace/long-queue");
    };
    assert_eq!(tokio::join!(evict(&webhook, 0, json!({})), make_room).0["allowed"], true);
    let report = async || {
        let mut command = cripace(&["fleet", "report", "--out=-", "--kubeconfig"]);
        output(command.arg(cluster.kubeconfig())).await.ok().filter(|it| !it.contains("it still held"))
    };
    assert!(until("the report", report).await.contains("1 pod on old kept serving for up to"));
}

#[tokio::test]
async fn a_leader_on_the_drained_node_hands_over_its_clock_and_refuses_what_is_open_when_it_stops() {
    let cluster = Cluster::in_a_drain().await;
    let first = cluster.start_controller("first", "old");
    let webhook = cluster.webhook("first").await;
    let hand_over = async {
        until("the record", async || cluster.open_requests_are_recorded()).await;
        // A new clock would then show in the record's name.
        tokio::time::sleep(Duration::from_secs(1)).await;
        let second = cluster.start_controller("second", "new");
        until("the handover", async || (!cluster.is_labelled("first")).then_some(())).await;
        assert!(cluster.is_labelled("second"));
        kill(Pid::from_raw(first.id().unwrap() as i32), Signal::SIGTERM).unwrap();
        second
    };
    let (answers, _second) = tokio::join!(join_all((0..PODS).map(|pod| evict(&webhook, pod, json!({})))), hand_over);
    for answer in answers {
        assert_eq!([&answer["allowed"], &answer["status"]["code"]], [&json!(false), &json!(429)], "{answer}");
        assert!(answer["status"]["details"]["retryAfterSeconds"].is_null());
    }
    let bundle = cluster.get(WEBHOOK)["webhooks"][0]["clientConfig"]["caBundle"].take();
    let bundle = String::from_utf8(serde_json::from_value::<ByteString>(bundle).unwrap().0).unwrap();
    assert_eq!(bundle.matches("BEGIN CERTIFICATE").count(), 2);

    let (writes, webhook) = (cluster.history(DRAINS).len(), cluster.webhook("second").await);
    tokio::select! {
        answer = evict(&webhook, 0, json!({})) => panic!("{answer}"),
        () = until("a write", async || (cluster.history(DRAINS).len() > writes + 1).then_some(())) => {}
    }
    assert!(cluster.history(DRAINS).windows(2).all(|it| it[0]["metadata"]["name"] == it[1]["metadata"]["name"]));
}

#[tokio::test]
async fn nothing_is_held_while_the_clock_cannot_be_stored() {
    let cluster = Cluster::in_a_drain().await;
    let _controller = cluster.start_controller("first", "new");
    let webhook = cluster.webhook("first").await;
    cluster.forbid(&format!("PATCH {DRAINS}"));
    assert_eq!(evict(&webhook, 0, json!({})).await["allowed"], true);
    assert!(cluster.controller_page("first", "/metrics").await.contains("_leader 0\n"));
}
