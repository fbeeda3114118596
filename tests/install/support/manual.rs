//! Somebody who types the commands that a page of the manual shows.

use std::{env, fs::OpenOptions, io::Write, os::unix::fs::symlink, process::Command};

use anyhow::{Result, ensure};
use tempfile::TempDir;

use super::{in_repository, packages};
use crate::driver::node;

/// The beginnings of the lines that say how things stand. Those with names, times or advice differ from run to run.
const LASTING: [&str; 21] = [
    "Evictions are",
    "NODE ",
    "Nodes:",
    "Waiting:",
    "two would",
    "    To accept",
    "What users felt",
    "Not paced",
    "Paced.",
    "Held evictions",
    "The page",
    "Paused",
    "Resumed",
    "node/",
    "namespace/",
    "NAME:",
    "Release ",
    "release",
    "deployment ",
    "Released ",
    "It is number",
];

/// Each command of a `page`, with the lines that are shown below it.
pub fn commands(page: &str) -> Vec<(&str, Vec<&str>)> {
    let blocks = page.split("```").filter_map(|block| block.strip_prefix("console"));
    let commands = blocks.flat_map(|block| block.split("\n$ ").skip(1)).map(str::lines);
    commands.filter_map(|mut lines| Some((lines.next()?, lines.collect()))).collect()
}

/// A line up to its first comma, and without its figures and pods, which differ too. Only the count of nodes is always the
/// same.
fn words(line: &str) -> Vec<&str> {
    let words = line.split(',').next().unwrap_or_default().split_whitespace();
    words
        .filter(|word| {
            line.starts_with("Nodes:")
                || !(word.starts_with(|it: char| it.is_ascii_digit()) || word.starts_with("default/"))
        })
        .collect()
}

/// Has the plugin on its PATH. What it prints goes to the file `transcript` among the logs.
pub struct Terminal {
    home: TempDir,
}

impl Terminal {
    pub fn new() -> Result<Self> {
        let home = node::scratch()?;
        symlink(packages::binary(), home.path().join("kubectl-cripace"))?;
        symlink(in_repository("packaging"), home.path().join("packaging"))?;
        Ok(Self { home })
    }

    /// Requires that `command` succeeds, and prints those of the `shown` lines that are lasting.
    pub fn run(&self, command: &str, shown: &[&str]) -> Result<String> {
        let (home, mut shell) = (self.home.path(), Command::new("sh"));
        shell.args(["-c", &format!("{command} 2>&1")]).env("PATH", format!("{}:{}", home.display(), env::var("PATH")?));
        // Cargo needs the real home, so only what Helm and kubectl keep there is moved.
        shell.envs(["XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "KUBECACHEDIR"].map(|name| (name, home)));
        let done = shell.current_dir(home).output()?;
        let printed = String::from_utf8(done.stdout)?;
        ensure!(done.status.success(), "{command} failed:\n{printed}");
        let lasting = shown.iter().filter(|line| LASTING.iter().any(|beginning| line.starts_with(beginning)));
        let missing = Vec::from_iter(lasting.filter(|line| !printed.lines().any(|it| words(it) == words(line))));
        let is_final = ["not final", "s or more"].iter().all(|it| !printed.contains(it));
        ensure!(missing.is_empty() && is_final, "{missing:?} is not in:\n{printed}");
        let mut transcript =
            OpenOptions::new().create(true).append(true).open(node::folder()?.join("log/transcript"))?;
        write!(transcript, "$ {command}\n{printed}")?;
        Ok(printed)
    }
}
