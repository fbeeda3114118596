//! One pod's timeline, as `cripace explain` and `kubectl cripace explain` both print it.

use serde::{Deserialize, Serialize};

use crate::text::plain;

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Moment {
    pub time: String,
    pub kind: String,
    pub text: String,
}

/// Checks that a command's argument names a pod with its namespace.
pub fn pod_name(text: &str) -> Result<String, String> {
    let is_name =
        |name: &str| (1..=253).contains(&name.len()) && !name.contains(|it: char| it == '/' || it.is_control());
    let valid = text.split_once('/').is_some_and(|(namespace, name)| is_name(namespace) && is_name(name));
    valid.then(|| text.to_owned()).ok_or("give the pod with its namespace, such as default/web-0".to_owned())
}

pub fn describe(pod: &str, summary: &str, timeline: &[Moment], warnings: &[String]) -> String {
    let mut lines = vec![pod.to_owned(), summary.to_owned(), String::new()];
    lines.extend(timeline.iter().map(|moment| format!("{}  {}", moment.time, moment.text)));
    lines.extend(warnings.iter().flat_map(|warning| [String::new(), warning.clone()]));
    lines.iter().map(|line| plain(line)).collect::<Vec<_>>().join("\n")
}
