//! Finding the pods and services that use the node.

use std::time::Duration;

use cripace_node::signals::{Consumer, Group, Survey};

use crate::kernel::Kernel;

const UID: &str = "0f1e2d3c-4b5a-6978-8796-a5b4c3d2e1f0";

/// What `write` shows to have been used over one second, in which it is called with 0 and then 1.
fn consumers(write: impl Fn(&Kernel, u64)) -> Vec<(Group, f64, f64)> {
    let folder = tempfile::tempdir().unwrap();
    let kernel = Kernel::new(folder.path());
    let [earlier, later] = [0, 1].map(|second| {
        write(&kernel, second);
        Survey::take(&kernel.0)
    });
    let mut all = later.since(&earlier, Duration::from_secs(1));
    all.sort_by(|a, b| b.cores.total_cmp(&a.cores));
    all.into_iter()
        .map(|Consumer { group, cores, disk_bytes_per_second }| (group, cores, disk_bytes_per_second))
        .collect()
}

#[test]
fn cores_that_the_hypervisor_takes_are_put_down_to_it() {
    let stat = |second| {
        format!(
            "cpu  9 0 9 9 0 0 0 {} 0 0\ncpu0 9 0 9 9 0 0 0 0 0 0\nctxt 9\nbtime 9\nprocesses 9\n",
            700 + second * 150
        )
    };
    let found = consumers(|kernel, second| kernel.proc("stat", &stat(second)));
    assert_eq!(found, [(Group::Hypervisor, 1.5, 0.0)]);
}

#[test]
fn pods_and_services_are_found_on_cgroup_v2_under_systemd() {
    let found = consumers(|kernel, second| {
        let pod =
            format!("kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod{}.slice", UID.replace('-', "_"));
        kernel.cgroup("cgroup.controllers", "cpu io");
        kernel.usage("system.slice", second * 9_000_000);
        kernel.usage("system.slice/podman.service", second * 500_000);
        kernel.usage(&format!("{pod}/cri-containerd-1.scope"), second * 9_000_000);
        kernel.usage(&pod, second * 1_500_000);
        let device = |number| format!("{number}:0 rbytes={} wbytes={} rios=7 wios=7\n", second * 100, second * 200);
        kernel.cgroup("system.slice/podman.service/io.stat", &(device(8) + &device(253)));
    });
    assert_eq!(
        found,
        [(Group::Pod(UID.to_owned()), 1.5, 0.0), (Group::Service("podman.service".to_owned()), 0.5, 300.0)]
    );
}

#[test]
fn pods_and_services_are_found_on_cgroup_v1_under_cgroupfs() {
    let found = consumers(|kernel, second| {
        let pod = format!("kubepods/besteffort/pod{UID}");
        for (place, nanos) in [("", 9_000_000_000), (&*pod, 2_000_000_000), ("system.slice", 250_000_000)] {
            kernel.cgroup(&format!("cpu,cpuacct/{place}/cpuacct.usage"), &(second * nanos).to_string());
        }
        let bytes = format!("8:0 Read {0}\n8:0 Total {0}\nTotal {0}\n", second * 4096);
        kernel.cgroup(&format!("blkio/{pod}/blkio.throttle.io_service_bytes_recursive"), &bytes);
    });
    assert_eq!(
        found,
        [(Group::Pod(UID.to_owned()), 2.0, 4096.0), (Group::Service("system.slice".to_owned()), 0.25, 0.0)]
    );
}
