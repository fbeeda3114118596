//! Which starts have their JVM's optimising compiler deferred. It optimises code that may never run again, and on a full
//! node it takes CPU from the threads that would make the pod Ready.

use super::Pods;
use crate::pacer::{Annotations, Effect};

impl Pods {
    /// A deferral begins when the cores are full. It lasts while the pod has its slot and a probe has yet to pass, so a
    /// pod that serves is never deferred, and `slot_timeout` is its time limit.
    pub(super) fn review_deferrals(&mut self) {
        let is_on = self.settings.defer_compiler && !self.settings.observe && self.terms.changes_pods;
        for (uid, start) in &mut self.starts {
            let facts = self.facts.current(uid);
            let deferred = is_on
                && (start.deferred || self.pressure.is_full())
                && start.ended.is_none()
                && start.awaits_probe(facts)
                && !self.facts.is_task(&start.spec)
                && Annotations::of(&start.spec, facts).defer_compiler != Some(false);
            if std::mem::replace(&mut start.deferred, deferred) != deferred {
                self.effects.push(if deferred {
                    Effect::Defer(start.spec.clone())
                } else {
                    Effect::Undefer(uid.clone())
                });
            }
        }
    }
}
