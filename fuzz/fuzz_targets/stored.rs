//! The files in the state folder, as a crash, a disk or another version may have left them.

#![no_main]

use std::fs;

use cripace_core::{pacer::Settings, report, storm::keep};
use cripace_fuzz::{folder, starts_with_weights, write};
use cripace_node::store::{Now, Pause, Stored, Storms, WeightsFile};
use libfuzzer_sys::fuzz_target;

fn weights(data: &[u8]) {
    let (path, file) = (write("weights.json", data), WeightsFile::new(folder()));
    let weights = file.load();
    if !path.exists() {
        assert!(weights.is_empty());
        return assert_eq!(fs::read(path.with_added_extension("damaged")).unwrap(), data);
    }
    file.save(weights.clone()).unwrap();
    let again = file.load();
    assert_eq!(again.len(), weights.len());
    for (a, b) in weights.iter().zip(&again) {
        assert_eq!((&a.workload, &a.container, &a.image), (&b.workload, &b.container, &b.image));
        for (a, b) in [(a.cost.want, b.cost.want), (a.cost.work, b.cost.work), (a.cost.idle, b.cost.idle)] {
            // JSON's numbers are not read to the last bit.
            assert!(a >= 0.0 && (a - b).abs() <= 1e-12 * a.max(1.0), "{a} became {b}");
        }
    }
    starts_with_weights(Settings::default(), weights);
}

/// Whatever a recording holds, it can be drawn, and its names stay text.
fn storms(stored: Storms) {
    let mut kept = Storms::default();
    for storm in stored.storms {
        assert!(!report::render(&storm, &Default::default()).contains("<script"));
        keep(&mut kept.storms, storm.clone());
        assert!(kept.storms.len() <= 8 && kept.storms.last().is_some_and(|last| last.began == storm.began));
    }
}

fn pause(pause: Pause) {
    let now = Now { calendar: Default::default(), boot_id: String::new(), uptime: Default::default() };
    assert_eq!(pause.left(&now).is_some(), pause.until.is_some());
    let path = folder().join("pause.json");
    pause.save(&path).unwrap();
    assert_eq!(Pause::load(&path), Some(pause));
}

fuzz_target!(|data: &[u8]| {
    weights(data);
    Storms::parse(data).map(storms).ok();
    Pause::parse(data).map(pause).ok();
});
