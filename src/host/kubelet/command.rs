//! The command line that the kubelet's unit would start it with now, and where each word comes from.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
};

use anyhow::Result;

use super::environment::assignments;
use crate::host::systemd::Unit;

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

type Variables = HashMap<String, (String, Option<Origin>)>;

/// As in systemd, a value is not searched for further names, and a name that is not set stands for nothing.
fn fill(mut word: &str, variables: &Variables) -> String {
    let mut filled = String::new();
    while let Some((before, rest)) = word.split_once("${")
        && let Some((name, after)) = rest.split_once('}')
    {
        filled.extend([before, variables.get(name).map_or("", |(value, _)| value)]);
        word = after;
    }
    filled + word
}

impl Command {
    /// `read` gives a file's text, if it exists.
    pub fn of(unit: &Unit, read: impl Fn(&Path) -> Result<Option<String>>) -> Result<Self> {
        let mut variables = Variables::new();
        for (name, value) in split(unit.get("Environment")).iter().filter_map(|pair| pair.split_once('=')) {
            variables.insert(name.to_owned(), (value.to_owned(), None));
        }
        let files = unit.all("EnvironmentFiles").filter_map(|line| Some(PathBuf::from(line.rsplit_once(" (")?.0)));
        let environment_files: Vec<PathBuf> = files.collect();
        for file in &environment_files {
            for it in assignments(&read(file)?.unwrap_or_default()) {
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
                words.push((fill(word, &variables), None));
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn braces_are_filled_once_and_an_unset_name_is_empty() {
        let unit = Unit("Environment=A=${B} B=b\nExecStart={ argv[]=kubelet --x=${A}${B}${C}/${ ; }".to_owned());
        assert_eq!(Command::of(&unit, |_| Ok(None)).unwrap().flag("--x"), Some(("${B}b/${", None)));
    }
}
