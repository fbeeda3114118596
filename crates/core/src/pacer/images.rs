//! The images of queued pods that the node lacks, so that their pulls can overlap the queue.

use std::collections::HashSet;

use super::{
    Effect, Kind, Name, Pacer, PodFacts, Release, Stage, Time,
    pods::PacedPod,
    policy::{Class, Place},
};

/// Several times the images of a full node's pods.
const MAX_IMAGES: usize = 4096;

#[derive(Debug, Default)]
pub(super) struct Images {
    /// The images that the runtime has been asked about since the queue was last empty.
    asked: HashSet<Name>,
    /// The images that the runtime lacks, and that no released pod is about to pull.
    missing: HashSet<Name>,
    /// The latest pod whose sandbox went out of turn, for the sake of a pull.
    ahead: Option<Name>,
}

impl Images {
    pub fn note_missing(&mut self, image: Name) {
        if self.asked.contains(&image) {
            self.missing.insert(image);
        }
    }

    /// The pod's sandbox has gone to the runtime, so the kubelet will pull its images.
    pub fn expect(&mut self, pod: &PodFacts) {
        pod.images().for_each(|image| _ = self.missing.remove(image));
    }
}

impl Pacer {
    /// Asks the runtime for the images of the pods that are next in each lane, once for each image.
    pub(super) fn find_images(&mut self) {
        if self.queue.len() == 0 {
            return self.images = Images::default();
        }
        for (place, _) in self.queue.heads().filter(|(place, _)| place.class == Class::Sandbox) {
            let facts = self.gate.calls.get(place.call).and_then(|held| self.pods.facts().get(&held.uid));
            for image in facts.into_iter().flat_map(PodFacts::images) {
                if self.images.asked.len() < MAX_IMAGES && self.images.asked.insert(image.clone()) {
                    self.effects.push(Effect::FindImage(image.clone()));
                }
            }
        }
    }

    /// Lets one sandbox go out of turn if the node lacks its image, so that the pull overlaps the queue. Its pod then
    /// waits for room at its create. The next goes only after that, since the kubelet pulls one image at a time and a
    /// long wait at a create shows as an error.
    pub(super) fn pull_ahead(&mut self, now: Time) {
        if self.images.missing.is_empty() || !self.policy.pulls_ahead() || self.gate.mode.runtime_away {
            return;
        }
        let ahead = self.images.ahead.as_ref().and_then(|uid| self.pods.get(uid));
        let is_busy = ahead.is_some_and(|pod: &PacedPod| pod.stage() == Stage::Preparing && pod.is_pulling(now))
            || self.pods.table().preparing().any(|pod| pod.pulls > 0)
            || self.queue.heads().any(|(place, _)| place.class == Class::Create);
        if is_busy {
            return;
        }
        let goes = |(place, _): (Place, usize)| {
            let uid = &self.pod_of(place.call).filter(|_| place.class == Class::Sandbox)?.spec.uid;
            let facts = self.pods.facts().get(uid).filter(|facts| !facts.is_task)?;
            let may = facts.images().any(|image| self.images.missing.contains(image))
                && self.held_by_rule(place.call, now).is_none()
                && self.gate.rate.check(Kind::Sandbox, uid, now).is_ok();
            may.then(|| (place.call, uid.clone()))
        };
        let Some((call, uid)) = self.queue.heads().find_map(goes) else { return };
        self.release(call, Release::Turn, now);
        self.pods.expect_pull(&uid, now);
        self.images.ahead = Some(uid);
    }
}
