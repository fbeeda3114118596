//! The guide's commands work, and print what it shows.

use anyhow::{Context, Result, ensure};

use crate::{
    drain::{two_workers, wait_until_serving},
    support::{
        eventually, in_repository,
        manual::{Terminal, commands},
        pods::Pods,
    },
};

const GUIDE: &str = include_str!("../../docs/guide.md");
const CHART: &str = r#""oci://$REGISTRY/charts/cripace""#;

/// The command with the lab's chart and image, and with the pod that took longest to be Ready.
fn for_the_lab(command: &str, pods: &Pods) -> Result<String> {
    let image = "--set image.repository=lab.local/cripace,image.tag=1,image.pullPolicy=Never";
    let command = command.replace(CHART, &format!("{} {image}", in_repository("deploy/helm/cripace").display()));
    let Some(shown) = command.strip_prefix("kubectl cripace explain ").and_then(|rest| rest.split(' ').next()) else {
        return Ok(command);
    };
    let running = pods.named("").into_iter().filter(|pod| pod.gone.is_none());
    let slowest = running.max_by_key(|pod| pod.ready().map(|ready| ready - pod.arrived())).context("no pods")?;
    Ok(command.replace(shown, &slowest.name))
}

#[test]
#[ignore = "needs the lab: tests/lab/run install"]
fn the_guides_commands_print_what_it_shows() -> Result<()> {
    let ((workers, pods), terminal) = (two_workers()?, Terminal::new()?);
    let before = workers[0].files()?;
    for (command, shown) in commands(GUIDE) {
        let command = for_the_lab(command, &pods)?;
        let run = || {
            let printed = terminal.run(&command, &shown)?;
            ensure!(!command.contains("explain") || printed.contains("in the queue"), "it shows no event:\n{printed}");
            Ok(true)
        };
        // A reader looks again until the cluster has caught up, but changes it only once.
        match ["status", "report"].iter().any(|word| command.contains(&format!(" {word}"))) {
            true => eventually(&command, run)?,
            false => run().map(drop)?,
        }
        wait_until_serving(&pods)?;
    }
    workers[0].ensure_restored(&before)
}
