//! The committed files are what the types give. With `CRIPACE_REWRITE` set, these tests write them instead.

use std::{env, fs, path::PathBuf};

use cripace_core::config::{Config, schema};
use cripace_fleet::resources::{
    FleetWeightsRoot, HeldDrainRoot, NodeWeightsRoot, PacedNodeRoot, PodMovesRoot, StormRoot, WorkloadOutagesRoot,
};
use kube::CustomResourceExt;
use serde_json::json;

const NOTICE: &str = "Generated from the Rust types by deploy/helm/manifest.";

fn in_chart(name: &str) -> PathBuf {
    [env!("CARGO_MANIFEST_DIR"), "../../deploy/helm/cripace", name].iter().collect()
}

fn is_current(name: &str, text: &str) -> bool {
    if env::var_os("CRIPACE_REWRITE").is_some() {
        fs::write(in_chart(name), text).unwrap();
    }
    fs::read_to_string(in_chart(name)).unwrap() == text
}

#[test]
fn the_resources_are_current() {
    let specs = [
        PacedNodeRoot::crd(),
        StormRoot::crd(),
        NodeWeightsRoot::crd(),
        FleetWeightsRoot::crd(),
        PodMovesRoot::crd(),
        HeldDrainRoot::crd(),
        WorkloadOutagesRoot::crd(),
    ]
    .map(|crd| {
        let mut spec = crd.spec;
        // As the API server stores them, so that a GitOps tool sees no difference.
        (spec.names.categories, spec.names.short_names) = (None, None);
        spec.names.list_kind = Some(format!("{}List", spec.names.kind));
        for version in &mut spec.versions {
            (version.subresources, version.selectable_fields) = (None, None);
            version.schema.as_mut().unwrap().open_api_v3_schema.as_mut().unwrap().title = None;
        }
        spec
    });
    let text = format!("# {NOTICE}\n{}", serde_saphyr::to_string(&json!(specs)).unwrap());
    assert!(is_current("files/crds.yaml", &text), "run deploy/helm/manifest");
}

/// The file is written by hand up to its last definition.
#[test]
fn the_schema_of_the_configuration_is_current() {
    const LAST: &str = r#"    "generated": "#;
    let old = fs::read_to_string(in_chart("values.schema.json")).unwrap();
    let generated = json!({"$comment": NOTICE, "definitions": {
        "config": Config::schema(),
        "maxHold": schema::time_up_to(3600, r#"a time with its unit, from "1s" to "1h""#),
        "kubeletTimeout": schema::time_up_to(600, r#"a time with its unit, from "1s" to "10m""#),
    }});
    let (by_hand, generated) = (old.split_once(LAST).unwrap().0, format!("{generated:#}").replace('\n', "\n    "));
    let text = format!("{by_hand}{LAST}{generated}\n  }}\n}}\n");
    assert!(is_current("values.schema.json", &text), "run deploy/helm/manifest");
}
