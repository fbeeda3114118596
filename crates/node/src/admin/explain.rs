//! What `cripace explain --json` prints. Programs depend on these fields: add, and never rename or remove.

use anyhow::{Result, bail};
use cripace_core::record::Record;
use cripace_core::timeline::Moment;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

#[derive(Debug, Deserialize, Serialize)]
pub struct Explanation {
    pub namespace: String,
    pub name: String,
    pub uid: String,
    pub state: String,
    pub summary: String,
    pub limit: Option<String>,
    pub place: Option<usize>,
    pub estimate_seconds: Option<f64>,
    pub waited_seconds: f64,
    pub timeline: Vec<Moment>,
    pub warnings: Vec<String>,
}

impl Explanation {
    pub fn new(record: &Record, namespace: &str, name: &str, is_scheduled: bool) -> Result<Self> {
        let Some(history) = record.find(namespace, name) else {
            let (pod, node) = (format!("{namespace}/{name}"), &record.node);
            if is_scheduled {
                bail!(
                    "cripace is not holding {pod}. It is on this node, but the kubelet has not asked to start it lately: \
                     it started earlier, or waits for something else, such as a volume. See `kubectl describe pod`"
                );
            }
            bail!("cripace on {node} has not seen {pod} start; `kubectl get pod -o wide` shows which node to ask");
        };
        let moment = |(at, kind, text): (_, &str, _)| {
            let time = Timestamp::from_millisecond((record.calendar(at) * 1e3) as i64).unwrap_or_default();
            Moment { time: format!("{time:.1}"), kind: kind.to_owned(), text }
        };
        let (state, summary) = history.describe();
        Ok(Self {
            namespace: namespace.to_owned(),
            name: name.to_owned(),
            uid: history.spec.uid.to_string(),
            state: state.to_owned(),
            summary,
            limit: history.limit().map(|limit| limit.into_str().to_owned()),
            place: history.position.map(|position| position.place),
            estimate_seconds: history
                .position
                .and_then(|position| position.estimate)
                .map(|it| it.as_secs_f64().round()),
            waited_seconds: (history.waited().total().as_secs_f64() * 10.0).round() / 10.0,
            timeline: history.describe_timeline().map(moment).collect(),
            warnings: record.warnings(history),
        })
    }
}
