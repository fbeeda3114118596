//! When a storm begins and ends, and what is recorded of it.

use cripace::unstable::{
    journal::News,
    pacer::*,
    report::{Phase, Storm},
    store::Storms,
};

use crate::{
    journal::journalled,
    node::*,
    warnings::{fragile, stop},
};

fn ended(node: &mut Node) -> Vec<Storm> {
    let news = node.look().take_news().into_iter();
    news.filter_map(|news| if let News::StormOver(storm) = news { Some(storm) } else { None }).collect()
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
    let mut node = journalled(slots(1), 4.0);
    storm_of(&mut node, 3);
    assert_eq!(ended(&mut node), []);
}

#[test]
fn a_storm_is_recorded_from_its_first_pod_until_the_calm_after_its_last() {
    let mut node = journalled(slots(1), 4.0);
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

#[test]
fn a_storm_lasts_while_a_slow_runtime_makes_its_sandboxes() {
    let mut node = journalled(Settings { max_starting: None, ..slots(1) }, 64.0);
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
    let mut node = journalled(Settings { observe: true, ..slots(2) }, 4.0);
    let uids = ["a", "b", "c", "d", "e"];
    let tell = |node: &mut Node, state| uids.iter().for_each(|uid| node.tell(fragile(uid, state)));
    tell(&mut node, State::Running);
    uids.iter().for_each(|uid| _ = node.create(uid, "app"));
    node.wait(11.0);
    stop(&mut node);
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
    let mut node = journalled(slots(1), 4.0);
    node.count(&["a", "b", "c", "d", "e", "f"].map(|uid| (uid, 20.0)));
    assert_eq!(node.look().story("a").unwrap().describe().0, "starting");
    node.wait(60.0);
    assert_eq!((ended(&mut node), node.look().is_busy()), (vec![], false));
    assert_eq!(node.look().story("a").unwrap().describe().0, "quiet");
}

#[test]
fn a_storm_keeps_500_pods_and_counts_the_rest() {
    let mut node = journalled(slots(1), 4.0);
    (0..900).for_each(|number| _ = node.launch(&format!("web-{number}")));
    node.wait(3.0);
    let now = node.now;
    let storm = node.look().storm_outline(now).unwrap();
    assert_eq!((storm.pods.len(), storm.omitted_pods, storm.ongoing), (500, 400, true));
}

#[test]
fn five_storms_are_kept_and_the_largest_is_spared_for_a_week() {
    let mut kept = Storms::default();
    let mut add = |hour: i64, pods: usize| {
        kept.add(Storm { began: hour * 3600, pods: vec![Default::default(); pods], ..Storm::default() });
        kept.storms.iter().map(|storm| storm.began / 3600).collect::<Vec<_>>()
    };
    (0..10).for_each(|hour| _ = add(hour, if hour == 2 { 100 } else { 5 }));
    assert_eq!(add(9, 6), [2, 6, 7, 8, 9]);
    assert_eq!(add(200, 5), [6, 7, 8, 9, 200]);
}
