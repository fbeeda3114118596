//! The merge of the nodes' weights, and what it costs to send.

use cripace_controller::weights::{BYTES_PER_HOUR, Merger, PARTS, Readings};
use cripace_core::config::Weight;
use cripace_fleet::resources::FleetWeights;
use rand::{RngExt, SeedableRng, seq::SliceRandom};
use rand_chacha::ChaCha8Rng;

fn weight(workload: &str, image: &str, cpu_seconds: f64) -> Weight {
    Weight {
        workload: workload.into(),
        container: "app".into(),
        image: image.into(),
        cores: 2.0,
        cpu_seconds,
        idle_seconds: 0.0,
    }
}

/// Sends all that is due, and returns it.
fn send(merger: &mut Merger) -> Vec<Weight> {
    let mut sent = Vec::new();
    while let Some((part, weights)) = merger.due(0) {
        merger.sent(part, 0, 0);
        sent.extend(weights);
    }
    sent
}

/// What is sent after `node` has reported this work for one workload.
fn after(merger: &mut Merger, node: &str, work: f64) -> Option<f64> {
    merger.report(node, vec![weight("shop/cart", &format!("cart:{work}"), work)]);
    send(merger).pop().inspect(|it| assert!(it.image.is_empty())).map(|it| it.cpu_seconds)
}

#[test]
fn the_table_follows_from_the_reports_whatever_their_order_and_whatever_was_shared_before() {
    let mut dice = ChaCha8Rng::seed_from_u64(1);
    for nodes in 1..12 {
        let mut works: Vec<f64> = (0..nodes).map(|node| 3.0 * 2.0_f64.powi(node)).collect();
        let middle = works[works.len() / 2];
        for restored in [None, Some(1.0), Some(1e6)] {
            let (mut merger, mut shared) = (Merger::default(), None);
            merger.restore(Vec::from_iter(restored.map(|work| weight("shop/cart", "", work))));
            works.shuffle(&mut dice);
            works.iter().for_each(|work| shared = after(&mut merger, &work.to_string(), *work).or(shared));
            assert_eq!(shared, Some(middle), "{works:?} after {restored:?}");
        }
    }
}

#[test]
fn one_node_cannot_move_what_two_others_report_and_a_small_change_is_not_sent() {
    let mut merger = Merger::default();
    assert_eq!(after(&mut merger, "a", 20.0), Some(20.0));
    assert_eq!(after(&mut merger, "a", 40.0), Some(40.0), "it may correct itself");
    assert_eq!(after(&mut merger, "b", 44.0), None);
    for lie in [0.0, 1e6, 1.0] {
        assert_eq!(after(&mut merger, "liar", lie), None);
    }
}

#[test]
fn a_weight_that_no_node_reports_any_more_is_kept_and_is_sent_again_if_its_part_is_lost() {
    let mut merger = Merger::default();
    merger.restore(vec![weight("shop/old", "", 7.0)]);
    after(&mut merger, "a", 20.0);
    merger.keep_reports(|_| false);
    assert!(send(&mut merger).is_empty());
    (0..PARTS).for_each(|part| merger.lost(part));
    let mut sent: Vec<f64> = send(&mut merger).iter().map(|it| it.cpu_seconds).collect();
    sent.sort_by(f64::total_cmp);
    assert_eq!(sent, [7.0, 20.0]);
}

#[test]
fn made_up_workloads_push_out_none_that_a_node_still_has() {
    let mut merger = Merger::default();
    merger.report("a", vec![weight("shop/cart", "", 1.0)]);
    for round in 0..30 {
        merger.report("liar", (0..2000).map(|number| weight(&format!("x/{round}-{number}"), "", 1e3)).collect());
    }
    assert!(merger.containers() <= 25_600 && send(&mut merger).iter().any(|it| &*it.workload == "shop/cart"));
}

/// With `--nocapture`, this prints the figures of `docs/benchmarks.md`.
#[test]
fn five_thousand_workloads_that_all_keep_changing_stay_within_the_hours_bytes() {
    let (mut dice, mut merger) = (ChaCha8Rng::seed_from_u64(1), Merger::default());
    let word = |dice: &mut ChaCha8Rng, letters| (0..letters).map(|_| dice.random_range('a'..='z')).collect::<String>();
    let names: Vec<String> =
        (0..5000).map(|number| format!("team-{}/{}-service", number % 200, word(&mut dice, 10))).collect();
    let mut draw = |name: &String| Weight {
        cores: f64::from(dice.random_range(50..400)) / 100.0,
        ..weight(name, "", f64::from(dice.random_range(10..20_000)) / 100.0)
    };
    let bytes = |weights| serde_json::to_vec(&FleetWeights::new(weights).unwrap()).unwrap().len() + 500;
    let mut hours = [(0, 0); 4];
    for now in (0..4 * 3600).step_by(2) {
        if now % 3600 == 0 {
            names
                .chunks(100)
                .enumerate()
                .for_each(|(node, some)| merger.report(&node.to_string(), some.iter().map(&mut draw).collect()));
        }
        if let Some((part, weights)) = merger.due(now) {
            let (size, hour) = (bytes(weights), &mut hours[now as usize / 3600]);
            merger.sent(part, size, now);
            *hour = (hour.0 + 1, hour.1 + size);
        }
    }
    let node = cripace_fleet::resources::NodeWeights::new(
        names[..200]
            .iter()
            .map(|it| Weight { image: format!("registry.example/{it}:1.2.3").into(), ..draw(it) })
            .collect(),
    );
    println!(
        "parts and bytes in each hour: {hours:?}; a node's own 200 weights: {} bytes",
        serde_json::to_vec(&node.unwrap()).unwrap().len() + 500
    );
    let (first, last) = (hours[0], hours[hours.len() - 1]);
    assert!(first.0 == PARTS && first.1 as f64 <= 2.0 * BYTES_PER_HOUR, "{hours:?}");
    assert!(last.0 > 20 && last.1 as f64 <= 1.05 * BYTES_PER_HOUR, "{hours:?}");
}

#[test]
fn a_status_gives_way_to_a_quicker_one_and_to_any_measurement_and_never_the_other_way() {
    let read = |merger: &mut Merger, works: &[f64]| {
        let mut readings = Readings::default();
        readings.add(works.iter().map(|work| weight("shop/cart", "", *work)));
        merger.read(readings);
        send(merger).pop().map(|it| it.cpu_seconds)
    };
    let mut merger = Merger::default();
    assert_eq!(read(&mut merger, &[90.0, 40.0, 400.0]), Some(40.0));
    assert_eq!([read(&mut merger, &[400.0]), read(&mut merger, &[20.0])], [None, Some(20.0)]);
    assert_eq!(after(&mut merger, "a", 60.0), Some(60.0));
    merger.report("a", Vec::new());
    assert_eq!(read(&mut merger, &[1.0]), None);

    let mut successor = Merger::default();
    successor.restore(vec![weight("shop/cart", "", 60.0)]);
    assert_eq!([read(&mut successor, &[400.0]), read(&mut successor, &[1.0])], [None, None]);
}
