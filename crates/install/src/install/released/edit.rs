//! Changes the endpoint in a file's text, and not a byte besides.

use std::ops::Range;

use anyhow::{Context, Result};

use crate::{
    install::record::Undo,
    platform::{Kubelet, config::parse, environment::assignments},
};

const FLAG: &str = Kubelet::FLAG;
const KEY: &str = Kubelet::KEY;

fn splice(text: &str, span: &Range<usize>, new: &str) -> String {
    format!("{}{new}{}", &text[..span.start], &text[span.end..])
}

/// The word that begins at `start`.
fn word(text: &str, start: usize) -> Range<usize> {
    let ends = |letter: char| letter.is_whitespace() || "\"',}".contains(letter);
    let rest = text[start..].split(ends).next().unwrap_or_default();
    start..start + rest.trim_end_matches('\\').len()
}

/// Where the flag's values are in an environment file.
fn flags(text: &str) -> Vec<Range<usize>> {
    let (dashed, mut found) = (text.replace('_', "-"), Vec::new());
    for it in assignments(text) {
        for (at, _) in dashed[it.span.clone()].match_indices(FLAG) {
            let rest = text[it.span.start + at + FLAG.len()..it.span.end]
                .trim_start_matches(|letter: char| letter.is_whitespace() || "=\"'\\".contains(letter));
            found.push(word(text, it.span.end - rest.len()));
        }
    }
    found
}

/// In every variable, since one that is overridden today may count tomorrow.
pub fn replace_flags(text: &str, is_ours: impl Fn(&str) -> bool, endpoint: &str) -> String {
    let ours = flags(text).into_iter().rev().filter(|span| is_ours(&text[span.clone()]));
    ours.fold(text.to_owned(), |text, span| splice(&text, &span, endpoint))
}

/// Whether the parser finds the endpoint changed, and nothing else. Guesses at the text are judged by this, so
/// comments, nested keys and every style of YAML need no rules of their own.
fn only_key_differs(old: &str, new: &str) -> bool {
    let (Ok(mut old), Ok(mut new)) = (parse(old), parse(new)) else { return false };
    old.remove(KEY) != new.remove(KEY) && old == new
}

fn set_key(text: &str, endpoint: &str) -> Result<String> {
    let mut guesses = text.match_indices(KEY).filter_map(|(at, _)| {
        let rest = text[at + KEY.len()..].trim_start_matches(['"', '\'', ' ']).strip_prefix(':')?.trim_start();
        let span = word(text, text.len() - rest.strip_prefix(['"', '\'']).unwrap_or(rest).len());
        Some(splice(text, &span, endpoint))
    });
    let is_set = |new: &str| endpoint.is_empty() || value(new).is_some_and(|it| it == endpoint.replace('\\', ""));
    guesses.find(|new| only_key_differs(text, new) && is_set(new)).context("its form is not one that is known")
}

pub fn value(text: &str) -> Option<String> {
    Some(parse(text).ok()?.get(KEY)?.as_str()?.to_owned())
}

/// Restores the key exactly as it was, if the file has not changed around it. Otherwise it writes `endpoint`.
pub fn undo_key(text: &str, undo: Option<&Undo>, endpoint: &str) -> Result<String> {
    let exact = match undo {
        Some(Undo::Replaced(old)) => set_key(text, old).ok(),
        Some(Undo::Added(added)) => Some(text.replacen(added, "", 1)).filter(|new| only_key_differs(text, new)),
        None => None,
    };
    exact.map_or_else(|| set_key(text, endpoint), Ok)
}
