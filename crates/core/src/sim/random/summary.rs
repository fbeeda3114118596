//! What `cripace simulate --random` prints. Programs depend on the JSON fields: add, and never rename or remove.

use std::{collections::BTreeMap, fmt};

use serde::Serialize;

use super::{
    figures::Figures,
    judge::{FEW_UNKNOWN, Verdict},
    recipe::Recipe,
};

const PERCENTILES: [usize; 7] = [0, 10, 25, 50, 75, 90, 99];

#[derive(Debug, Serialize)]
pub struct Summary {
    pub simulated: bool,
    #[serde(flatten)]
    pub recipe: Recipe,
    pub storms: usize,
    /// Storms in which a pod was killed or failed that survives unpaced, and those pods.
    pub harmed: usize,
    pub harmed_pods: usize,
    /// Storms whose last pod was slow.
    pub slow: usize,
    pub slow_causes: BTreeMap<&'static str, usize>,
    /// Without the first storms of sleepers, whose kills are counted apart.
    pub kills_unpaced: usize,
    pub kills_paced: usize,
    pub sleeper_storms: usize,
    pub sleeper_kills_unpaced: usize,
    pub sleeper_kills_paced: usize,
    /// In storms with few unknown workloads.
    pub cheap_pods: usize,
    pub cheap_late: usize,
    pub refused_creates: usize,
    /// Storms whose last pod never came up: unpaced, and paced.
    pub unfinished: [usize; 2],
    /// Storms whose median pod came over 2% sooner under cripace, and over 2% later.
    pub median_sooner: usize,
    pub median_later: usize,
    /// Paced times over unpaced ones, in the storms where both came.
    pub median_ratio: Percentiles,
    pub last_ratio: Percentiles,
    /// The seconds that cheap pods lost, with few unknown workloads and with more.
    pub cheap_loss: Percentiles,
    pub cheap_loss_among_many: Percentiles,
    /// If the nodes' weights were wrong or scanned: the storms that had more kills than with no weights.
    pub worse_than_knowing_nothing: Option<usize>,
    pub best_fixed: Option<AgainstFixed>,
    pub each: Vec<Verdict>,
}

/// cripace against the fixed limit that did best on each storm.
#[derive(Debug, Serialize)]
pub struct AgainstFixed {
    /// Under those limits.
    pub kills: usize,
    pub storms_with_more_kills: usize,
    /// cripace's times over the limit's, in the storms where both came.
    pub median_ratio: Percentiles,
    pub last_ratio: Percentiles,
    pub unserved_ratio: Percentiles,
    pub urgent_ratio: Percentiles,
}

impl AgainstFixed {
    pub fn new(each: &[Verdict]) -> Self {
        let both = || each.iter().filter_map(|verdict| Some((verdict, verdict.best_fixed?)));
        let ratios = |of: fn(Figures) -> Option<f64>| {
            Percentiles::of(both().filter_map(|(own, fixed)| Some(of(own.figures[1])? / of(fixed.figures)?)))
        };
        Self {
            unserved_ratio: ratios(|it| it.unserved),
            urgent_ratio: ratios(|it| it.urgent),
            kills: both().map(|(_, fixed)| fixed.kills).sum(),
            storms_with_more_kills: both().filter(|(own, fixed)| own.kills[1] > fixed.kills).count(),
            median_ratio: Percentiles::of(both().filter_map(|(own, fixed)| Some(own.median[1]? / fixed.median?))),
            last_ratio: Percentiles::of(both().filter_map(|(own, fixed)| Some(own.last[1]? / fixed.last?))),
        }
    }
}

/// By percentile, from 0 to 100.
#[derive(Debug, Serialize)]
pub struct Percentiles(pub BTreeMap<usize, f64>);

impl Percentiles {
    fn of(values: impl Iterator<Item = f64>) -> Self {
        let mut values: Vec<f64> = values.collect();
        values.sort_by(f64::total_cmp);
        let at = |percent: usize| Some((percent, *values.get(values.len().saturating_sub(1) * percent / 100)?));
        Self(PERCENTILES.into_iter().chain([100]).filter_map(at).collect())
    }
}

impl Summary {
    pub(super) fn new(recipe: Recipe, each: Vec<Verdict>) -> Self {
        let sum = |of: &dyn Fn(&Verdict) -> usize| each.iter().map(of).sum();
        let kills =
            |sleepers: bool, run: usize| sum(&|it| if it.first_with_sleepers == sleepers { it.kills[run] } else { 0 });
        let ratios = |of: fn(&Verdict) -> [Option<f64>; 2]| {
            Percentiles::of(each.iter().map(of).filter_map(|[free, held]| Some(held? / free?)))
        };
        let among = |few: bool| each.iter().filter(move |it| (it.unknown_workloads <= FEW_UNKNOWN) == few);
        let losses = |few: bool| among(few).flat_map(|it| it.cheap_losses.iter().copied());
        let median = |verdict: &Verdict, run: usize| verdict.median[run].unwrap_or(f64::INFINITY);
        let sooner = |run: usize| sum(&|it| usize::from(1.02 * median(it, run) < median(it, 1 - run)));
        let mut slow_causes = BTreeMap::new();
        each.iter().filter_map(|it| it.slow).for_each(|cause| *slow_causes.entry(cause).or_default() += 1);
        Self {
            simulated: true,
            recipe,
            storms: each.len(),
            harmed: sum(&|it| usize::from(it.harmed_pods > 0)),
            harmed_pods: sum(&|it| it.harmed_pods),
            slow: slow_causes.values().sum(),
            slow_causes,
            kills_unpaced: kills(false, 0),
            kills_paced: kills(false, 1),
            sleeper_storms: sum(&|it| usize::from(it.first_with_sleepers)),
            sleeper_kills_unpaced: kills(true, 0),
            sleeper_kills_paced: kills(true, 1),
            cheap_pods: losses(true).count(),
            cheap_late: among(true).map(|it| it.cheap_late).sum(),
            refused_creates: sum(&|it| it.refused_creates),
            unfinished: [0, 1].map(|run| sum(&|it| usize::from(it.last[run].is_none()))),
            median_sooner: sooner(1),
            median_later: sooner(0),
            median_ratio: ratios(|it| it.median),
            last_ratio: ratios(|it| it.last),
            cheap_loss: Percentiles::of(losses(true)),
            cheap_loss_among_many: Percentiles::of(losses(false)),
            worse_than_knowing_nothing: each
                .iter()
                .map(|it| it.kills_knowing_nothing.map(|kills| usize::from(it.kills[1] > kills)))
                .sum(),
            best_fixed: recipe.against_fixed.then(|| AgainstFixed::new(&each)),
            each,
        }
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { storms, recipe: Recipe { seed, .. }, harmed, harmed_pods, slow, cheap_late, cheap_pods, .. } = self;
        writeln!(out, "{storms} storms from seed {seed}, simulated: cripace against no pacing\n")?;
        writeln!(out, "Storms with a pod killed or failed that survives unpaced: {harmed} ({harmed_pods} pods)")?;
        writeln!(out, "Storms whose last pod is later than 1.25 x unpaced + 10 s: {slow}")?;
        self.slow_causes.iter().try_for_each(|(cause, count)| writeln!(out, "  {count} {cause}"))?;
        writeln!(
            out,
            "Storms whose last pod never comes up: {}, and {} unpaced",
            self.unfinished[1], self.unfinished[0]
        )?;
        writeln!(out, "Probe kills: {}, and {} unpaced", self.kills_paced, self.kills_unpaced)?;
        let (count, paced, unpaced) = (self.sleeper_storms, self.sleeper_kills_paced, self.sleeper_kills_unpaced);
        writeln!(
            out,
            "  and in {count} first storms of pods that sleep before their work: {paced}, and {unpaced} unpaced"
        )?;
        writeln!(
            out,
            "Cheap pods over 30 s late, with at most {FEW_UNKNOWN} unknown workloads: {cheap_late} of {cheap_pods}"
        )?;
        writeln!(out, "Storms whose median pod is sooner: {}, and later: {}", self.median_sooner, self.median_later)?;
        writeln!(out, "Refused creates: {}", self.refused_creates)?;
        if let Some(storms) = self.worse_than_knowing_nothing {
            writeln!(out, "Storms with more kills than with no weights: {storms}")?;
        }
        let mut against_fixed = Vec::new();
        if let Some(fixed @ AgainstFixed { kills, storms_with_more_kills, .. }) = &self.best_fixed {
            writeln!(out, "Storms with more kills than under their best fixed limit: {storms_with_more_kills}")?;
            writeln!(out, "Probe kills under those limits: {kills}")?;
            against_fixed.push(("The median pod's time, over the best limit", &fixed.median_ratio, 2));
            against_fixed.push(("The last pod's time, over the best limit", &fixed.last_ratio, 2));
            against_fixed.push(("Time with no Ready pod, over the best limit", &fixed.unserved_ratio, 2));
            against_fixed.push(("Urgent pods' time, over the best limit", &fixed.urgent_ratio, 2));
            against_fixed.retain(|(_, spread, _)| !spread.0.is_empty());
        }
        write!(out, "\n{:44}", "Percentile")?;
        PERCENTILES.iter().chain(&[100]).try_for_each(|percent| write!(out, "{percent:>8}"))?;
        for (title, spread, digits) in against_fixed.into_iter().chain([
            ("The median pod's time, over unpaced", &self.median_ratio, 2),
            ("The last pod's time, over unpaced", &self.last_ratio, 2),
            ("Seconds that a cheap pod loses", &self.cheap_loss, 0),
            ("The same, with more unknown workloads", &self.cheap_loss_among_many, 0),
        ]) {
            write!(out, "\n{title:44}")?;
            spread.0.values().try_for_each(|value| write!(out, "{value:>8.digits$}"))?;
        }
        Ok(())
    }
}
