//! What a pod's owner should change, with the value to set, and what its annotations fail to do.

use std::time::Duration;

use super::{history::PodHistory, state::Record, workloads::Starts};
use crate::{
    annotations::{SKIP_QUEUE, WEIGHT},
    pacer::{Annotations, Run},
    storm,
    text::{millicores, span},
};

/// A start that uses more than this share of its probe's budget is one slow day from a kill.
const TIGHT: f64 = 0.7;
/// A request is far below what a start uses at under this share of it, if the start has this many core-seconds of work.
const FAR_BELOW: (f64, f64) = (0.25, 2.0);

/// The kind is the reason of the event that carries it.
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
fn startup_probe(needs: f64) -> String {
    format!("a startupProbe with periodSeconds: 5 and failureThreshold: {}", (2.0 * needs / 5.0).ceil() + 1.0)
}

impl Record {
    /// The advice for its workload, and then for the pod itself.
    pub fn warnings(&self, history: &PodHistory) -> Vec<String> {
        self.advice(&history.workload).into_iter().map(|advice| advice.text).chain(self.unheeded(history)).collect()
    }

    pub(super) fn advice(&self, workload: &str) -> Vec<Advice<'_>> {
        let Some(workload) = self.workloads.0.get(workload) else { return Vec::new() };
        let of_container = |starts| [self.short_probe(starts).or_else(|| tight_probe(starts)), self.throttled(starts)];
        workload.starts().flat_map(of_container).chain([workload.main().and_then(low_request)]).flatten().collect()
    }

    /// A start in a crowd says little about a probe. So this takes one that had the node to itself, or work that no
    /// number of cores could do in time.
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
                let needs = needs(solo.cost.work, solo.cost.weight)?;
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
        let annotations = history.annotations;
        if (Annotations { no_loan: false, ..annotations }) != Annotations::default()
            && !self.settings.honours_annotations(&history.spec.namespace)
        {
            return Some(
                "Its cripace annotations are ignored: its namespace is not in annotation_namespaces.".to_owned(),
            );
        }
        annotations.unreadable.then(|| {
            format!(r#"An annotation is ignored: write {SKIP_QUEUE} as "true" or "false", and {WEIGHT} in cores, such as "1.5" or "500m"."#)
        })
    }
}

/// A start that outlasted the budget and lived had passed the probe that kills, and was waiting for another.
fn tight_probe(starts: &Starts) -> Option<Advice<'_>> {
    let run = starts.up.as_ref().filter(|run| run.probed || run.cost.work >= FAR_BELOW.1)?;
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

/// On a full node a pod gets what it requests. The value to set is what passes its probe there.
fn low_request(starts: &Starts) -> Option<Advice<'_>> {
    let run = starts.up.as_ref().filter(|run| !run.task && starts.work() >= FAR_BELOW.1)?;
    let (request, uses) = (run.pod.cpu_request, run.cost.weight);
    let enough = run.budget.map_or(FAR_BELOW.0 * uses, |budget| starts.work() / (TIGHT * budget.as_secs_f64()));
    let enough = (enough.min(uses) * 20.0).ceil() / 20.0;
    let text = format!(
        "Its pods request {} CPU, but want {:.1} cores until they have used {} of CPU time, and a full node gives them only their request. Request {}.",
        if request > 0.0 { millicores(request) + " of" } else { "no".to_owned() },
        uses,
        span(Duration::try_from_secs_f64(starts.work()).ok()?),
        millicores(enough.min(run.container.cpu_limit.unwrap_or(f64::MAX))),
    );
    (request < FAR_BELOW.0 * uses && request < enough).then_some(Advice { kind: "CPURequestLow", text, run })
}
