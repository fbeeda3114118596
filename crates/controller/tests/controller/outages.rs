//! When a workload counts as having no Ready pod.

use cripace_controller::outages::Outages;
use cripace_fleet::cluster::Cluster;
use jiff::Timestamp;
use serde_json::json;

use crate::objects::{add_pod, cluster};

/// Gives `shop/cart` these pods, each with whether it is Ready and since when.
fn with_pods(pods: &[(bool, i64)]) -> Cluster {
    let mut cluster = cluster("");
    for (number, (is_ready, since)) in pods.iter().enumerate() {
        let owner =
            json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "name": "cart", "uid": "", "controller": true});
        let (status, since) = (if *is_ready { "True" } else { "False" }, Timestamp::from_second(*since).unwrap());
        let ready = json!({"type": "Ready", "status": status, "lastTransitionTime": since.to_string()});
        let pod = json!({"metadata": {"ownerReferences": [owner]}, "status": {"conditions": [ready]}});
        add_pod(&mut cluster, &format!("shop/cart-{number}"), "a", &pod);
    }
    cluster
}

/// The outages that end, if the workload has these pods at these times.
fn outages(looks: &[(f64, &[(bool, i64)])]) -> Vec<(f64, f64)> {
    let mut outages = Outages::default();
    let ended = looks.iter().flat_map(|(now, pods)| outages.look(&with_pods(pods), *now));
    ended.map(|it| (it.from, it.until.unwrap())).collect()
}

#[test]
fn an_outage_lasts_from_the_loss_of_the_last_pod_until_the_first_is_ready() {
    let serving: (f64, &[_]) = (100.0, &[(true, 1), (true, 1)]);
    let drained: [(f64, &[_]); 4] = [
        serving,
        (102.0, &[(false, 101), (true, 1)]),
        (104.0, &[(false, 101), (false, 103)]),
        (120.0, &[(true, 118), (true, 119)]),
    ];
    assert_eq!(outages(&drained), [(103.5, 118.5)]);
    assert_eq!(
        outages(&[serving, (102.0, &[(true, 1), (false, 101)]), (110.0, &[(true, 109)])]),
        [],
        "a rolling update"
    );
}

#[test]
fn a_workload_that_is_removed_had_no_outage_and_one_whose_pod_is_made_again_had_one() {
    let with_gap =
        |until: f64| outages(&[(100.0, &[(true, 1)]), (102.0, &[(false, 101)]), (until, &[]), (200.0, &[(true, 199)])]);
    assert_eq!([with_gap(110.0), with_gap(190.0)], [vec![(101.5, 199.5)], vec![]]);
}
