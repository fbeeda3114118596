//! What a pod's containers use, whether its memory grows, and which CPUs it may use.

use crate::{
    kernel::Kernel,
    samples::{CGROUPFS, SECOND, kernel, measuring},
};

const POD: &str = CGROUPFS.split_at(1).1;
const SERVING: &str = "kubepods/besteffort/pod0123456789abcdef0123456789abcdef";

#[test]
fn each_container_has_its_own_use_under_either_driver() {
    let (_folder, kernel) = kernel();
    kernel.usage(POD, 0);
    let mut sampler = measuring(&kernel, CGROUPFS);
    for second in 1..=2 {
        kernel.usage(&format!("{POD}/aa11"), second * 100_000);
        kernel.usage(&format!("{POD}/cri-containerd-bb22.scope"), second * 1_500_000);
        kernel.usage(&format!("{POD}/crio-conmon-cc33.scope"), second * 1_000);
        let mut used: Vec<_> = sampler.sample(SECOND).containers.iter().map(|it| (it.id.to_string(), it.cpu)).collect();
        used.sort_by(|a, b| a.0.cmp(&b.0));
        assert_eq!(used, [("aa11".to_owned(), 0.1), ("bb22".to_owned(), 1.5)]);
    }
}

#[test]
fn memory_has_grown_only_when_it_is_a_mebibyte_past_its_peak() {
    for file in [format!("{POD}/memory.current"), format!("memory/{POD}/memory.usage_in_bytes")] {
        let (_folder, kernel) = kernel();
        kernel.usage(POD, 0);
        kernel.cgroup(&file, "0\n");
        let mut sampler = measuring(&kernel, CGROUPFS);
        let grew = [50_000, 50_600, 20_000, 50_000, 51_100].map(|kibibytes: u64| {
            kernel.cgroup(&file, &format!("{}\n", kibibytes << 10));
            sampler.sample(SECOND).pods[0].1.grew
        });
        assert_eq!(grew, [true, false, false, false, true]);
    }
}

/// Eight CPUs, of which the CPU manager leaves the first two to pods without CPUs of their own.
fn static_policy(kernel: &Kernel, mount: &str, file: &str) {
    kernel.cpus(&[(0, 0); 8], 1);
    for (cgroup, cpus) in
        [("kubepods", "0-7"), (&format!("{SERVING}/pause"), "0-7"), (&format!("{SERVING}/app"), "0-1")]
    {
        kernel.cgroup(&format!("{mount}{cgroup}/{file}"), cpus);
    }
}

#[test]
fn idle_cpus_that_other_pods_own_are_not_free() {
    for (mount, file) in [("", "cpuset.cpus.effective"), ("cpuset/", "cpuset.effective_cpus")] {
        let (_folder, kernel) = kernel();
        static_policy(&kernel, mount, file);
        let mut sampler = measuring(&kernel, CGROUPFS);
        kernel.cpus(&[&[(100, 0); 2][..], &[(0, 100); 6]].concat(), 1);
        let sample = sampler.sample(SECOND);
        assert_eq!((sample.cores, sample.busy), (Some(2.0), Some(2.0)));
    }
}

#[test]
fn a_start_on_cpus_of_its_own_is_no_part_of_the_shared_ones_use() {
    for (cpus, listed) in [("0-1", 1), ("4-5", 0)] {
        let (_folder, kernel) = kernel();
        static_policy(&kernel, "", "cpuset.cpus.effective");
        kernel.usage(POD, 0);
        kernel.cgroup(&format!("{POD}/app/cpuset.cpus.effective"), cpus);
        assert_eq!(measuring(&kernel, CGROUPFS).sample(SECOND).pods.len(), listed);
    }
}

#[test]
fn isolated_cpus_are_not_free() {
    let (folder, mut kernel) = kernel();
    kernel.0.cgroup = folder.path().join("sys/fs/cgroup");
    kernel.cpus(&[(0, 0); 8], 1);
    crate::kernel::write(&folder.path().join("sys/devices/system/cpu/isolated"), "2-4,7\n");
    assert_eq!(measuring(&kernel, CGROUPFS).cores(), Some(4.0));
}
