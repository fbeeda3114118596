//! The command line that the kubelet's unit would start it with now, and where each word comes from.

use std::{collections::HashMap, path::PathBuf};

use anyhow::Result;

use super::environment::assignments;
use crate::host::{node::Node, systemd::Unit};

/// An environment file, and a variable in it.
pub type Origin = (PathBuf, String);

pub struct Command {
    pub program: PathBuf,
    pub environment_files: Vec<PathBuf>,
    /// A word without an origin is in the unit itself.
    words: Vec<(String, Option<Origin>)>,
}

fn split(text: &str) -> Vec<String> {
    shlex::split(text).unwrap_or_else(|| text.split_whitespace().map(str::to_owned).collect())
}

impl Command {
    pub fn of(node: &Node, unit: &Unit) -> Result<Self> {
        let mut variables: HashMap<String, (String, Option<Origin>)> = HashMap::new();
        for (name, value) in split(unit.get("Environment")).iter().filter_map(|pair| pair.split_once('=')) {
            variables.insert(name.to_owned(), (value.to_owned(), None));
        }
        let files = unit.all("EnvironmentFiles").filter_map(|line| Some(PathBuf::from(line.rsplit_once(" (")?.0)));
        let environment_files: Vec<PathBuf> = files.collect();
        for file in &environment_files {
            for it in assignments(&node.read(file)?.unwrap_or_default()) {
                variables.insert(it.name.clone(), (it.value, Some((file.clone(), it.name))));
            }
        }

        let field = |name: &str| unit.get("ExecStart").split_once(name)?.1.split(" ; ").next();
        let mut words = Vec::new();
        for word in field("argv[]=").unwrap_or_default().split_whitespace() {
            // `$NAME` is any number of words, and `${NAME}` is part of one.
            if let Some(name) = word.strip_prefix('$').filter(|name| !name.starts_with('{')) {
                let Some((value, origin)) = variables.get(name) else { continue };
                words.extend(split(value).into_iter().map(|word| (word, origin.clone())));
            } else {
                let fill = |word: String, (name, (value, _)): (&String, &(String, _))| {
                    word.replace(&format!("${{{name}}}"), value)
                };
                words.push((variables.iter().fold(word.to_owned(), fill), None));
            }
        }
        Ok(Self { program: field("path=").unwrap_or_default().into(), environment_files, words })
    }

    /// The last value of a flag, which is the one that counts. The kubelet takes `_` for `-` in a name.
    pub fn flag(&self, name: &str) -> Option<(&str, Option<&Origin>)> {
        self.words.iter().enumerate().rev().find_map(|(index, (word, origin))| {
            let (given, value) = word.split_once('=').map_or((word.as_str(), None), |(name, it)| (name, Some(it)));
            let value = value.or_else(|| Some(self.words.get(index + 1)?.0.as_str()))?;
            (given.replace('_', "-") == name).then_some((value, origin.as_ref()))
        })
    }
}
