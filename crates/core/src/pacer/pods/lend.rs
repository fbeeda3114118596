//! Opens and ends loans as pods go through their starts, and works out what is idle enough to lend.

use super::{
    Pods,
    loans::{Boost, Loan},
};
use crate::pacer::{Annotations, ContainerSpec, Name, PodSpec, Repayment, Time, Usage};

/// The time in seconds over which `usual_spare` falls, after fewer cores have become spare.
const SPARE_MEMORY: f64 = 10.0;

impl Pods {
    /// The terms on which a pod may borrow now, if it may.
    fn terms(&self, pod: &PodSpec) -> Option<&Boost> {
        let facts = self.facts.get(&pod.uid);
        // gVisor and Kata run a container outside the cgroup that a loan raises, and a class's name does not say what it is.
        let is_unusual = facts.is_some_and(|facts| facts.has_runtime_class);
        let wants = |terms: &Boost| Annotations::of(pod, facts).boost.unwrap_or(!terms.opt_in && !is_unusual);
        let is_barred = self.settings.observe || !self.terms.changes_pods || self.facts.is_task(pod);
        self.settings.boost.as_ref().filter(|terms| !is_barred && wants(terms) && terms.covers(&pod.namespace))
    }

    /// The cores that starts may have together without any other pod's waiting for them.
    fn spare(&self) -> f64 {
        (self.pressure.free() - self.loans.shortfall).max(0.0)
    }

    /// Follows `spare` up at once and down slowly. A loan that is cut for a moment can grow again, but a pod that was
    /// let in during that moment cannot be taken back.
    pub(super) fn note_spare(&mut self, seconds: f64) {
        let (now, kept) = (self.spare(), (-seconds / SPARE_MEMORY).exp());
        self.loans.usual_spare = now + (self.loans.usual_spare - now).max(0.0) * kept;
    }

    /// A borrower that uses all that it has been lent is waiting for more, even while cores are idle.
    pub(super) fn unthrottled(&self, uid: &Name, usage: Usage) -> Usage {
        let quota = self.loans.of(uid).iter().map(|loan| loan.limit + loan.cores).reduce(f64::max);
        let is_throttled = quota.is_some_and(|quota| usage.cpu >= self.tuning.at_limit * quota);
        let waiting = if is_throttled { 1.0 - usage.cpu / self.tuning.least_want } else { 0.0 };
        Usage { waiting: usage.waiting.max(waiting), ..usage }
    }

    /// The most cores that a container can use, with the loan that it has or will get. Other borrowers do not lower
    /// this. If they did, each pod that was let in would seem to make room for the next, until none had more than its
    /// limit.
    pub(super) fn reach(&self, pod: &PodSpec, container: &ContainerSpec) -> Option<f64> {
        let limit = container.cpu_limit?;
        let has_run = self.table.get(&pod.uid).is_some_and(|pod| pod.started.contains(&container.name));
        let borrows = !has_run || self.loans.of(&pod.uid).iter().any(|loan| loan.container == container.name);
        let allowance = self.terms(pod).filter(|_| borrows && !container.pinned).map(|terms| terms.allowance(limit));
        Some(
            allowance.map_or(limit, |allowance| {
                (limit + allowance).min(self.loans.usual_spare.max(self.spare())).max(limit)
            }),
        )
    }

    pub(super) fn open_loan(&mut self, uid: &Name, container: &ContainerSpec, id: &Name, now: Time) -> Option<()> {
        let (pod, limit) = (self.table.get(uid)?.spec.clone(), container.cpu_limit.filter(|_| !container.pinned)?);
        let terms = self.terms(&pod).filter(|terms| terms.allowance(limit) > 0.0)?.clone();
        self.end_loans(now, Repayment::Ended, |loan| loan.pod.uid == *uid && loan.container == container.name);
        self.effects.push(self.loans.open(pod, container.name.clone(), id.clone(), limit, &terms, now));
        self.review_loans(now);
        Some(())
    }

    pub(super) fn end_loans(&mut self, now: Time, reason: Repayment, which: impl Fn(&Loan) -> bool) {
        self.effects.extend(self.loans.end(now, |loan| which(loan).then_some(reason)));
    }

    pub(super) fn review_loans(&mut self, now: Time) {
        if self.loans.is_empty() {
            return;
        }
        let mut loans = std::mem::take(&mut self.loans);
        let ended = loans.end(now, |loan| self.reason_to_end(loan, now));
        self.loans = loans;
        self.effects.extend(ended);

        // A borrower has a right to its limit, and every other start to all that it wants.
        let want = |uid: &Name| self.starts.get(uid).and_then(|start| start.measured_want(self.facts.current(uid)));
        let owed = |uid: &Name| {
            let limits = self.loans.of(uid).iter().map(|loan| loan.limit).reduce(|a, b| a + b);
            want(uid).or(limits).unwrap_or(0.0).min(limits.unwrap_or(f64::MAX))
        };
        let idle = (self.spare() - self.starts.keys().map(owed).sum::<f64>()).max(0.0);
        let in_use = |loan: &Loan| {
            let want =
                self.starts.get(&loan.pod.uid).and_then(|it| it.measured_want(self.facts.current(&loan.pod.uid)));
            want.is_none_or(|want| want >= self.tuning.at_limit * loan.limit)
        };
        if let Some(terms) = &self.settings.boost {
            self.effects.extend(self.loans.divide(idle, in_use, terms, now, &self.tuning));
        }
    }

    fn reason_to_end(&self, loan: &Loan, now: Time) -> Option<Repayment> {
        let uid = &loan.pod.uid;
        let Some(terms) = self.terms(&loan.pod) else { return Some(Repayment::Lifted) };
        if !self.starts.get(uid).is_some_and(|start| start.runs(&loan.id, self.facts.current(uid))) {
            return Some(Repayment::Ended);
        }
        (now.saturating_sub(loan.since) >= terms.max_time).then_some(Repayment::Timeout)
    }
}
