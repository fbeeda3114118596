use std::time::Duration;

use crate::{
    report::{svg, table, text},
    storm::{PodTrack, Storm},
};

fn pod(name: &str, starts: &[u64], ready: Option<u64>) -> PodTrack {
    let starts: Vec<_> = starts.iter().copied().map(Duration::from_secs).collect();
    PodTrack::of(name, Duration::ZERO, &starts, ready.map(Duration::from_secs))
}

fn storm(title: &str, end: u64, pods: Vec<PodTrack>) -> Storm {
    Storm::of(title, Duration::from_secs(end), pods)
}

fn pair() -> [Storm; 2] {
    [
        storm("Direct", 20, vec![pod("a", &[0, 6], Some(15)), pod("b", &[1, 7, 13], None), pod("c", &[], None)]),
        storm("Paced", 9, vec![pod("a", &[0], Some(3)), pod("b", &[6], Some(9)), pod("c", &[3], Some(6))]),
    ]
}

fn crowd(pods: u64) -> Storm {
    storm("Crowd", pods + 2, (0..pods).map(|it| pod(&format!("web-{it}"), &[it], Some(it + 2))).collect())
}

#[test]
fn the_table_has_a_row_a_storm_in_which_pods_that_never_came_up_count_against_the_times() {
    let expected = [
        "        Pods Ready  Restarts  First Ready  Median Ready  Last Ready",
        "Direct      1 of 3         3       15.0 s             -           -",
        "Paced       3 of 3         0        3.0 s         6.0 s       9.0 s",
    ];
    assert_eq!(table(&pair()), expected.join("\n"));
}

#[test]
fn text_shows_phases_and_restarts_on_one_axis() {
    let expected = [
        "Direct: 1 of 3 Ready, 3 restarts",
        "a ░░░░░░X░░░░░░░░█████",
        "b ·░░░░░░X░░░░░X░░░░░░",
        "c ····················",
        "  ┬─────────┬────────┬",
        "  0 s       10 s",
        "",
        "Paced: 3 of 3 Ready, 0 restarts",
        "a ░░░███████",
        "b ······░░░█",
        "c ···░░░████",
        "  ┬─────────┬────────┬",
        "  0 s       10 s",
        "",
        "· waiting   ░ starting   █ Ready   X restart",
    ];
    assert_eq!(text(&pair(), 22), expected.join("\n"));
}

#[test]
fn text_shows_a_selection_of_a_large_storm_and_says_so() {
    let picture = text(&[crowd(250)], 80);
    let names: Vec<&str> = picture.split_whitespace().filter(|word| word.starts_with("web-")).collect();
    assert_eq!((names.len(), names[0], names[39]), (40, "web-0", "web-249"));
    assert!(picture.contains("40 of the 250 pods"), "{picture}");
}

#[test]
fn a_long_name_keeps_its_end_and_the_picture_its_width() {
    let picture = text(&[storm("Long", 5, vec![pod(&format!("{}-x7k2p", "é".repeat(60)), &[1], Some(2))])], 80);
    assert!(picture.contains("é-x7k2p ·"), "{picture}");
    assert_eq!(picture.lines().map(|line| line.chars().count()).max(), Some(80));
}

#[test]
fn svg_keeps_titles_and_names_as_text_and_marks_every_restart() {
    let mut storms = pair();
    storms[0].pods[0].name = "<cart>".to_owned();
    let picture = svg(&storms);
    for words in ["Direct: 1 of 3 Ready, 3 restarts", "Paced: 3 of 3 Ready", "&lt;cart&gt;"] {
        assert!(picture.contains(words), "{words}");
    }
    // One is in the legend.
    assert_eq!(picture.matches("class=\"restart\"").count(), 3 + 1);
}

#[test]
fn svg_draws_every_pod_of_a_large_storm_without_names() {
    let picture = svg(&[crowd(250)]);
    assert_eq!(picture.matches("class=\"ready\"").count(), 250 + 1);
    assert!(!picture.contains("class=\"name"));
}

#[test]
fn empty_storms_and_times_past_the_end_are_drawn() {
    for pods in [vec![], vec![pod("late", &[5, 7], Some(9))]] {
        let storms = [storm("Odd", 0, pods)];
        assert!(text(&storms, 0).contains("Odd: "));
        assert!(svg(&storms).contains("Odd: "));
    }
}
