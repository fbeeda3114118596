//! How names, tables, times and cores are written for people to read.

use std::time::Duration;

use comfy_table::{Table, presets::NOTHING};

use crate::storm::Overview;

/// Control characters, and the marks of direction. Either could hide or reorder the text around it.
pub fn is_hidden(letter: char) -> bool {
    letter.is_control()
        || matches!(letter, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Users choose names, and a terminal would act on the hidden characters in one.
pub fn plain(text: &str) -> String {
    text.chars().map(|it| if is_hidden(it) { it.escape_debug().to_string() } else { it.to_string() }).collect()
}

pub fn table<const N: usize>(header: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let mut table = Table::new();
    table.load_style(NOTHING).set_header(header);
    table.add_rows(rows.into_iter().map(|row| row.map(|cell| plain(&cell))));
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    table.trim_fmt()
}

/// Such as `0.4s`, `43s`, `2m05s` or `1h20m`.
pub fn span(time: Duration) -> String {
    match time.as_secs_f64().round() as u64 {
        _ if time < Duration::from_secs(2) => format!("{:.1}s", time.as_secs_f64()),
        seconds @ ..60 => format!("{seconds}s"),
        seconds @ ..3600 => format!("{}m{:02}s", seconds / 60, seconds % 60),
        seconds => format!("{}h{:02}m", seconds / 3600, seconds / 60 % 60),
    }
}

/// With no more digits than an estimate deserves.
pub fn rough(time: Duration) -> String {
    match time.as_secs() {
        seconds @ ..90 => format!("{}s", seconds.max(1).next_multiple_of(5)),
        seconds => format!("{}m", (seconds + 30) / 60),
    }
}

/// Such as `1 pod` or `3 pods`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// As `count`, for a number that is only a lower bound if something went `unseen`.
pub fn count_seen(number: usize, noun: &str, unseen: bool) -> String {
    match (unseen, number) {
        (false, _) => count(number, noun),
        (true, 0) => format!("an unknown number of {noun}s"),
        (true, _) => format!("at least {}", count(number, noun)),
    }
}

/// The first few, with the number of the rest.
pub fn names(names: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    const MOST: usize = 10;
    let mut names: Vec<String> = names.into_iter().map(|name| plain(name.as_ref())).collect();
    let rest = names.split_off(names.len().min(MOST)).len();
    names.extend((rest > 0).then(|| format!("{rest} more")));
    names.join(", ")
}

pub fn millicores(cores: f64) -> String {
    format!("{:.0}m", cores * 1000.0)
}

/// As `span`, from a number of seconds.
pub fn seconds(seconds: f64) -> String {
    span(Duration::try_from_secs_f64(seconds).unwrap_or_default())
}

/// How a storm went, such as `32 pods, 32 up, 28 held for up to 43s, 0 restarts`.
pub fn outcome(storm: &Overview) -> String {
    let parts = [
        Some(count(storm.pods, "pod")),
        Some(format!("{} up", storm.up)),
        (storm.held > 0).then(|| format!("{} held for up to {}", storm.held, seconds(storm.longest_wait_seconds))),
        Some(count(storm.restarts, "restart")),
        (storm.probe_kills > 0 || storm.unwatched)
            .then(|| format!("{} killed by probes", count_seen(storm.probe_kills, "start", storm.unwatched))),
        storm.would_hold().map(|pods| format!("pacing would have held {pods}")),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
}
