//! How the report writes times, counts, phases and names.

use jiff::Timestamp;

use super::storm::{Phase, Pod, Storm};

/// In the order of `Point::pressure`: each signal's class in the style sheet, and its name.
pub(super) const SIGNALS: [(&str, &str); 4] =
    [("cpu", "CPU"), ("disk", "disk"), ("memory", "memory"), ("runtime", "runtime")];

pub(super) fn duration(seconds: f32) -> String {
    let whole = seconds.round() as u64;
    let (large, small, units) = match whole {
        0..10 => return format!("{} s", number(seconds)),
        10..60 => return format!("{whole} s"),
        60..3600 => (whole / 60, whole % 60, ("min", "s")),
        _ => (whole / 3600, whole % 3600 / 60, ("h", "min")),
    };
    if small == 0 { format!("{large} {}", units.0) } else { format!("{large} {} {small} {}", units.0, units.1) }
}

pub(super) fn or_dash(seconds: Option<f32>) -> String {
    seconds.map_or("–".to_owned(), duration)
}

/// To one decimal place, which is left out if it is zero.
pub(super) fn number(value: f32) -> f32 {
    (value * 10.0).round() / 10.0
}

pub(super) fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Escaping leaves control characters and marks of direction, which could hide or reorder the text around them.
pub(super) fn visible(text: &str) -> String {
    let hidden = |it: char| it.is_control() || matches!(it, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    text.replace(hidden, "\u{fffd}")
}

impl Storm {
    /// The time in UTC, `at` seconds into the storm.
    pub(super) fn clock(&self, at: f32, format: &str) -> String {
        let time = Timestamp::from_second(self.began.saturating_add(at as i64));
        time.map(|time| time.strftime(format).to_string()).unwrap_or_default()
    }
}

impl Pod {
    pub(super) fn full_name(&self) -> String {
        visible(&format!("{}/{}", self.namespace, self.name))
    }
}

impl Phase {
    pub(super) const ALL: [Self; 8] = [
        Self::Waiting,
        Self::Preparing,
        Self::Starting,
        Self::Ready,
        Self::Quiet,
        Self::Expired,
        Self::Ended,
        Self::Deleted,
    ];

    /// For programs and the style sheet.
    pub fn word(self) -> &'static str {
        match self {
            Self::Waiting => "waiting",
            Self::Preparing => "preparing",
            Self::Starting => "starting",
            Self::Ready => "ready",
            Self::Quiet => "quiet",
            Self::Expired => "expired",
            Self::Ended => "ended",
            Self::Deleted => "deleted",
        }
    }

    pub(super) fn label(self) -> &'static str {
        match self {
            Self::Preparing => "sandbox and pull",
            Self::Ready => "Ready",
            Self::Quiet => "up, by its CPU use",
            Self::Expired => "slot expired",
            Self::Waiting | Self::Starting | Self::Ended | Self::Deleted => self.word(),
        }
    }
}
