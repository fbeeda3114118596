//! The guide's commands work, and print what it shows.

use std::{env, fs, os::unix::fs::symlink, process::Command};

use anyhow::{Context, Result, ensure};

use crate::{
    drain::{two_workers, wait_until_serving},
    driver::node::{self, output},
    support::{eventually, in_repository, packages, pods::Pods},
};

const GUIDE: &str = include_str!("../../docs/guide.md");
const CHART: &str = r#""oci://$REGISTRY/charts/cripace""#;

/// Each command, with the lines that are shown below it.
fn commands() -> Vec<(&'static str, Vec<&'static str>)> {
    let blocks = GUIDE.split("```").filter_map(|block| block.strip_prefix("console"));
    let commands = blocks.flat_map(|block| block.split("\n$ ").skip(1)).map(str::lines);
    commands.filter_map(|mut lines| Some((lines.next()?, lines.collect()))).collect()
}

/// The lines that say how things stand. Those with names, times or advice differ from run to run.
fn is_lasting(line: &str) -> bool {
    [
        "NODE ",
        "Nodes:",
        "two would",
        "    To accept",
        "Not paced",
        "Paced.",
        "The page",
        "Paused",
        "Resumed",
        "node/",
        "namespace/",
        "NAME:",
        "Release",
        "release",
    ]
    .iter()
    .any(|beginning| line.starts_with(beginning))
}

/// A line up to its first comma, and without its figures, which differ too. Only the count of nodes is always the same.
fn words(line: &str) -> Vec<&str> {
    let words = line.split(',').next().unwrap_or_default().split_whitespace();
    words.filter(|word| line.starts_with("Nodes:") || word.parse::<f64>().is_err()).collect()
}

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
    let ((workers, pods), home) = (two_workers()?, node::folder()?.join("log"));
    let (before, programs) = (workers[0].files()?, node::scratch()?);
    symlink(packages::binary(), programs.path().join("kubectl-cripace"))?;
    let (path, mut transcript) = (format!("{}:{}", programs.path().display(), env::var("PATH")?), String::new());
    for (command, shown) in commands() {
        let command = for_the_lab(command, &pods)?;
        let mut run = || {
            let printed = output(
                Command::new("sh")
                    .args(["-c", &command])
                    .env("PATH", &path)
                    .env("HOME", programs.path())
                    .current_dir(&home),
            )?;
            let missing =
                shown.iter().find(|line| is_lasting(line) && !printed.lines().any(|it| words(it) == words(line)));
            ensure!(!command.contains("explain") || printed.contains("in the queue"), "it shows no event:\n{printed}");
            ensure!(missing.is_none() && !printed.contains("not final"), "{missing:?} is not in:\n{printed}");
            transcript += &format!("$ {command}\n{printed}");
            Ok(true)
        };
        // A reader looks again until the cluster has caught up, but changes it only once.
        match ["status", "report"].iter().any(|word| command.ends_with(word)) {
            true => eventually(&command, run)?,
            false => run().map(drop)?,
        }
        wait_until_serving(&pods)?;
        fs::write(home.join("transcript"), &transcript)?;
    }
    workers[0].ensure_restored(&before)
}
