//! What every pod on the node requests and uses, which says how much of it the kernel would give to a new one.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use cripace_core::pacer::{Name, Neighbour, PodSpec};

use super::{
    cgroup::{MOUNTS, children, class_places, cpu_time, pod_uid, read},
    pod::PodCgroup,
    quota,
    roots::Roots,
    threads::Look,
};
use crate::cri::decode::cpu_request;

/// It takes a file or two for each pod, so it is done less often than a sample.
const EVERY: Duration = Duration::from_secs(1);
/// The largest nodes run about this many.
const MAX_PODS: usize = 1000;
/// Waits are read for this many of the busiest pods.
const WATCHED_PODS: usize = 8;
/// They are read from this many threads of each.
const WATCHED_THREADS: usize = 64;

#[derive(Default)]
pub(super) struct Neighbours {
    /// Each pod's CPU time, by its place under the root, and how long ago that was read.
    last: Option<(HashMap<PathBuf, Duration>, Duration)>,
    /// The pods whose waits are followed, by place.
    waits: HashMap<PathBuf, PodCgroup>,
}

impl Neighbours {
    /// `span` has passed since the last call. Pods can be waiting only if the CPUs are `contended`.
    pub fn sample(
        &mut self,
        roots: &Roots,
        span: Duration,
        contended: bool,
        is_measured: impl Fn(&Name) -> bool,
    ) -> Option<Vec<Neighbour>> {
        if let Some((_, age)) = &mut self.last {
            *age += span;
            if *age < EVERY {
                return None;
            }
        }
        let (then, age) = self.last.replace((cpu_times(roots), Duration::ZERO))?;
        let neighbour = |(place, now): (&PathBuf, &Duration)| {
            let cpu = now.checked_sub(*then.get(place)?).filter(|used| !used.is_zero())?.div_duration_f64(age);
            let uid = pod_uid(place.file_name()?.to_str()?)?.into();
            Some((place.clone(), Neighbour { uid, request: request(roots, place)?, cpu, ..Neighbour::default() }))
        };
        let mut all: Vec<_> = self.last.iter().flat_map(|(now, _)| now).filter_map(neighbour).collect();
        all.sort_by(|a, b| b.1.cpu.total_cmp(&a.1.cpu));
        let (mut followed, look) =
            (std::mem::take(&mut self.waits), Look { cpu: contended, disk: false, threads: WATCHED_THREADS });
        for (place, pod) in all.iter_mut().filter(|(_, pod)| !is_measured(&pod.uid)).take(WATCHED_PODS) {
            let spec = || Arc::new(PodSpec { cgroup: place.to_string_lossy().into(), ..PodSpec::default() });
            let mut known = followed.remove(place);
            pod.waiting = known.as_mut().and_then(|it| it.usage(roots, age, look)).map_or(0.0, |it| it.waiting);
            pod.limit = quota::cores(roots, place);
            self.waits.insert(place.clone(), known.unwrap_or_else(|| PodCgroup::new(spec(), roots)));
        }
        Some(all.into_iter().map(|(_, pod)| pod).collect())
    }
}

fn cpu_times(roots: &Roots) -> HashMap<PathBuf, Duration> {
    let classes =
        class_places().flat_map(|class| MOUNTS.map(|mount| (roots.cgroup.join(mount).join(&class), class.clone())));
    let pods = classes.flat_map(|(folder, class)| {
        children(&folder).filter_map(move |pod| {
            let name = pod.file_name().filter(|name| name.to_str().and_then(pod_uid).is_some())?;
            Some((class.join(name), cpu_time(&pod)?))
        })
    });
    pods.take(MAX_PODS).collect()
}

/// On cgroup v2 the kubelet maps shares from 2 to 262144 onto weights from 1 to 10000.
fn request(roots: &Roots, place: &Path) -> Option<f64> {
    let number = |file: PathBuf| read(&file)?.trim().parse::<u32>().ok().map(f64::from);
    let v2 =
        number(roots.cgroup.join(place).join("cpu.weight")).map(|weight| 2.0 + (weight - 1.0) * 262_142.0 / 9999.0);
    v2.or_else(|| number(roots.cgroup.join("cpu").join(place).join("cpu.shares"))).map(cpu_request)
}
