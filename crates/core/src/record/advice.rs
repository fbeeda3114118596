//! What a pod's owner should change, with the value to set, and what its annotations fail to do.

use std::time::Duration;

use super::{
    history::PodHistory,
    state::Record,
    workloads::{Kills, Starts},
};
use crate::{
    annotations::{DEFER_COMPILER, SKIP_QUEUE, WEIGHT},
    pacer::{Annotations, Run, Settings, Time},
    storm,
    text::{self, millicores, span},
};

/// A start that uses more than this share of its probe's budget is one slow day from a kill.
const TIGHT: f64 = 0.7;
/// A start with no readiness probe is timed by its CPU use, which says little below this many core-seconds.
const TELLING_WORK: f64 = 2.0;
/// Every advised probe is for a start of at least this many seconds, so that two pieces of advice agree. A generous probe
/// costs nothing.
const CROWDED_START: f64 = 150.0;

/// A piece of advice. Its kind is used as the reason of the event that carries it.
pub(super) struct Advice<'a> {
    pub kind: &'static str,
    pub text: String,
    /// The start that it comes from.
    pub run: &'a Run,
}

impl From<Advice<'_>> for storm::Advice {
    fn from(advice: Advice<'_>) -> Self {
        Self { kind: advice.kind.to_owned(), text: advice.text }
    }
}

/// A probe that allows twice as many seconds as a start `needs`.
pub fn startup_probe(needs: f64) -> String {
    format!(
        "a startupProbe with periodSeconds: 5 and failureThreshold: {}",
        (2.0 * needs.max(CROWDED_START) / 5.0).ceil() + 1.0
    )
}

impl Record {
    /// The advice for its workload, and then for the pod itself.
    pub fn warnings(&self, history: &PodHistory) -> Vec<String> {
        self.advice(&history.workload).into_iter().map(|advice| advice.text).chain(self.unheeded(history)).collect()
    }

    pub(super) fn advice(&self, workload: &str) -> Vec<Advice<'_>> {
        let Some(workload) = self.workloads.0.get(workload) else { return Vec::new() };
        let probe = |starts| {
            let graver = self.short_probe(starts).or_else(|| self.needs_loan(starts));
            graver.or_else(|| killed_in_a_crowd(starts)).or_else(|| tight_probe(starts))
        };
        workload.starts().flat_map(|starts| [probe(starts), self.throttled(starts)]).flatten().collect()
    }

    /// Advice for a probe that is too short even on an idle node. A start in a crowd says little about that, so this
    /// needs a start that had the node to itself, or one whose work no number of cores could do in time.
    fn short_probe<'a>(&self, starts: &'a Starts) -> Option<Advice<'a>> {
        let run = starts.solo.as_ref().unwrap_or(starts.model());
        let budget = run.budget?;
        let needs = |work: f64, cores: f64| {
            Duration::try_from_secs_f64(run.cost.idle + work / cores).ok().filter(|needs| *needs > budget)
        };
        let (finding, needs) = match &starts.solo {
            // Nothing shows how far it had got, so it is taken to have been two thirds through.
            Some(solo) if solo.killed => {
                (format!("was killed after {} with the node to itself", span(solo.took)), solo.took.mul_f64(1.5))
            }
            Some(solo) if solo.took <= budget => return None,
            Some(solo) => {
                let needs = needs(solo.cost.work, solo.cost.want)?;
                (format!("needs about {} on an idle node", span(needs)), needs)
            }
            None => {
                let limit = run.container.cpu_limit.filter(|_| self.settings.boost.is_none());
                let least = needs(starts.work(), limit.unwrap_or(self.cores).min(self.cores))?;
                (format!("needs {} or more on an idle node", span(least)), least)
            }
        };
        let (name, budget, probe) = (&run.container.name, span(budget), startup_probe(needs.as_secs_f64()));
        let text = format!(
            "Pacing cannot help: container {name} {finding}, and its probe may kill it after {budget}. Give it {probe}."
        );
        Some(Advice { kind: "ProbeTooShort", text, run })
    }

    /// A loan comes from idle cores, so such a pod is killed on a node that has none.
    fn needs_loan<'a>(&self, starts: &'a Starts) -> Option<Advice<'a>> {
        let run = starts.up.as_ref().filter(|_| self.settings.boost.is_some())?;
        let (limit, budget) = run.container.cpu_limit.zip(run.budget.filter(|budget| run.took <= *budget))?;
        let needs =
            Duration::try_from_secs_f64(run.cost.idle + run.cost.work / limit).ok().filter(|it| *it > budget)?;
        let text = format!(
            "Container {} passes its probe only with a loan of idle CPU. At its limit of {} it needs about {}, and its probe may kill it after {}. Raise the limit, or give it {}.",
            run.container.name,
            millicores(limit),
            span(needs),
            span(budget),
            startup_probe(needs.as_secs_f64()),
        );
        Some(Advice { kind: "ProbeNeedsLoan", text, run })
    }

    fn throttled<'a>(&self, starts: &'a Starts) -> Option<Advice<'a>> {
        let (run, time) = (&starts.latest, starts.throttled?);
        let limit = run.container.cpu_limit.filter(|limit| *limit < self.cores)?;
        let boost =
            if self.settings.boost.is_none() { ", or have cripace lend it idle cores with [boost]" } else { "" };
        let text = format!(
            "Pacing cannot help: container {} is throttled by its CPU limit of {}, at which it ran for {} of a start. Raise the limit to {}{boost}.",
            run.container.name,
            millicores(limit),
            span(time),
            millicores((2.0 * limit).max(1.0).min(self.cores)),
        );
        Some(Advice { kind: "CPULimitThrottles", text, run })
    }

    pub(super) fn unheeded(&self, history: &PodHistory) -> Option<String> {
        let loan = || self.refused_loan(history).map(|why| format!("It gets no loan: {why}."));
        ignored(history, &self.settings).map(|why| format!("{why}.")).or_else(loan)
    }

    /// Whoever has just annotated a pod is looking at its events.
    pub(super) fn tell_of_annotations(&mut self, now: Time) {
        for history in self.histories.values_mut().filter(|it| it.annotations != it.told) {
            let before = std::mem::replace(&mut history.told, history.annotations);
            if history.annotations.released && !before.released {
                history.tell(now, "ReleasedByHand", "`kubectl cripace release` has let this pod go".to_owned());
            } else if let Some(why) = ignored(history, &self.settings).filter(|_| !before.released) {
                history.tell(now, "AnnotationIgnored", why);
            }
            self.owes = true;
        }
    }
}

fn ignored(history: &PodHistory, settings: &Settings) -> Option<String> {
    let Annotations { skip_queue, weight, unreadable, defer_compiler, .. } = history.annotations;
    if (skip_queue || weight.is_some() || unreadable) && !settings.honours_annotations(&history.spec.namespace) {
        let instead = if skip_queue { ". `kubectl cripace release` works in any namespace" } else { "" };
        return Some(format!(
            "Its cripace annotations are ignored: its namespace is not in annotation_namespaces{instead}"
        ));
    }
    if defer_compiler == Some(true) && !settings.defer_compiler {
        return Some(format!("The annotation {DEFER_COMPILER} is ignored, because jvm.defer_compiler is false"));
    }
    unreadable.then(|| {
        format!(r#"An annotation is ignored: write {SKIP_QUEUE} as "true" or "false", and {WEIGHT} in cores, such as "1.5" or "500m""#)
    })
}

/// Advice for a start that used most of its budget. One that took longer and lived must have passed the probe that
/// kills, so it gets none.
fn tight_probe(starts: &Starts) -> Option<Advice<'_>> {
    let run = starts.up.as_ref().filter(|run| run.probed || run.cost.work >= TELLING_WORK)?;
    let (budget, name) = (run.budget?, &run.container.name);
    let share = Some(run.took.div_duration_f64(budget)).filter(|share| *share > TIGHT && *share <= 1.0)?;
    let text = format!(
        "Container {name} took {} to start, which is {:.0}% of the {} after which its probe may kill it. Give it {}.",
        span(run.took),
        100.0 * share,
        span(budget),
        startup_probe(run.took.as_secs_f64()),
    );
    Some(Advice { kind: "ProbeBudgetTight", text, run })
}

fn killed_in_a_crowd(starts: &Starts) -> Option<Advice<'_>> {
    let Kills { latest: run, count, .. } = starts.kills.as_ref()?;
    let (budget, name) = (run.budget?, &run.container.name);
    let text = format!(
        "Its probe has killed {} of container {name} on a busy node, where {} was not enough. Give it {}.",
        text::count(*count, "start"),
        span(budget),
        startup_probe(budget.as_secs_f64()),
    );
    Some(Advice { kind: "ProbeKillsStarts", text, run })
}
