//! `Pods` with no gate and no queue, as it would follow a node whose calls it only hears of.

use std::{sync::Arc, time::Duration};

use super::{Pods, RuntimeLoad, Terms, trust::Belief};
use crate::pacer::{
    ContainerFacts, ContainerSpec, Effect, Event, Outcome, PodFacts, PodSpec, Sample, Settings, State, Step, Time,
    Tuning, Usage,
};

fn watched(state: State) -> Event {
    let app = ContainerFacts { name: "app".into(), id: Some("c1".into()), state, probed: true, ..Default::default() };
    Event::Watched(Arc::new(PodFacts { uid: "cart".into(), containers: vec![app], ..PodFacts::default() }))
}

#[test]
fn a_start_is_followed_and_its_cost_learned_from_facts_alone() {
    let terms = Terms { changes_pods: false, slots_adapt: true, tasks_yield: true };
    let mut pods = Pods::new(Settings::default(), terms, 4.0, Tuning::default());
    let pod = Arc::new(PodSpec { uid: "cart".into(), workload: "shop/cart".into(), ..PodSpec::default() });
    let container = ContainerSpec { name: "app".into(), ..ContainerSpec::default() };
    pods.hear(Event::WatchUp(true), Time::ZERO);
    for step in [Step::Sandbox, Step::Create(container.clone()), Step::Start { container, id: "c1".into() }] {
        pods.asked(&pod, &step, &|_, _, _| true, Time::ZERO);
        pods.forwarded(&pod.uid, &step, Time::ZERO);
        pods.answered(&pod.uid, &step, true, Time::ZERO);
    }
    pods.hear(watched(State::Running), Time::ZERO);

    let usage = Usage { cpu: 2.0, grew: true, ..Usage::default() };
    let sample = Sample { span: Duration::from_secs(1), pods: vec![(pod.uid.clone(), usage)], ..Sample::default() };
    for second in 1..=10 {
        pods.sampled(&sample, RuntimeLoad { calls: 0, slowness: 0.0 });
        pods.review_all(Time::from_secs(second));
    }
    pods.hear(watched(State::Ready), Time::from_secs(10));

    assert!(pods.effects.contains(&Effect::Settled { pod, outcome: Outcome::Ready, took: Duration::from_secs(10) }));
    let learned: Vec<_> = pods.weights.all().iter().map(|it| (it.cost.want, it.cost.work, it.clean)).collect();
    assert_eq!(learned, [(2.0, 20.0, true)]);
}

#[test]
fn a_pod_that_never_ran_earns_no_trust() {
    let terms = Terms { changes_pods: false, slots_adapt: true, tasks_yield: true };
    let mut pods = Pods::new(Settings::default(), terms, 8.0, Tuning::default());
    let running = Arc::new(PodSpec { uid: "running".into(), ..PodSpec::default() });
    let create = Step::Create(ContainerSpec::default());
    pods.asked(&running, &create, &|_, _, _| true, Time::ZERO);
    pods.forwarded(&running.uid, &create, Time::ZERO);
    [&running.uid, &"deleted".into()].into_iter().for_each(|uid| pods.trust.give(uid));
    pods.review_all(Time::ZERO);
    assert_eq!(pods.trust.belief(), Belief::Likely);
}
