//! From install to removal on a worker that is dressed as each platform. The dresses are in tests/lab/platforms.

use anyhow::{Context, Result, ensure};

use crate::{
    driver::History,
    support::{
        chart, eventually, in_repository, note, packages,
        pods::Pods,
        worker::{Files, PROXY, Worker},
    },
};

const STORM: usize = 3;
const ONE_AT_A_TIME: &str = "config.pacing.max_starting=1";

struct Platform {
    dress: &'static str,
    /// The unit that starts the kubelet.
    unit: &'static str,
    /// The kubelet's endpoint while it is paced.
    proxy: &'static str,
    keeps_etc: bool,
    /// The kubelet's timeout while it is paced. One that has an image endpoint of its own keeps its timeout.
    timeout: &'static str,
    /// Installs the chart, and returns the files that its removal must leave.
    install: fn(&Worker) -> Result<Files>,
}

fn dressed_as(dress: &'static str) -> Platform {
    Platform {
        dress,
        unit: "kubelet.service",
        proxy: PROXY,
        keeps_etc: true,
        timeout: "15m0s",
        install: with_helm_alone,
    }
}

fn with_helm_alone(worker: &Worker) -> Result<Files> {
    let before = worker.files()?;
    chart::install(&[ONE_AT_A_TIME])?;
    Ok(before)
}

/// The test does the Machine Config Operator's part: it writes the drop-in and reboots.
fn with_a_machine_config(worker: &Worker) -> Result<Files> {
    let (untouched, kubelet) = (worker.files()?, worker.invocation("kubelet")?);
    chart::upgrade(&[ONE_AT_A_TIME])?;
    chart::wait_for_state(worker, "unsupported")?;
    ensure!(worker.files()?.except_state().differences(&untouched).is_empty(), "an unsupported node was changed");
    ensure!(worker.invocation("kubelet")? == kubelet, "the kubelet of an unsupported node was restarted");

    let drop_in = "/etc/systemd/system/kubelet.service.d/zz-cripace.conf";
    worker.copy_in(&in_repository("deploy/helm/cripace/files/kubelet.conf"), drop_in)?;
    worker.run(&format!("chmod 644 {drop_in}"))?;
    let before = worker.files()?.except_state();
    worker.reboot()?;
    Ok(before)
}

fn ensure_settings(worker: &Worker, expected: &serde_json::Value) -> Result<()> {
    let now = worker.kubelet_settings()?;
    let keys = [&now, expected].into_iter().filter_map(|it| it.as_object()).flat_map(|it| it.keys());
    for key in keys {
        ensure!(now[key] == expected[key], "the kubelet's {key} is {}, not {}", now[key], expected[key]);
    }
    Ok(())
}

/// Each pod sleeps for two seconds before it is Ready, so one slot keeps their starts that far apart.
fn ensure_started_apart(pods: &[History]) -> Result<()> {
    let times = pods.iter().map(|pod| pod.now().started_at).collect::<Option<Vec<_>>>();
    let mut times = times.context("one has not started")?;
    times.sort_unstable();
    note(&format!("the boot started its pods at {times:?}"));
    ensure!(times.windows(2).all(|pair| pair[1] - pair[0] >= 2), "the boot's own storm was not paced");
    Ok(())
}

fn from_install_to_removal(platform: &Platform) -> Result<()> {
    let (worker, pods) = (Worker::dressed("one", platform.dress)?, Pods::watch()?);
    worker.load_cripace(&packages::binary(), "1")?;
    let own = worker.kubelet_settings()?;
    ensure!(own["maxPods"] == 123, "the dress did not give the kubelet the user's flag");
    // cripace changes these two settings of the kubelet, and no other.
    let mut paced = own.clone();
    paced["containerRuntimeEndpoint"] = platform.proxy.into();
    paced["runtimeRequestTimeout"] = platform.timeout.into();
    let before = (platform.install)(&worker)?;

    let ensure_paced = |storm: &str| {
        eventually("the kubelet on cripace", || worker.ensure_endpoint(platform.proxy).map(|()| true))?;
        chart::wait_for_state(&worker, "active")?;
        worker.wait_for_status("watch", "up")?;
        ensure!(pods.storm(storm, STORM)? == 1, "the storm is not paced");
        ensure_settings(&worker, &paced)?;
        worker.ensure_only_added_to(&before)
    };
    ensure_paced("first")?;
    pods.ensure_no_restarts()?;

    worker.reboot()?;
    let is_back = |pod: &History| pod.now().restarts > 0 && pod.now().ready;
    eventually("every pod Ready again", || Ok(pods.named("first").iter().all(is_back)))?;
    if platform.keeps_etc {
        ensure_started_apart(&pods.named("first"))?;
    }
    ensure_paced("second")?;
    // Where /etc is lost, the kubelet starts without cripace, and again when the agent has installed.
    let (starts, expected) = (worker.starts_since_boot(platform.unit)?, if platform.keeps_etc { 1 } else { 2 });
    ensure!(starts == expected, "{} has started {starts} times since the boot, not {expected}", platform.unit);

    chart::uninstall()?;
    ensure_settings(&worker, &own)?;
    worker.ensure_no_trace(&before)?;
    pods.ensure_works(&worker)?;
    let restarts: Vec<_> =
        ["first", "second"].iter().flat_map(|it| pods.named(it)).map(|it| it.now().restarts).collect();
    ensure!(restarts == [[1; STORM], [0; STORM]].concat(), "only the reboot may restart a pod, but: {restarts:?}");
    Ok(())
}

macro_rules! tests {
    ($($name:ident { $($field:ident: $value:expr),* })*) => {$(
        #[test]
        #[ignore = "needs the lab: tests/lab/run install"]
        fn $name() -> Result<()> {
            from_install_to_removal(&Platform { $($field: $value,)* ..dressed_as(stringify!($name)) })
        }
    )*};
}

tests! {
    aks {}
    eks { timeout: "2m0s" }
    flatcar {}
    gke_cos { keeps_etc: false }
    gke_ubuntu {}
    k3s { unit: "k3s-agent.service" }
    kind {}
    kops {}
    kubespray {}
    openshift { proxy: "unix:///run/cripace/run/crio/crio.sock", install: with_a_machine_config }
    plain {}
    rke2 { unit: "rke2-agent.service" }
}
