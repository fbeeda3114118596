//! A worker's first boot, and its later ones.

use std::time::Instant;

use anyhow::{Context, Result, ensure};

use crate::{
    driver::{
        History,
        node::{self, kubectl},
        solo,
        workload::Workload,
    },
    support::{
        chart, eventually, note, packages,
        pods::{Pods, most_starting, slow},
        worker::{DOWNLOADED, Layout, PROXY, Worker},
    },
};

#[test]
#[ignore = "needs the lab: tests/lab/run install"]
fn an_install_before_the_kubelet_paces_the_first_pods_and_is_adopted() -> Result<()> {
    let (worker, pods) = (Worker::boot("one")?, Pods::watch()?);
    worker.download()?;
    worker.run("mkdir /etc/cripace && echo pacing.max_starting = 2 >/etc/cripace/config.toml")?;
    worker.run(&format!("{DOWNLOADED} install --before-kubelet"))?;
    pods.create(&[slow("first").deployment(8)])?;
    worker.join(Layout::InstanceConfig)?;
    worker.ensure_endpoint(PROXY)?;
    let kubelet = worker.invocation("kubelet")?;
    ensure!(most_starting(&pods.wait_until_ready("first", 8)?) <= 2, "the first pods were not paced");

    worker.load_cripace(&packages::binary(), "1")?;
    chart::install(&["config.pacing.max_starting=3"])?;
    chart::wait_for_state(&worker, "active")?;
    worker.wait_for_status("max_starting", 3)?;
    ensure!(worker.invocation("kubelet")? == kubelet, "the agent restarted the kubelet");
    let starts = worker.run("journalctl --unit kubelet | grep -c 'Started kubelet.service'")?;
    ensure!(starts == "1", "the kubelet has started {starts} times");
    pods.ensure_no_restarts()
}

/// When a unit reached that point in this boot, in microseconds.
fn moment(worker: &Worker, unit: &str, point: &str) -> Result<u64> {
    let at = worker.run(&format!("systemctl show --property {point}TimestampMonotonic --value {unit}"))?.parse()?;
    ensure!(at > 0, "{unit} has no {point} time");
    Ok(at)
}

/// When the runtime started each pod's container, in Unix seconds.
fn start_times(pods: &[History]) -> Result<Vec<i64>> {
    let mut times =
        pods.iter().map(|pod| pod.now().started_at).collect::<Option<Vec<_>>>().context("one has not started")?;
    times.sort_unstable();
    Ok(times)
}

fn reboot_with(worker: &Worker, app: &Workload, count: usize, values: &[&str]) -> Result<()> {
    let pods = Pods::watch()?;
    worker.load_cripace(&packages::binary(), "1")?;
    chart::install(values)?;
    pods.create(&[app.deployment(count)])?;
    pods.wait_until_ready(&app.name, count)?;
    // They are the youngest, so the kubelet takes them last.
    let infrastructure = ["infra-network", "infra-storage", "infra-logs"];
    pods.create(&infrastructure.map(|name| Workload::light(name).daemon_set()))?;
    pods.wait_until_ready("infra", infrastructure.len())?;
    pods.ensure_no_restarts()?;

    worker.reboot()?;
    let booted = Instant::now();
    worker.wait_until_holding()?;
    let is_back = |pod: &History| pod.now().restarts > 0 && pod.now().ready && pod.ready().is_some();
    eventually("every pod Ready again", || Ok(pods.named("").iter().all(is_back)))?;
    note(&format!("{count} pods were Ready {:.0?} after the boot", booted.elapsed()));

    worker.ensure_endpoint(PROXY)?;
    let lead = moment(worker, "kubelet", "InactiveExit")?.checked_sub(moment(worker, "cripace", "ActiveEnter")?);
    note(&format!("cripace was up {} µs before the kubelet began", lead.context("the kubelet began first")?));

    // On cgroup v1 the kubelet can lose a race with systemd for a pod's cgroup, and then asks for that pod 10 s late.
    let late = worker.run("journalctl --unit kubelet --grep 'cgroups exist and are correctly applied' || true")?;
    let prompt: Vec<_> = pods.named("infra").into_iter().filter(|pod| !late.contains(&pod.name)).collect();
    note(&format!("the kubelet asked at once for {} of {} infrastructure pods", prompt.len(), infrastructure.len()));
    ensure!(!prompt.is_empty(), "the kubelet was late with all of them");
    let (apps, infrastructure) = (start_times(&pods.named(&app.name))?, start_times(&prompt)?);
    let ahead = apps.iter().filter(|app| infrastructure.last().is_some_and(|last| *app < last)).count();
    note(&format!("{ahead} of {count} started before the last infrastructure pod"));
    // Nobody is made to wait for a pod that the kubelet has not asked for yet, so the first wave may be ahead.
    ensure!(ahead <= node::cores()?, "infrastructure started at {infrastructure:?}, and the others at {apps:?}");

    let restarts: Vec<_> = pods.named("").iter().map(|pod| pod.now().restarts).collect();
    ensure!(restarts.iter().all(|it| *it == 1), "the reboot counts as one restart, but the pods have {restarts:?}");
    let kills =
        kubectl(&["get", "events", "--field-selector=reason=Killing", "--output=jsonpath={.items[*].message}"])?;
    ensure!(!kills.contains("probe"), "probes killed containers: {kills}");
    chart::wait_for_state(worker, "active")
}

#[test]
#[ignore = "needs the lab: tests/lab/run install"]
fn after_a_reboot_infrastructure_is_first_and_the_settings_hold() -> Result<()> {
    let worker = Worker::joined("one", Layout::InstanceConfig)?;
    reboot_with(&worker, &slow("app"), 8, &["config.pacing.max_starting=2"])?;
    worker.wait_for_status("max_starting", 2)
}

#[test]
#[ignore = "needs the lab: tests/lab/run install"]
fn after_a_reboot_no_probe_kills_one_of_thirty_tomcats() -> Result<()> {
    let worker = Worker::joined("one", Layout::InstanceConfig)?;
    worker.load(&node::image_archive("tomcat")?)?;
    reboot_with(&worker, &solo::tomcat("tomcat")?, 30, &[])
}
