//! What the chart's accounts can write, tried with their own tokens on the lab's API server.

use anyhow::{Context, Result, bail, ensure};
use http::{Method, Request, header::CONTENT_TYPE};
use kube::{
    Client, Config,
    config::{KubeConfigOptions, Kubeconfig},
};
use serde_json::{Value, json};
use tokio::runtime::{Builder, Runtime};

use crate::{
    driver::{
        node::{self, kubectl},
        workload::Workload,
    },
    support::{
        chart, eventually, note, packages,
        worker::{Layout, Worker},
    },
};

const WITH_TAINT: &str = "startupTaint.key=cripace/starting";
const PODS: &str = "/api/v1/namespaces/cripace/pods";
const MAP: &str = "/api/v1/namespaces/cripace/configmaps/cripace";
const EVENTS: &str = "/api/v1/namespaces/default/events";
const LEASES: &str = "/apis/coordination.k8s.io/v1/namespaces/cripace/leases";

const UNBOUND: &str = "denied request: the token must be bound to a pod on a node";
const OWN_POD: &str = "denied request: an agent may write only its own pod";
const ONE_LABEL: &str = "denied request: an agent may change only the label cripace/state and the annotation";
const OWN_NODE: &str = "denied request: an agent may write only its own Node";
const ONE_TAINT: &str = "denied request: an agent may only take the start-up taint off";
const OWN_EVENTS: &str = "denied request: an agent may write events only about its own Node";
const OWN_RECORDS: &str = "denied request: an agent may write only its own node's records";
const BARE_RECORDS: &str = "denied request: an agent may add nothing to a record's metadata";
const ONLY_ABSENT: &str = "denied request: the removal may only set state to absent";

struct Write(Method, String, Value);

/// A JSON patch if `body` is a list, and otherwise a merge patch.
fn patch(path: &str, body: Value) -> Write {
    Write(Method::PATCH, path.to_owned(), body)
}

fn create(path: &str, body: Value) -> Write {
    Write(Method::POST, path.to_owned(), body)
}

fn delete(path: &str) -> Write {
    Write(Method::DELETE, path.to_owned(), json!({}))
}

fn metadata(path: &str, fields: Value) -> Write {
    patch(path, json!({"metadata": fields}))
}

fn set_state(pod: &str) -> Write {
    metadata(pod, json!({"labels": {"cripace/state": "waiting"}}))
}

fn edit(path: &str, operation: &str, field: &str, value: Value) -> Write {
    patch(path, json!([{"op": operation, "path": field, "value": value}]))
}

fn remove_taint(index: usize) -> Write {
    edit("/api/v1/nodes/two", "remove", &format!("/spec/taints/{index}"), Value::Null)
}

fn event(path: &str, about: Value) -> Write {
    create(path, json!({"metadata": {"generateName": "test-"}, "involvedObject": about}))
}

/// kubectl would read an object before it patches it, which these accounts may not.
struct Caller {
    client: Client,
    runtime: Runtime,
}

impl Caller {
    /// With a token as the kubelet gives it to `pod`, or with one that is bound to nothing.
    fn new(account: &str, pod: Option<&str>) -> Result<Self> {
        ensure!(node::is_here(), "this test needs the lab: use tests/lab/run install");
        let mut request = vec!["create", "token", account];
        request.extend(pod.iter().flat_map(|pod| ["--bound-object-kind=Pod", "--bound-object-name", pod]));
        let token = chart::in_namespace(&request)?;
        let runtime = Builder::new_current_thread().enable_all().build()?;
        let client = runtime.block_on(async {
            let mut config = Config::from_custom_kubeconfig(Kubeconfig::read()?, &KubeConfigOptions::default()).await?;
            (config.auth_info.token, config.proxy_url) = (Some(token.trim().into()), None);
            anyhow::Ok(Client::try_from(config)?)
        })?;
        Ok(Self { client, runtime })
    }

    /// Why the write was forbidden, if it was. Any other failure is an error, so a malformed write proves nothing.
    fn refusal(&self, Write(method, path, body): &Write) -> Result<Option<String>> {
        let kind = match *method {
            Method::PATCH if body.is_array() => "application/json-patch+json",
            Method::PATCH => "application/merge-patch+json",
            _ => "application/json",
        };
        let request = Request::builder().method(method).uri(path).header(CONTENT_TYPE, kind);
        match self.runtime.block_on(self.client.request_text(request.body(body.to_string().into_bytes())?)) {
            Ok(_) => Ok(None),
            Err(kube::Error::Api(status)) if status.code == 403 => Ok(Some(status.message)),
            Err(error) => Err(error).with_context(|| format!("{method} {path} {body}")),
        }
    }

    fn may(&self, write: Write) -> Result<()> {
        let Some(why) = self.refusal(&write)? else { return Ok(()) };
        bail!("{} {} {} was refused: {why}", write.0, write.1, write.2)
    }

    fn may_not(&self, why: &str, writes: impl IntoIterator<Item = Write>) -> Result<()> {
        let mut count = 0;
        for write in writes {
            let (said, Write(method, path, body)) = (self.refusal(&write)?, write);
            ensure!(said.as_ref().is_some_and(|it| it.contains(why)), "{method} {path} {body}: {said:?}, not {why:?}");
            count += 1;
        }
        note(&format!("{count} refused with {why:?}"));
        Ok(())
    }

    /// `refused` is the verb and the resource, as RBAC names them.
    fn has_no_role_to(&self, refused: (&str, &str), write: Write) -> Result<()> {
        self.may_not(&format!("cannot {} resource \"{}\"", refused.0, refused.1), [write])
    }
}

/// Node two has a pod of the DaemonSet and no kubelet, so no agent races the test for its label or its taint.
fn agent_of_a_second_node() -> Result<String> {
    let taints = ["cripace/starting", "other"].map(|key| json!({"key": key, "effect": "NoSchedule"}));
    chart::add_bare_node("two", json!({"pool": "b"}), json!(taints))?;
    eventually("an agent's pod on two", || Ok(chart::nodes_with_agents()? == ["one", "two"]))?;
    chart::agent_pod(&Worker { name: "two" })
}

fn taints(node: &str) -> Result<String> {
    kubectl(&["get", "node", node, "--output=jsonpath={.spec.taints[*].key}"])
}

#[test]
#[ignore = "needs the lab: tests/lab/run install"]
fn an_agents_token_writes_only_what_is_its_own() -> Result<()> {
    let worker = Worker::joined("one", Layout::InstanceConfig)?;
    worker.load_cripace(&packages::binary(), "1")?;
    kubectl(&["taint", "node", "one", "cripace/starting:NoSchedule", "other=kept:PreferNoSchedule"])?;
    chart::install(&[WITH_TAINT])?;
    chart::wait_for_state(&worker, "active")?;
    eventually("only the other taint", || Ok(taints("one")? == "other"))?;
    eventually("the agent's event", || Ok(kubectl(&["get", "events"])?.contains("CripaceActive")))?;

    let name = agent_of_a_second_node()?;
    let (own, other) = (format!("{PODS}/{name}"), format!("{PODS}/{}", chart::agent_pod(&worker)?));
    let agent = Caller::new("cripace", Some(&name))?;
    let about_two = || event(EVENTS, json!({"kind": "Node", "name": "two"}));
    Caller::new("cripace", None)?.may_not(UNBOUND, [set_state(&own), remove_taint(0), about_two()])?;

    ensure_one_label(&agent, &own, &other)?;
    ensure_one_taint(&agent)?;
    agent.may(about_two())?;
    agent.may_not(
        OWN_EVENTS,
        [
            event(EVENTS, json!({"kind": "Node", "name": "one"})),
            event(EVENTS, json!({"kind": "Pod", "name": "two", "namespace": "default"})),
            event(
                "/api/v1/namespaces/kube-system/events",
                json!({"kind": "Node", "name": "two", "namespace": "kube-system"}),
            ),
        ],
    )?;
    ensure_no_say_in_the_rollout(&agent, &own)?;
    ensure_own_records(&agent)?;
    agent.has_no_role_to(("patch", "configmaps"), patch(MAP, json!({"data": {"state": "absent"}})))?;
    let daemon_set = "/apis/apps/v1/namespaces/cripace/daemonsets/cripace";
    agent.has_no_role_to(("patch", "daemonsets"), metadata(daemon_set, json!({"labels": {"a": "b"}})))?;
    let binding = "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicybindings/cripace-pods";
    agent.has_no_role_to(("delete", "validatingadmissionpolicybindings"), delete(binding))?;

    ensure_the_controller_is_held()?;
    ensure_the_removal_only_removes()?;
    ensure_namesakes_are_not_held(&own)
}

fn ensure_one_label(agent: &Caller, own: &str, other: &str) -> Result<()> {
    agent.may(set_state(own))?;
    agent.may(metadata(own, json!({"labels": {"cripace/state": "active"}})))?;
    let image = |pod| edit(pod, "replace", "/spec/containers/0/image", json!("lab.local/cripace:2"));
    agent.may_not(OWN_POD, [set_state(other), image(other)])?;
    agent.may_not(
        ONE_LABEL,
        [
            image(own),
            metadata(own, json!({"labels": {"new": "label"}})),
            metadata(own, json!({"labels": {"cripace/state": "paused", "app.kubernetes.io/name": "other"}})),
            metadata(own, json!({"labels": {"app.kubernetes.io/component": null}})),
            metadata(own, json!({"labels": null})),
            metadata(own, json!({"annotations": {"new": "annotation"}})),
            metadata(own, json!({"finalizers": ["example.com/stay"]})),
            metadata(own, json!({"ownerReferences": null})),
            metadata(own, json!({"generateName": "other-"})),
            edit(own, "add", "/spec/tolerations/-", json!({"key": "new", "operator": "Exists"})),
            patch(own, json!({"spec": {"activeDeadlineSeconds": 1}})),
        ],
    )?;
    for part in ["status", "ephemeralcontainers", "resize"] {
        agent.has_no_role_to(("patch", &format!("pods/{part}")), patch(&format!("{own}/{part}"), json!({})))?;
    }
    agent.has_no_role_to(("create", "pods"), create(PODS, json!({})))?;
    agent.has_no_role_to(("delete", "pods"), delete(own))?;
    agent.has_no_role_to(("patch", "pods"), set_state(&own.replace("/cripace/", "/default/")))
}

/// Node two's first taint is the start-up taint. Controllers add theirs at the end.
fn ensure_one_taint(agent: &Caller) -> Result<()> {
    let own = "/api/v1/nodes/two";
    let add = |key| edit(own, "add", "/spec/taints/-", json!({"key": key, "effect": "NoExecute"}));
    // Each of these comes with the one change that is allowed, so that only the rest can be what is refused.
    let beside_removal = |Write(.., change)| patch(own, json!([change[0], remove_taint(0).2[0]]));
    let owner = json!([{"apiVersion": "v1", "kind": "Namespace", "name": "gone", "uid": "gone"}]);
    let changes = [
        remove_taint(1),
        add("new"),
        add("cripace/starting"),
        edit(own, "replace", "/spec/taints/1/effect", json!("PreferNoSchedule")),
        edit(own, "add", "/spec/unschedulable", json!(true)),
        edit(own, "add", "/spec/providerID", json!("other://two")),
        edit(own, "replace", "/metadata/labels/pool", json!("a")),
        edit(own, "remove", "/metadata/labels/pool", Value::Null),
        edit(own, "add", "/metadata/annotations", json!({"new": "annotation"})),
        edit(own, "add", "/metadata/finalizers", json!(["example.com/stay"])),
        edit(own, "add", "/metadata/ownerReferences", owner),
    ];
    agent.may_not(ONE_TAINT, changes.map(beside_removal))?;
    agent.may_not(
        ONE_TAINT,
        [
            remove_taint(1),
            edit(own, "replace", "/spec/taints/0/effect", json!("NoExecute")),
            patch(own, json!({"spec": {"taints": null}})),
        ],
    )?;
    agent.may_not(OWN_NODE, [patch("/api/v1/nodes/one", json!({"spec": {"taints": null}}))])?;
    agent.has_no_role_to(("patch", "nodes/status"), patch(&format!("{own}/status"), json!({})))?;
    agent.has_no_role_to(("delete", "nodes"), delete(own))?;

    agent.may(remove_taint(0))?;
    let left = taints("two")?;
    ensure!(left.starts_with("other") && !left.contains("cripace"), "two's taints are {left}");
    agent.may_not(ONE_TAINT, [add("cripace/starting")])
}

fn ensure_no_say_in_the_rollout(agent: &Caller, own: &str) -> Result<()> {
    let (lease, name) = (format!("{LEASES}/cripace-rollout"), json!({"metadata": {"name": "cripace-rollout"}}));
    agent.may(metadata(own, json!({"annotations": {"cripace/request": "{}"}})))?;
    agent.may_not(ONE_LABEL, [metadata(own, json!({"annotations": {"cripace/request": "x".repeat(5000)}}))])?;
    agent.may_not(ONE_TAINT, [metadata("/api/v1/nodes/two", json!({"annotations": {"cripace/turn": "{}"}}))])?;
    agent.has_no_role_to(("update", "leases"), Write(Method::PUT, lease.clone(), name.clone()))?;
    agent.has_no_role_to(("create", "leases"), create(LEASES, name))?;
    agent.has_no_role_to(("delete", "leases"), delete(&lease))?;
    agent.has_no_role_to(("list", "pods"), Write(Method::GET, PODS.to_owned(), json!({})))?;
    agent.has_no_role_to(("create", "fleetweights"), create("/apis/fleet.cripace/v1/fleetweights", json!({})))
}

/// Node two has no kubelet, so a pod that is bound to it stays Pending.
fn ensure_the_controller_is_held() -> Result<()> {
    let overrides = r#"--overrides={"spec": {"serviceAccountName": "cripace-controller", "nodeName": "two"}}"#;
    chart::in_namespace(&["run", "stand-in", "--image=lab.local/cripace:1", overrides])?;
    let (controller, node) = (Caller::new("cripace-controller", Some("stand-in"))?, "/api/v1/nodes/two");
    let taint = |key, effect| edit(node, "add", "/spec/taints/-", json!({"key": key, "effect": effect}));
    controller.may(metadata(node, json!({"annotations": {"cripace/turn": "{}"}})))?;
    controller.may(taint("cripace/long-queue", "PreferNoSchedule"))?;
    let paused = metadata(node, json!({"annotations": {"cripace/paused": "true"}}));
    let changes = [
        taint("cripace/long-queue", "NoExecute"),
        remove_taint(0),
        paused,
        metadata(node, json!({"labels": {"a": "b"}})),
    ];
    controller.may_not("the controller may change only", changes)?;

    let on = |name, node| {
        Workload::light(name).with("nodeName", json!(node)).with("tolerations", json!([{"operator": "Exists"}]))
    };
    node::create(&[on("queued", "two").deployment(1), on("running", "one").deployment(1), on("bare", "two").pod()])?;
    kubectl(&["rollout", "status", "deployment/running", "--timeout=1m"])?;
    let pod_of = |app: &str| {
        let name =
            kubectl(&["get", "pods", &format!("--selector=app={app}"), "--output=jsonpath={.items[0].metadata.name}"])?;
        anyhow::Ok(delete(&format!("/api/v1/namespaces/default/pods/{name}")))
    };
    controller.has_no_role_to(("delete", "pods"), pod_of("queued")?)?;
    chart::upgrade(&[WITH_TAINT, "spread.enabled=true", "drain.enabled=true"])?;
    eventually("the right to delete", || controller.may(pod_of("queued")?).map(|()| true))?;
    ensure_only_its_webhook(&controller)?;
    controller.may_not(
        "only a Pending pod of a ReplicaSet",
        [pod_of("running")?, delete("/api/v1/namespaces/default/pods/bare")],
    )
}

fn ensure_only_its_webhook(controller: &Caller) -> Result<()> {
    let (own, agent) = (format!("{PODS}/stand-in"), format!("{PODS}/{}", chart::agent_pod(&Worker { name: "two" })?));
    let label = |pod: &str, key: &str| metadata(pod, json!({"labels": {key: "false"}}));
    eventually("the right to label", || controller.may(label(&own, "cripace/leader")).map(|()| true))?;
    let image = edit(&own, "replace", "/spec/containers/0/image", json!("other"));
    controller.may_not("only the label cripace/leader", [label(&own, "a"), label(&agent, "cripace/leader"), image])?;

    let webhook = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/cripace";
    let set = |field: &str, value| edit(webhook, "add", &format!("/webhooks/0/{field}"), value);
    controller.may(set("clientConfig/caBundle", json!("QUJD")))?;
    let changes = [
        set("clientConfig/service/name", json!("other")),
        set("clientConfig", json!({"url": "https://127.0.0.1"})),
        set("rules/0/resources", json!(["secrets"])),
        set("failurePolicy", json!("Fail")),
        set("matchConditions", json!([{"name": "none", "expression": "false"}])),
        edit(webhook, "remove", "/webhooks/0", Value::Null),
        metadata(webhook, json!({"labels": {"a": "b"}})),
    ];
    controller.may_not("only the certificate of its webhook", changes)
}

fn ensure_own_records(agent: &Caller) -> Result<()> {
    let path = |kind: &str| format!("/apis/fleet.cripace/v1/{}s", kind.trim_end_matches('s').to_lowercase());
    let record = |kind, name: &str, node: &str| {
        let spec = if kind == "NodeWeights" { json!({}) } else { json!({"node": node}) };
        create(
            &path(kind),
            json!({"apiVersion": "fleet.cripace/v1", "kind": kind, "metadata": {"name": name}, "spec": spec}),
        )
    };
    eventually("one's record", || kubectl(&["get", "pacednode", "one"]).map(|_| true))?;
    agent.may_not(
        OWN_RECORDS,
        [
            patch(&format!("{}/one", path("PacedNode")), json!({"spec": {"state": "down"}})),
            record("PacedNode", "two", "one"),
            record("NodeWeights", "three", ""),
            record("Storm", "one.7", "one"),
            record("Storm", "two.0", "one"),
            record("Storm", "two.8", "two"),
        ],
    )?;
    for (kind, name) in [("PacedNode", "two"), ("NodeWeights", "two"), ("Storm", "two.7")] {
        agent.may(record(kind, name, "two"))?;
        let own = format!("{}/{name}", path(kind));
        let changes = [
            json!({"labels": {"a": "b"}}),
            json!({"annotations": {"a": "b"}}),
            json!({"finalizers": ["example.com/stay"]}),
            json!({"ownerReferences": [{"apiVersion": "v1", "kind": "Node", "name": "one", "uid": "one"}]}),
        ];
        agent.may_not(BARE_RECORDS, changes.map(|change| metadata(&own, change)))?;
        agent.may_not("cannot delete", [delete(&own)])?;
    }
    Ok(())
}

fn ensure_the_removal_only_removes() -> Result<()> {
    let overrides = r#"--overrides={"spec": {"serviceAccountName": "cripace-uninstall", "nodeName": "two"}}"#;
    chart::in_namespace(&["run", "removal", "--image=lab.local/cripace:1", overrides])?;
    let removal = Caller::new("cripace-uninstall", Some("removal"))?;
    let absent = || patch(MAP, json!({"data": {"state": "absent"}}));
    Caller::new("cripace-uninstall", None)?.may_not(UNBOUND, [absent()])?;
    let changes = [
        json!({"data": {"state": "other"}}),
        json!({"data": {"state": "absent", "paused": "true"}}),
        json!({"data": {"state": "absent", "settings.yaml": null}}),
        json!({"data": {"state": "absent"}, "immutable": true}),
    ];
    removal.may_not(ONLY_ABSENT, changes.map(|change| patch(MAP, change)))?;
    removal.has_no_role_to(("patch", "pods"), set_state(&format!("{PODS}/removal")))?;
    removal.may(absent())
}

/// Accounts whose names are near the agents' may do what their roles say.
fn ensure_namesakes_are_not_held(pod: &str) -> Result<()> {
    for (namespace, name) in [("default", "cripace"), ("cripace", "cripace-other")] {
        let (account, role) = (format!("{namespace}:{name}"), "--clusterrole=cluster-admin");
        kubectl(&["create", "clusterrolebinding", &account, role, "--serviceaccount", &account])?;
        let user = format!("--as=system:serviceaccount:{account}");
        let label = format!("{name}=yes");
        eventually("another account's writes", || {
            kubectl(&[&user, "label", "--overwrite", "node", "one", &label])?;
            chart::in_namespace(&[&user, "label", "--overwrite", "pod", &pod[PODS.len() + 1..], &label]).map(|_| true)
        })?;
    }
    Ok(())
}

#[test]
#[ignore = "needs the lab: tests/lab/run install"]
fn an_upgrade_that_reuses_the_first_releases_values_narrows_its_rights() -> Result<()> {
    let worker = Worker::joined("one", Layout::InstanceConfig)?;
    worker.load_cripace(&packages::binary(), "1")?;
    let before = worker.files()?;
    chart::install_released(chart::FIRST_RELEASE, &["config.pacing.max_starting=3"])?;
    let annotate = |pod: &str| metadata(&format!("{PODS}/{pod}"), json!({"annotations": {"new": "annotation"}}));
    let pod = chart::agent_pod(&worker)?;
    Caller::new("cripace", Some(&pod))?.may(annotate(&pod))?;

    chart::upgrade_reusing_values(&[])?;
    eventually("a new agent", || Ok(chart::agent_pod(&worker)? != pod))?;
    chart::wait_for_state(&worker, "active")?;
    worker.wait_for_status("max_starting", 3)?;
    let pod = chart::agent_pod(&worker)?;
    let agent = Caller::new("cripace", Some(&pod))?;
    agent.may_not(ONE_LABEL, [annotate(&pod)])?;
    agent.has_no_role_to(("patch", "nodes"), patch("/api/v1/nodes/one", json!({})))?;

    chart::uninstall()?;
    worker.ensure_restored(&before)?;
    let kinds = "validatingadmissionpolicies,validatingadmissionpolicybindings,customresourcedefinitions";
    let left = kubectl(&["get", kinds, "--output=name"])?;
    ensure!(!left.contains("cripace"), "these are left:\n{left}");
    Ok(())
}
