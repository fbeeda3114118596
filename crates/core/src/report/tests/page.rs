use crate::storm::*;

fn render(storm: &Storm) -> String {
    crate::report::render(storm, &Default::default())
}

fn pod(name: &str, changes: &[(f32, Phase, Option<&str>)]) -> PodTrack {
    let mut pod = PodTrack { namespace: "shop".to_owned(), name: name.to_owned(), ..PodTrack::default() };
    changes.iter().for_each(|(at, phase, limit)| pod.enter(*at, *phase, *limit));
    pod
}

fn waiting_until(name: &str, start: f32) -> PodTrack {
    pod(
        name,
        &[(0.0, Phase::Waiting, Some("slots")), (start, Phase::Starting, None), (start + 4.0, Phase::Ready, None)],
    )
}

fn storm(seconds: f32, pods: Vec<PodTrack>) -> Storm {
    let (node, mode) = ("node-a".to_owned(), "enforce".to_owned());
    let mut storm = Storm { node, mode, began: 1_700_000_000, seconds, cores: 4.0, pods, ..Storm::default() };
    storm.sample(Point { at: seconds / 2.0, busy: 4.0, pressure: [0.5, 1.5, 0.0, 0.0], ..Point::default() });
    storm.sample(Point { at: seconds, busy: 1.0, ..Point::default() });
    storm
}

fn three() -> Storm {
    let mut stuck = pod("stuck", &[(2.0, Phase::Waiting, Some("tokens")), (7.0, Phase::Starting, None)]);
    stuck.restarted(12.0);
    storm(20.0, vec![waiting_until("late", 15.0), stuck, waiting_until("early", 0.0)])
}

#[test]
fn the_summary_adds_up_the_pods() {
    let limits = vec![("slots".to_owned(), 15.0), ("tokens".to_owned(), 5.0)];
    let (median_up, slowest_up) = (Some(19.0), Some(19.0));
    let [first, median] = [4, 19].map(|seconds| Some(std::time::Duration::from_secs(seconds)));
    let counts = Summary { first, median, pods: 3, up: 2, not_up: 1, restarts: 1, held: 2, ..Summary::default() };
    let counts = Summary { out_of_service: 19.0 + 18.0 + 4.0, first_up: [(String::new(), 4.0)].into(), ..counts };
    assert_eq!(three().summary(), Summary { longest_wait: 15.0, median_up, slowest_up, limits, ..counts });
}

#[test]
fn pods_that_are_still_trying_count_against_the_median_and_finished_ones_do_not() {
    let mut storm = three();
    storm.pods[0].changes.pop();
    assert_eq!(storm.summary().median_up, None);
    storm.pods[..2].iter_mut().for_each(|pod| pod.enter(19.0, Phase::Ended, None));
    let summary = storm.summary();
    assert_eq!((summary.not_up, summary.median_up), (1, Some(4.0)));
}

#[test]
fn a_workload_is_all_up_when_its_last_pod_is() {
    let mut storm = three();
    assert!(!render(&storm).contains("Workloads"));
    storm.pods.push(waiting_until("next", 2.0));
    storm.pods.iter_mut().zip(["cart", "till", "cart", "till"]).for_each(|(pod, name)| pod.workload = name.to_owned());
    let page = render(&storm).replace("</td><td>", "|");
    assert!(page.contains("cart|2 of 2|4 s|19 s|15 s<") && page.contains("till|1 of 2|6 s|–|5 s<"), "{page}");
}

#[test]
fn the_page_says_what_happened_with_pods_in_order_of_starting() {
    let page = render(&three());
    for words in [
        "Storm of 3 pods on node-a",
        "2023-11-14 22:13:20 UTC · 20 s · 4 cores · paced",
        "<dd class=\"\">2 of 3<",
        "75% for other pods to finish starting (slots), 25% for the rate of starts to allow it (tokens).",
        "1 pod restarted.",
        "Pressure was above its threshold: disk for 10 s.",
        ">22:13:40<",
    ] {
        assert!(page.contains(words), "{words}\n{page}");
    }
    assert!(["shop/early", "shop/stuck", "shop/late"].map(|name| page.find(name).unwrap()).is_sorted());
}

#[test]
fn bars_and_curves_share_one_axis() {
    let page = render(&three());
    // The axis runs from 250 to 1046, so 10 s is at 648, 12 s at 727.6 and 15 s at 847.
    for shape in [r#"class="starting" x="847""#, r#"class="restart" x="726.1""#, "M250 64V0H648V48H1046V64Z"] {
        assert!(page.contains(shape), "{shape}\n{page}");
    }
}

#[test]
fn a_storm_that_was_not_paced_or_not_whole_says_so() {
    let mut storm = Storm { mode: "observe".to_owned(), ongoing: true, omitted_pods: 7, ..three() };
    storm.pods[0].would_hold = Some("slots".to_owned());
    storm.pods[1].probe_kills = 2;
    let page = render(&storm);
    let said = ["not paced", "not over", "leave out 7 later pods", "1 pod would have been held", "killed 2 containers"];
    for words in said {
        assert!(page.contains(words) && !render(&three()).contains(words), "{words}");
    }
}

#[test]
fn a_note_that_replicas_share_is_given_once_above_the_chart_and_once_in_the_table() {
    let mut storm = three();
    storm.pods[..2].iter_mut().for_each(|pod| pod.note = Some("Raise the limit.".to_owned()));
    let page = render(&storm);
    assert!(page.contains("shop/late and 1 other: Raise the limit.") && page.contains("same note as #2<"), "{page}");
    assert_eq!(page.matches("Raise the limit.").count(), 2);
}

#[test]
fn every_pod_of_the_largest_storm_has_a_bar_and_a_row() {
    let pods = (0..MAX_PODS).map(|it| waiting_until(&format!("web-{it}"), it as f32)).collect();
    let page = render(&storm(600.0, pods));
    assert_eq!(page.matches("<g class=\"pod\">").count(), MAX_PODS);
    assert_eq!(page.matches("<td class=\"words\">shop/web-").count(), MAX_PODS);
}

#[test]
fn names_and_messages_stay_text() {
    let with = |text: &str| {
        let text = || text.to_owned();
        let mut pod = pod(&text(), &[(0.0, Phase::Waiting, Some(&text())), (1.0, Phase::Ready, None)]);
        (pod.namespace, pod.note, pod.would_hold) = (text(), Some(text()), Some(text()));
        let pods = vec![PodTrack { workload: text(), ..pod.clone() }, pod.clone(), pod];
        render(&Storm { node: text(), mode: text(), other_work: vec![(text(), 1.0)], ..storm(5.0, pods) })
    };
    // Text that became markup would add one of these.
    let markup = |page: &str| ['<', '>', '"'].map(|mark| page.matches(mark).count());
    let long = "<é>".repeat(100);
    for text in ["</title></style></svg><script>alert(1)</script>", "\" onload=\"x", "<!--", "]]>", &long] {
        assert_eq!(markup(&with(text)), markup(&with("plain")), "{text}");
    }
    assert!(with("<b>&amp;").contains("&lt;b&gt;&amp;amp;"));
    assert!(!with("a\u{202e}b\u{1b}[2J\0").contains(['\u{202e}', '\u{1b}', '\0']));
}

#[test]
fn the_page_fetches_and_runs_nothing() {
    let page = render(&three());
    assert!(page.contains("default-src 'none'"));
    for outside in ["<script", "<link", "src=", "href=", "url(", "@import", "://"] {
        assert!(!page.contains(outside), "{outside}");
    }
}

#[test]
fn odd_storms_are_drawn_with_finite_numbers() {
    let backwards = pod("backwards", &[(9.0, Phase::Waiting, Some("slots")), (-3.0, Phase::Starting, None)]);
    let odd =
        |seconds| Storm { began: i64::MAX, cores: 0.0, ..storm(seconds, vec![PodTrack::default(), backwards.clone()]) };
    for storm in [Storm::default(), odd(0.0), odd(-5.0), odd(1e30)] {
        let page = render(&storm);
        assert!(!page.contains("NaN") && !page.contains("inf") && !page.contains("waiting: ."), "{page}");
    }
}

#[test]
fn a_long_series_is_thinned_evenly_and_keeps_its_means_and_peaks() {
    let mut storm = Storm::default();
    for second in 1..=3600_u16 {
        let pressure = [if second == 77 { 9.0 } else { 0.0 }; 4];
        storm.sample(Point { at: second.into(), busy: (second % 2).into(), pressure, ..Point::default() });
    }
    let starts = [0.0].into_iter().chain(storm.series.iter().map(|point| point.at));
    let spans: Vec<f32> = storm.series.iter().zip(starts).map(|(point, start)| point.at - start).collect();
    assert_eq!((spans.len(), spans.iter().sum::<f32>()), (400, 3600.0));
    assert!(spans.iter().all(|span| *span <= 18.0), "{spans:?}");
    let work: f32 = storm.series.iter().zip(&spans).map(|(point, span)| point.busy * span).sum();
    assert!((work - 1800.0).abs() < 1.0, "{work}");
    assert_eq!(storm.series.iter().filter(|point| point.pressure[0] == 9.0).count(), 1);
}

#[test]
fn a_pod_that_never_rests_keeps_its_arrival_its_last_phase_and_its_count() {
    let mut pod = pod("loop", &[(0.0, Phase::Preparing, None), (0.1, Phase::Preparing, None)]);
    assert_eq!(pod.changes.len(), 1);
    for round in (1..=100_u8).map(f32::from) {
        pod.enter(round, Phase::Starting, None);
        pod.enter(round + 0.5, Phase::Ended, None);
        pod.restarted(round);
    }
    assert_eq!((pod.changes.len(), pod.restarts.len(), pod.restart_count), (32, 32, 100));
    assert_eq!((pod.changes[0].at, pod.changes[31].at, pod.changes[31].phase), (0.0, 100.5, Phase::Ended));
}
