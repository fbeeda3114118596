//! Names the pods and services that take the node from the pods that are starting.

use std::{
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use cripace_core::pacer::{Name, Signal, Snapshot};
use serde::{Deserialize, Serialize};
use tokio::{sync::Mutex, task::spawn_blocking, time::timeout};

use crate::shared_record::SharedRecord;
use crate::{
    driver::Handle,
    signals::{Consumer, Group, Roots, Survey},
};

/// Other work is looked into only when it uses this share of the cores, or when the disk's pressure is this share of
/// its threshold.
const CORES: f64 = 0.3;
const DISK: f64 = 0.7;
/// A pod or a service that uses fewer cores is not named.
const LEAST_CORES: f64 = 0.1;
/// Nor is one that moves fewer bytes a second on the disk.
const LEAST_BYTES: f64 = 1e6;
/// How many users of the CPUs are named.
const MOST_FOR_CPU: usize = 5;
/// How many further users of the disk are named.
const MOST_FOR_DISK: usize = 3;
/// Use is measured between two surveys that are at least this far apart.
const SHORTEST_SPAN: Duration = Duration::from_millis(300);
/// An older survey than this is taken anew.
const LONGEST_SPAN: Duration = Duration::from_secs(10);
/// An answer is given again for this long.
const FRESH: Duration = Duration::from_millis(900);
/// Reads can hang on a sick node.
const PATIENCE: Duration = Duration::from_secs(2);

/// Part of `cripace status --json`.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Culprit {
    pub kind: String,
    pub name: String,
    pub cores: f64,
    pub disk_bytes_per_second: f64,
}

struct Surveyor {
    roots: Roots,
    last: Option<(Instant, Survey)>,
    found: Vec<Consumer>,
}

impl Surveyor {
    fn consumers(&mut self) -> Vec<Consumer> {
        if self.last.as_ref().is_none_or(|(taken, _)| taken.elapsed() >= FRESH) {
            let take = || (Instant::now(), Survey::take(&self.roots));
            let (then, earlier) =
                self.last.take().filter(|(taken, _)| taken.elapsed() <= LONGEST_SPAN).unwrap_or_else(take);
            thread::sleep(SHORTEST_SPAN.saturating_sub(then.elapsed()));
            let (now, survey) = take();
            self.found = survey.since(&earlier, now - then);
            self.last = Some((now, survey));
        }
        self.found.clone()
    }
}

pub struct Finder(Arc<Mutex<Surveyor>>);

impl Finder {
    pub fn new(roots: Roots) -> Self {
        Self(Arc::new(Mutex::new(Surveyor { roots, last: None, found: Vec::new() })))
    }

    /// The biggest user comes first. The list is empty on a node that has little other work.
    pub async fn find(&self, state: &Snapshot, pacer: &Handle, record: &SharedRecord) -> Vec<Culprit> {
        let on_disk = state.pressure.iter().any(|(signal, level)| *signal == Signal::Disk && *level >= Some(DISK));
        if state.other_cores < CORES * state.cores && !on_disk {
            return Vec::new();
        }
        let survey = async {
            let mut surveyor = self.0.clone().lock_owned().await;
            spawn_blocking(move || surveyor.consumers()).await
        };
        let Ok(Ok(mut all)) = timeout(PATIENCE, survey).await else { return Vec::new() };
        all.retain(|it| !matches!(&it.group, Group::Pod(uid) if state.measured.iter().any(|own| **own == **uid)));
        all.sort_by(|a, b| b.cores.total_cmp(&a.cores));
        let mut rest = all.split_off(all.iter().take(MOST_FOR_CPU).filter(|it| it.cores >= LEAST_CORES).count());
        rest.sort_by(|a, b| b.disk_bytes_per_second.total_cmp(&a.disk_bytes_per_second));
        all.extend(rest.into_iter().take(MOST_FOR_DISK).filter(|it| it.disk_bytes_per_second >= LEAST_BYTES));
        let uids: Vec<String> = all
            .iter()
            .filter_map(|it| if let Group::Pod(uid) = &it.group { Some(uid.clone()) } else { None })
            .collect();
        let names =
            pacer.ask(|pacer, _| uids.into_iter().filter_map(|uid| Some((pacer.name_of(&uid)?, uid))).collect());
        let names: Vec<(Name, String)> = names.await.unwrap_or_default();
        let name_of = |uid: &str| {
            let watched = names.iter().find(|(_, own)| own == uid).map(|(name, _)| name.to_string());
            watched.or_else(|| record.read(|record, _| Some(record.history(uid)?.name())))
        };
        let culprit = |Consumer { group, cores, disk_bytes_per_second }| {
            let (kind, name) = match group {
                Group::Pod(uid) => ("pod", name_of(&uid).unwrap_or(uid)),
                Group::Service(name) => ("service", name),
                Group::Hypervisor => ("hypervisor", "steal time".to_owned()),
            };
            let (cores, disk_bytes_per_second) = (f64::round(cores * 100.0) / 100.0, f64::round(disk_bytes_per_second));
            Culprit { kind: kind.to_owned(), name, cores, disk_bytes_per_second }
        };
        all.into_iter().map(culprit).collect()
    }
}
