//! The held calls: their deadlines, the tokens that they need, and whether each is released or refused when its time
//! is up. It knows nothing of what pods cost or of their probes.

mod bucket;
mod calls;
mod decision;
mod flight;
mod rate;
mod refusals;
mod throttle;

use std::time::Duration;

use self::{bucket::Bucket, calls::Calls, rate::Rate, refusals::Refusals};
pub use self::{
    calls::{Held, backstop, jitter},
    decision::{Decision, PodTerms},
    flight::Forwarded,
};
use super::{Call, Release, Rule, Settings, Step, Time};

/// What the daemon and the node are doing.
#[derive(Debug, Default)]
pub struct Mode {
    observes: bool,
    /// There are three off switches: the configuration, a command on the node, and the Node's annotation.
    paused_by_settings: bool,
    pub paused: bool,
    pub node_paused: bool,
    pub runtime_away: bool,
    /// Since when the pod watch has been away, if it is.
    pub watch_lost: Option<Time>,
    pub evicting: bool,
    pub draining: bool,
}

impl Mode {
    pub fn is_paused(&self) -> bool {
        self.paused || self.paused_by_settings || self.node_paused
    }

    /// Why calls are being released without pacing, if they are.
    pub fn unpaced_by(&self) -> Option<Release> {
        self.observes.then_some(Release::Observed).or(self.is_paused().then_some(Release::Paused))
    }
}

#[derive(Debug)]
pub struct Gate {
    pub mode: Mode,
    pub calls: Calls,
    pub rate: Rate,
    pub refusals: Refusals,
    /// Each namespace rule, with a bucket if it has a rate.
    rules: Vec<(Rule, Option<Bucket>)>,
}

impl Gate {
    pub fn new(settings: &Settings, cores: f64) -> Self {
        let (calls, refusals, rules) = Default::default();
        let mode = Mode { watch_lost: Some(Time::ZERO), ..Mode::default() };
        let mut gate = Self { mode, calls, rate: Rate::new(settings, cores), refusals, rules };
        gate.configure(settings);
        gate
    }

    pub fn configure(&mut self, settings: &Settings) {
        (self.mode.observes, self.mode.paused_by_settings) = (settings.observe, settings.paused);
        if !self.rules.iter().map(|(rule, _)| rule).eq(&settings.rules) {
            // A rule's bucket holds a second's worth, as the node's does.
            let bucket = |rule: &Rule| rule.rate.map(|rate| Bucket::full(rate, rate.floor().max(1.0)));
            self.rules = settings.rules.iter().map(|rule| (rule.clone(), bucket(rule))).collect();
        }
    }

    pub fn refill(&mut self, now: Time) {
        self.rate.refill(now);
        self.rules.iter_mut().filter_map(|(_, bucket)| bucket.as_mut()).for_each(|bucket| bucket.refill(now));
    }

    /// The call's pod is number `arrival` among all that have come, and has `waited` so long already.
    pub fn hold(&mut self, Call { id, pod, step, timeout }: Call, arrival: u64, waited: Duration, now: Time) {
        let uid = pod.uid.clone();
        let out_of_order = matches!(&step, Step::Create(it) if self.refusals.precede(&uid, &it.name, now));
        let longest = |timeout| calls::longest_hold(step.kind(), timeout, self.rate.flight.latency(), arrival, waited);
        let deadline = now.saturating_add(longest(timeout));
        let unwatched_hold = longest(Some(calls::usual_timeout(step.kind())));
        self.calls.insert(id, Held { uid, step, since: now, deadline, unwatched_hold, release_at: None, out_of_order });
    }

    /// Whether rule number `rule` has a token. If not, the error says when one is due, if ever.
    pub fn check_rule(&self, rule: usize, now: Time) -> Result<(), Option<Time>> {
        let bucket = self.rules.get(rule).and_then(|(_, bucket)| bucket.as_ref());
        match bucket.map_or(Some(Duration::ZERO), |bucket| bucket.wait(0, Duration::ZERO)) {
            Some(Duration::ZERO) => Ok(()),
            wait => Err(wait.map(|wait| now.saturating_add(wait))),
        }
    }

    pub fn charge_rule(&mut self, rule: usize) {
        self.rules.get_mut(rule).and_then(|(_, bucket)| bucket.as_mut()).into_iter().for_each(Bucket::take);
    }

    /// Entries in all of its tables.
    pub fn records(&self, now: Time) -> usize {
        self.calls.len() + self.refusals.len() + self.rate.flight.len() + self.rate.flight.promised(now)
    }
}
