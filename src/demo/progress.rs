//! Shows a run as it goes, on standard error: a bar on a terminal, and plain lines elsewhere.

use std::{
    convert::Infallible,
    io::{Write, stderr},
    time::Duration,
};

use cripace_core::storm::Storm;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use tokio::time::sleep;

const REDRAW: Duration = Duration::from_millis(200);
const BETWEEN_LINES: Duration = Duration::from_secs(5);

/// Goes on until it is dropped, which clears the bar.
pub async fn show(now: impl Fn() -> Storm) -> Infallible {
    let style = ProgressStyle::with_template("{msg} {wide_bar}").unwrap_or_else(|_| ProgressStyle::default_bar());
    // The default for the empty part is the picture's sign for a pod that is starting.
    let style = style.progress_chars("█·");
    let bar = ProgressBar::new(now().pods.len() as u64).with_style(style).with_finish(ProgressFinish::AndClear);
    loop {
        if bar.is_hidden() {
            line(&now());
            sleep(BETWEEN_LINES).await;
        } else {
            let run = now();
            bar.set_position(run.summary().up as u64);
            bar.set_message(describe(&run));
            sleep(REDRAW).await;
        }
    }
}

/// Progress that nobody reads is no reason to stop.
pub fn line(run: &Storm) {
    writeln!(stderr(), "{}", describe(run)).ok();
}

fn describe(run: &Storm) -> String {
    let summary = run.summary();
    let waiting = run.pods.iter().filter(|pod| pod.started_at().is_none()).count();
    format!(
        "{:15} {:2.0} s: {waiting:2} waiting, {:2} starting, {:2} Ready, {:2} restarts",
        run.title,
        run.seconds,
        summary.pods - summary.up - waiting,
        summary.up,
        summary.restarts
    )
}
