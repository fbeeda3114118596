//! What one pod uses, and how much of the time it waits.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use cripace_core::pacer::{PodSpec, Usage};

use super::{
    cgroup::{cpu_time, find, read},
    pressure::stall_total,
    roots::Roots,
    threads::{Look, Threads},
};

pub(super) struct PodCgroup {
    pod: Arc<PodSpec>,
    /// The folder and its CPU time at the last sample.
    found: Option<(PathBuf, Duration)>,
    /// Microseconds of stall for the CPU and the disk, on cgroup v2 with PSI.
    stalls: Option<[u64; 2]>,
    threads: Threads,
}

/// `full` leaves out threads that wait for others of the same pod. For the CPU, Linux has had it since 5.13.
fn stalls(folder: &Path) -> Option<[u64; 2]> {
    let cpu = stall_total(&read(&folder.join("cpu.pressure"))?, "full")?;
    Some([cpu, read(&folder.join("io.pressure")).and_then(|text| stall_total(&text, "full")).unwrap_or(0)])
}

impl PodCgroup {
    pub fn new(pod: Arc<PodSpec>, roots: &Roots) -> Self {
        let found = find(&pod, roots);
        Self { stalls: found.as_ref().and_then(|(folder, _)| stalls(folder)), found, pod, threads: Threads::default() }
    }

    /// Since the last call, `span` ago. A cgroup that is missing is looked for again each time.
    pub fn usage(&mut self, roots: &Roots, span: Duration, look: Look) -> Option<Usage> {
        let Some(((folder, last), total)) = self.found.as_mut().and_then(|it| cpu_time(&it.0).map(|total| (it, total)))
        else {
            *self = Self::new(self.pod.clone(), roots);
            return None;
        };
        let cpu = total.saturating_sub(std::mem::replace(last, total)).div_duration_f64(span);
        let (waiting, on_disk) = match self.stalls {
            Some(then) => {
                let now = *self.stalls.insert(stalls(folder).unwrap_or(then));
                let share =
                    |now: u64, then: u64| Duration::from_micros(now.saturating_sub(then)).div_duration_f64(span);
                (share(now[0], then[0]).min(1.0), share(now[1], then[1]) >= 0.5)
            }
            None if look.cpu || look.disk => self.threads.waits(folder, roots, cpu, look),
            None => (0.0, false),
        };
        Some(Usage { cpu, waiting: if look.cpu { waiting } else { 0.0 }, on_disk: look.disk && on_disk })
    }
}
