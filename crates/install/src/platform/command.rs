//! The command line that a unit would start its program with now.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
};

use anyhow::Result;

use super::environment::assignments;
use crate::node::systemd::Unit;

#[derive(Default)]
pub struct Command {
    /// The program, then its arguments.
    pub words: Vec<String>,
    pub variables: HashMap<String, String>,
    pub environment_files: Vec<PathBuf>,
    /// The variable that the command ends in, if systemd splits it into words.
    pub last_variable: Option<String>,
}

fn split(text: &str) -> Vec<String> {
    shlex::split(text).unwrap_or_else(|| text.split_whitespace().map(str::to_owned).collect())
}

/// As in systemd, a value is not searched for further names, and a name that is not set stands for nothing.
fn fill(mut word: &str, variables: &HashMap<String, String>) -> String {
    let mut filled = String::new();
    while let Some((before, rest)) = word.split_once("${")
        && let Some((name, after)) = rest.split_once('}')
    {
        filled.extend([before, variables.get(name).map_or("", String::as_str)]);
        word = after;
    }
    filled + word
}

/// `$NAME` is any number of words, whereas `${NAME}` is part of one.
fn variable(word: &str) -> Option<&str> {
    let is_name = |name: &&str| !name.is_empty() && name.bytes().all(|it| it.is_ascii_alphanumeric() || it == b'_');
    word.strip_prefix('$').filter(is_name)
}

impl Command {
    /// `read` gives an environment file's text, if it exists.
    pub fn of(unit: &Unit, read: impl Fn(&Path) -> Result<Option<String>>) -> Result<Self> {
        let mut variables = HashMap::new();
        for (name, value) in split(unit.get("Environment")).iter().filter_map(|pair| pair.split_once('=')) {
            variables.insert(name.to_owned(), value.to_owned());
        }
        let files = unit.all("EnvironmentFiles").filter_map(|line| Some(PathBuf::from(line.rsplit_once(" (")?.0)));
        let environment_files: Vec<PathBuf> = files.collect();
        for file in &environment_files {
            variables.extend(assignments(&read(file)?.unwrap_or_default()).into_iter().map(|it| (it.name, it.value)));
        }

        let written = unit.get("ExecStart").split_once("argv[]=").and_then(|(_, rest)| rest.split(" ; ").next());
        let written = written.unwrap_or_default().split_whitespace();
        let expand = |word: &str| match variable(word) {
            Some(name) => variables.get(name).map(|value| split(value)).unwrap_or_default(),
            None => vec![fill(word, &variables)],
        };
        let words = written.clone().flat_map(expand).collect();
        let last_variable = written.last().and_then(variable).map(str::to_owned);
        Ok(Self { words, variables, environment_files, last_variable })
    }

    /// Each value of a flag. The kubelet takes `_` for `-` in a name.
    pub fn values(&self, name: &str) -> impl DoubleEndedIterator<Item = &str> {
        self.words.iter().enumerate().filter_map(move |(index, word)| {
            let (given, value) = word.split_once('=').map_or((word.as_str(), None), |(name, it)| (name, Some(it)));
            let value = value.or_else(|| Some(self.words.get(index + 1)?.as_str()))?;
            (given.replace('_', "-") == name).then_some(value)
        })
    }

    /// The last value of a flag, which is the one that counts.
    pub fn flag(&self, name: &str) -> Option<&str> {
        self.values(name).next_back()
    }

    /// Whether the command is a shell's `-c`, to which more words would add nothing.
    pub fn is_script(&self) -> bool {
        let is_option = |word: &str| word.starts_with('-') && !word.starts_with("--") && word.ends_with('c');
        self.words.windows(2).any(|pair| pair[0].ends_with("sh") && is_option(&pair[1]))
    }
}

/// The value of the last `ExecStart=` in a unit's file, with its quotes and specifiers, which `systemctl show` loses.
pub fn exec_start(file: &str) -> Option<String> {
    let (mut found, mut line) = (None, String::new());
    for part in file.lines().map(str::trim).filter(|part| !part.starts_with(['#', ';'])).chain([""]) {
        let is_continued = (part.len() - part.trim_end_matches('\\').len()) % 2 == 1;
        if is_continued {
            line.extend([&part[..part.len() - 1], " "]);
        } else if let Some((key, value)) = (std::mem::take(&mut line) + part).split_once('=')
            && key.trim() == "ExecStart"
        {
            found = Some(value.trim().to_owned());
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    fn command(properties: &str) -> Command {
        Command::of(&Unit(properties.to_owned()), |_| Ok(None)).unwrap()
    }

    #[test]
    fn braces_are_filled_once_and_an_unset_name_is_empty() {
        let command = command("Environment=A=${B} B=b\nExecStart={ argv[]=kubelet --x=${A}${B}${C}/${ ; }");
        assert_eq!(command.flag("--x"), Some("${B}b/${"));
    }

    #[test]
    fn only_a_whole_last_word_is_a_variable_that_takes_more_flags() {
        for (end, variable) in
            [("$A $B", Some("B")), ("$A --v=2", None), ("${A}", None), ("--v=$A", None), ("$$", None)]
        {
            let command = command(&format!("ExecStart={{ argv[]=kubelet {end} ; }}"));
            assert_eq!(command.last_variable.as_deref(), variable, "{end}");
        }
    }

    #[test]
    fn a_command_is_read_over_its_continued_lines_as_systemd_joins_them() {
        for (file, command) in [
            ("[Service]\nExecStartPre=a\nExecStart = b \"c d\" %H\n#ExecStart=e\n", Some("b \"c d\" %H")),
            ("ExecStart=a \\\r\n# why\r\n  --b \\\r\n\r\nRestart=always\r\n", Some("a  --b")),
            ("ExecStart=\nExecStart=a \\", Some("a")),
            ("ExecStart=a\\\\\nRestart=always", Some("a\\\\")),
            ("ExecStartPost=a \\\nExecStart=b", None),
        ] {
            assert_eq!(exec_start(file).as_deref(), command, "{file:?}");
        }
    }
}
