//! From install to removal, with Helm and without its hooks.

use anyhow::{Result, ensure};

use crate::{
    driver::node::kubectl,
    support::{
        chart, eventually, packages,
        pods::{Pods, most_starting, slow},
        worker::{Layout, PROXY, Worker},
    },
};

const STORM: usize = 30;
const ONE_AT_A_TIME: &str = "config.pacing.max_starting=1";

/// Each step takes the chart's values.
struct Method {
    install: fn(&Worker, &[&str]) -> Result<()>,
    upgrade: fn(&[&str]) -> Result<()>,
    remove: fn(&Worker, &[&str]) -> Result<()>,
}

fn from_install_to_removal(layout: Layout, method: &Method) -> Result<()> {
    let (worker, pods) = (Worker::joined("one", layout)?, Pods::watch()?);
    let next = packages::next_binary()?;
    worker.load_cripace(&packages::binary(), "1")?;
    worker.load_cripace(&next, "2")?;
    let bystander = pods.bystander(&worker)?;
    let before = worker.files()?;

    (method.install)(&worker, &[ONE_AT_A_TIME])?;
    worker.ensure_endpoint(PROXY)?;
    ensure!(worker.runs(&packages::binary())?, "the daemon is not the image's binary");
    worker.wait_for_status("watch", "up")?;
    let kubelet = worker.invocation("kubelet")?;

    pods.create(&[slow("storm").deployment(STORM)])?;
    pods.wait_until_ready("storm", 3)?;
    ensure!(most_starting(&pods.named("storm")) == 1, "the storm is not paced");

    (method.upgrade)(&[ONE_AT_A_TIME, "image.tag=2"])?;
    eventually("the new binary", || worker.runs(&next))?;
    worker.wait_until_holding()?;
    chart::wait_for_state(&worker, "active")?;
    // The limits are raised only so that the rest do not take a minute.
    let values = ["config.pacing.max_starting=6", "config.pacing.adaptive=false", "image.tag=2"];
    (method.upgrade)(&values)?;
    let most = most_starting(&pods.wait_until_ready("storm", STORM)?);
    ensure!((2..=6).contains(&most), "with six slots, {most} pods were starting at once");
    ensure!(worker.invocation("kubelet")? == kubelet, "an upgrade restarted the kubelet");

    (method.remove)(&worker, &values)?;
    worker.ensure_restored(&before)?;
    chart::ensure_no_agents()?;
    let left = kubectl(&["get", "clusterroles,clusterrolebindings", "--output=name"])?;
    ensure!(!left.contains("cripace"), "cripace's rights are left in:\n{left}");
    pods.ensure_works(&worker)?;
    pods.ensure_no_restarts()?;
    bystander.ensure_always_answered()
}

#[test]
#[ignore = "needs the lab: tests/lab/run install"]
fn helm_installs_upgrades_in_a_storm_and_leaves_no_trace() -> Result<()> {
    let helm = Method {
        install: |_, values| chart::install(values),
        upgrade: chart::upgrade,
        remove: |_, _| chart::uninstall(),
    };
    from_install_to_removal(Layout::InstanceConfig, &helm)
}

#[test]
#[ignore = "needs the lab: tests/lab/run install"]
fn applied_manifests_do_the_same_with_state_absent() -> Result<()> {
    let apply = Method {
        install: |worker, values| {
            kubectl(&["create", "namespace", "cripace"])?;
            chart::template_into("apply", values)?;
            chart::wait_for_state(worker, "active")
        },
        upgrade: |values| chart::template_into("apply", values),
        remove: |worker, values| {
            let values = [values, &["state=absent"]].concat();
            chart::template_into("apply", &values)?;
            chart::wait_for_state(worker, "absent")?;
            chart::template_into("delete", &values)
        },
    };
    from_install_to_removal(Layout::FlagsFile, &apply)
}
