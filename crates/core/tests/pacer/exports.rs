//! Whatever was learned, its export is a configuration.

use std::path::Path;

use cripace_core::{
    config::{Config, export_weights},
    pacer::{ContainerWeight, Cost, MAX_WEIGHTS},
};
use proptest::{prelude::*, test_runner::RngSeed};

fn accepted(weights: Vec<ContainerWeight>) -> usize {
    Config::parse(Path::new("export"), &export_weights(weights).unwrap()).unwrap().weights.len()
}

fn weight(workload: &str, container: &str, image: &str, [want, work, idle]: [f64; 3]) -> ContainerWeight {
    let (workload, container, image) = (workload.into(), container.into(), image.into());
    ContainerWeight {
        workload,
        container,
        image,
        cost: Cost { want, work, idle },
        clean: true,
        works_after_ready: false,
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 200, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn every_export_is_accepted_and_loses_no_sound_weight(
        workload in "[a-z]{0,3}/[a-zA-Z0-9_./, -]{0,6}|.{0,8}",
        container in "[a-z0-9]{0,4}|.{0,4}",
        image in "(?s).{0,12}",
        cost in prop::array::uniform3(prop::num::f64::ANY),
    ) {
        let sound = weight("shop/cart-1.200", "app", &image, cost);
        prop_assert!(accepted(vec![weight(&workload, &container, &image, cost), sound]) >= 1);
    }
}

#[test]
fn an_export_of_the_most_weights_with_the_longest_names_fits_in_a_file() {
    let long = |number| weight(&format!("shop/{number:a>253}"), &"c".repeat(63), &"i".repeat(400), [1.0; 3]);
    assert!(accepted((0..MAX_WEIGHTS).map(long).collect()) > 1000);
}
