//! The reference pages list what the binary has, no more and no less.

use std::collections::BTreeSet;

use crate::{
    config::check,
    support::{node::*, pod::Pod},
};

const CONFIGURATION: &str = include_str!("../../docs/configuration.md");
const METRICS: &str = include_str!("../../docs/metrics.md");

/// The cells of each row in the table under `heading`, without the backticks around them.
fn table<'a>(page: &'a str, heading: &str) -> Vec<Vec<&'a str>> {
    let section = page.split_once(&format!("# {heading}\n")).expect(heading).1.split("\n#").next().unwrap();
    let rows = section.lines().filter(|line| line.starts_with("| `"));
    rows.map(|row| row.split('|').skip(1).map(|cell| cell.trim().trim_matches('`')).collect()).collect()
}

/// Those in the first column, where a row may have several.
fn names<'a>(page: &'a str, heading: &str) -> BTreeSet<&'a str> {
    table(page, heading).iter().flat_map(|row| row[0].split("`, `")).collect()
}

#[tokio::test]
async fn every_key_is_documented_with_its_default() {
    let default = output(&mut cripace(&["config", "default"])).await.unwrap();
    let keys = default.lines().filter_map(|line| line.split('#').next()?.trim().split_once(" = "));
    let documented = table(CONFIGURATION, "Keys").into_iter().map(|row| (row[0].rsplit('.').next().unwrap(), row[1]));
    assert_eq!(documented.collect::<Vec<_>>(), keys.collect::<Vec<_>>());

    let error = check("[[weights]]\nnothing = 1").await.unwrap_err();
    let keys = error.split_once("expected one of").unwrap().1.split('`').skip(1).step_by(2);
    assert_eq!(names(CONFIGURATION, "Weights"), keys.collect());
}

#[tokio::test]
async fn the_examples_are_valid() {
    let examples: Vec<&str> = CONFIGURATION.split("```").filter_map(|block| block.strip_prefix("toml\n")).collect();
    assert!(!examples.is_empty());
    for example in examples {
        check(example).await.unwrap();
    }
}

#[tokio::test]
async fn every_flag_of_run_is_documented_with_its_default() {
    let help = output(&mut cripace(&["run", "--help"])).await.unwrap();
    let flags: Vec<&str> = help.lines().map(str::trim).filter(|line| line.starts_with("--")).collect();
    let rows = table(CONFIGURATION, "Flags of `cripace run`");
    assert_eq!(rows.len(), flags.len());
    for (row, flag) in rows.iter().zip(flags) {
        assert!(flag.starts_with(row[0]) && help.contains(&format!("[default: {}", row[1])), "{row:?}");
    }
}

#[tokio::test]
async fn every_metric_and_label_value_is_documented() {
    let (node, _, _server) = crate::watch::watched().await;
    node.shows("watch", "up").await;
    let (_, text) = node.get("/metrics").await;
    let declared = text.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.split_once(' '));
    let served = declared.map(|(name, kind)| format!("{name} {kind}"));
    let documented = table(METRICS, "Metrics").into_iter().map(|row| format!("{} {}", row[0], row[1]));
    assert_eq!(documented.collect::<BTreeSet<_>>(), served.collect());

    let series = text.lines().filter(|line| !line.contains("le=\"") && !line.contains("version=\""));
    let words = series.flat_map(|line| line.split('"').skip(1).step_by(2));
    words.for_each(|word| assert!(METRICS.contains(&format!("`{word}`")), "{word}"));
    for route in names(METRICS, "Routes") {
        assert_eq!(node.get(route).await.0, 200, "{route}");
    }
}

#[tokio::test]
async fn every_field_of_the_status_is_documented() {
    let (node, kubelet) = Node::start("mode = 'observe'").await;
    for name in ["cart", "a", "b", "c", "d"] {
        kubelet.launch(&Pod::new(name)).await;
    }
    let status = node.status().await;
    let explanation = serde_json::from_str(&node.ask(&["explain", "shop/cart", "--json"]).await).unwrap();
    for (heading, object) in [
        ("`cripace status --json`", &status),
        ("Each pod", &status["pods"][0]),
        ("The storm", &status["storm"]),
        ("`cripace explain --json`", &explanation),
    ] {
        assert_eq!(names(METRICS, heading), object.as_object().unwrap().keys().map(String::as_str).collect());
    }
}
