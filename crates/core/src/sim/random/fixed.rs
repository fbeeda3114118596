//! The `max_starting` that does best on one storm, in hindsight.

use std::{cmp::Ordering, iter::successors};

use serde::Serialize;

use super::Figures;

/// The search goes on for this many limits past the last that was worth trying, since results are not quite monotonic.
const PATIENCE: usize = 3;

/// Times are in seconds, and `None` if they never came.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Fixed {
    pub max_starting: usize,
    pub kills: usize,
    pub median: Option<f64>,
    pub last: Option<f64>,
    #[serde(flatten)]
    pub figures: Figures,
}

impl Fixed {
    /// The fewest kills, and then the earliest last pod.
    fn rank(&self, other: &Self) -> Ordering {
        let last = |it: &Self| it.last.unwrap_or(f64::INFINITY);
        self.kills.cmp(&other.kills).then(last(self).total_cmp(&last(other)))
    }
}

/// Searches up and down from `guess`, among every limit up to 20 and then steps of 5%, up to the number of `pods`.
pub(super) fn best(guess: usize, pods: usize, run: impl Fn(usize) -> Fixed) -> Fixed {
    let guess = guess.clamp(1, pods.max(1));
    let step = |limit: usize| limit.div_ceil(20);
    let mut best = run(guess);
    let mut search = |next: &dyn Fn(usize) -> Option<usize>, is_promising: &dyn Fn(&Fixed, &Fixed) -> bool| {
        let mut misses = 0;
        for limit in successors(next(guess), |limit| next(*limit)) {
            let result = run(limit);
            best = std::cmp::min_by(best, result, Fixed::rank);
            misses = if is_promising(&result, &best) { 0 } else { misses + 1 };
            if misses == PATIENCE {
                break;
            }
        }
    };
    search(&|limit| (limit < pods).then(|| pods.min(limit + step(limit))), &|result, best| result.kills == best.kills);
    search(&|limit| (limit > 1).then(|| limit - step(limit)), &|result, best| best.kills > 0 || result == best);
    best
}
