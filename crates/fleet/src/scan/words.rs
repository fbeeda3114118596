//! The scan, on one screen.

use cripace_core::text::{count, plain, seconds, table};

use super::{
    Findings,
    census::UNTIMED,
    risk::{Finding, Risk},
    storms::{Outcome, Replay},
};

/// How many workloads the screen shows, and for how many it gives a probe. If no more than that are at risk, changing
/// their probes is less work than installing cripace.
const ROWS: usize = 10;
const PROBES: usize = 3;

const OBSERVE: [&str; 4] = [
    r#"  packaging/release "$REGISTRY"   # In cripace's source. It pushes the image and the chart."#,
    "  kubectl create namespace cripace",
    "  kubectl label namespace cripace pod-security.kubernetes.io/enforce=privileged",
    r#"  helm install cripace "oci://$REGISTRY/charts/cripace" -n cripace --set config.mode=observe"#,
];

impl Findings {
    pub fn describe(&self, all: bool) -> String {
        let sections = [
            ("Which workloads are at risk?", self.workloads(all)),
            ("What if a node is lost or drained? (simulated)", self.storms()),
            ("Can cripace run here?", self.platforms()),
            ("What next?", self.next_steps(all)),
            ("What was left out?", self.left_out.clone()),
        ];
        let shown = sections.into_iter().filter(|(_, lines)| !lines.is_empty());
        let section = |(title, lines): (&str, Vec<String>)| {
            lines.iter().fold(format!("{title}\n"), |text, line| text + "  " + &plain(line) + "\n")
        };
        shown.map(section).collect::<Vec<_>>().join("\n")
    }

    fn with_risk(&self, risk: Risk) -> usize {
        self.workloads.iter().filter(|it| it.risk == risk).count()
    }

    fn workloads(&self, all: bool) -> Vec<String> {
        let header = ["WORKLOAD", "RISK", "START", "PROBE ALLOWS", "ROOM", "IN A STORM (SIMULATED)", "KILLED"];
        let shown = if all { self.workloads.len() } else { self.workloads.len().min(ROWS) };
        let rows = table(header, self.workloads.iter().take(shown).map(row));
        let [likely, possible, unknown, low] =
            [Risk::Likely, Risk::Possible, Risk::Unknown, Risk::Low].map(|risk| self.with_risk(risk));
        let more = if shown < self.workloads.len() { " --all shows them all." } else { "" };
        let all = count(self.workloads.len(), "workload");
        let totals = format!("Of {all}: {likely} likely, {possible} possible, {unknown} unknown, {low} low.{more}");
        rows.lines().filter(|_| shown > 0).map(str::to_owned).chain([totals]).collect()
    }

    fn storms(&self) -> Vec<String> {
        if self.storms.is_empty() {
            return Vec::new();
        }
        let kills = |it: &Outcome| range(it.kills.map(Some), |kills| kills.to_string());
        let last = |it: &Outcome| range(it.last_up_seconds, |time| seconds(time as f64));
        let row = |Replay { node, pods, simulated_unpaced: free, simulated_paced: paced, .. }: &Replay| {
            [node.clone(), pods.to_string(), kills(free), kills(paced), last(free), last(paced)]
        };
        let header = ["NODE", "PODS", "KILLS UNPACED", "KILLS PACED", "ALL UP UNPACED", "ALL UP PACED"];
        let mut lines: Vec<String> = table(header, self.storms.iter().map(row)).lines().map(str::to_owned).collect();
        lines.push(
            "This assumes that they all move to one idle node of the same size, and that a start uses 1 to 2 cores."
                .to_owned(),
        );
        let untimed: usize = self.storms.iter().map(|it| it.untimed_pods).sum();
        lines.extend((untimed > 0).then(|| {
            format!(
                "For {} with an unknown start, it assumes up to {UNTIMED}s and counts no kills.",
                count(untimed, "pod")
            )
        }));
        lines
    }

    fn platforms(&self) -> Vec<String> {
        let Some(it) = &self.platforms else { return Vec::new() };
        let versions: Vec<&str> = it.kubelets.keys().map(String::as_str).collect();
        let kubelets = (!versions.is_empty()).then(|| format!(" The kubelets are {}.", versions.join(", ")));
        let mut lines =
            vec![format!("{} can be paced.{}", count(it.can_be_paced, "node"), kubelets.unwrap_or_default())];
        let observed =
            |(why, nodes): (&&str, &usize)| format!("{} with {why} can only be observed.", count(*nodes, "node"));
        lines.extend(it.only_observed.iter().map(observed));
        lines.extend((it.without_agent > 0).then(|| {
            format!(
                "By default, {} of the control plane, Windows or Fargate would get no agent.",
                count(it.without_agent, "node")
            )
        }));
        lines.extend(self.rollout.iter().map(|plan| {
            let more = if plan.has_waiting() { " `kubectl cripace rollout plan` says why." } else { "" };
            format!("The rollout: {}{more}", plan.totals().replacen("Of", "of", 1))
        }));
        lines
    }

    fn next_steps(&self, all: bool) -> Vec<String> {
        let at_risk: Vec<&Finding> = self.workloads.iter().filter(|it| it.probe.is_some()).collect();
        let (by_probe, by_pacing): (Vec<&Finding>, Vec<_>) =
            at_risk.iter().partition(|it| it.needs_probe || at_risk.len() <= PROBES);
        let mut lines = Vec::new();
        for it in by_probe.iter().take(if all { usize::MAX } else { PROBES }) {
            lines.extend(
                it.probe.iter().map(|probe| format!("Give container {} of {} {probe}.", it.container, it.workload)),
            );
        }
        let more = by_probe.len() - lines.len();
        lines.extend((more > 0).then(|| format!("--all gives the probes of {more} more that pacing may not save.")));

        let unknown = self.with_risk(Risk::Unknown);
        let reason = if !by_pacing.is_empty() {
            format!("Pacing is for storms like those of {}.", count(by_pacing.len(), "workload"))
        } else if unknown > 0 {
            format!("The risk of {} is unknown.", count(unknown, "workload"))
        } else if !self.is_whole || self.workloads.is_empty() {
            lines.push("The scan has seen too little to say whether cripace is needed.".to_owned());
            return lines;
        } else {
            let what = self.namespace.as_ref().map_or("cluster", |_| "namespace");
            let this = if lines.is_empty() { "This" } else { "With that, this" };
            lines.push(format!("{this} {what} does not need cripace to keep its pods from being killed."));
            return lines;
        };
        if self.installed {
            lines.push(format!("{reason} `kubectl cripace report` has what cripace has measured."));
        } else {
            lines.push(format!("{reason} To measure real storms, with no change to the nodes:"));
            lines.extend(OBSERVE.map(str::to_owned));
        }
        lines
    }
}

fn row(it: &Finding) -> [String; 7] {
    let unknown = || "unknown".to_owned();
    let room = it.room.map_or_else(unknown, |room| format!("{room:.1}x"));
    let whole = |time: f64| if time < 2.0 { format!("{time:.0}s") } else { seconds(time) };
    let times = |times: [f64; 2]| range(times.map(|time| Some(time as u64)), |time| whole(time as f64));
    [
        it.workload.to_string(),
        format!("{:?}", it.risk).to_lowercase(),
        it.least_start_seconds.zip(it.start_seconds).map_or_else(unknown, |both| times(both.into())),
        it.budget_seconds.map_or("any time".to_owned(), whole),
        if it.budget_seconds.is_some() { room } else { "-".to_owned() },
        it.simulated_storm_seconds.map_or_else(unknown, times),
        it.killed_seconds_ago.map_or("-".to_owned(), |ago| format!("{} ago", whole(ago as f64))),
    ]
}

/// Such as `3` or `0 to 12`. A figure that is `None` is a time that never came.
fn range<T: Ord>(mut both: [Option<T>; 2], word: impl Fn(T) -> String) -> String {
    both.sort_by(|a, b| (a.is_none(), a).cmp(&(b.is_none(), b)));
    let [least, most] = both.map(|it| it.map_or("over 30m".to_owned(), &word));
    if least == most { least } else { format!("{least} to {most}") }
}
