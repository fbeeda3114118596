//! Starts the pacer, with the sampler that feeds it, the lender that acts for it, and all that listens to it.

use std::{io, path::Path, sync::mpsc, thread};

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
            Effect::Defer(pod) => self.defer(&pod.uid, true, lender::Request::Defer(pod.clone())),
            Effect::Undefer(uid) => self.defer(uid, false, lender::Request::Undefer(uid.clone())),
            _ => {}
        }
    }

    fn defer(&self, uid: &Name, deferred: bool, request: lender::Request) {
        self.sampler.send(Request::Defer(uid.clone(), deferred)).ok();
        self.lender.send(request).ok();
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

/// The lender's records are kept beside `socket`.
pub fn start(
    config: Config,
    weights: &WeightsFile,
    roots: Roots,
    socket: &Path,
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
    Lender::new(roots, socket, pacer.clone()).spawn(lent)?;
    Ok(Started { pacer, lender, images, saved })
}
