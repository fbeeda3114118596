//! The node as it is likely to be, once some time has passed and some pods have been let in.

use super::{
    Policy,
    projection::{Projected, Projection},
};
use crate::pacer::{
    Tuning,
    load::{Activity, Claim, Course, Load, Standing, Starter, Supply},
};

/// Other work is not expected to leave the starts less than this share of the cores for long.
const LEAST_FREE: f64 = 0.1;
/// Starts that end within this time end together, which saves steps.
const LEAST_STEP: f64 = 0.5;

#[derive(Clone)]
pub struct Future<'a> {
    policy: &'a dyn Policy,
    tuning: &'a Tuning,
    pub load: Load<'a>,
    /// It has a start for each of the load's.
    projection: Projection<'a>,
    /// The lengths of all the starts that have been waited for are known.
    pub has_grounds: bool,
}

impl<'a> Future<'a> {
    /// Its clock begins at 0. Nothing says when a pull will end, so pods that are stuck are left out.
    pub fn new(policy: &'a dyn Policy, tuning: &'a Tuning, now: &Load<'a>) -> Self {
        let load = Load { clock: 0.0, free: now.free.max(LEAST_FREE * now.cores), starters: Vec::new(), ..*now };
        let projection = Projection::new(Supply::new(load.free, load.neighbours), []);
        let mut future = Self { policy, tuning, load, projection, has_grounds: true };
        for start in now.starters.iter().filter(|it| it.standing != Standing::Stuck) {
            let standing = if start.standing == Standing::Coming { Standing::Starting } else { start.standing };
            future.admit(Starter { standing, ..*start });
        }
        future
    }

    pub fn admit(&mut self, start: Starter<'a>) {
        let (Course { want, pause, left }, _) = self.policy.course(&start);
        self.projection.add(Projected { claim: Claim::new(want, start.request), pause, left });
        self.load.starters.push(start);
    }

    /// Moves on until a start wakes or is up, and by `most` seconds at most.
    pub fn advance(&mut self, most: f64) {
        self.has_grounds &= self.load.starters.iter().all(|it| self.policy.course(it).1);
        let before: Vec<f64> = self.projection.starts.iter().map(|it| it.left).collect();
        self.projection.advance(LEAST_STEP.min(most), most);
        let passed = self.projection.clock - std::mem::replace(&mut self.load.clock, self.projection.clock);
        for ((Starter { demand, .. }, now), before) in
            self.load.starters.iter_mut().zip(&self.projection.starts).zip(before)
        {
            let done = before - now.left;
            let later =
                |it: Course| Course { pause: (it.pause - passed).max(0.0), left: (it.left - done).max(0.0), ..it };
            (demand.likely, demand.worst) = (later(demand.likely), later(demand.worst));
            demand.deadline = demand.deadline.map(|deadline| deadline - passed).filter(|deadline| *deadline > 0.0);
            demand.age += done.min(passed);
            if demand.age >= self.tuning.ramp {
                demand.worst.want = demand.likely.want;
            }
            if matches!(demand.activity, Activity::Asleep { overdue } if overdue <= demand.patience) {
                demand.activity = Activity::Working;
            }
        }
        let mut is_open = self.projection.up.iter().map(|up| up.is_infinite());
        self.load.starters.retain(|_| is_open.next().unwrap_or_default());
        self.projection.forget_finished();
    }

    /// Moves on by one step. Some rules go by time alone, but the further ahead, the less it matters when exactly.
    pub fn step(&mut self) {
        self.advance(self.tuning.patience.max(self.load.clock / 4.0));
    }
}
