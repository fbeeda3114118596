//! A container's starts: whether a probe killed one, and how one went that had the node to itself.

use std::time::Duration;

use super::{
    News,
    story::{Moment, Story},
    throttling::Throttling,
};
use crate::{
    pacer::{ContainerSpec, Name, PodFacts, Role, State, Time},
    report::Phase,
};

const MAX_CONTAINERS: usize = 32;
/// The kubelet may hear of a deletion before the watch does, so a stop is judged this much later.
const VERDICT: Duration = Duration::from_secs(2);
/// The kubelet counts a probe's initial delay in whole seconds, from a start that cripace hears of a little late.
const SLACK: Duration = Duration::from_millis(1500);

/// A start in which the node was contended for under a quarter of the time.
#[derive(Clone, Copy, Debug)]
pub(super) struct Solo {
    pub took: Duration,
    pub killed: bool,
}

/// A start that is not over.
#[derive(Clone, Debug)]
struct Run {
    id: Name,
    since: Time,
    stopped: Option<Time>,
    looks: u32,
    contended: u32,
}

impl Run {
    fn solo(&self, until: Time, killed: bool) -> Option<Solo> {
        (self.contended * 4 < self.looks).then(|| Solo { took: until.saturating_sub(self.since), killed })
    }
}

#[derive(Debug)]
pub(super) struct Container {
    pub spec: ContainerSpec,
    pub solo: Option<Solo>,
    /// Of its latest start.
    pub throttling: Throttling,
    run: Option<Run>,
    /// Its pod may begin the next start before the stop of the last has been judged.
    unjudged: Option<Run>,
}

impl Container {
    pub fn started(&mut self, id: Name, now: Time) {
        self.run = Some(Run { id, since: now, stopped: None, looks: 0, contended: 0 });
        self.throttling = Throttling::default();
    }

    /// Its pod used `cpu` cores over `span`.
    pub fn sampled(&mut self, cpu: f64, span: Duration) {
        if let Some(limit) = self.spec.cpu_limit.filter(|_| self.run.is_some()) {
            self.throttling.absorb(cpu, span, limit);
        }
    }

    pub fn seen(&mut self, contended: bool) {
        if let Some(run) = &mut self.run {
            run.looks += 1;
            run.contended += u32::from(contended);
        }
    }

    pub fn up(&mut self, now: Time) {
        self.solo = self.run.take().and_then(|run| run.solo(now, false)).or(self.solo);
    }

    /// A container that has ended by itself is not being killed, if the kubelet stops it later.
    pub fn watched(&mut self, pod: &PodFacts, now: Time) {
        let id = self.run.as_ref().map(|run| &run.id);
        match pod.container(&self.spec.name).filter(|facts| facts.id.as_ref() == id) {
            Some(facts) if facts.state == State::Ready && facts.probed => self.up(now),
            Some(facts) if matches!(facts.state, State::Succeeded | State::Failed) => self.run = None,
            _ => {}
        }
    }

    pub fn stopped(&mut self, id: &Name, now: Time) {
        if let Some(run) = self.run.take_if(|run| run.id == *id) {
            self.unjudged = Some(Run { stopped: Some(now), ..run });
        }
    }
}

impl Story {
    pub(super) fn meet(&mut self, spec: &ContainerSpec) {
        let known = self.containers.iter().any(|it| it.spec.name == spec.name && it.spec.image == spec.image);
        if !known && self.containers.len() < MAX_CONTAINERS {
            self.containers.retain(|it| it.spec.name != spec.name);
            self.containers.push(Container {
                spec: spec.clone(),
                solo: None,
                throttling: Throttling::default(),
                run: None,
                unjudged: None,
            });
        }
    }

    pub(super) fn is_ready(&self, facts: &PodFacts) -> bool {
        let mut lasting = facts.containers.iter().filter(|container| container.role == Role::Lasting);
        let current = |name: &Name, id: &Option<Name>| {
            let run = self.containers.iter().find(|it| it.spec.name == *name).and_then(|it| it.run.as_ref());
            run.is_none_or(|run| id.as_ref() == Some(&run.id))
        };
        lasting.all(|container| container.state == State::Ready && current(&container.name, &container.id))
    }

    pub(super) fn has_unjudged_stop(&self) -> bool {
        self.containers.iter().any(|container| container.unjudged.is_some())
    }

    /// It was a probe's doing if the pod lives on, and the container had a probe that was due to kill it.
    pub(super) fn judge_stops(&mut self, facts: Option<&PodFacts>, now: Time, news: &mut Vec<News>) {
        let lives = self.has_unjudged_stop() && self.phase() != Phase::Deleted;
        let mut kills = Vec::new();
        for container in &mut self.containers {
            let due = |run: &mut Run| run.stopped.is_some_and(|stopped| now >= stopped + VERDICT);
            let Some(run) = container.unjudged.take_if(due) else { continue };
            let (name, stopped) = (&container.spec.name, run.stopped.unwrap_or(now));
            let (budget, after) = (facts.and_then(|it| it.container(name)?.budget), stopped.saturating_sub(run.since));
            if lives && budget.is_some_and(|budget| after + SLACK >= budget) {
                container.solo = run.solo(stopped, true).or(container.solo);
                kills.push((stopped, name.clone(), after));
            }
        }
        for (at, container, after) in kills {
            self.note(at, Moment::Killed(container.clone(), after));
            news.push(News::Killed { pod: self.spec.clone(), container, after });
        }
    }
}
