//! The node as it will be, if its starts go as expected and its other work stays as it is.

use crate::pacer::slots::{Applicant, Entrant, Load, Standing, Supply};

/// Other work is not expected to leave the starts less than this share of the cores for long.
const LEAST_FREE: f64 = 0.1;
/// Seconds. Starts that end within this time end together, which saves steps.
const LEAST_STEP: f64 = 0.5;
/// Cores that even a start with no claim to any is taken to get.
const LEAST_SPEED: f64 = 0.01;

/// What a start has before it after its pause: core-seconds of work, and then seconds until it is seen to be up.
#[derive(Clone, Copy)]
pub(super) struct Rest {
    pub work: f64,
    pub wait: f64,
}

pub(super) struct Future<'a> {
    pub load: Load<'a>,
    /// One for each of the load's entrants.
    rests: Vec<Rest>,
    /// Seconds from now.
    pub clock: f64,
}

impl<'a> Future<'a> {
    /// Nothing says when a pull or a stall of the disk will end, so they are left out.
    pub fn new(mut load: Load<'a>, rest: impl Fn(&Entrant<'_>) -> Rest) -> Self {
        load.entrants.retain(|it| !it.standing.is_stuck());
        let coming = load.entrants.iter_mut().filter(|it| it.standing == Standing::Coming);
        coming.for_each(|it| it.standing = Standing::Starting);
        (load.free, load.disk_stalled) = (load.free.max(LEAST_FREE * load.cores), false);
        Self { rests: load.entrants.iter().map(rest).collect(), load, clock: 0.0 }
    }

    pub fn admit(&mut self, &Applicant { uid, workload, request, demand, .. }: &Applicant<'a>, rest: Rest) {
        self.load.entrants.push(Entrant { uid, workload, request, demand, standing: Standing::Starting });
        self.rests.push(rest);
    }

    /// Moves on until a start wakes, finishes its work or is up, but by `most` seconds at most.
    pub fn advance(&mut self, most: f64) {
        let Self { load, rests, clock } = self;
        let starts = || load.entrants.iter().zip(rests.iter());
        let at_work = starts().filter(|(start, rest)| start.demand.pause <= 0.0 && rest.work > 0.0);
        let level = Supply::new(load.free, load.neighbours).level(at_work.map(|(start, _)| start.claim()));
        let speed = |start: &Entrant<'_>| start.claim().at(level).max(LEAST_SPEED);
        let next = |(start, rest): (&Entrant<'_>, &Rest)| match (start.demand.pause, rest.work) {
            (pause, _) if pause > 0.0 => pause,
            (_, work) if work > 0.0 => work / speed(start),
            _ => rest.wait,
        };
        let step = starts().map(next).fold(most, f64::min).max(LEAST_STEP);

        for (start, rest) in load.entrants.iter_mut().zip(rests.iter_mut()) {
            let (speed, demand) = (speed(start), &mut start.demand);
            let awake = (step - demand.pause).max(0.0);
            let busy = awake.min(rest.work / speed);
            (demand.age, demand.pause) = (demand.age + step, (demand.pause - step).max(0.0));
            (demand.busy, demand.done) = (demand.busy + busy, demand.done + busy * speed);
            (rest.work, rest.wait) = ((rest.work - awake * speed).max(0.0), rest.wait - (awake - busy));
        }
        let mut goes_on = rests.iter().map(|rest| rest.wait > 0.0);
        load.entrants.retain(|_| goes_on.next().unwrap_or_default());
        rests.retain(|rest| rest.wait > 0.0);
        *clock += step;
    }
}
