//! The chart as other tools render it, and on clusters unlike the lab. Neither Argo CD nor Flux runs here.

use std::{collections::BTreeSet, fs};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::{
    driver::node::{kubectl, kubectl_with_input},
    support::{
        chart, eventually, in_repository, packages,
        worker::{Layout, Worker},
    },
};

/// Argo CD runs `helm template`, where `lookup` finds nothing, and passes on each version and kind that is served.
fn render_as_argo(values: &[&str]) -> Result<Vec<Value>> {
    let mut flags = BTreeSet::from(["--include-crds".to_owned()]);
    for line in kubectl(&["api-resources", "--no-headers"])?.lines() {
        let [.., version, _, kind] = line.split_whitespace().collect::<Vec<_>>()[..] else { continue };
        flags.extend([format!("--api-versions={version}"), format!("--api-versions={version}/{kind}")]);
    }
    chart::render(&flags.iter().map(String::as_str).collect::<Vec<_>>(), values)
}

fn of_kind<'a>(objects: &'a [Value], kind: &str) -> Vec<&'a Value> {
    objects.iter().filter(|object| object["kind"] == kind).collect()
}

fn with_objects(command: &[&str], objects: &[Value]) -> Result<String> {
    let list = json!({"apiVersion": "v1", "kind": "List", "items": objects});
    kubectl_with_input(&[command, &["--filename=-"]].concat(), &list.to_string())
}

#[test]
#[ignore = "needs the lab: tests/lab/run install"]
fn argos_steps_install_with_no_drift_and_restore_the_node() -> Result<()> {
    let worker = Worker::joined("one", Layout::InstanceConfig)?;
    worker.load_cripace(&packages::binary(), "1")?;
    let before = worker.files()?;
    let is_hook = |object: &Value| object["metadata"]["annotations"]["helm.sh/hook"] == "pre-delete";
    let (hooks, synced): (Vec<_>, Vec<_>) = render_as_argo(&[])?.into_iter().partition(is_hook);
    ensure!(of_kind(&hooks, "Job").len() == 1 && of_kind(&synced, "Job").is_empty(), "the hooks are {hooks:?}");
    kubectl(&["create", "namespace", "cripace"])?;
    with_objects(&["apply"], &synced)?;
    chart::wait_for_state(&worker, "active")?;

    // The agent has written its label by now. A difference makes these fail.
    with_objects(&["diff"], &synced)?;
    // Under its own name, kubectl would rewrite its last-applied annotation, and show that.
    with_objects(&["diff", "--server-side", "--field-manager=argocd-controller"], &synced)?;
    eventually("the Lease", || chart::in_namespace(&["get", "lease", "cripace-rollout"]).map(|_| true))?;
    // Argo CD would prune a Lease that had the release's label and no owner.
    let lease: Value = chart::in_namespace(&["get", "lease", "cripace-rollout", "--output=json"])?.parse()?;
    let metadata = &lease["metadata"];
    ensure!(metadata["labels"].is_null() && metadata["ownerReferences"][0]["kind"] == "Deployment", "{lease}");

    // Plain kubectl applies the hooks like any object. Argo CD creates them and waits for them.
    with_objects(&["apply"], &hooks)?;
    chart::in_namespace(&["wait", "job/cripace-uninstall", "--for=condition=Complete", "--timeout=60s"])?;
    ensure!(chart::state(&worker)? == "active", "a Job that kubectl applied has removed cripace");
    with_objects(&["delete"], &hooks)?;
    with_objects(&["create", "--field-manager=argocd-controller"], &hooks)?;
    chart::in_namespace(&["wait", "job/cripace-uninstall", "--for=condition=Complete", "--timeout=150s"])?;
    worker.ensure_restored(&before)?;
    with_objects(&["delete"], &[synced, hooks].concat())?;
    chart::ensure_no_agents()?;
    eventually("no Lease", || Ok(chart::in_namespace(&["get", "leases", "--output=name"])?.is_empty()))
}

#[test]
#[ignore = "needs the lab: tests/lab/run install"]
fn what_is_rendered_follows_the_values_and_the_clusters_apis() -> Result<()> {
    ensure_no_job_for_kubectl()?;
    ensure_openshifts_objects()?;
    for (class, quotas) in [("system-node-critical", 1), ("system-cluster-critical", 1), ("high", 0), ("", 0)] {
        let objects = chart::render(&[], &[&format!("priorityClassName={class}")])?;
        let specs: Vec<_> = of_kind(&objects, "ResourceQuota").iter().map(|quota| quota["spec"].clone()).collect();
        let scope = json!({"scopeName": "PriorityClass", "operator": "In", "values": [class]});
        ensure!(specs == vec![json!({"scopeSelector": {"matchExpressions": [scope]}}); quotas], "{class}: {specs:?}");
    }
    Ok(())
}

fn ensure_no_job_for_kubectl() -> Result<()> {
    let has_job = |objects: Vec<Value>| !of_kind(&objects, "Job").is_empty();
    ensure!(!has_job(chart::render(&[], &[])?), "a bare template has the Job");
    let manifest = serde_saphyr::from_multiple(&fs::read_to_string(in_repository("deploy/cripace.yaml"))?)?;
    ensure!(!has_job(manifest), "deploy/cripace.yaml has the Job");
    ensure!(has_job(chart::render(&[], &["removalHook=true"])?), "true does not bring the Job");
    ensure!(has_job(render_as_argo(&["removalHook=null"])?), "a missing value is not taken as auto");
    ensure!(!has_job(render_as_argo(&["removalHook=false"])?), "false does not keep the Job out");
    Ok(())
}

fn ensure_openshifts_objects() -> Result<()> {
    const ON: &str = "openshift.machineConfig.enabled=true";
    let drop_in = fs::read_to_string(in_repository("deploy/helm/cripace/files/kubelet.conf"))?;
    let unit = json!({"name": "kubelet.service", "dropins": [{"name": "zz-cripace.conf", "contents": drop_in}]});
    let spec = json!({"config": {"ignition": {"version": "3.2.0"}, "systemd": {"units": [unit]}}});
    let scc = json!({
        "apiGroups": ["security.openshift.io"], "resources": ["securitycontextconstraints"],
        "resourceNames": ["privileged"], "verbs": ["use"],
    });
    let ensure = |flags: &[&str], values: &[&str], roles: &[&str], privileged: usize| -> Result<()> {
        let objects = chart::render(flags, &[values, &["removalHook=true"]].concat())?;
        let configs = of_kind(&objects, "MachineConfig");
        let found: Vec<_> =
            configs.iter().map(|it| &it["metadata"]["labels"]["machineconfiguration.openshift.io/role"]).collect();
        ensure!(json!(found) == json!(roles) && configs.iter().all(|it| it["spec"] == spec), "{configs:#?}");
        let rules = of_kind(&objects, "Role").into_iter().filter_map(|role| role["rules"].as_array());
        ensure!(rules.filter(|rules| rules.contains(&scc)).count() == privileged, "not {privileged} with the SCC");
        Ok(())
    };
    ensure(&[], &[], &[], 0)?;
    ensure(&["--api-versions=security.openshift.io/v1"], &[], &[], 2)?;
    ensure(&[], &[ON], &["worker"], 2)?;
    ensure(&[], &[ON, "openshift.machineConfig.roles=null"], &["worker"], 2)?;
    ensure(&[], &[ON, "openshift.machineConfig.roles={master,gpu}"], &["master", "gpu"], 2)
}

#[test]
#[ignore = "needs the lab: tests/lab/run install"]
fn no_values_put_a_pod_on_fargate_or_a_virtual_node() -> Result<()> {
    for (name, labels) in [
        ("a", json!({"pool": "a"})),
        ("b", json!({"pool": "b", "type": "large", "eks.amazonaws.com/compute-type": "ec2"})),
        ("control", json!({"node-role.kubernetes.io/control-plane": ""})),
        ("etcd", json!({"pool": "a", "node-role.kubernetes.io/etcd": "true"})),
        ("fargate", json!({"pool": "a", "eks.amazonaws.com/compute-type": "fargate"})),
        ("virtual", json!({"pool": "a", "type": "virtual-kubelet"})),
    ] {
        chart::add_bare_node(name, labels, json!([]))?;
    }
    kubectl(&["create", "namespace", "cripace"])?;
    let named = |name| json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": [name]}]});
    let pool = json!({"matchExpressions": [{"key": "pool", "operator": "In", "values": ["a"]}]});
    let terms = json!({"nodeSelectorTerms": [pool, named("virtual"), named("control"), {}]});
    let required = json!({"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}});
    let preferred = json!([{"weight": 1, "preference": pool}]);
    let preferred = json!({"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": preferred}});
    let all = &["a", "b", "control", "etcd"][..];
    for (value, agents, hook) in [
        ("controlPlane=false".to_owned(), &["a", "b"][..], all),
        ("controlPlane=true".to_owned(), all, all),
        (format!("affinity={required}"), &["a"], &["a", "control", "etcd"]),
        (format!("affinity={preferred}"), &["a", "b"], all),
    ] {
        let objects = chart::render(&["--set-json", &value], &["removalHook=true"])?;
        for (kind, expected) in [("DaemonSet", agents), ("Job", hook)] {
            let workload = *of_kind(&objects, kind).first().with_context(|| format!("no {kind}"))?;
            let nodes = nodes_selected_by(&workload["spec"]["template"]["spec"]["affinity"])?;
            ensure!(nodes == expected, "with {value}, the {kind} may run on {nodes:?}");
        }
    }
    Ok(())
}

/// Asks the DaemonSet controller. No kubelet would end the pods, so they have no grace period.
fn nodes_selected_by(affinity: &Value) -> Result<Vec<String>> {
    let labels = json!({"app.kubernetes.io/component": "agent"});
    let pod = json!({
        "affinity": affinity, "tolerations": [{"operator": "Exists"}], "terminationGracePeriodSeconds": 0,
        "containers": [{"name": "none", "image": "lab.local/none"}],
    });
    let probe = [json!({
        "apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": {"name": "probe", "namespace": "cripace"},
        "spec": {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}},
    })];
    with_objects(&["create"], &probe)?;
    let mut nodes = Vec::new();
    eventually("a pod on each selected node", || {
        let wanted = chart::in_namespace(&["get", "ds/probe", "--output=jsonpath={.status.desiredNumberScheduled}"])?;
        nodes = chart::nodes_with_agents()?;
        Ok(!nodes.is_empty() && wanted == nodes.len().to_string())
    })?;
    with_objects(&["delete"], &probe)?;
    chart::ensure_no_agents()?;
    Ok(nodes)
}
