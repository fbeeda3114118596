//! Changes the endpoint in a file's text, and not a byte besides.

use std::{ops::Range, path::PathBuf};

use anyhow::{Context, Result, anyhow};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::environment::assignments;

pub const FLAG: &str = "--container-runtime-endpoint";
pub const KEY: &str = "containerRuntimeEndpoint";

/// What it takes to undo a change, even after others have edited the file.
#[derive(Clone, Deserialize, Serialize)]
pub struct Edit {
    pub file: PathBuf,
    #[serde(flatten)]
    pub undo: Undo,
}

#[derive(Clone, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Undo {
    /// The value, as it was spelled.
    Replaced(String),
    /// The text that was added to a file that had no such key.
    Added(String),
}

fn splice(text: &str, span: &Range<usize>, new: &str) -> String {
    format!("{}{new}{}", &text[..span.start], &text[span.end..])
}

/// The word that begins at `start`.
fn word(text: &str, start: usize) -> Range<usize> {
    let ends = |letter: char| letter.is_whitespace() || "\"',}".contains(letter);
    let rest = text[start..].split(ends).next().unwrap_or_default();
    start..start + rest.trim_end_matches('\\').len()
}

/// Where the flag's values are in an environment file, with the variable that each is in.
fn flags(text: &str) -> Vec<(String, Range<usize>)> {
    let (dashed, mut found) = (text.replace('_', "-"), Vec::new());
    for it in assignments(text) {
        for (at, _) in dashed[it.span.clone()].match_indices(FLAG) {
            let rest = text[it.span.start + at + FLAG.len()..it.span.end]
                .trim_start_matches(|letter: char| letter.is_whitespace() || "=\"'\\".contains(letter));
            found.push((it.name.clone(), word(text, it.span.end - rest.len())));
        }
    }
    found
}

pub fn set_flag(text: &str, variable: &str, endpoint: &str) -> Result<(String, Undo)> {
    let (_, span) = flags(text).into_iter().rfind(|(name, _)| name == variable).context("the flag is not there")?;
    Ok((splice(text, &span, endpoint), Undo::Replaced(text[span].to_owned())))
}

/// In every variable, since one that is overridden today may count tomorrow.
pub fn replace_flags(text: &str, is_ours: impl Fn(&str) -> bool, endpoint: &str) -> String {
    let ours = flags(text).into_iter().rev().filter(|(_, span)| is_ours(&text[span.clone()]));
    ours.fold(text.to_owned(), |text, (_, span)| splice(&text, &span, endpoint))
}

/// A configuration file of the kubelet, in YAML or JSON.
pub fn parse(text: &str) -> Result<Map<String, Value>> {
    let text = text.trim_start_matches('\u{feff}');
    let parsed: Result<Option<_>, _> = serde_json::from_str(text).or_else(|_| serde_saphyr::from_str(text));
    // The rest of the parser's message quotes the file, which can hold credentials.
    parsed.map(Option::unwrap_or_default).map_err(|error| anyhow!("{}", error.to_string().lines().next().unwrap_or("")))
}

/// Whether the parser finds the endpoint changed, and nothing else. Guesses at the text are judged by this, so
/// comments, nested keys and every style of YAML need no rules of their own.
fn only_key_differs(old: &str, new: &str) -> bool {
    let (Ok(mut old), Ok(mut new)) = (parse(old), parse(new)) else { return false };
    old.remove(KEY) != new.remove(KEY) && old == new
}

pub fn set_key(text: &str, endpoint: &str) -> Result<(String, Undo)> {
    let replacements = text.match_indices(KEY).filter_map(|(at, _)| {
        let rest = text[at + KEY.len()..].trim_start_matches(['"', '\'', ' ']).strip_prefix(':')?.trim_start();
        let span = word(text, text.len() - rest.strip_prefix(['"', '\'']).unwrap_or(rest).len());
        Some((splice(text, &span, endpoint), Undo::Replaced(text[span].to_owned())))
    });
    let newline = if text.contains("\r\n") { "\r\n" } else { "\n" };
    let line = format!("{KEY}: {endpoint}");
    let additions = [
        text.find('{').map(|at| (at + 1, format!(r#""{KEY}": "{endpoint}","#))),
        text.ends_with('\n').then(|| (text.len(), format!("{line}{newline}"))),
        text.find("\nkind:").map(|at| (at + 1, format!("{line}{newline}"))),
        Some((text.len(), format!("{newline}{line}"))),
    ];
    let additions = additions.into_iter().flatten().map(|(at, new)| (splice(text, &(at..at), &new), Undo::Added(new)));
    let is_set = |new: &str| endpoint.is_empty() || value(new).is_some_and(|it| it == endpoint.replace('\\', ""));
    let mut guesses = replacements.chain(additions);
    guesses.find(|(new, _)| only_key_differs(text, new) && is_set(new)).context("its form is not one that is known")
}

pub fn value(text: &str) -> Option<String> {
    Some(parse(text).ok()?.get(KEY)?.as_str()?.to_owned())
}

/// Exactly as it was if that still fits the file, and otherwise with `endpoint`.
pub fn undo_key(text: &str, undo: Option<&Undo>, endpoint: &str) -> Result<String> {
    let exact = match undo {
        Some(Undo::Replaced(old)) => set_key(text, old).ok().map(|(text, _)| text),
        Some(Undo::Added(added)) => Some(text.replacen(added, "", 1)).filter(|new| only_key_differs(text, new)),
        None => None,
    };
    exact.map_or_else(|| Ok(set_key(text, endpoint)?.0), Ok)
}
