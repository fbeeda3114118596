//! Settings as a configuration file, in one spelling, so that a user can see how each value was read.

use std::time::Duration;

use crate::pacer::{Boost, Rule, Settings};

fn count(count: Option<usize>) -> String {
    count.map_or(r#""auto""#.to_owned(), |count| count.to_string())
}

/// With three decimals, a number could be read two ways.
fn number(value: f64) -> String {
    let text = value.to_string();
    if text.split_once('.').is_some_and(|(_, decimals)| decimals.len() == 3) { text + "0" } else { text }
}

fn rate(rate: Option<f64>) -> String {
    format!("{:?}", rate.map_or("auto".to_owned(), |rate| format!("{}/s", number(rate))))
}

fn time(time: Option<Duration>) -> String {
    format!("{:?}", time.map_or("never".to_owned(), |time| format!("{}s", number(time.as_secs_f64()))))
}

pub fn describe(settings: &Settings) -> String {
    let lines = [
        format!("mode = {:?}", if settings.observe { "observe" } else { "enforce" }),
        format!("paused = {}\n\n[pacing]", settings.paused),
        format!("max_starting = {}", count(settings.max_starting)),
        format!("rate = {}", rate(settings.rate)),
        format!("burst = {}", count(settings.burst)),
        format!("max_in_flight = {}", count(settings.max_in_flight)),
        format!("adaptive = {}", settings.adaptive),
        format!("slot_timeout = {}", time(Some(settings.slot_timeout))),
        format!("max_wait = {}", time(settings.max_wait)),
        format!("exempt_namespaces = {:?}", settings.exempt_namespaces),
        format!("annotation_namespaces = {:?}\n", settings.annotation_namespaces),
        format!("[jvm]\ndefer_compiler = {}\n", settings.defer_compiler),
        format!("[boost]\nenabled = {}", settings.boost.is_some()),
    ];
    let lines = lines.into_iter().chain(settings.boost.iter().map(terms)).chain(settings.rules.iter().map(rule));
    lines.map(|line| line + "\n").collect()
}

fn terms(Boost { namespaces, opt_in, max_cores, max_time }: &Boost) -> String {
    let max_cores = max_cores.map_or(r#""auto""#.to_owned(), |cores| cores.to_string());
    let max_time = time(Some(*max_time));
    format!("namespaces = {namespaces:?}\nopt_in = {opt_in}\nmax_cores = {max_cores}\nmax_time = {max_time}")
}

fn rule(rule: &Rule) -> String {
    let lines = [
        Some(format!("\n[[namespaces]]\nnames = {:?}", rule.names)),
        rule.exempt.then(|| "exempt = true".to_owned()),
        rule.rate.map(|it| format!("rate = {}", rate(Some(it)))),
        rule.max_starting.map(|it| format!("max_starting = {it}")),
        rule.max_wait.map(|it| format!("max_wait = {}", time(it))),
    ];
    lines.into_iter().flatten().collect::<Vec<_>>().join("\n")
}
