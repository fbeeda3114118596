//! Which of a node's storms are kept, on its disk and in the cluster alike.

use super::{Overview, Storm};

pub const KEPT: usize = 8;
/// The latest are kept whatever they were like.
const LATEST: usize = 4;
/// For this many seconds, an older storm is kept if it was large or harmful. So hourly CronJobs do not push a real
/// incident out.
const SPARED: i64 = 7 * 86_400;

/// Adds `storm` to `kept`, which has the oldest first. It takes the place of an earlier copy of itself.
pub fn keep(kept: &mut Vec<Storm>, storm: Storm) {
    kept.retain(|other| other.began != storm.began);
    kept.push(storm);
    while kept.len() > KEPT {
        let overviews: Vec<Overview> = kept.iter().map(|storm| Overview::new(storm, false)).collect();
        kept.remove(least_worth_keeping(&overviews));
    }
}

/// The place of the storm to give up, among some that are listed oldest first. The worst of each mode goes last, so
/// that what observe mode saw is still there to be compared with what enforcing did.
pub fn least_worth_keeping(storms: &[Overview]) -> usize {
    let latest = storms.last().map_or(0, Overview::began_at);
    let is_recent = |storm: &Overview| latest.saturating_sub(storm.began_at()) < SPARED;
    let worth = |(_, storm): &(usize, &Overview)| {
        let mut of_mode = storms.iter().filter(|other| other.mode == storm.mode && is_recent(other));
        let is_worst = of_mode.all(|other| other.severity() <= storm.severity());
        is_recent(storm).then(|| (is_worst, storm.severity()))
    };
    storms.iter().enumerate().take(storms.len().saturating_sub(LATEST)).min_by_key(worth).map_or(0, |(place, _)| place)
}
