//! `cripace simulate`

use std::{fs, process::Stdio};

use tokio::io::{AsyncBufReadExt, BufReader};

use crate::support::{node::*, within};

const SCENARIO: &str = r#"cores = 2
give_up_after = "1m"

[[workload]]
name = "web"
replicas = 8

[[workload.container]]
cpu_seconds = 4
readiness = { period = "1s" }
liveness = { initial_delay = "6s", period = "2s" }
"#;

async fn simulate(scenario: &str, config: &str) -> Result<String, String> {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("storm.toml"), scenario).unwrap();
    fs::write(folder.path().join("config.toml"), config).unwrap();
    let arguments = ["simulate", "storm.toml", "--config", "config.toml", "--svg", "storm.svg"];
    let text = output(cripace(&arguments).current_dir(&folder)).await?;
    assert!(fs::read_to_string(folder.path().join("storm.svg")).unwrap().contains("cripace (simulated)"));
    Ok(text)
}

#[tokio::test]
async fn a_storm_is_shown_unpaced_and_under_the_given_configuration() {
    let text = simulate(SCENARIO, "").await.unwrap();
    assert!(text.contains("unpaced (simulated): 0 of 8 Ready"), "{text}");
    assert!(text.contains("cripace (simulated): 8 of 8 Ready, 0 restarts"), "{text}");
    let text = simulate(SCENARIO, "mode = 'observe'").await.unwrap();
    assert!(text.contains("cripace (simulated): 0 of 8 Ready"), "{text}");
}

#[tokio::test]
async fn a_scenario_is_read_the_same_however_it_was_saved_or_spelled() {
    let other = SCENARIO.replace('\n', "\r\n").replace("\"1m\"", "'60 seconds'").replace("= 4", "= [4, 4.0]");
    assert_eq!(simulate(&format!("\u{feff}{other}"), "").await.unwrap(), simulate(SCENARIO, "").await.unwrap());
}

#[tokio::test]
async fn a_mistake_in_a_scenario_is_named_with_its_fix() {
    for (from, to, expected) in [
        ("replicas", "replica", "line 6: unknown field `replica`"),
        ("replicas = 8", "replicas = 2501", "2501 pods; describe from 1 to 2500"),
        ("replicas = 8", "needs = 'db'", "must name another workload"),
        ("replicas = 8", "arrives_at = '2m'", "raise `give_up_after`"),
        ("cpu_seconds = 4", "cpu_seconds = [4, 2]", "line 9: invalid value: write a number such as 45"),
        ("cpu_seconds = 4", "", "missing field `cpu_seconds`"),
        ("cpu_seconds = 4", "cpu_seconds = 4\ninit = true", "at least one that is not"),
        ("period = \"1s\"", "period = 1", "line 10: invalid value: write a time with its unit"),
        ("replicas = 8", "replicas = 8\nquorum = 9", "more than its `replicas`"),
        ("replicas = 8", "deadline = '1m'", "needs `task = true`"),
        ("[[workload]]", "[workload]", "expected a sequence"),
    ] {
        let error = simulate(&SCENARIO.replace(from, to), "").await.unwrap_err();
        assert!(error.contains("storm.toml") && error.contains(expected), "{error}");
    }
}

#[tokio::test]
async fn the_manuals_example_runs() {
    let page = include_str!("../../docs/simulator.md");
    let example = page.split("```").find_map(|block| block.strip_prefix("toml\n")).unwrap();
    let text = simulate(&format!("give_up_after = '3m'\n{example}"), "").await.unwrap();
    assert!(text.contains("cripace (simulated)"), "{text}");
}

#[tokio::test]
async fn generated_storms_are_summed_up_the_same_for_the_same_seed() {
    let run = async |more: &[&str]| output(cripace(&["simulate", "--random", "2"]).args(more)).await;
    let json = run(&["--seed", "3", "--json"]).await.unwrap();
    let summary: serde_json::Value = serde_json::from_str(&json).unwrap();
    assert_eq!((summary["storms"].as_u64(), summary["each"].as_array().unwrap().len()), (Some(2), 2));
    assert!(["harmed", "slow", "kills_unpaced", "kills_paced"].iter().all(|count| summary[count].is_u64()), "{json}");
    assert_eq!(run(&["--seed", "3", "--json"]).await.unwrap(), json);
    assert!(run(&["--seed", "3"]).await.unwrap().contains("2 storms from seed 3, simulated"));
    assert!(run(&["storm.toml"]).await.unwrap_err().contains("cannot be used with"));
}

#[tokio::test]
async fn hidden_characters_in_a_name_do_not_reach_the_terminal() {
    let text = simulate(&SCENARIO.replace("web", r"a\u202eb\u001b[2J"), "").await.unwrap();
    assert!(text.contains("a\u{fffd}b\u{fffd}[2J-1"), "{text}");
}

#[tokio::test]
async fn a_long_run_shows_its_progress() {
    let mut run = cripace(&["simulate", "--random", "100000"]).stderr(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(run.stderr.take().unwrap()).lines();
    let line = within("a line of progress", lines.next_line()).await.unwrap().unwrap();
    assert!(line.starts_with("storm ") && line.ends_with(" of 100000"), "{line}");
}
