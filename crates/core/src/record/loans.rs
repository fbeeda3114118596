//! Loans in a pod's history, and the events that tell its owner of them.

use std::time::Duration;

use super::{
    entry::{Entry, Repaid},
    history::PodHistory,
    state::Record,
};
use crate::{
    annotations::BOOST,
    pacer::{Loan, Repayment, Time},
    text::{millicores, span},
};

pub(super) fn describe_loan(container: &str, limit: f64) -> String {
    format!("container {container} may use idle CPU beyond its limit of {} while it starts", millicores(limit))
}

impl Repaid {
    pub(super) fn describe(&self) -> String {
        let Self { container, cores, lasted, reason } = self;
        let why = match reason {
            Repayment::Failed => return format!("container {container} could not be lent CPU; cripace's log says why"),
            Repayment::Up => "the pod is up",
            Repayment::Ended => "the container ended",
            Repayment::Timeout => "boost.max_time ran out",
            Repayment::Lifted => "lending has stopped",
            Repayment::Resized => "the pod was resized",
        };
        format!(
            "container {container} is back at its limit, since {why}; it had up to {} more for {}",
            millicores(*cores),
            span(*lasted)
        )
    }
}

impl Record {
    /// Why a pod that asks for a loan can get none, if the settings are the cause.
    pub(super) fn refused_loan(&self, history: &PodHistory) -> Option<String> {
        let why = match &self.settings.boost {
            _ if history.annotations.boost != Some(true) => return None,
            None => "boost.enabled is false",
            Some(terms) if !terms.covers(&history.spec.namespace) => "its namespace is not in boost.namespaces",
            Some(_) => return None,
        };
        Some(format!("the annotation {BOOST} is ignored, because {why}"))
    }
}

impl PodHistory {
    pub(super) fn lent(&mut self, loan: &Loan, now: Time) {
        if loan.cores > 0.0 && !self.loans.contains(&loan.id) {
            self.loans.push(loan.id.clone());
            self.note(now, Entry::Lent(loan.container.clone(), loan.limit));
            self.tell(now, "CPULent", describe_loan(&loan.container, loan.limit));
        }
    }

    pub(super) fn repaid(&mut self, loan: &Loan, reason: Repayment, lasted: Duration, now: Time) {
        let was_lent = self.loans.extract_if(.., |id| *id == loan.id).count() > 0;
        if !was_lent && reason != Repayment::Failed {
            return;
        }
        let cores = if reason == Repayment::Failed { 0.0 } else { loan.peak };
        let repaid = Repaid { container: loan.container.clone(), cores, lasted, reason };
        if reason == Repayment::Failed {
            // The quota was never raised, so an event about the loan that has not been written yet would be untrue.
            let (since, untrue) = (loan.since, describe_loan(&loan.container, loan.limit));
            self.entries
                .retain(|(at, it)| *at < since || !matches!(it, Entry::Lent(name, _) if *name == loan.container));
            self.news.retain(|(.., text)| *text != untrue);
        }
        self.tell(now, if reason == Repayment::Failed { "CPUNotLent" } else { "CPUReturned" }, repaid.describe());
        self.note(now, Entry::Repaid(repaid));
    }
}
