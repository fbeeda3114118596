//! What `cripace explain --json` prints. Programs depend on these fields: add, and never rename or remove.

use anyhow::{Result, bail};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::journal::Journal;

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

#[derive(Debug, Deserialize, Serialize)]
pub struct Moment {
    pub time: String,
    pub kind: String,
    pub text: String,
}

impl Explanation {
    pub fn new(journal: &Journal, namespace: &str, name: &str) -> Result<Self> {
        let Some(story) = journal.find(namespace, name) else {
            let (pod, node) = (format!("{namespace}/{name}"), &journal.node);
            if journal.is_scheduled(&pod) {
                bail!(
                    "cripace is not holding {pod}. It is on this node, but the kubelet has not asked to start it lately: \
                     it started earlier, or waits for something else, such as a volume. See `kubectl describe pod`"
                );
            }
            bail!("cripace on {node} has not seen {pod} start; `kubectl get pod -o wide` shows which node to ask");
        };
        let moment = |(at, kind, text): (_, &str, _)| {
            let time = Timestamp::from_millisecond((journal.calendar(at) * 1e3) as i64).unwrap_or_default();
            Moment { time: format!("{time:.1}"), kind: kind.to_owned(), text }
        };
        let (state, summary) = story.describe();
        Ok(Self {
            namespace: namespace.to_owned(),
            name: name.to_owned(),
            uid: story.spec.uid.to_string(),
            state: state.to_owned(),
            summary,
            limit: story.limit().map(|limit| limit.word().to_owned()),
            place: story.outlook.map(|outlook| outlook.place),
            estimate_seconds: story.outlook.and_then(|outlook| outlook.estimate).map(|it| it.as_secs_f64().round()),
            waited_seconds: (story.waited().total().as_secs_f64() * 10.0).round() / 10.0,
            timeline: story.describe_timeline().map(moment).collect(),
            warnings: journal.warnings(story),
        })
    }
}
