//! A report on a node that changes nothing. `install` refuses where it fails.

mod kubelet;
mod machine;

use std::path::Path;

use anyhow::{Result, ensure};
use serde::Serialize;

use super::{options::Switch, state::State, survey::Survey};
use crate::node::Node;

/// An older one sends an `:authority` that the proxy rejects.
pub const OLDEST_KUBELET: (u32, u32) = (1, 31);

/// What `cripace doctor --json` prints. Programs depend on these fields: add, and never rename or remove.
#[derive(Serialize)]
pub struct Report {
    /// `null` where it cannot be told.
    pub state: Option<&'static str>,
    pub layout: &'static str,
    pub checks: Vec<Check>,
}

#[derive(Serialize)]
pub struct Check {
    pub name: &'static str,
    pub verdict: Verdict,
    pub detail: String,
    pub fix: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Ok,
    Warn,
    Fail,
}

/// A check without its name.
struct Finding(Verdict, String, Option<String>);

fn ok(detail: impl ToString) -> Finding {
    Finding(Verdict::Ok, detail.to_string(), None)
}

fn warn(detail: impl ToString, fix: impl ToString) -> Finding {
    Finding(Verdict::Warn, detail.to_string(), Some(fix.to_string()))
}

fn fail(detail: impl ToString, fix: impl ToString) -> Finding {
    Finding(Verdict::Fail, detail.to_string(), Some(fix.to_string()))
}

pub fn examine(node: &Node, runtime: Option<&Path>) -> Report {
    let survey = Survey::of(node, runtime);
    let state = State::of(node).ok();
    let mut checks = checks(node, &survey, Switch::Now);
    checks.push(named("state", standing(state)));
    Report { state: state.map(State::word), layout: survey.platform.word(), checks }
}

fn named(name: &'static str, Finding(verdict, detail, fix): Finding) -> Check {
    Check { name, verdict, detail, fix }
}

/// Only those that bear on this kind of install.
fn checks(node: &Node, survey: &Survey, switch: Switch) -> Vec<Check> {
    // The other checks would only bury the reason.
    if let Some(refusal) = survey.platform.refusal() {
        return vec![named("platform", fail(refusal, "none; its pods start as they always have"))];
    }
    let mut checks = vec![
        named("platform", ok(survey.platform.word())),
        named("access", machine::access(node)),
        named("systemd", machine::systemd(node, switch == Switch::AtStart)),
        named("selinux", machine::selinux(node)),
        named("service", machine::service(node, survey)),
        named("configuration", machine::configuration(node)),
        named("version", kubelet::version(node, survey)),
        named("runtime", kubelet::runtime(node, survey, switch == Switch::AtStart)),
    ];
    if matches!(switch, Switch::Now | Switch::Later) {
        checks.extend([
            named("endpoint", kubelet::endpoint(node, survey)),
            named("kubelet", kubelet::health(node, survey)),
            named("credentials", kubelet::credentials(node, survey)),
            named("cgroups", machine::cgroups(node)),
            named("pressure", machine::pressure(node)),
        ]);
    }
    checks
}

fn standing(state: Option<State>) -> Finding {
    const REPAIR: &str = "run `cripace install`, or delete the node's agent pod";
    match state {
        None => warn("it cannot be told", "see the checks above"),
        Some(state @ (State::Absent | State::Prepared | State::Active)) => ok(state.meaning()),
        Some(state @ State::Bypassed) => warn(state.meaning(), REPAIR),
        Some(state) => warn(state.meaning(), format!("read `journalctl -u cripace.service`, then {REPAIR}")),
    }
}

pub(super) fn refuse_unsafe(node: &Node, survey: &Survey, switch: Switch) -> Result<()> {
    let failed = checks(node, survey, switch).into_iter().filter(|check| check.verdict == Verdict::Fail);
    let lines: Vec<String> = failed.map(|it| format!("{} (fix: {})", it.detail, it.fix.unwrap_or_default())).collect();
    ensure!(lines.is_empty(), "installing would be unsafe, so nothing was changed:\n  {}", lines.join("\n  "));
    Ok(())
}
