//! The node's and the pods' use of the CPU, and their stalls.

use std::{sync::Arc, time::Duration};

use cripace_core::pacer::{PodSpec, Usage};
use cripace_node::signals::{Request, Sampler};
use tempfile::TempDir;

use crate::kernel::Kernel;

pub const SECOND: Duration = Duration::from_secs(1);
pub const CGROUPFS: &str = "/kubepods/burstable/poda-1";
const SYSTEMD: &str = "/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-poda_1.slice";
const KIND: [&str; 2] = [
    "/kubelet/kubepods/poda-1",
    "/kubelet.slice/kubelet-kubepods.slice/kubelet-kubepods-besteffort.slice/kubelet-kubepods-besteffort-poda_1.slice",
];

pub fn kernel() -> (TempDir, Kernel) {
    let folder = tempfile::tempdir().unwrap();
    let kernel = Kernel::new(folder.path());
    (folder, kernel)
}

pub fn measuring(kernel: &Kernel, cgroup: &str) -> Sampler {
    let mut sampler = Sampler::new(kernel.0.clone());
    let pod = PodSpec { uid: "a-1".into(), cgroup: cgroup.into(), ..PodSpec::default() };
    sampler.apply(Request::Measure(Arc::new(pod)));
    sampler
}

#[test]
fn a_pod_is_measured_on_either_cgroup_version_under_either_driver() {
    let slice = "kubepods-burstable-poda_1.slice";
    let given = [(CGROUPFS, CGROUPFS), (SYSTEMD, SYSTEMD), (slice, SYSTEMD)];
    for (given, folder) in given.into_iter().chain([CGROUPFS, SYSTEMD, KIND[0], KIND[1]].map(|folder| ("", folder))) {
        for v1 in [None, Some("cpuacct"), Some("cpu,cpuacct")] {
            let (_folder, kernel) = kernel();
            let used = |millis: u64| match v1 {
                Some(mount) => kernel.cgroup(&format!("{mount}{folder}/cpuacct.usage"), &format!("{millis}000000\n")),
                None => kernel.usage(&folder[1..], millis * 1000),
            };
            used(7000);
            let mut sampler = measuring(&kernel, given);
            used(10_000);
            let busy = Usage { cpu: 1.5, grew: true, ..Usage::default() };
            assert_eq!(sampler.sample(2 * SECOND).pods, [("a-1".into(), busy)], "{given} {v1:?}");
            assert_eq!(sampler.sample(SECOND).pods, [("a-1".into(), Usage { cpu: 0.0, ..busy })]);
            sampler.apply(Request::Unmeasure("a-1".into()));
            assert!(sampler.sample(SECOND).pods.is_empty());
        }
    }
}

#[test]
fn a_cgroup_that_appears_late_is_measured_from_then_on() {
    let (_folder, kernel) = kernel();
    let mut sampler = measuring(&kernel, CGROUPFS);
    kernel.usage(&CGROUPFS[1..], 9_000_000);
    assert!(sampler.sample(SECOND).pods.is_empty());
    kernel.usage(&CGROUPFS[1..], 9_250_000);
    assert_eq!(sampler.sample(SECOND).pods[0].1.cpu, 0.25);
}

#[test]
fn a_cgroup_outside_the_root_is_not_read() {
    let (_folder, kernel) = kernel();
    kernel.usage("../outside", 1);
    assert!(measuring(&kernel, "/../outside").sample(SECOND).pods.is_empty());
}

#[test]
fn stalls_are_differences_of_the_totals() {
    let (_folder, kernel) = kernel();
    ["cpu", "io", "memory"].iter().for_each(|resource| kernel.stall(resource, 5_000_000));
    let mut sampler = Sampler::new(kernel.0.clone());
    kernel.stall("cpu", 6_000_000);
    kernel.stall("io", 5_500_000);
    let sample = sampler.sample(2 * SECOND);
    assert_eq!((sample.cpu_stall, sample.disk_stall, sample.memory_stall), (Some(0.5), Some(0.25), Some(0.0)));
    kernel.stall("memory", 1);
    assert_eq!(sampler.sample(SECOND).memory_stall, None);
}

#[test]
fn without_psi_the_run_queue_and_the_disks_stand_in() {
    let (_folder, kernel) = kernel();
    let disk = |name, requests, busy, queued| format!("8 0 {name} {requests} 0 0 0 0 0 0 0 0 {busy} {queued}\n");
    kernel.cpus(&[(0, 0); 2], 1);
    kernel.proc("diskstats", &(disk("sda", 0, 0, 0) + &disk("loop0", 0, 0, 0)));
    let mut sampler = Sampler::new(kernel.0.clone());
    kernel.cpus(&[(100, 0), (50, 50)], 4);
    kernel.proc("diskstats", &(disk("sda", 10, 500, 4000) + &disk("loop0", 1, 1000, 1000)));
    let sample = sampler.sample(SECOND);
    assert_eq!(sample.busy, Some(1.5));
    assert_eq!((sample.cpu_stall, sample.disk_stall, sample.memory_stall), (Some(0.5), Some(0.5), None));
}

#[test]
fn only_the_cpus_that_pods_may_use_are_counted() {
    let kind = "kubelet.slice/kubelet-kubepods.slice/cpuset.cpus.effective";
    for file in ["kubepods.slice/cpuset.cpus.effective", "cpuset/kubepods/cpuset.effective_cpus", kind] {
        let (_folder, kernel) = kernel();
        kernel.cgroup("cpuset.cpus.effective", "0-4\n");
        kernel.cgroup(file, "1-2,4\n");
        kernel.cpus(&[(0, 0); 5], 1);
        let mut sampler = Sampler::new(kernel.0.clone());
        kernel.cpus(&[(100, 0), (50, 50), (0, 100), (100, 0), (100, 0)], 1);
        assert_eq!((sampler.cores(), sampler.sample(SECOND).busy), (Some(3.0), Some(1.5)));
    }
}

#[test]
fn a_cpuset_or_a_quota_that_comes_later_is_found_within_ten_seconds() {
    for (file, text) in [("kubepods/cpuset.cpus.effective", "0-1\n"), ("cpu.max", "200000 100000\n")] {
        let (_folder, kernel) = kernel();
        kernel.cpus(&[(0, 0); 8], 1);
        kernel.usage(".", 0);
        let mut sampler = Sampler::new(kernel.0.clone());
        kernel.cgroup(file, text);
        let cores: Vec<_> = (0..12).map(|_| sampler.sample(SECOND).cores).collect();
        assert_eq!(cores[9..], [Some(2.0); 3], "{file}");
    }
}

#[test]
fn a_quota_over_all_pods_shrinks_the_node() {
    for (files, cores, busy) in [
        (&[("cpu.max", "200000 100000\n")][..], 2.0, 1.5),
        (&[("cpu/cpu.cfs_quota_us", "200000\n"), ("cpu/cpu.cfs_period_us", "100000\n")], 2.0, 1.5),
        (&[("cpu.max", "max 100000\n")], 8.0, 4.0),
        (&[("cpu/cpu.cfs_quota_us", "-1\n"), ("cpu/cpu.cfs_period_us", "100000\n")], 8.0, 4.0),
        // The machine's other work leaves less than the quota does.
        (&[("cpu.max", "700000 100000\n")], 7.0, 3.0),
    ] {
        let (_folder, kernel) = kernel();
        files.iter().for_each(|(name, text)| kernel.cgroup(name, text));
        kernel.cpus(&[(0, 0); 8], 1);
        kernel.usage(".", 0);
        let mut sampler = Sampler::new(kernel.0.clone());
        kernel.cpus(&[(50, 50); 8], 1);
        kernel.usage(".", 1_500_000);
        let sample = sampler.sample(SECOND);
        assert_eq!([sampler.cores(), sample.cores, sample.busy], [cores, cores, busy].map(Some), "{files:?}");
    }
}

#[test]
fn a_missing_or_garbled_file_is_a_missing_signal() {
    let (_folder, kernel) = kernel();
    let mut sampler = measuring(&kernel, CGROUPFS);
    for text in ["", "some cpu0 \ncpu0 1 2\n", "cpu0 x\n", "some\n", ""] {
        let sample = sampler.sample(SECOND);
        assert_eq!([sample.cores, sample.busy, sample.cpu_stall, sample.disk_stall, sample.memory_stall], [None; 5]);
        assert!(sample.pods.is_empty());
        ["stat", "diskstats", "pressure/cpu", "pressure/io"].iter().for_each(|name| kernel.proc(name, text));
    }
}
