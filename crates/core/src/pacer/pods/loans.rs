//! CPU that starting containers borrow beyond their limits: who may, and how much. Amounts are in cores.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use crate::pacer::{
    Effect, Name, PodSpec, Repayment, Time, Tuning,
    load::{Claim, Supply},
    rules::matches,
};

/// A loan is not changed by fewer cores than this, since each change is a write to the kernel.
const LOAN_STEP: f64 = 0.05;

/// The operator's terms.
#[derive(Clone, Debug, PartialEq)]
pub struct Boost {
    /// Names, in which `*` stands for any letters.
    pub namespaces: Vec<String>,
    /// Only the pods that ask for a loan get one.
    pub opt_in: bool,
    /// The most that a pod may borrow. With `None`, each container may round its limit up to a whole core.
    pub max_cores: Option<f64>,
    pub max_time: Duration,
}

impl Default for Boost {
    fn default() -> Self {
        Self { namespaces: vec!["*".to_owned()], opt_in: false, max_cores: None, max_time: Duration::from_secs(180) }
    }
}

/// The loan that raises `limit` to whole cores. A JVM counts its processors by rounding its quota up, so it does not
/// notice this much.
fn unnoticed_by_jvm(limit: f64) -> f64 {
    limit.ceil() - limit
}

impl Boost {
    pub fn covers(&self, namespace: &str) -> bool {
        self.namespaces.iter().any(|pattern| matches(pattern, namespace))
    }

    /// The most that a container with this limit could ever borrow.
    pub(super) fn allowance(&self, limit: f64) -> f64 {
        self.max_cores.unwrap_or(unnoticed_by_jvm(limit))
    }
}

/// One run of one container.
#[derive(Clone, Debug, PartialEq)]
pub struct Loan {
    pub pod: Arc<PodSpec>,
    pub container: Name,
    pub id: Name,
    pub limit: f64,
    pub since: Time,
    /// What it has on top of its limit now, and the most that it has had.
    pub cores: f64,
    pub peak: f64,
    /// It would get more if it turned out to be a JVM that has picked its collector.
    pub seeks_jvm: bool,
    jvm_since: Option<Time>,
}

#[derive(Debug, Default)]
pub struct Loans {
    /// By pod, the largest limit first.
    open: BTreeMap<Name, Vec<Loan>>,
    /// What the pods that are not starting want and do not get.
    pub shortfall: f64,
    /// What starts could have without any other pod's waiting, at the best of the last few seconds.
    pub usual_spare: f64,
}

impl Loans {
    pub fn is_empty(&self) -> bool {
        self.open.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = &Loan> {
        self.open.values().flatten()
    }

    pub fn of(&self, uid: &Name) -> &[Loan] {
        self.open.get(uid).map_or(&[], Vec::as_slice)
    }

    /// Opens a loan of no cores. The next `divide` gives it its size.
    pub fn open(
        &mut self,
        pod: Arc<PodSpec>,
        container: Name,
        id: Name,
        limit: f64,
        terms: &Boost,
        now: Time,
    ) -> Effect {
        let seeks_jvm = terms.allowance(limit) > unnoticed_by_jvm(limit);
        let loan = Loan { pod, container, id, limit, since: now, cores: 0.0, peak: 0.0, seeks_jvm, jvm_since: None };
        let loans = self.open.entry(loan.pod.uid.clone()).or_default();
        loans.insert(loans.partition_point(|other| other.limit >= limit), loan.clone());
        Effect::Lend(loan)
    }

    /// Ends each loan for which `reason` gives one.
    pub fn end(&mut self, now: Time, reason: impl Fn(&Loan) -> Option<Repayment>) -> Vec<Effect> {
        let mut ended = Vec::new();
        self.open.retain(|_, loans| {
            loans.retain(|loan| {
                let lasted = now.saturating_sub(loan.since);
                reason(loan).map(|reason| ended.push(Effect::Repay { loan: loan.clone(), reason, lasted })).is_none()
            });
            !loans.is_empty()
        });
        ended
    }

    pub fn note_jvm(&mut self, id: &Name, runs: bool, now: Time) {
        for loan in self.open.values_mut().flatten().filter(|loan| loan.id == *id) {
            loan.jvm_since = runs.then(|| loan.jvm_since.unwrap_or(now));
        }
    }

    /// Shares `idle` cores equally among the loans that are `in_use`. The others get as much, in case they wake up.
    pub fn divide(
        &mut self,
        idle: f64,
        in_use: impl Fn(&Loan) -> bool,
        terms: &Boost,
        now: Time,
        tuning: &Tuning,
    ) -> Vec<Effect> {
        let ceilings: Vec<f64> = self.open.values().flat_map(|loans| ceilings(loans, terms, now, tuning)).collect();
        let claims = self.iter().zip(&ceilings).filter(|(loan, _)| in_use(loan));
        let claims: Vec<Claim> = claims.map(|(_, ceiling)| Claim::new(*ceiling, 1.0)).collect();
        let level = Supply::new(idle, &[]).level(claims.iter().copied()).min(idle);
        let change = |(loan, ceiling): (&mut Loan, f64)| {
            let cores = if level < LOAN_STEP { 0.0 } else { level.min(ceiling) };
            let is_at_end = cores == 0.0 || cores == ceiling;
            let is_due = if is_at_end { cores != loan.cores } else { (cores - loan.cores).abs() >= LOAN_STEP };
            is_due.then(|| {
                (loan.cores, loan.peak) = (cores, loan.peak.max(cores));
                Effect::Lend(loan.clone())
            })
        };
        self.open.values_mut().flatten().zip(ceilings).filter_map(change).collect()
    }
}

/// The most that each of one pod's loans may be. A loan that a JVM could notice goes only to a JVM that has run for a
/// while. A start script may run a short Java tool first, and the real JVM would then find the larger quota.
fn ceilings(loans: &[Loan], terms: &Boost, now: Time, tuning: &Tuning) -> Vec<f64> {
    let mut left = terms.max_cores.unwrap_or(f64::MAX);
    let mut take = |cores: f64| {
        let taken = cores.min(left);
        left -= taken;
        taken
    };
    let mut ceilings: Vec<f64> = loans.iter().map(|loan| take(unnoticed_by_jvm(loan.limit))).collect();
    let is_settled = |since: Time| now.saturating_sub(since).as_secs_f64() >= tuning.settled;
    for (loan, ceiling) in loans.iter().zip(&mut ceilings) {
        *ceiling += take(terms.max_cores.filter(|_| loan.jvm_since.is_some_and(is_settled)).unwrap_or(0.0));
    }
    ceilings
}
