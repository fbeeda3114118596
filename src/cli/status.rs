//! `cripace status`

use std::{
    io::{IsTerminal, Write, stdout},
    thread,
    time::Duration,
};

use anyhow::Result;
use clap::Args;
use cripace_core::{
    pacer::{Limit, Stage},
    text::{outcome, plain, rough, seconds, table},
};
use cripace_node::admin::{control, status};

use super::Listen;

const REFRESH: Duration = Duration::from_secs(1);
/// Moves to the top of the terminal, and clears it.
const CLEAR: &str = "\x1b[H\x1b[J";
/// Pods and weights in a view that is redrawn, so that its top stays on the screen.
const FEW: (usize, usize) = (15, 3);

#[derive(Args)]
pub struct Status {
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Print it again every second; as JSON, one line each time
    #[arg(long)]
    watch: bool,
    #[command(flatten)]
    socket: Listen,
}

impl Status {
    pub fn run(self) -> Result<()> {
        let redraw = self.watch && !self.json && stdout().is_terminal();
        let show = |status: status::Status| {
            let text = match (self.json, self.watch) {
                (true, true) => serde_json::to_string(&status)?,
                (true, false) => serde_json::to_string_pretty(&status)?,
                _ if redraw => format!("{CLEAR}{}", describe(&status, FEW)),
                (false, watch) => describe(&status, (usize::MAX, usize::MAX)) + if watch { "\n" } else { "" },
            };
            anyhow::Ok(writeln!(stdout(), "{text}")?)
        };
        let ask = || control::ask(&self.socket.answerer(), control::STATUS);
        show(ask()?)?;
        if !self.watch {
            return Ok(());
        }
        loop {
            thread::sleep(REFRESH);
            match ask() {
                Ok(status) => show(status)?,
                // The daemon may only be restarting.
                Err(error) => eprintln!("{}{error:#}", if redraw { CLEAR } else { "" }),
            }
        }
    }
}

fn describe(status: &status::Status, (most_pods, most_weights): (usize, usize)) -> String {
    let lines: Vec<String> = overview(status).join("\n").split('\n').map(plain).collect();
    let mut parts = vec![lines.join("\n")];
    if !status.other_work.is_empty() {
        let rows = status.other_work.iter().map(|it| {
            let disk = format!("{:.0} MB/s", it.disk_bytes_per_second / 1e6);
            [format!("{} {}", it.kind, it.name), format!("{:.1}", it.cores), disk]
        });
        parts.push(table(["OTHER WORK", "CORES", "DISK"], rows));
    }
    if !status.weights.is_empty() {
        let rows = status.weights.iter().take(most_weights).map(|it| {
            [it.workload.clone(), it.container.clone(), format!("{:.1}", it.cores), format!("{:.1}", it.cpu_seconds)]
        });
        parts.push(table(["WORKLOAD", "CONTAINER", "WEIGHT", "CPU SECONDS"], rows));
    }
    if !status.loans.is_empty() {
        let rows = status.loans.iter().take(most_pods).map(|it| {
            let [limit, lent] = [it.limit_cores, it.lent_cores].map(|cores| format!("{cores:.2}"));
            [format!("{}/{}", it.namespace, it.name), it.container.clone(), limit, lent, format!("{:.0}s", it.seconds)]
        });
        parts.push(table(["BORROWER", "CONTAINER", "LIMIT", "LENT CORES", "FOR"], rows));
    }
    if !status.pods.is_empty() {
        let header = ["POD", "STATE", "FOR", "WEIGHT", "WAITS FOR", "PLACE", "ESTIMATE"];
        parts.push(table(header, status.pods.iter().take(most_pods).map(pod)));
    }
    if status.pods.len() > most_pods {
        parts.push(format!("and {} more", status.pods.len() - most_pods));
    }
    parts.join("\n\n")
}

fn overview(status: &status::Status) -> Vec<String> {
    let starting = status.pods.iter().filter(|pod| pod.stage == Stage::Starting.into_str()).count();
    let held = match status.limit.as_deref().and_then(|word| word.parse::<Limit>().ok()) {
        Some(limit) => format!("{}, waiting for {}", status.held_calls, limit.explanation()),
        None => "none".to_owned(),
    };
    let slots = match status.max_starting {
        Some(slots) => format!("{starting} of {slots} taken"),
        None => format!("{starting} taken, weighing {:.1} of {:.1} cores (auto)", status.weight, status.capacity),
    };
    let level = |signal: &str| status.pressure.get(signal).map_or("unknown".to_owned(), |level| format!("{level:.1}"));
    let pressure = ["cpu", "disk", "memory", "runtime"].map(|signal| format!("{signal} {}", level(signal)));
    let mut lines = vec![
        format!(
            "cripace {}, mode {}, runtime {}, pod watch {}",
            status.version, status.mode, status.runtime, status.watch
        ),
        format!("Held calls  {held}"),
        format!("Slots       {slots}"),
        format!("Rate        {:.2}/s of {:.2}/s, {:.1} tokens", status.rate, status.max_rate, status.tokens),
        format!("In flight   {} of {} calls", status.in_flight, status.max_in_flight),
        format!(
            "CPU         {:.1} of {} cores busy, {:.1} with other work",
            status.busy_cores, status.cores, status.other_cores
        ),
        format!("Pressure    {} (the rate falls above 1)", pressure.join(", ")),
    ];
    if let Some(error) = &status.config_error {
        lines.push(format!("Rejected    {error}"));
    }
    lines.extend(status.config_warnings.iter().map(|warning| format!("Warning     {warning}")));
    if status.paused {
        let until = status.paused_until.as_deref().unwrap_or("`cripace resume`");
        let until = if status.fleet_paused { "`paused` is false in the chart or the configuration" } else { until };
        let until = if status.node_paused { "`kubectl cripace resume`" } else { until };
        lines.insert(1, format!("Paused      until {until}: new pods are not held"));
    }
    lines.extend(status.storm.iter().map(|storm| match storm.ongoing {
        true => format!("Storm       for {} so far: {}", seconds(storm.seconds), outcome(storm)),
        false => format!("Last storm  {}, for {}: {}", storm.began, seconds(storm.seconds), outcome(storm)),
    }));
    lines
}

fn pod(pod: &status::PodRow) -> [String; 7] {
    let would_hold = || pod.would_hold.as_ref().map(|limit| format!("(would have: {limit})"));
    let estimate = pod.estimate_seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    // Between a refusal and the kubelet's next try no call is held, but the pod has its place.
    let retry = || pod.place.map(|_| "the kubelet's retry".to_owned());
    [
        format!("{}/{}", pod.namespace, pod.name),
        format!(
            "{}{}",
            if pod.state.is_empty() { &pod.stage } else { &pod.state },
            if pod.exempt { " (exempt)" } else { "" }
        ),
        format!("{:.0}s", pod.seconds),
        format!("{:.1}", pod.weight),
        pod.limit.clone().or_else(retry).or_else(would_hold).unwrap_or_default(),
        pod.place.map(|place| place.to_string()).unwrap_or_default(),
        estimate.map(rough).unwrap_or_default(),
    ]
}
