//! What the signal readers make of real processes in real cgroups of v2, at native speed.
//!
//! The lab's machine is on cgroup v1, but its unified hierarchy still has `cpu.stat` and `cgroup.threads`. Every bound
//! is a share of time that the scheduler fixes, or a comparison with the kernel's count for the process itself.

use std::{
    fs,
    path::{Path, PathBuf},
    process::{Child, Command},
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use cripace_core::pacer::{PodSpec, Usage};
use cripace_node::signals::{Request, Roots, Sampler};
use procfs::process::Process;

use crate::{driver::secs, on_the_node};

const UNIFIED: &str = "/sys/fs/cgroup/unified";
const CONTAINER: &str = "app";
const SPIN: &str = "while :; do :; done";
const SLEEP: &str = "exec sleep 3600";
const SPAN: Duration = secs(4);
/// As a share of the span. The counters are not all read at the same instant.
const TOLERANCE: f64 = 0.1;
/// Spinners on each CPU that compete with the pods.
const RIVALS: usize = 3;

/// A pod's cgroup with its processes, which all run on one CPU.
struct Pod {
    name: &'static str,
    folder: PathBuf,
    processes: Vec<Child>,
}

impl Pod {
    fn start(name: &'static str, cpu: u32, scripts: &[&str]) -> Result<Self> {
        let mut pod = Self { name, folder: Path::new(UNIFIED).join(format!("{name}-{cpu}")), processes: Vec::new() };
        fs::create_dir_all(pod.folder.join(CONTAINER))?;
        for script in scripts {
            let process = Command::new("taskset").args(["--cpu-list", &cpu.to_string(), "sh", "-c", script]).spawn()?;
            let id = process.id();
            pod.processes.push(process);
            fs::write(pod.folder.join(CONTAINER).join("cgroup.procs"), id.to_string())?;
        }
        Ok(pod)
    }

    fn spec(&self) -> Result<Arc<PodSpec>> {
        let cgroup = self.folder.strip_prefix(UNIFIED)?.to_string_lossy().into();
        Ok(Arc::new(PodSpec { uid: self.name.into(), cgroup, ..PodSpec::default() }))
    }

    /// By the scheduler's count for each process, which the cgroup's files have no part in.
    fn cpu_time(&self) -> Result<Duration> {
        let nanos = |child: &Child| Ok(Process::new(child.id().cast_signed())?.schedstat()?.sum_exec_runtime);
        self.processes.iter().map(nanos).sum::<Result<_>>().map(Duration::from_nanos)
    }
}

impl Drop for Pod {
    fn drop(&mut self) {
        for process in &mut self.processes {
            let _ = process.kill();
            let _ = process.wait();
        }
        let _ = fs::remove_dir(self.folder.join(CONTAINER));
        let _ = fs::remove_dir(&self.folder);
    }
}

fn cpus() -> Result<Vec<u32>> {
    let ranges = Process::myself()?.status()?.cpus_allowed_list.context("the kernel lists no CPUs")?;
    Ok(ranges.into_iter().flat_map(|(first, last)| first..=last).collect())
}

/// One sample of each pod. Requires that the CPU use in it is what the pod's processes had.
fn sample(pods: &[Pod]) -> Result<Vec<Usage>> {
    // The processes are past their own start by then.
    thread::sleep(secs(1));

    let mut sampler = Sampler::new(Roots { proc: "/proc".into(), cgroup: UNIFIED.into() });
    for pod in pods {
        sampler.apply(Request::Measure(pod.spec()?));
    }
    let cpu_times = || pods.iter().map(Pod::cpu_time).collect::<Result<Vec<_>>>();
    let (began, before) = (Instant::now(), cpu_times()?);
    thread::sleep(SPAN);
    let span = began.elapsed();
    let (sample, after) = (sampler.sample(span), cpu_times()?);

    let usage = |(pod, (before, after)): (&Pod, (Duration, Duration))| {
        let (_, usage) = sample.pods.iter().find(|(uid, _)| &**uid == pod.name).context("a pod was not sampled")?;
        let had = (after - before).div_duration_f64(span);
        print!("{} had {had:.2} cores, read as {:.2}, waiting {:.2}; ", pod.name, usage.cpu, usage.waiting);
        ensure!((usage.cpu - had).abs() <= TOLERANCE * had + 0.01, "the CPU use of {} was misread", pod.name);
        ensure!(!usage.on_disk, "{} does not use the disk", pod.name);
        Ok(*usage)
    };
    pods.iter().zip(before.into_iter().zip(after)).map(usage).collect()
}

#[test]
#[ignore = "needs the lab: tests/lab/run test"]
fn a_spinner_alone_is_read_as_using_what_it_had_and_waiting_no_more_than_the_rest() -> Result<()> {
    on_the_node(|_| {
        let spinner = sample(&[Pod::start("spinner", cpus()?[0], &[SPIN])?])?[0];
        ensure!(spinner.cpu > 0.0, "the spinner never ran");
        ensure!(spinner.cpu + spinner.waiting <= 1.0 + TOLERANCE, "one thread cannot run and wait at once");
        Ok(())
    })
}

#[test]
#[ignore = "needs the lab: tests/lab/run test"]
fn on_busy_cpus_a_spinner_is_read_as_waiting_and_a_sleeper_is_not() -> Result<()> {
    on_the_node(|_| {
        let cpus = cpus()?;
        let _rivals = cpus.iter().map(|cpu| Pod::start("rivals", *cpu, &[SPIN; RIVALS])).collect::<Result<Vec<_>>>()?;
        let (first, last) = (cpus[0], cpus[cpus.len() - 1]);
        let usages = sample(&[
            Pod::start("starved", first, &[SPIN])?,
            Pod::start("pair", last, &[SPIN; 2])?,
            Pod::start("sleeper", first, &[SLEEP])?,
        ])?;
        let (starved, pair, sleeper) = (usages[0], usages[1], usages[2]);

        // Other work on the machine can only make its share smaller.
        let fair_share = 1.0 / (RIVALS + 1) as f64;
        ensure!(starved.waiting >= 1.0 - fair_share - TOLERANCE, "the starved spinner's wait was missed");
        let wants =
            |usage: Usage, cores: f64| (usage.cpu / (1.0 - usage.waiting) / cores - 1.0).abs() <= 3.0 * TOLERANCE;
        ensure!(wants(starved, 1.0), "a spinner wants one core");
        ensure!(wants(pair, 2.0), "two spinners want two cores");
        ensure!(sleeper.cpu < 0.01 && sleeper.waiting < 0.01, "a sleeper neither runs nor waits");
        Ok(())
    })
}
