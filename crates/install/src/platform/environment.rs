//! An `EnvironmentFile`, read as systemd reads it.

use std::ops::Range;

pub struct Assignment {
    /// With any byte-order mark: systemd keeps that too, and so never finds the variable.
    pub name: String,
    pub value: String,
    /// Where the value is in the file, quotes and all.
    pub span: Range<usize>,
}

pub fn assignments(text: &str) -> Vec<Assignment> {
    let (mut found, mut at) = (Vec::new(), 0);
    while at < text.len() {
        let line = text[at..].split(['\n', '\r']).next().unwrap_or_default();
        match line.split_once('=').filter(|_| !line.trim_start().starts_with(['#', ';'])) {
            Some((name, _)) => {
                let start = at + name.len() + 1;
                let (value, length) = value(&text[start..]);
                found.push(Assignment { name: name.trim().to_owned(), value, span: start..start + length });
                at = start + length + 1;
            }
            None => at += line.len() + 1,
        }
    }
    found
}

/// The value with which `text` begins, and the bytes that it takes.
fn value(text: &str) -> (String, usize) {
    let (mut value, mut quote, mut bare) = (String::new(), None, false);
    let mut letters = text.char_indices();
    while let Some((at, letter)) = letters.next() {
        match (quote, letter) {
            (None, '\n' | '\r') => return (value, at),
            (None | Some('"'), '\\') => value.extend(letters.next().map(|it| it.1).filter(|next| *next != '\n')),
            // Once a value has begun without a quote, quotes are letters like any other.
            (None, '"' | '\'') if !bare => quote = Some(letter),
            (None, ' ' | '\t') if !bare => {}
            (Some(open), _) if open == letter => quote = None,
            _ => {
                bare |= quote.is_none();
                value.push(letter);
            }
        }
    }
    (value, text.len())
}
