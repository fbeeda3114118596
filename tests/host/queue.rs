//! What kubectl shows and does during a storm.

use std::{os::unix::fs::symlink, process::Stdio};

use cripace_core::storm::Move;
use cripace_fleet::resources::{PacedNode, PodMoves, QueuedPod};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};

use crate::{
    cluster::Cluster,
    fleet::Agent,
    records::RECORDS,
    support::{
        client::CREATE,
        node::{Node, ONE_SLOT, cripace},
        pod::Pod,
        until, within,
    },
};

impl Cluster {
    /// A node whose agent runs, and has written this `record` so many seconds ago.
    fn report(&self, node: &str, seconds_ago: i64, record: PacedNode) {
        let updated =
            jiff::Timestamp::from_second(jiff::Timestamp::now().as_second() - seconds_ago).unwrap().to_string();
        self.record(&format!("pacednodes/{node}"), PacedNode { node: node.to_owned(), updated, ..record });
        self.agent_pod(node, json!({"running": {}}));
    }
}

fn active(waiting: usize) -> PacedNode {
    let [state, mode, version] = ["active", "enforce", "0.2.0"].map(str::to_owned);
    PacedNode { state, mode, version, waiting, ..PacedNode::default() }
}

fn with_queue(pods: usize) -> PacedNode {
    let pod = |place: usize| QueuedPod {
        pod: format!("shop/cart-6d4b75cb6d-{:05x}", place.wrapping_mul(2_654_435_761) % (1 << 20)),
        state: "waiting".to_owned(),
        seconds: 20,
        limit: Some("slots".to_owned()),
        place: Some(place),
        estimate_seconds: Some(7 * place as u32),
    };
    PacedNode { queue: PacedNode::pack_queue((1..=pods).map(pod).collect()).unwrap(), ..active(pods) }
}

#[tokio::test]
async fn a_daemons_queue_and_its_pause_reach_kubectl() {
    let (cluster, (daemon, kubelet)) = (Cluster::with_chart().await, Node::start(ONE_SLOT).await);
    let mut agent = Agent::new(&cluster, "a").await;
    symlink(format!("{}.ctl", daemon.listen), agent.machine.path("/fake/daemon.ctl")).unwrap();
    agent.start("--records --daemon-socket /fake/daemon").await;
    cluster.agent_pod("a", json!({"running": {}}));
    until("the record", async || cluster.plugin("queue").await.ok()).await;
    let mut watch = cripace(&["fleet", "queue", "-w", "--json", "--kubeconfig"]);
    let mut watch = watch.arg(cluster.kubeconfig()).stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(watch.stdout.take().unwrap()).lines();
    assert_eq!(within("a line", lines.next_line()).await.unwrap().unwrap(), r#"{"pods":[],"warnings":[]}"#);

    kubelet.occupy_slot().await;
    let _held = [Pod::new("cart"), Pod::named("mail", "smtp")].map(|pod| kubelet.call(CREATE, pod.create("app")));
    while !within("the queue", lines.next_line()).await.unwrap().unwrap().contains(r#""place":2"#) {}
    let text = cluster.plugin("queue --node a -n mail").await.unwrap();
    let row = Vec::from_iter(text.lines().nth(1).unwrap().split_whitespace());
    assert_eq!((text.lines().count(), &row[..3], row[4]), (2, &["a", "mail/smtp", "waiting"][..], "slots"), "{text}");
    assert!(cluster.plugin("status").await.unwrap().contains("Waiting: 2 pods on 1 node."));
    cluster.patch("/api/v1/namespaces/mail/pods/smtp", &json!({"spec": {"nodeName": "a", "containers": []}}));
    assert!(cluster.plugin("explain mail/smtp").await.unwrap().contains("in the queue of a, and has waited"));

    daemon.ask(&["pause"]).await;
    until("the pause", async || cluster.plugin("status").await.ok().filter(|it| it.contains("(1 paused)"))).await;
}

#[tokio::test]
async fn a_whole_queue_is_shown_as_of_now_and_one_that_is_not_known_is_named() {
    let cluster = Cluster::start().await;
    cluster.report("full", 3, with_queue(500));
    cluster.report("old", 0, active(4));
    cluster.report("stopped", 60, with_queue(2));
    let queue: Value = cluster.plugin("queue --json").await.unwrap().parse().unwrap();
    let (pods, last) = (queue["pods"].as_array().unwrap(), &queue["pods"][499]);
    assert_eq!((pods.len(), &last["place"]), (500, &json!(500)));
    let [seconds, estimate] = ["seconds", "estimate_seconds"].map(|it| last[it].as_u64().unwrap());
    assert!(seconds >= 23 && seconds + estimate == 20 + 3500, "{last}");
    let expected = [
        "old has 4 waiting pods that its record does not name.",
        "The queue of stopped is not known, since its agent has stopped reporting.",
    ];
    assert_eq!(queue["warnings"], json!(expected));
    assert!(cluster.plugin("queue --node none").await.unwrap_err().contains("no node with a record fits"));
}

#[tokio::test]
async fn of_400_nodes_the_status_shows_those_that_need_attention_and_sums_up_the_rest() {
    let cluster = Cluster::start().await;
    (0..397).for_each(|number| cluster.report(&format!("node-{number}"), 0, active(0)));
    cluster.report("x-paused", 0, PacedNode { mode: "paused".to_owned(), ..active(0) });
    cluster.report("y-queue", 0, PacedNode { version: "0.1.0".to_owned(), ..active(9) });
    cluster.report("z-broken", 0, PacedNode { state: "bypassed".to_owned(), ..active(0) });
    let text = cluster.plugin("status").await.unwrap();
    let nodes = text.lines().skip(1).map_while(|line| line.split_whitespace().next());
    assert_eq!(Vec::from_iter(nodes), ["z-broken", "y-queue", "x-paused"]);
    let sums = ["Not shown: 397 nodes that need none.", "Versions: 0.1.0 on 1 node, 0.2.0 on 399 nodes."];
    assert!(sums.iter().all(|it| text.contains(it)), "{text}");
    assert_eq!(cluster.plugin("status --all").await.unwrap().matches("node-").count(), 397);
}

#[tokio::test]
async fn a_release_needs_no_right_to_read_pods_and_leaves_no_annotation_whether_or_not_it_is_answered() {
    let cluster = Cluster::start().await;
    let annotations = || cluster.get("/api/v1/nodes/a")["metadata"]["annotations"].as_object().unwrap().clone();
    cluster.annotate("a", json!({}));
    assert!(cluster.plugin("release gone").await.unwrap_err().contains("there is no pod shop/gone"));
    cluster.forbid("GET /api/v1/namespaces/shop/pods");
    assert!(cluster.plugin("release cart").await.unwrap_err().contains("give its --node"));
    assert!(
        cluster.plugin("release cart --node a --timeout 1s").await.unwrap_err().contains("no daemon on a has answered")
    );
    assert!(annotations().is_empty());

    let record = with_queue(1);
    let pod = record.queue().unwrap().remove(0).pod;
    cluster.report("a", 0, record);
    let daemon = async {
        let (key, value) = until("the request", async || annotations().into_iter().next()).await;
        assert_eq!(value, pod);
        cluster.annotate("a", json!({key: "released"}));
    };
    let line = format!("release {pod}");
    assert_eq!(tokio::join!(cluster.plugin(&line), daemon).0.unwrap().trim(), format!("Released {pod} on a."));
    assert!(annotations().is_empty());
}

#[tokio::test]
async fn a_pod_that_was_moved_is_explained_from_the_record_or_from_its_owners_event() {
    let cluster = Cluster::start().await;
    let moved =
        |pod: &str| Move { at: 1000, pod: pod.to_owned(), node: "a".to_owned(), wait_seconds: 90, ..Move::default() };
    cluster.patch(&format!("{RECORDS}/podmoves/0"), &json!({"spec": PodMoves::new(vec![moved("shop/cart")]).unwrap()}));
    let event = json!({"involvedObject": {}, "reason": "QueuedPodMoved", "message": moved("shop/mail").sentence()});
    cluster.patch("/api/v1/namespaces/shop/events/one", &event);
    for pod in ["cart", "mail"] {
        let text = cluster.plugin(&format!("explain {pod}")).await.unwrap();
        assert!(text.contains("cripace moved this pod") && text.contains("about 1m30s more on a"), "{text}");
    }
}

#[tokio::test]
async fn an_outage_is_recorded_through_a_change_of_leader() {
    let cluster = Cluster::without_controller().await;
    let set = |status: &str| {
        let ready =
            json!({"type": "Ready", "status": status, "lastTransitionTime": format!("{:.0}", jiff::Timestamp::now())});
        let pod = json!({"spec": {"containers": [{"name": "app"}]}, "status": {"conditions": [ready]}});
        cluster.patch("/api/v1/namespaces/shop/pods/cart", &pod);
    };
    let log = || {
        let record = cluster.get(&format!("{RECORDS}/workloadoutages/0"))["spec"].take();
        serde_json::from_value::<cripace_fleet::resources::WorkloadOutages>(record).ok()?.log().ok()
    };
    set("True");
    let first = cluster.controller("first", "--records");
    assert_eq!(until("the record", async || log()).await.outages, []);
    set("False");
    let open = until("the outage", async || log()?.outages.pop()).await;
    drop(first);
    set("True");
    let _second = cluster.controller("second", "--records");
    let log = until("its end", async || log().filter(|it| it.outages[0].until.is_some())).await;
    assert_eq!((log.outages.len(), &*log.outages[0].workload, log.outages[0].from), (1, "shop/cart", open.from));
    assert!(log.watched.len() >= 2 && log.watched[0].1 < Some(log.watched[1].0), "{log:?}");
}
