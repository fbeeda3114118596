//! Storms as a picture for a terminal, with no need for colour.

use super::words::visible;
use crate::storm::{Phase, PodTrack, Storm};

/// How many bars one storm gets, which is about what a terminal shows at once.
const MAX_BARS: usize = 40;
/// In characters. A bar keeps its least width even if the terminal is narrower.
const MIN_BAR: usize = 20;
const MAX_NAME: usize = 24;
const BETWEEN_TICKS: usize = 8;
const RESTART: char = 'X';

/// The phases that a storm has if it was watched without a daemon.
const PHASES: [Phase; 3] = [Phase::Waiting, Phase::Starting, Phase::Ready];

fn glyph(phase: Phase) -> char {
    match phase {
        Phase::Waiting | Phase::Preparing => '·',
        Phase::Starting | Phase::Expired => '░',
        Phase::Ready | Phase::Quiet => '█',
        Phase::Ended | Phase::Deleted => ' ',
    }
}

/// One bar for each pod, on one time axis, in lines of `width` characters.
pub fn text(storms: &[Storm], width: usize) -> String {
    let names = storms.iter().flat_map(|storm| &storm.pods).map(|pod| pod.name.chars().count());
    let margin = names.max().unwrap_or(0).min(MAX_NAME);
    let seconds = storms.iter().map(|storm| storm.seconds).fold(1.0, f32::max);
    let scale = Scale { seconds, cells: width.saturating_sub(margin + 1).max(MIN_BAR) };
    let row = |name: &str, cells: &str| format!("{:margin$} {cells}", tail(name, margin)).trim_end().to_owned();
    let mut lines = Vec::new();
    for storm in storms {
        lines.push(storm.heading());
        if storm.pods.len() > MAX_BARS {
            lines.push(format!("({MAX_BARS} of the {} pods are shown, evenly chosen)", storm.pods.len()));
        }
        lines.extend(selection(&storm.pods).map(|pod| row(&visible(&pod.name), &scale.bar(pod, storm.seconds))));
        lines.extend(scale.ruler().map(|line| row("", &line)));
        lines.push(String::new());
    }
    let legend = PHASES.map(|phase| format!("{} {}", glyph(phase), phase.label()));
    lines.push(format!("{}   {RESTART} restart", legend.join("   ")));
    lines.join("\n")
}

/// Pods of one workload differ at the end of their names.
fn tail(name: &str, length: usize) -> String {
    match name.chars().count().saturating_sub(length) {
        0 => name.to_owned(),
        excess => ['…'].into_iter().chain(name.chars().skip(excess + 1)).collect(),
    }
}

/// The first, the last, and others at even steps between them.
fn selection(pods: &[PodTrack]) -> impl Iterator<Item = &PodTrack> {
    let shown = pods.len().min(MAX_BARS);
    (0..shown).filter_map(move |row| pods.get(row * (pods.len() - 1) / (shown - 1).max(1)))
}

struct Scale {
    seconds: f32,
    cells: usize,
}

impl Scale {
    fn cell(&self, time: f32) -> usize {
        ((time / self.seconds * self.cells as f32) as usize).min(self.cells - 1)
    }

    /// A cell shows the latest phase that reaches into it, or a restart.
    fn bar(&self, pod: &PodTrack, end: f32) -> String {
        let mut cells = vec![' '; self.cells];
        for (change, span) in pod.spans(end) {
            cells[self.cell(span.start)..=self.cell(span.end.max(span.start))].fill(glyph(change.phase));
        }
        for restart in &pod.restarts {
            cells[self.cell(*restart)] = RESTART;
        }
        cells.into_iter().collect()
    }

    /// A line with ticks at round times, and a line with their labels.
    fn ruler(&self) -> [String; 2] {
        let least = self.seconds * BETWEEN_TICKS as f32 / self.cells as f32;
        let round = (0..19).flat_map(|power| [1, 2, 5].map(|digit| digit * 10_usize.pow(power)));
        let step = round.into_iter().find(|step| *step as f32 >= least).unwrap_or(usize::MAX);
        let (mut line, mut labels) = (vec!['─'; self.cells], String::new());
        for second in (0..=self.seconds as u64).step_by(step) {
            let (cell, label) = (self.cell(second as f32), format!("{second} s"));
            line[cell] = '┬';
            if cell + label.len() <= self.cells {
                labels = format!("{labels:cell$}{label}");
            }
        }
        [line.into_iter().collect(), labels]
    }
}
