//! How the report writes times, counts, phases and names.

pub(super) use crate::text::count;
use crate::{
    storm::{Phase, PodTrack, Storm},
    text::is_hidden,
};
use jiff::Timestamp;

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

/// Escaping leaves control characters and marks of direction, which could hide or reorder the text around them.
pub(super) fn visible(text: &str) -> String {
    text.replace(is_hidden, "\u{fffd}")
}

/// The time in UTC, so many seconds after 1970.
pub(super) fn clock(second: i64, format: &str) -> String {
    Timestamp::from_second(second).map(|time| time.strftime(format).to_string()).unwrap_or_default()
}

impl Storm {
    /// Its title, and how it came out.
    pub(super) fn heading(&self) -> String {
        let summary = self.summary();
        format!("{}: {} of {} Ready, {}", self.title, summary.up, summary.pods, count(summary.restarts, "restart"))
    }
}

impl PodTrack {
    pub(super) fn full_name(&self) -> String {
        visible(format!("{}/{}", self.namespace, self.name).trim_start_matches('/'))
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

    pub(super) fn label(self) -> &'static str {
        match self {
            Self::Preparing => "sandbox and pull",
            Self::Ready => "Ready",
            Self::Quiet => "up, by its CPU use",
            Self::Expired => "slot expired",
            Self::Waiting | Self::Starting | Self::Ended | Self::Deleted => self.into_str(),
        }
    }
}
