//! When a storm begins and ends, and what is recorded of it.

use std::ops::Range;

use cripace_core::{
    pacer::*,
    record::Milestone,
    storm::{Phase, Storm},
};

use crate::{
    advice::{fragile, stop},
    node::*,
    record::recorded,
};

fn ended(node: &mut Node) -> Vec<Storm> {
    let news = node.look().take_milestones().into_iter();
    news.filter_map(|news| if let Milestone::StormOver(storm) = news { Some(storm) } else { None }).collect()
}

/// Each start takes 2 s.
fn storm_of(node: &mut Node, pods: usize) {
    let uids: Vec<String> = (0..pods).map(|number| format!("web-{number}")).collect();
    uids.iter().for_each(|uid| _ = node.launch(uid));
    for uid in &uids {
        node.wait(2.0);
        node.show(uid, State::Ready);
    }
    node.wait(10.0);
}

#[test]
fn a_few_pods_that_hardly_wait_are_no_storm() {
    let mut node = recorded(slots(1), 4.0);
    storm_of(&mut node, 3);
    assert_eq!(ended(&mut node), []);
}

#[test]
fn a_storm_is_recorded_from_its_first_pod_until_the_calm_after_its_last() {
    let mut node = recorded(slots(1), 4.0);
    node.wait(100.0);
    storm_of(&mut node, 6);
    let [storm] = ended(&mut node).try_into().unwrap();
    assert_eq!((storm.began, storm.seconds, storm.ongoing, &*storm.mode), (100, 17.0, false, "enforce"));
    let last: Vec<_> = storm.pods[5].changes.iter().map(|it| (it.at, it.phase, it.limit.as_deref())).collect();
    assert_eq!(last, [(0.0, Phase::Waiting, Some("slots")), (10.0, Phase::Starting, None), (12.0, Phase::Ready, None)]);
    let summary = storm.summary();
    assert_eq!((summary.pods, summary.up, summary.held, summary.restarts), (6, 6, 5, 0));
    assert_eq!(storm.series.iter().filter(|point| point.admitted == 1.0 && point.strict).count(), 12);
}

/// Each is up `seconds` after it came.
fn light_pods(node: &mut Node, numbers: Range<usize>, seconds: f64) {
    let uids: Vec<String> = numbers.map(|number| format!("web-{number}")).collect();
    uids.iter().for_each(|uid| _ = node.launch(uid));
    node.wait(seconds);
    uids.iter().for_each(|uid| node.show(uid, State::Ready));
}

#[test]
fn five_light_pods_are_a_storm_wherever_they_fall_between_two_looks() {
    for tenths in 0..10 {
        let mut node = recorded(slots(10), 4.0);
        node.wait(100.0 + f64::from(tenths) / 10.0);
        node.launch("slow");
        node.wait(0.3);
        light_pods(&mut node, 0..4, 0.3);
        node.show("slow", State::Ready);
        node.wait(10.0);
        assert_eq!(ended(&mut node).iter().map(|storm| storm.summary().up).collect::<Vec<_>>(), [5], "{tenths}");
    }
}

#[test]
fn a_storm_lasts_while_light_pods_come_and_are_up_between_looks() {
    let mut node = recorded(slots(10), 4.0);
    light_pods(&mut node, 0..5, 2.2);
    for number in 5..15 {
        light_pods(&mut node, number..number + 1, 0.4);
        node.wait(2.6);
    }
    node.wait(10.0);
    assert_eq!(ended(&mut node).iter().map(|storm| storm.summary().up).collect::<Vec<_>>(), [15]);
}

#[test]
fn a_storm_lasts_while_a_slow_runtime_makes_its_sandboxes() {
    let mut node = recorded(Settings { max_starting: None, ..slots(1) }, 64.0);
    node.prompt = false;
    let calls: Vec<_> = (0..6).map(|number| node.sandbox(&format!("web-{number}"))).collect();
    node.wait(60.0);
    assert_eq!((node.through(Kind::Sandbox).len(), ended(&mut node).len()), (6, 0));
    calls.into_iter().for_each(|call| node.finish(call));
    node.wait(30.0);
    assert_eq!(ended(&mut node).len(), 1);
}

#[test]
fn an_observed_storm_lasts_through_back_offs_and_shows_kills_and_limits() {
    let mut node = recorded(Settings { observe: true, ..slots(2) }, 4.0);
    let uids = ["a", "b", "c", "d", "e"];
    let tell = |node: &mut Node, state| uids.iter().for_each(|uid| node.tell(fragile(uid, state)));
    tell(&mut node, State::Running);
    uids.iter().for_each(|uid| _ = node.create(uid, "app"));
    node.wait(11.0);
    uids.iter().for_each(|_| stop(&mut node));
    tell(&mut node, State::Failed);
    node.wait(40.0);
    tell(&mut node, State::Running);
    uids.iter().for_each(|uid| _ = node.create(uid, "app"));
    node.wait(2.0);
    tell(&mut node, State::Ready);
    node.wait(10.0);
    let [storm] = ended(&mut node).try_into().unwrap();
    let summary = storm.summary();
    assert_eq!(
        (&*storm.mode, summary.up, summary.held, summary.probe_kills, summary.restarts),
        ("observe", 5, 0, 5, 5)
    );
    let would_hold: Vec<_> = storm.pods.iter().map(|pod| pod.would_hold.as_deref()).collect();
    assert_eq!(would_hold, [None, None, Some("slots"), Some("slots"), Some("slots")]);
}

#[test]
fn pods_that_a_new_daemon_finds_running_are_no_storm() {
    let mut node = recorded(slots(1), 4.0);
    node.count(&["a", "b", "c", "d", "e", "f"].map(|uid| (uid, 20.0)));
    assert_eq!(node.look().history("a").unwrap().describe().0, "starting");
    node.wait(60.0);
    assert_eq!((ended(&mut node), node.look().is_busy()), (vec![], false));
    assert_eq!(node.look().history("a").unwrap().describe().0, "quiet");
}

#[test]
fn a_storm_keeps_500_pods_and_counts_the_rest() {
    let mut node = recorded(slots(1), 4.0);
    (0..900).for_each(|number| _ = node.launch(&format!("web-{number}")));
    node.wait(3.0);
    let now = node.now;
    let storm = node.look().storm(now).unwrap();
    assert_eq!((storm.pods.len(), storm.omitted_pods, storm.ongoing), (500, 400, true));
}

#[test]
fn the_latest_four_storms_are_kept_and_for_a_week_the_worst_four_with_one_of_each_mode() {
    let mut kept = Vec::new();
    let mut add = |hour: i64, mode: &str, pods: usize| {
        let (mode, pods) = (mode.to_owned(), vec![Default::default(); pods]);
        cripace_core::storm::keep(&mut kept, Storm { began: hour * 3600, mode, pods, ..Storm::default() });
        kept.iter().map(|storm| storm.began / 3600).collect::<Vec<_>>()
    };
    add(0, "observe", 6);
    (1..30).for_each(|hour| _ = add(hour, "enforce", if hour < 10 { 100 + hour as usize } else { 5 }));
    assert_eq!(add(29, "enforce", 6), [0, 7, 8, 9, 26, 27, 28, 29]);
    (200..207).for_each(|hour| _ = add(hour, "enforce", 5));
    assert_eq!(add(207, "enforce", 5), Vec::from_iter(200..208));
}

#[test]
fn a_storm_that_is_paused_and_resumed_stays_one_storm_and_has_no_forecast() {
    let mut node = recorded(slots(1), 4.0);
    (0..20).for_each(|number| _ = node.launch(&format!("web-{number}")));
    node.wait(10.0);
    node.send(Event::Configured(Settings { paused: true, ..slots(1) }));
    node.wait(2.0);
    assert!(node.snapshot().paused);
    node.send(Event::Configured(slots(1)));
    node.wait(2.0);
    node.let_all_through();
    node.wait(10.0);
    let storms = ended(&mut node);
    let figures: Vec<_> = storms.iter().map(|it| (&*it.mode, it.ongoing, it.pods.len())).collect();
    assert_eq!(figures, [("enforce", false, 20)]);
    assert!(cripace_core::sim::replay(&storms[0]).no_forecast.unwrap().contains("turned off or on"));
}

#[test]
fn a_storm_says_how_long_serving_pods_waited_for_a_cpu_but_not_for_their_own_limits() {
    let mut node = recorded(slots(1), 4.0);
    let serving = Neighbour { uid: "serving".into(), cpu: 0.2, waiting: 0.5, ..Neighbour::default() };
    node.weather.neighbours = Some(vec![Neighbour { limit: Some(0.2), ..serving.clone() }, serving]);
    storm_of(&mut node, 6);
    let [storm] = ended(&mut node).try_into().unwrap();
    assert_eq!(storm.summary().serving_wait, Some(0.5 * storm.seconds));
}

#[test]
fn pods_that_the_kubelet_gives_up_on_leave_the_queue_and_their_storm_ends() {
    let mut node = recorded(Settings { rate: Some(0.001), ..slots(1) }, 4.0);
    let calls: Vec<_> = (0..6).map(|number| node.sandbox(&format!("web-{number}"))).collect();
    node.wait(10.0);
    calls.into_iter().skip(1).for_each(|call| node.send(Event::Closed { call, succeeded: false }));
    node.wait(50.0);
    assert_eq!(node.snapshot().pods.iter().filter(|pod| pod.position.is_some()).count(), 5);
    node.wait(20.0);
    assert_eq!((node.snapshot().pods.len(), ended(&mut node).len()), (1, 1));
    let (.., last) = node.look().history("web-3").unwrap().describe_timeline().last().unwrap();
    assert_eq!(last, "left the queue, since the kubelet stopped asking for it");
}
