//! The rate of starts under real load from outside the pods.

use std::{
    fs::{self, File},
    hint::spin_loop,
    os::unix::fs::FileExt,
    path::Path,
    process::Command,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use nix::unistd::gettid;
use procfs::{CpuPressure, Current, IoPressure};

use crate::{
    driver::{Lab, Setup, node, secs, workload::Workload},
    on_the_node,
};

/// Starts a second. The node manages this many even under load, so a lower rate is cripace's doing.
const CEILING: usize = 2;
/// Time for cripace to notice the load.
const LEAD: Duration = secs(3);
/// Under CPU load the first start alone takes some 5 s of this.
const WINDOW: Duration = secs(13);
/// Enough for the window, the recovery, and `TAIL` more.
const PODS: usize = 26;
/// The last starts, which show the recovered rate.
const TAIL: usize = 9;
/// The node's CPU cgroup, on cgroup v1. An idle thread yields only within its own group.
const NODE_THREADS: &str = "/sys/fs/cgroup/cpu/tasks";

#[derive(Clone, Copy, Debug)]
enum Load {
    Cpu,
    Disk,
}

impl Load {
    fn work(self, stop: &AtomicBool) -> Result<()> {
        let (folder, block) = (node::scratch()?, vec![1; 1 << 20]);
        let file = File::create(folder.path().join("load"))?;
        // Tasks stall all the same, but the kubelet and the runtime get enough CPU to keep up with the ceiling.
        let thread = gettid().to_string();
        node::output(Command::new("chrt").args(["--idle", "--pid", "0", &thread]))?;
        if Path::new(NODE_THREADS).exists() {
            fs::write(NODE_THREADS, thread)?;
        }
        while !stop.load(Relaxed) {
            match self {
                Self::Cpu => spin_loop(),
                Self::Disk => file.write_all_at(&block, 0).and_then(|()| file.sync_data())?,
            }
        }
        Ok(())
    }

    /// How long tasks have waited for the resource since the machine booted.
    fn stalled(self) -> Result<Duration> {
        Ok(Duration::from_micros(match self {
            Self::Cpu => CpuPressure::current()?.some.total,
            Self::Disk => IoPressure::current()?.some.total,
        }))
    }

    fn during<T>(self, body: impl FnOnce() -> Result<T>) -> Result<T> {
        let (stop, threads) = (AtomicBool::new(false), 2 * node::cores()?);
        thread::scope(|scope| {
            let workers: Vec<_> = (0..threads).map(|_| scope.spawn(|| self.work(&stop))).collect();
            let result = body();
            stop.store(true, Relaxed);
            workers.into_iter().try_for_each(|worker| worker.join().expect("a load thread panicked"))?;
            result
        })
    }
}

/// Creates `pods` under `load`, and counts those that start within the window. The load ends with it.
fn starts_under(lab: &mut Lab, load: Load, adaptive: bool, pods: usize) -> Result<usize> {
    lab.pace(&Setup::pacing(&format!("max_starting = 100\nrate = '{CEILING}/s'\nburst = 1\nadaptive = {adaptive}")))?;
    load.during(|| {
        let (began, stalled, worked) = (Instant::now(), load.stalled()?, node::cpu_seconds()?);
        thread::sleep(LEAD);
        let stall = (load.stalled()? - stalled).div_duration_f64(began.elapsed());
        let busy = (node::cpu_seconds()? - worked) / began.elapsed().as_secs_f64() / node::cores()? as f64;
        ensure!(stall > 0.4, "the load made no {load:?} pressure: tasks stalled {stall:.2} of the time");
        ensure!(matches!(load, Load::Cpu) || busy < 0.7, "the CPUs were {busy:.2} busy, so the disk is not alone");

        lab.create(&[Workload::light("light").deployment(pods)])?;
        thread::sleep(WINDOW);
        let started = lab.pods("light").iter().filter(|pod| !pod.starts.is_empty()).count();
        print!("adaptive = {adaptive}: {started} starts in {WINDOW:?} (stall {stall:.2}, busy {busy:.2}); ");
        Ok(started)
    })
}

fn lowers_the_rate_until_it_ends(load: Load) -> Result<()> {
    on_the_node(|lab| {
        let control = starts_under(lab, load, false, CEILING * WINDOW.as_secs() as usize)?;
        lab.clear()?;
        let adapted = starts_under(lab, load, true, PODS)?;
        ensure!(control >= 4, "even at a fixed rate only {control} pods started");
        ensure!(2 * adapted <= control, "{adapted} pods started under pressure, and {control} at a fixed rate");

        let pods = lab.wait_for_pods("light", PODS, secs(90), |pod| !pod.starts.is_empty())?;
        let mut starts: Vec<Instant> = pods.iter().map(|pod| pod.starts[0]).collect();
        starts.sort();
        let recovered = (TAIL - 1) as f64 / (starts[PODS - 1] - starts[PODS - TAIL]).as_secs_f64();
        print!("afterwards {recovered:.1} a second ");
        ensure!(recovered >= 0.6 * CEILING as f64, "the rate did not recover");
        Ok(())
    })
}

#[test]
#[ignore = "needs the lab: tests/lab/run test"]
fn cpu_pressure_lowers_the_rate_until_it_ends() -> Result<()> {
    lowers_the_rate_until_it_ends(Load::Cpu)
}

#[test]
#[ignore = "needs the lab: tests/lab/run test"]
fn disk_pressure_lowers_the_rate_until_it_ends() -> Result<()> {
    lowers_the_rate_until_it_ends(Load::Disk)
}
