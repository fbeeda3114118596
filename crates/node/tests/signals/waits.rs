//! How long pods wait for a CPU or the disk, and what their neighbours request.

use std::{fs, sync::Arc};

use cripace_core::pacer::{Deferred, PodSpec, Usage};
use cripace_node::signals::{Request, Sampler};

use crate::{
    kernel::Kernel,
    samples::{CGROUPFS, SECOND, kernel, measuring},
};

const POD: &str = CGROUPFS.split_at(1).1;

/// One sample of a pod that used `cpu` cores on a saturated node, after `meanwhile`.
fn usage(kernel: &Kernel, cpu: f64, meanwhile: impl FnOnce()) -> Usage {
    kernel.cpus(&[(0, 0)], 1);
    kernel.stall("io", 0);
    kernel.usage(POD, 0);
    let mut sampler = measuring(kernel, CGROUPFS);
    kernel.cpus(&[(100, 0)], 1);
    kernel.stall("io", 500_000);
    kernel.usage(POD, (cpu * 1e6) as u64);
    meanwhile();
    sampler.sample(SECOND).pods[0].1
}

/// Its times are in milliseconds.
fn thread(kernel: &Kernel, id: usize, state: char, ran: u64, waited: u64) {
    named_thread(kernel, id, ("odd) R name", 0), state, ran, waited);
}

fn named_thread(kernel: &Kernel, id: usize, (name, nice): (&str, i32), state: char, ran: u64, waited: u64) {
    let stat = format!("{id} ({name}) {state} {}{nice}{}\n", "1 ".repeat(15), " 0".repeat(33));
    kernel.proc(&format!("{id}/task/{id}/stat"), &stat);
    kernel.proc(&format!("{id}/task/{id}/schedstat"), &format!("{ran}000000 {waited}000000 7\n"));
}

#[test]
fn a_deferred_compilers_wait_is_not_its_pods() {
    let (_folder, kernel) = kernel();
    kernel.cgroup(&format!("{POD}/app/tasks"), "41\n42\n43\n");
    kernel.cpus(&[(0, 0)], 1);
    kernel.usage(POD, 0);
    let mut sampler = measuring(&kernel, CGROUPFS);
    sampler.apply(Request::Defer("a-1".into(), true));
    kernel.cpus(&[(100, 0)], 1);
    kernel.usage(POD, 1_000_000);
    named_thread(&kernel, 41, ("java", 18), 'R', 750, 250);
    named_thread(&kernel, 42, ("C2 Comp..hread0", 18), 'R', 250, 750);
    named_thread(&kernel, 43, ("C2 CompilerThre", 18), 'S', 0, 900);
    let usage = sampler.sample(SECOND).pods[0].1;
    assert_eq!((usage.waiting, usage.deferred), (0.25, Deferred { cpu: 0.25, runnable: 1.0 }));
}

#[test]
fn threads_give_the_same_wait_on_either_cgroup_version_under_runc_and_crun() {
    let expected = Usage { cpu: 0.5, waiting: 0.75, grew: true, ..Usage::default() };
    for threads in ["app/tasks", "app/cgroup.threads", "app/container/cgroup.threads"] {
        let (_folder, kernel) = kernel();
        kernel.cgroup(&format!("{POD}/{threads}"), "41\n42\n");
        kernel.cgroup(&format!("{POD}/cpu.pressure"), "full avg10=0.00 avg60=0.00 avg300=0.00 total=0\n");
        assert_eq!(usage(&kernel, 0.5, || (41..=42).for_each(|id| thread(&kernel, id, 'R', 250, 750))), expected);
    }
}

#[test]
fn a_starved_pod_is_told_from_an_idle_one_and_from_one_on_the_disk() {
    for (state, waiting, on_disk) in [('R', 1.0, false), ('D', 0.0, true), ('S', 0.0, false)] {
        let (_folder, kernel) = kernel();
        kernel.cgroup(&format!("{POD}/app/cgroup.threads"), "41\n");
        assert_eq!(
            usage(&kernel, 0.0, || thread(&kernel, 41, state, 0, 0)),
            Usage { cpu: 0.0, waiting, on_disk, grew: true, ..Usage::default() }
        );
    }
}

#[test]
fn a_pod_that_mostly_sleeps_waits_for_little_of_the_time_however_slow_its_turns() {
    let (_folder, kernel) = kernel();
    kernel.cgroup(&format!("{POD}/app/tasks"), "41\n");
    let waiting = usage(&kernel, 0.01, || thread(&kernel, 41, 'S', 10, 90)).waiting;
    assert!((waiting - 0.09).abs() < 1e-6, "{waiting}");
}

/// Files that this thread has read from, as the kernel counts them.
fn reads() -> u64 {
    let counts = fs::read_to_string("/proc/thread-self/io").unwrap();
    counts.lines().find_map(|line| line.strip_prefix("syscr: ")?.parse().ok()).unwrap()
}

#[test]
fn a_sample_reads_no_more_for_twenty_thousand_threads_than_for_four_thousand() {
    let cost = |each: usize| {
        let (_folder, kernel) = kernel();
        kernel.cpus(&[(0, 0); 192], 1);
        let mut sampler = Sampler::new(kernel.0.clone());
        // All pods list the same threads, which spares the test thousands of files.
        (0..each).for_each(|id| thread(&kernel, id, 'R', 1, 1));
        for uid in (0..200).map(|number| number.to_string()) {
            kernel.usage(&format!("kubepods/pod{uid}"), 0);
            let threads: String = (0..each).map(|id| format!("{id}\n")).collect();
            kernel.cgroup(&format!("kubepods/pod{uid}/app/tasks"), &threads);
            sampler.apply(Request::Measure(Arc::new(PodSpec { uid: uid.into(), ..PodSpec::default() })));
        }
        kernel.cpus(&[(100, 0); 192], 1);
        let before = reads();
        assert!(sampler.sample(SECOND).pods.iter().any(|(_, usage)| usage.waiting == 1.0));
        reads() - before
    };
    let (few, many) = (cost(20), cost(100));
    assert!(many <= few + few / 10, "{few} reads, and then {many}");
}

#[test]
fn neighbours_are_listed_with_their_requests_on_either_cgroup_version() {
    let uid = "0123456789abcdef0123456789abcdef";
    for (class, file, value, request) in [
        ("burstable", "cpu.weight", 20, 0.5),
        ("besteffort", "cpu.weight", 1, 0.0),
        ("burstable", "cpu.shares", 2048, 2.0),
        ("besteffort", "cpu.shares", 2, 0.0),
    ] {
        let (_folder, kernel) = kernel();
        let place = format!("kubepods/{class}/pod{uid}");
        let v1 = file == "cpu.shares";
        let used = |seconds: u64| match v1 {
            true => kernel.cgroup(&format!("cpuacct/{place}/cpuacct.usage"), &format!("{seconds}000000000")),
            false => kernel.usage(&place, seconds * 1_000_000),
        };
        kernel.cgroup(&format!("{}{place}/{file}", if v1 { "cpu/" } else { "" }), &format!("{value}\n"));
        used(5);
        let mut sampler = measuring(&kernel, CGROUPFS);
        assert_eq!(sampler.sample(SECOND).neighbours, None);
        used(8);
        let listed = sampler.sample(2 * SECOND).neighbours.unwrap();
        assert_eq!((listed.len(), &*listed[0].uid, listed[0].cpu), (1, uid, 1.5));
        assert!((listed[0].request - request).abs() < 0.02, "{listed:?}");
    }
}
