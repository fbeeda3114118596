//! The storm benchmark: scenarios against policies, on the lab's real node. See docs/lab.md.

mod bystander;
#[allow(dead_code, reason = "the lab's tests use other parts of it")]
#[path = "../../tests/lab/driver/mod.rs"]
mod driver;
mod forecast;
mod jvm;
mod policy;
mod record;
mod report;
mod scenario;
mod storm;

use std::{fs, path::PathBuf, time::Duration};

use anyhow::Result;
use clap::{Parser, ValueEnum};

use driver::{Lab, node, outcome::Cutoff};
use policy::Policy;
use record::{Results, Run};
use scenario::{Plan, Scenario, Script};

/// Runs pod storms on the lab's node under several policies. Results add up in the output folder.
#[derive(Parser)]
#[command(bin_name = "tests/lab/run bench")]
struct Options {
    /// Separated by commas [default: all]
    #[arg(long, value_delimiter = ',')]
    scenario: Vec<Scenario>,
    /// Separated by commas [default: all but `defer`, with `learned` for the scenario `late` only, and `boost` for those with limits]
    #[arg(long, value_delimiter = ',')]
    policy: Vec<Policy>,
    /// Runs of each policy. The policies take turns
    #[arg(long, default_value_t = 3)]
    runs: usize,
    /// End a run of a fixed policy, or an unpaced one, at this many kills: it can no longer be the best fixed
    #[arg(long, value_name = "N")]
    stop_at_kills: Option<usize>,
    /// Do not time each kind of pod on an empty node first for the column "× solo". Scaled probes are timed anyway
    #[arg(long)]
    no_solo: bool,
    /// Give the pods of a storm this CPU request, and no limit
    #[arg(long, value_name = "CPU")]
    request: Option<String>,
    /// Send each pod requests for a minute from the moment it is Ready, and have its JVM log its safepoints
    #[arg(long)]
    serve: bool,
    /// Follow a storm for this long at most [default: set by the scenario]
    #[arg(long, value_name = "SECONDS")]
    limit: Option<u64>,
    /// The folder for raw results, logs, the table and the pictures
    #[arg(long, default_value = concat!(env!("CARGO_TARGET_TMPDIR"), "/../lab/bench"))]
    out: PathBuf,
    /// Run nothing, and report on the results so far
    #[arg(long)]
    table: bool,
    /// `cargo bench` passes this.
    #[arg(long, hide = true)]
    bench: bool,
}

fn main() -> Result<()> {
    let options = Options::parse();
    if !options.table && !node::is_here() {
        eprintln!("skipped: the storm benchmark needs the lab: tests/lab/run bench");
        return Ok(());
    }
    fs::create_dir_all(options.out.join("logs"))?;
    let mut results = Results::open(&options.out.canonicalize()?)?;
    if !options.table {
        for scenario in if options.scenario.is_empty() { Scenario::value_variants() } else { &options.scenario } {
            let mut script = scenario.script();
            if let Script::Storm(plan) = &mut script {
                if let Some(cpu) = &options.request {
                    plan.change(|workload| driver::cases::requesting(workload, cpu));
                }
                prepare(*scenario, plan, &options, &mut results)?;
                if options.serve {
                    plan.serve();
                }
            }
            compare(*scenario, &script, &options, &mut results)?;
        }
    }
    println!("\n{}", report::write(&results)?);
    println!("The table, the pictures and the logs are in {}", results.folder.display());
    Ok(())
}

/// Gives the node the plan's image, and measures the solo starts that its probes or the table need.
fn prepare(scenario: Scenario, plan: &mut Plan, options: &Options, results: &mut Results) -> Result<()> {
    plan.image.map_or(Ok(()), node::import_image)?;
    if let Some(multiple) = plan.budget {
        return scale_probes(scenario, plan, multiple, options, results);
    }
    // Alone and with no proxy, a limited Tomcat is killed by its probe.
    if options.no_solo || scenario.has_limits() {
        return Ok(());
    }
    while plan.kinds().iter().any(|workload| results.solo_starts(scenario::kind(&workload.name)).len() < options.runs) {
        time_alone(scenario, plan, results)?;
    }
    Ok(())
}

/// Earlier results are not used for this, since the machine's speed may have changed since.
fn scale_probes(
    scenario: Scenario,
    plan: &mut Plan,
    multiple: f64,
    options: &Options,
    results: &mut Results,
) -> Result<()> {
    let starts = (0..options.runs.max(1)).map(|_| time_alone(scenario, plan, results)).collect::<Result<Vec<_>>>()?;
    let solo = Duration::from_secs_f64(report::median(starts));
    let budget = solo.mul_f64(multiple);
    println!("{}: a start alone takes {solo:.1?}, so the probes allow {budget:.0?}", word(&scenario));
    plan.scale(solo, budget);
    Ok(())
}

/// Records a solo start of each of the plan's kinds of pod, and returns the seconds of the longest.
fn time_alone(scenario: Scenario, plan: &Plan, results: &mut Results) -> Result<f64> {
    let solo = Lab::run(&results.folder.join("logs/solo.log"), |lab| storm::alone(lab, plan))?;
    results.add(Run::new(scenario, None, &solo, None))?;
    Ok(solo.storm.pods.iter().filter_map(record::own_start).fold(0.0, f64::max))
}

fn compare(scenario: Scenario, script: &Script, options: &Options, results: &mut Results) -> Result<()> {
    let usual = Policy::value_variants().iter().filter(|policy| match policy {
        Policy::Learned => scenario == Scenario::Late,
        Policy::Boost => scenario.has_limits(),
        Policy::Defer => false,
        _ => true,
    });
    let policies: Vec<Policy> =
        if options.policy.is_empty() { usual.copied().collect() } else { options.policy.clone() };
    for policy in (0..options.runs).flat_map(|_| policies.iter().copied()) {
        let earlier = results.of(scenario, policy).len();
        if policy == Policy::None && scenario.unpaced() != scenario && earlier >= options.runs {
            continue;
        }
        let name = format!("{}-{}-{}", word(&scenario), word(&policy), earlier + 1);
        let cutoff = Cutoff {
            time: options.limit.map_or(script.limit(), driver::secs),
            kills: options
                .stop_at_kills
                .filter(|_| policy.is_fixed() || matches!(policy, Policy::None | Policy::Observe)),
        };
        let log = results.folder.join(format!("logs/{name}.log"));
        let run = Lab::run(&log, |lab| {
            let (outcome, p99, serving) = storm::run(lab, script, policy, cutoff)?;
            let recorded =
                if matches!(policy, Policy::Observe | Policy::Auto | Policy::Defer) { lab.last_storm()? } else { None };
            Ok(Run { recorded, serving, ..Run::new(scenario, Some(policy), &outcome, p99) })
        })?;
        println!("{name}: {}", report::line(&run, results));
        results.add(run)?;
    }
    Ok(())
}

/// A scenario's or a policy's name on the command line.
fn word(value: &impl ValueEnum) -> String {
    value.to_possible_value().map(|value| value.get_name().to_owned()).unwrap_or_default()
}
