//! Reads a TOML file that a user wrote, with errors that name the file and the line.

use std::{fs::File, io::Read, path::Path};

use anyhow::{Context, Result, anyhow, ensure};
use serde::de::DeserializeOwned;
use toml::de::{DeTable, Deserializer};

use super::{doubts, values};
use crate::text::{is_hidden, plain};

/// Room for every weight that can be exported, and all that a ConfigMap can hold.
pub const MAX_BYTES: usize = 1 << 20;
/// Characters of the offending line that an error quotes.
const QUOTED: usize = 120;

const SYNTAX: &str = r#"write each key once, as key = value, with text in plain quotes, such as rate = "2/s""#;

pub fn read<T: DeserializeOwned>(path: &Path) -> Result<T> {
    parse(path, &text(path)?)
}

pub fn text(path: &Path) -> Result<String> {
    let (name, mut bytes) = (path.display(), Vec::new());
    File::open(path)
        .and_then(|file| file.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes))
        .with_context(|| format!("cannot read {name}"))?;
    ensure!(bytes.len() <= MAX_BYTES, "{name} is larger than the limit of 1 MiB");
    String::from_utf8(bytes).map_err(|error| {
        let line = line_at(error.as_bytes(), error.utf8_error().valid_up_to());
        anyhow!("{name}, line {line}: this is not UTF-8 text; save it as UTF-8")
    })
}

/// A write that has failed leaves a file with nothing in it, so that is not taken for a wish for the defaults.
pub fn refuse_blank(path: &Path, text: &str) -> Result<()> {
    let fix = "to have the defaults, write what `cripace config default` prints";
    ensure!(!text.trim_start_matches('\u{feff}').trim().is_empty(), "{} is empty; {fix}", path.display());
    Ok(())
}

fn line_at(bytes: &[u8], offset: usize) -> usize {
    bytes.iter().take(offset).filter(|byte| **byte == b'\n').count() + 1
}

/// `path` is only named in errors.
pub fn parse<T: DeserializeOwned>(path: &Path, text: &str) -> Result<T> {
    let describe = |error: toml::de::Error, fix: Option<&str>| {
        let line = line_at(text.as_bytes(), error.span().map_or(0, |span| span.start));
        let unseen = unseen(text.lines().nth(line - 1).unwrap_or_default());
        let parts: Vec<&str> = [Some(error.message()), fix, unseen.as_deref()].into_iter().flatten().collect();
        anyhow!(complaint(path, text, line, &parts.join("; ")))
    };
    let mut table = DeTable::parse(text).map_err(|error| describe(error, Some(SYNTAX)))?;
    let value = T::deserialize(Deserializer::from(table.clone())).map_err(|error| describe(error, None))?;
    match doubts::sift(table.get_mut()).first() {
        Some((at, problem)) => Err(anyhow!(complaint(path, text, line_at(text.as_bytes(), *at), problem))),
        None => Ok(value),
    }
}

fn complaint(path: &Path, text: &str, line: usize, problem: &str) -> String {
    let source = text.lines().nth(line - 1).unwrap_or_default().trim().chars().take(QUOTED);
    let source: String = source.map(|letter| if is_hidden(letter) { ' ' } else { letter }).collect();
    format!("{}, line {line}: {}\n    {source}", path.display(), plain(problem))
}

/// Finds an invisible or look-alike character, such as a line that was pasted from a web page may have.
fn unseen(line: &str) -> Option<String> {
    if line.contains('\r') {
        return Some("a line ends in a carriage return alone: save the file with LF or CRLF line ends".to_owned());
    }
    let value = line.split('#').next()?.split_once('=').map(|(_, value)| value.trim().trim_matches(['"', '\'']));
    if let Some(doubt) = value.filter(|value| !value.starts_with(['[', '{'])).and_then(values::doubt) {
        return Some(doubt.to_owned());
    }
    let odd = line.split('#').next()?.trim_start_matches('\u{feff}').chars().find(|letter| !letter.is_ascii())?;
    let what = if odd.is_whitespace() { "a space that is not a plain one" } else { "a character that is not ASCII" };
    Some(format!("the line has {what}, U+{:04X}", u32::from(odd)))
}
