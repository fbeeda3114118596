//! What the fuzz targets share. They need cargo-fuzz and a C++ compiler, and work on stable Rust:
//!
//! ```sh
//! cp Cargo.lock fuzz/ && mkdir -p fuzz/corpus/grpc
//! cargo fuzz run --dev --sanitizer none grpc fuzz/corpus/grpc fuzz/seeds/grpc -- -max_total_time=600
//! ```
//!
//! `scenarios` has more seeds for `settings`, and `tests/daemon/fixtures` for `stored`.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::{Arc, LazyLock},
    time::Duration,
};

use cripace_core::pacer::{
    Call, ContainerSpec, ContainerWeight, Effect, Event, Pacer, PodSpec, Sample, Settings, Step, Usage,
};
use tempfile::TempDir;

/// This process's own folder.
pub fn folder() -> &'static Path {
    static FOLDER: LazyLock<TempDir> = LazyLock::new(|| TempDir::with_prefix("cripace-fuzz-").unwrap());
    FOLDER.path()
}

pub fn write(name: &str, bytes: &[u8]) -> PathBuf {
    let path = folder().join(name);
    fs::write(&path, bytes).unwrap();
    path
}

/// What a parser accepts, the pacer must be able to use: a pod that comes alone is let in at once, and is started.
pub fn starts_alone(mut pacer: Pacer, pod: PodSpec, container: ContainerSpec, sample: Option<Sample>) {
    let (pod, second) = (Arc::new(pod), Duration::from_secs(1));
    let steps = [Step::Sandbox, Step::Create(container.clone()), Step::Start { container, id: "id".into() }];
    for (id, step) in (0..).zip(steps) {
        let effects = pacer.handle(Event::Called(Call { id, pod: pod.clone(), step, timeout: None }), second);
        assert!(effects.iter().any(|effect| matches!(effect, Effect::Release { .. })), "call {id} was held");
        pacer.handle(Event::Closed { call: id, succeeded: true }, second);
    }
    let usage = Usage { cpu: 1.0, waiting: 0.5, grew: true, ..Usage::default() };
    let busy = Sample { span: second, pods: vec![(pod.uid.clone(), usage)], ..Sample::default() };
    pacer.handle(Event::Sampled(sample.unwrap_or(busy)), 2 * second);
    let state = pacer.snapshot(2 * second);
    assert!(state.rate > 0.0 && state.capacity > 0.0 && state.weight.is_finite(), "{state:?}");
    assert!(pacer.next_wake().is_none_or(|wake| wake > 2 * second), "the pacer would spin");
}

/// The same, for the pod that the first of `weights` describes.
pub fn starts_with_weights(settings: Settings, weights: Vec<ContainerWeight>) {
    let (mut pod, mut container) = (PodSpec::default(), ContainerSpec::default());
    if let Some(first) = weights.first().cloned() {
        (pod.workload, container.name, container.image) = (first.workload, first.container, first.image);
    }
    let mut pacer = Pacer::new(settings, 4.0);
    pacer.adopt(weights);
    starts_alone(pacer, pod, container, None);
}
