//! One pod's loans, and the order in which its quotas must change.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use cripace_core::pacer::{Loan, Name, PodSpec};

use super::quota::{self, Quota};
use crate::signals::{Roots, cgroup};

/// A JVM makes the thread of this name once it has picked its collector, among its first few.
const JVM_THREAD: &str = "VM Thread\n";
const MAX_THREADS: usize = 64;

#[derive(Debug, thiserror::Error)]
#[error("the container's cgroup has gone")]
pub struct Gone;

pub struct Account {
    /// `namespace/name`
    pub name: String,
    pub has_failed: bool,
    folder: PathBuf,
    /// The pod has one only if all its containers have limits.
    quota: Option<Quota>,
    /// By container ID.
    borrowers: BTreeMap<Name, Borrower>,
}

struct Borrower {
    /// Its cgroup, and the subgroup that crun makes in it.
    folders: [PathBuf; 2],
    quotas: Vec<Quota>,
    /// In cores, as the pod's spec has it. runc rounds that up to a whole percent for systemd, so a quota can be more.
    limit: f64,
    /// `None` once the loan is over, until its quotas are back.
    cores: Option<f64>,
    /// Whether a JVM was there at the last look, if that matters.
    has_jvm: Option<bool>,
}

impl Borrower {
    /// Each of its quotas, with the value that its loan calls for.
    fn wanted(&self) -> impl Iterator<Item = (&Quota, u64)> {
        let lent = self.cores.filter(|cores| *cores > 0.0);
        self.quotas
            .iter()
            .map(move |quota| (quota, lent.map_or(quota.own, |cores| quota.raised_to(self.limit + cores))))
    }
}

impl Account {
    pub fn open(pod: &PodSpec, roots: &Roots) -> Result<Self> {
        let has_file = |folder: &PathBuf| quota::FILES.iter().any(|file| folder.join(file).exists());
        let folder = cgroup::folders(pod, roots, &["", "cpu"]).into_iter().find(has_file);
        let folder = folder.context("the pod has no cgroup with a CPU quota's file")?;
        let name = format!("{}/{}", pod.namespace, pod.name);
        Ok(Self { name, has_failed: false, quota: Quota::of(&folder)?, folder, borrowers: BTreeMap::new() })
    }

    pub fn add(&mut self, loan: &Loan) -> Result<()> {
        // Such as `ID`, `cri-containerd-ID.scope` and `crio-ID.scope`, beside which CRI-O has `crio-conmon-ID.scope`.
        let is_named = |folder: &PathBuf| {
            let name = folder.file_name().and_then(|it| it.to_str()).unwrap_or_default();
            name.trim_end_matches(".scope").strip_suffix(&*loan.id).is_some_and(|prefix| !prefix.contains("conmon"))
        };
        let folder = cgroup::children(&self.folder).find(is_named).ok_or(Gone)?;
        let folders = [folder.clone(), folder.join("container")];
        let quotas: Vec<Quota> = folders.iter().filter_map(|it| Quota::of(it).transpose()).collect::<Result<_>>()?;
        ensure!(!quotas.is_empty(), "{} has no quota", folder.display());
        let has_jvm = loan.seeks_jvm.then_some(false);
        let borrower = Borrower { folders, quotas, limit: loan.limit, cores: Some(0.0), has_jvm };
        self.borrowers.insert(loan.id.clone(), borrower);
        Ok(())
    }

    pub fn set(&mut self, id: &Name, cores: f64) {
        self.borrowers.get_mut(id).into_iter().flat_map(|it| &mut it.cores).for_each(|lent| *lent = cores);
    }

    pub fn close(&mut self, id: &Name) {
        self.borrowers.get_mut(id).into_iter().for_each(|borrower| borrower.cores = None);
    }

    /// Returns the IDs whose loans were open.
    pub fn close_all(&mut self) -> Vec<Name> {
        self.borrowers.iter_mut().filter_map(|(id, borrower)| borrower.cores.take().map(|_| id.clone())).collect()
    }

    pub fn is_empty(&self) -> bool {
        self.borrowers.is_empty()
    }

    /// In the order in which they can be put back.
    pub fn quotas(&self) -> impl Iterator<Item = &Quota> {
        self.borrowers.values().flat_map(|borrower| &borrower.quotas).chain(&self.quota)
    }

    pub fn is_resized(&self) -> bool {
        self.quotas().any(Quota::is_resized)
    }

    /// On cgroup v1, no container's quota may exceed its pod's. So the containers' quotas that shrink are written
    /// before the pod's, and the rest after it.
    pub fn write(&mut self) -> Result<()> {
        let wanted = self.borrowers.values().flat_map(Borrower::wanted);
        let (shrinking, growing): (Vec<_>, Vec<_>) = wanted.partition(|(quota, wanted)| quota.ours() >= Some(*wanted));
        shrinking.iter().try_for_each(|(quota, wanted)| quota.set(*wanted))?;
        if let Some(pod) = &self.quota {
            let wanted = pod.with(self.borrowers.values().filter_map(|borrower| borrower.cores).sum());
            pod.set(wanted)
                .or_else(|error| self.largest_child().filter(|it| *it > wanted).map_or(Err(error), |it| pod.set(it)))?;
        }
        growing.iter().try_for_each(|(quota, wanted)| quota.set(*wanted))?;
        self.borrowers.retain(|_, borrower| borrower.cores.is_some());
        Ok(())
    }

    /// A resize can reach a container before its pod, and systemd rounds a quota up when it reloads.
    fn largest_child(&self) -> Option<u64> {
        let files = cgroup::children(&self.folder).flat_map(|child| quota::FILES.map(|file| child.join(file)));
        files.filter_map(|file| quota::current(&file)).filter(|it| !quota::is_lent(*it)).max()
    }

    /// The containers in which a JVM has come or gone.
    pub fn look_for_jvms(&mut self, roots: &Roots) -> Vec<(Name, bool)> {
        let look = |(id, borrower): (&Name, &mut Borrower)| {
            let had = borrower.has_jvm.as_mut()?;
            let has = borrower.folders.iter().any(|folder| has_jvm(folder, roots));
            (std::mem::replace(had, has) != has).then(|| (id.clone(), has))
        };
        self.borrowers.iter_mut().filter_map(look).collect()
    }
}

fn has_jvm(folder: &Path, roots: &Roots) -> bool {
    let name = |id: u32| cgroup::read(&roots.proc.join(format!("{id}/task/{id}/comm")));
    cgroup::threads(folder).into_iter().take(MAX_THREADS).filter_map(name).any(|name| name == JVM_THREAD)
}
