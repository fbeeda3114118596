//! The records that clusters already hold still open. Never change the fixtures.

use cripace_fleet::resources::{DrainRecord, Kind, NodeWeights, PacedNode, Resource, StormRecord, WorkloadOutages};
use kube::CustomResourceExt;
use serde_json::{Value, json};

const FIRST: &str = include_str!("fixtures/records-v1.json");
const LATER: &str = include_str!("fixtures/records-0.2.0.json");

/// Also checks that no stored field is lost, by the type or by the API server, which drops what the schema lacks.
fn open<K: Kind>(fixture: &str, kind: &str) -> K {
    let all: Vec<Value> = serde_json::from_str(fixture).unwrap();
    let stored = all.into_iter().find(|record| record["kind"] == kind).unwrap();
    let definition = K::definition();
    assert_eq!([&stored["apiVersion"], &stored["kind"]], [&definition.api_version, &definition.kind]);
    let spec = serde_json::from_value::<Resource<K>>(stored.clone()).unwrap().spec;
    let schema = json!(K::Root::crd().spec.versions[0].schema);
    for (field, value) in stored["spec"].as_object().unwrap() {
        assert_eq!(json!(spec)[field], *value, "{field}");
        assert!(schema["openAPIV3Schema"]["properties"]["spec"]["properties"][field].is_object(), "{field}");
    }
    spec
}

#[test]
fn version_1_of_each_record_opens() {
    let node: PacedNode = open(FIRST, "PacedNode");
    assert_eq!((&*node.state, node.waiting), ("active", 3));

    let record: StormRecord = open(FIRST, "Storm");
    let storm = record.storm().unwrap();
    assert_eq!(
        (record.overview.would_hold["slots"], &*storm.pods[0].name, storm.pods[0].probe_kills),
        (1, "stored", 1)
    );

    let weights = open::<NodeWeights>(FIRST, "NodeWeights").weights().unwrap();
    assert_eq!((&*weights[0].workload, weights[0].cpu_seconds), ("shop/cart", 9.0));
}

#[test]
fn the_records_of_drains_outages_and_queues_open() {
    let drain = open::<DrainRecord>(LATER, "HeldDrain").drain().unwrap();
    assert_eq!((drain.deadline, drain.forced(), drain.pods[0].replaced), (1600, 1, Some(9.5)));
    let log = open::<WorkloadOutages>(LATER, "WorkloadOutages").log().unwrap();
    assert_eq!((log.watched[1], log.outages[0].until), ((1007.0, None), Some(1009.5)));
    assert_eq!(open::<PacedNode>(LATER, "PacedNode").queue().unwrap()[0].estimate_seconds, Some(9));
}
