//! Starts the pacer, with the sampler that feeds it, the lender that acts for it, and all that listens to it.

use std::{io, path::PathBuf, sync::mpsc, thread};

use cripace_core::{
    config::Config,
    pacer::{Effect, Event, Name, Pacer},
};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use crate::shared_record::SharedRecord;
use crate::{
    admin::log,
    driver::{self, Handle},
    lender::{self, Lender},
    metrics::Metrics,
    signals::{Request, Roots, Sampler},
    store::WeightsFile,
};

struct Listeners {
    record: SharedRecord,
    metrics: Metrics,
    sampler: mpsc::Sender<Request>,
    lender: mpsc::Sender<lender::Request>,
    images: UnboundedSender<Name>,
}

impl Listeners {
    fn effect(&self, effect: &Effect) {
        self.record.note(effect);
        self.metrics.effect(effect);
        log::effect(effect);
        match effect {
            Effect::Measure(pod) => drop(self.sampler.send(Request::Measure(pod.clone()))),
            Effect::Unmeasure(uid) => drop(self.sampler.send(Request::Unmeasure(uid.clone()))),
            Effect::FindImage(image) => drop(self.images.send(image.clone())),
            Effect::Lend(loan) => drop(self.lender.send(lender::Request::Lend(loan.clone()))),
            Effect::Repay { loan, .. } => drop(self.lender.send(lender::Request::Repay(loan.clone()))),
            _ => {}
        }
    }
}

pub struct Started {
    pub pacer: Handle,
    pub lender: mpsc::Sender<lender::Request>,
    /// The images that the pacer asks about.
    pub images: UnboundedReceiver<Name>,
    /// The revision of the weights, which are on disk as they stand.
    pub saved: u64,
}

/// `loans` is the lender's record.
pub fn start(
    config: Config,
    weights: &WeightsFile,
    roots: Roots,
    loans: PathBuf,
    record: SharedRecord,
    metrics: Metrics,
) -> io::Result<Started> {
    let sampler = Sampler::new(roots.clone());
    let cores = sampler.cores().unwrap_or_else(|| thread::available_parallelism().map_or(1.0, |it| it.get() as f64));
    let mut pacer = Pacer::new(config.settings, cores);
    pacer.adopt(weights.load());
    pacer.give(config.weights);
    let saved = pacer.weights_revision();

    let ((requests, requested), (lender, lent)) = (mpsc::channel(), mpsc::channel());
    let (asked, images) = unbounded_channel();
    let listeners = Listeners { record, metrics, sampler: requests, lender: lender.clone(), images: asked };
    let pacer = driver::spawn(pacer, move |effect| listeners.effect(effect))?;
    // The runtime counts as away until the proxy has reached it.
    pacer.send(Event::RuntimeUp(false));
    sampler.spawn(requested, pacer.clone())?;
    Lender::new(roots, loans, pacer.clone()).spawn(lent)?;
    Ok(Started { pacer, lender, images, saved })
}
