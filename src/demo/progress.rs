//! Shows a run as it goes, on standard error: a bar on a terminal, and plain lines elsewhere.

use std::{
    convert::Infallible,
    io::{Write, stderr},
    time::Duration,
};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use tokio::time::sleep;

use crate::timeline::Timeline;

const REDRAW: Duration = Duration::from_millis(200);
const BETWEEN_LINES: Duration = Duration::from_secs(5);

/// Goes on until it is dropped, which clears the bar.
pub async fn show(now: impl Fn() -> Timeline) -> Infallible {
    let style = ProgressStyle::with_template("{msg} {wide_bar}").unwrap_or_else(|_| ProgressStyle::default_bar());
    // The default for the empty part is the timeline's sign for a pod that is starting.
    let style = style.progress_chars("█·");
    let bar = ProgressBar::new(now().pods.len() as u64).with_style(style).with_finish(ProgressFinish::AndClear);
    loop {
        if bar.is_hidden() {
            line(&now());
            sleep(BETWEEN_LINES).await;
        } else {
            let timeline = now();
            bar.set_position(timeline.summary().ready as u64);
            bar.set_message(describe(&timeline));
            sleep(REDRAW).await;
        }
    }
}

/// Progress that nobody reads is no reason to stop.
pub fn line(timeline: &Timeline) {
    writeln!(stderr(), "{}", describe(timeline)).ok();
}

fn describe(timeline: &Timeline) -> String {
    let summary = timeline.summary();
    let waiting = timeline.pods.iter().filter(|pod| pod.starts.is_empty()).count();
    format!(
        "{:15} {:2.0} s: {waiting:2} waiting, {:2} starting, {:2} Ready, {:2} restarts",
        timeline.title,
        timeline.end.as_secs_f64(),
        summary.pods - summary.ready - waiting,
        summary.ready,
        summary.restarts
    )
}
