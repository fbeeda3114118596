//! Judges a policy on generated storms.

mod evacuation;
mod figures;
mod fixed;
mod judge;
mod mixed;
mod recipe;
mod storm;
mod summary;
mod wrong;

use std::{
    num::NonZero,
    sync::atomic::{AtomicU64, Ordering},
    thread,
};

pub use self::{
    figures::Figures,
    fixed::Fixed,
    judge::{Verdict, judge},
    recipe::{Family, Recipe},
    storm::{Knowledge, Storm},
    summary::{AgainstFixed, Summary},
};
use crate::pacer::Pacer;

/// Runs the first `count` storms of `recipe`, on every core. `pacer` makes a pacer for a node of so many cores.
pub fn run(count: u64, recipe: &Recipe, pacer: impl Fn(f64) -> Pacer + Sync) -> Summary {
    run_watched(count, recipe, pacer, |_| ())
}

/// The same, and tells `begun` the number of each storm as it begins.
pub fn run_watched(
    count: u64,
    recipe: &Recipe,
    pacer: impl Fn(f64) -> Pacer + Sync,
    begun: impl Fn(u64) + Sync,
) -> Summary {
    let next = AtomicU64::new(0);
    let work = || {
        let numbers =
            std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed)).take_while(|number| *number < count);
        numbers.inspect(|number| begun(*number)).map(|number| judge(recipe, number, &pacer)).collect::<Vec<_>>()
    };
    let mut verdicts: Vec<Verdict> = thread::scope(|scope| {
        let workers: Vec<_> =
            (0..thread::available_parallelism().map_or(1, NonZero::get)).map(|_| scope.spawn(work)).collect();
        workers
            .into_iter()
            .flat_map(|worker| worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            .collect()
    });
    verdicts.sort_by_key(|verdict| verdict.number);
    Summary::new(*recipe, verdicts)
}
