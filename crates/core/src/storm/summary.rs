//! A storm in figures. They are worked out from its pods, so they cannot disagree with the picture.

use std::{collections::BTreeMap, ops::Range, time::Duration};

use super::{Change, Phase, PodTrack, Storm};

/// It covers the recorded pods. Times are in seconds.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Summary {
    pub pods: usize,
    /// Those that became Ready or quiet.
    pub up: usize,
    /// Those that did not, and were still trying at the end. The rest finished or were deleted first.
    pub not_up: usize,
    /// Those that were deleted before they were up.
    pub deleted: usize,
    /// From each pod's arrival until it was first up or was deleted, added up. One that ran to completion does not count.
    pub out_of_service: f32,
    /// When each workload's first pod was up.
    pub first_up: BTreeMap<String, f32>,
    pub restarts: usize,
    pub probe_kills: usize,
    pub refusals: usize,
    /// Those that waited for a second or more.
    pub held: usize,
    pub longest_wait: f32,
    /// From a pod's arrival until it was first up. There is no median if most were not up.
    pub median_up: Option<f32>,
    pub slowest_up: Option<f32>,
    /// From the storm's beginning until its first pod was up, its middle one and all of them.
    pub first: Option<Duration>,
    pub median: Option<Duration>,
    pub last: Option<Duration>,
    /// The time that pods waited for each limit, added up, the most first.
    pub limits: Vec<(String, f32)>,
    /// The time that serving pods waited for a CPU, added up.
    pub serving_wait: Option<f32>,
}

impl Storm {
    pub fn summary(&self) -> Summary {
        let mut up: Vec<f32> = self.pods.iter().filter_map(PodTrack::time_to_up).collect();
        up.sort_by(f32::total_cmp);
        let waited = |pod: &PodTrack| pod.time_in(Phase::Waiting, self.seconds);
        let mut limits: Vec<(String, f32)> = Vec::new();
        for (change, span) in self.pods.iter().flat_map(|pod| pod.spans(self.seconds)) {
            let (Phase::Waiting, Some(limit)) = (change.phase, &change.limit) else { continue };
            match limits.iter_mut().find(|(known, _)| known == limit) {
                Some((_, total)) => *total += span.end - span.start,
                None => limits.push((limit.clone(), span.end - span.start)),
            }
        }
        limits.retain(|(_, total)| *total > 0.0);
        limits.sort_by(|a, b| b.1.total_cmp(&a.1));
        let not_up = self.pods.iter().filter(|pod| pod.time_to_up().is_none() && pod.is_trying()).count();
        let mut up_at: Vec<f32> = self.pods.iter().filter_map(PodTrack::up_at).collect();
        up_at.sort_by(f32::total_cmp);
        let nth_up = |place: usize| Duration::try_from_secs_f32(*up_at.get(place)?).ok();
        let last = (up.len() + not_up).saturating_sub(1);
        let begins = [0.0].into_iter().chain(self.series.iter().map(|point| point.at));
        let waits =
            self.series.iter().zip(begins).filter_map(|(point, from)| Some(point.serving_wait? * (point.at - from)));
        let mut first_up = BTreeMap::<String, f32>::new();
        for (pod, at) in self.pods.iter().filter_map(|pod| Some((pod, pod.up_at()?))) {
            first_up.entry(pod.workload.clone()).and_modify(|first| *first = first.min(at)).or_insert(at);
        }
        Summary {
            first_up,
            deleted: self.pods.iter().filter(|pod| pod.deleted_at().is_some()).count(),
            out_of_service: self.pods.iter().filter_map(|pod| pod.out_of_service(self.seconds)).fold(0.0, |a, b| a + b),
            serving_wait: waits.reduce(|a, b| a + b),
            first: nth_up(0),
            median: nth_up(last / 2),
            last: nth_up(last),
            pods: self.pods.len(),
            up: up.len(),
            not_up,
            restarts: self.pods.iter().map(|pod| pod.restart_count).fold(0, usize::saturating_add),
            probe_kills: self.pods.iter().map(|pod| pod.probe_kills).fold(0, usize::saturating_add),
            refusals: self.pods.iter().map(|pod| pod.refusals).sum(),
            held: self.pods.iter().filter(|pod| waited(pod) >= 1.0).count(),
            longest_wait: self.pods.iter().map(waited).fold(0.0, f32::max),
            median_up: up.get(last / 2).copied(),
            slowest_up: up.last().copied(),
            limits,
        }
    }
}

impl PodTrack {
    /// Each change, with the time for which it held in a storm that ended at `end`.
    pub fn spans(&self, end: f32) -> impl Iterator<Item = (&Change, Range<f32>)> {
        let ends = self.changes.iter().skip(1).map(|next| next.at).chain([end]);
        self.changes.iter().zip(ends).map(|(change, end)| (change, change.at..end.max(change.at)))
    }

    pub fn time_in(&self, phase: Phase, end: f32) -> f32 {
        let spans = self.spans(end).filter(|(change, _)| change.phase == phase);
        spans.fold(0.0, |total, (_, span)| total + span.end - span.start)
    }

    /// A pod that ended after a kill or a restart is in its crash back-off.
    fn is_trying(&self) -> bool {
        match self.changes.last().map(|change| change.phase) {
            Some(Phase::Ended) => self.restart_count + self.probe_kills > 0,
            Some(Phase::Deleted) | None => false,
            Some(_) => true,
        }
    }

    /// When it was deleted, if it had not been up by then.
    pub fn deleted_at(&self) -> Option<f32> {
        self.changes.last().filter(|change| change.phase == Phase::Deleted && self.up_at().is_none()).map(|it| it.at)
    }

    fn out_of_service(&self, end: f32) -> Option<f32> {
        let until = self.up_at().or(self.deleted_at()).or(self.is_trying().then_some(end))?;
        Some((until - self.changes.first()?.at).max(0.0))
    }

    pub fn time_to_up(&self) -> Option<f32> {
        Some(self.up_at()? - self.changes.first()?.at)
    }

    pub fn started_at(&self) -> Option<f32> {
        Some(self.changes.iter().find(|change| change.phase == Phase::Starting)?.at)
    }

    pub fn up_at(&self) -> Option<f32> {
        let up = self.changes.iter().find(|change| matches!(change.phase, Phase::Ready | Phase::Quiet))?;
        Some(up.at)
    }
}
