//! Starts the pacer, with the sampler that feeds it and all that listens to it.

use std::{io, sync::mpsc, thread};

use crate::{
    admin::{log, metrics::Metrics},
    config::Config,
    driver::{self, Handle, Observer},
    journal,
    pacer::{Effect, Event, Pacer},
    signals::{Request, Roots, Sampler},
    store::WeightsFile,
};

struct Listeners {
    journal: journal::Handle,
    metrics: Metrics,
    sampler: mpsc::Sender<Request>,
}

impl Observer for Listeners {
    fn event(&self, event: &Event) {
        self.journal.event(event);
    }

    fn effect(&self, effect: &Effect) {
        self.journal.effect(effect);
        self.metrics.record(effect);
        log::effect(effect);
        match effect {
            Effect::Measure(pod) => drop(self.sampler.send(Request::Measure(pod.clone()))),
            Effect::Unmeasure(uid) => drop(self.sampler.send(Request::Unmeasure(uid.clone()))),
            _ => {}
        }
    }
}

/// Returns the revision of the weights too, which are on disk as they stand.
pub fn start(
    config: Config,
    weights: &WeightsFile,
    roots: Roots,
    journal: journal::Handle,
    metrics: Metrics,
) -> io::Result<(Handle, u64)> {
    let sampler = Sampler::new(roots);
    let cores = sampler.cores().unwrap_or_else(|| thread::available_parallelism().map_or(1.0, |it| it.get() as f64));
    let mut pacer = Pacer::new(config.settings, cores);
    pacer.adopt(weights.load());
    pacer.give(config.weights);
    let saved = pacer.profiles_revision();

    let (requests, requested) = mpsc::channel();
    let pacer = driver::spawn(pacer, Listeners { journal, metrics, sampler: requests })?;
    // Until the proxy has reached it.
    pacer.send(Event::RuntimeUp(false));
    sampler.spawn(requested, pacer.clone())?;
    Ok((pacer, saved))
}
