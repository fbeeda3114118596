//! The CPUs that starting pods share. Under the static CPU manager, or with reserved or isolated CPUs, the others can
//! be idle and still not free.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use super::{
    cgroup::{children, pod_parents, pod_uid, read, shared_class_places},
    roots::Roots,
};
use crate::cpu_list;

/// Pods whose containers are looked at. Under the kubelet's own CPU manager one would do.
const PODS: usize = 32;

#[derive(Clone, Debug, Default)]
pub(super) struct Cpuset {
    /// `None` stands for all.
    allowed: Option<BTreeSet<usize>>,
    isolated: BTreeSet<usize>,
    /// `allowed` is only a part of the CPUs that all pods together have.
    is_pool: bool,
}

fn of_cgroup(folder: &Path) -> Option<BTreeSet<usize>> {
    cpu_list::parse(
        &["cpuset.cpus.effective", "cpuset.effective_cpus"].iter().find_map(|file| read(&folder.join(file)))?,
    )
}

/// The CPU manager confines containers and not pods, and leaves the sandbox's own container alone. So this is the
/// smallest set in a pod that has another container.
fn of_pod(folder: PathBuf) -> Option<BTreeSet<usize>> {
    let sets: Vec<_> = children(&folder).filter_map(|container| of_cgroup(&container)).collect();
    (sets.len() > 1).then(|| sets.into_iter().min_by_key(BTreeSet::len))?
}

impl Cpuset {
    pub fn read(roots: &Roots) -> Self {
        let in_either_version = |place: PathBuf| ["", "cpuset"].map(|mount| roots.cgroup.join(mount).join(&place));
        let all = pod_parents().chain([PathBuf::new()]).flat_map(in_either_version).find_map(|it| of_cgroup(&it));
        // Only a Guaranteed pod can have CPUs of its own, so the others show which are shared.
        let pods = shared_class_places().flat_map(in_either_version).flat_map(|class| children(&class));
        let pods = pods.filter(|pod| pod.file_name().and_then(|name| pod_uid(name.to_str()?)).is_some());
        let pool = pods.filter_map(of_pod).take(PODS).reduce(|a, b| &a | &b);
        // The cgroups' root is /sys/fs/cgroup.
        let isolated = roots.cgroup.ancestors().nth(2).and_then(|sys| read(&sys.join("devices/system/cpu/isolated")));
        Self {
            is_pool: pool.is_some() && pool != all,
            allowed: pool.or(all),
            isolated: isolated.and_then(|text| cpu_list::parse(&text)).unwrap_or_default(),
        }
    }

    pub fn contains(&self, cpu: usize) -> bool {
        !self.isolated.contains(&cpu) && self.allowed.as_ref().is_none_or(|allowed| allowed.contains(&cpu))
    }

    pub fn is_pool(&self) -> bool {
        self.is_pool
    }

    /// Whether the cgroup in `folder` may use none of these CPUs.
    pub fn excludes(&self, folder: &Path) -> bool {
        of_cgroup(folder).is_some_and(|own| !own.iter().any(|cpu| self.contains(*cpu)))
    }
}
