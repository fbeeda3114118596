//! The records that clusters already hold still open. Never change the fixture.

use cripace_fleet::resources::{Kind, NodeWeights, PacedNode, Resource, StormRecord};
use kube::CustomResourceExt;
use serde_json::{Value, json};

/// Also checks that no stored field is lost, by the type or by the API server, which drops what the schema lacks.
fn open<K: Kind>(kind: &str) -> K {
    let all: Vec<Value> = serde_json::from_str(include_str!("fixtures/records-v1.json")).unwrap();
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
    let node: PacedNode = open("PacedNode");
    assert_eq!((&*node.state, node.waiting), ("active", 3));

    let record: StormRecord = open("Storm");
    let storm = record.storm().unwrap();
    assert_eq!(
        (record.overview.would_hold["slots"], &*storm.pods[0].name, storm.pods[0].probe_kills),
        (1, "stored", 1)
    );

    let weights = open::<NodeWeights>("NodeWeights").weights().unwrap();
    assert_eq!((&*weights[0].workload, weights[0].cpu_seconds), ("shop/cart", 9.0));
}
