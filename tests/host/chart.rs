//! The chart agrees with the binary. `deploy/helm/manifest --check` ties the manifest to the chart.

use serde_json::{Value, json};

use crate::{
    cluster::Cluster,
    fleet::{Agent, MAP},
};

#[test]
fn the_chart_has_the_binarys_version() {
    let chart: Value = serde_saphyr::from_str(include_str!("../../deploy/helm/cripace/Chart.yaml")).unwrap();
    assert_eq!(chart["appVersion"], env!("CARGO_PKG_VERSION"));
}

#[test]
fn every_value_is_documented() {
    let values: Value = serde_saphyr::from_str(include_str!("../../deploy/helm/cripace/values.yaml")).unwrap();
    for key in values.as_object().unwrap().keys() {
        assert!(include_str!("../../docs/install.md").contains(&format!("`{key}")), "{key}");
    }
}

#[tokio::test]
async fn the_agent_takes_the_manifests_settings() {
    let objects: Vec<Value> = serde_saphyr::from_multiple(include_str!("../../deploy/cripace.yaml")).unwrap();
    let map = objects.iter().find(|object| object["kind"] == "ConfigMap").unwrap();
    let cluster = Cluster::with_chart().await;
    cluster.patch(MAP, &json!({"data": map["data"]}));
    Agent::started(&cluster, "a").await.becomes("active").await;
}
