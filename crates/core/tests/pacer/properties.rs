//! What holds whatever the kubelet, the runtime and the API server do, in any order.

use std::{collections::BTreeMap, time::Duration};

use cripace_core::pacer::*;
use proptest::{
    prelude::*,
    test_runner::{Config, RngSeed},
};

use crate::node::*;

const PODS: usize = 8;

#[derive(Clone, Debug)]
enum Action {
    Sandbox,
    Create(&'static str),
    Start,
    /// Closes the call that the index picks, whether it is held, forwarded or over.
    Close(prop::sample::Index, bool),
    /// The runtime answers every forwarded call.
    Answer,
    Show(State, i32),
    Delete,
    Pull(bool),
    Stop,
    /// The runtime is found to run this pod, from so many seconds ago, and no other.
    Count(f64),
    Watch(bool),
    Runtime(bool),
    Evicting(bool),
    Burn(f64),
    Stall(f64),
    Wait(f64),
}

fn action() -> impl Strategy<Value = Action> {
    let state = prop::sample::select(vec![State::Absent, State::Running, State::Ready, State::Failed]);
    prop_oneof![
        6 => Just(Action::Sandbox),
        8 => prop::sample::select(vec!["app", "sidecar"]).prop_map(Action::Create),
        1 => Just(Action::Start),
        3 => (any::<prop::sample::Index>(), any::<bool>()).prop_map(|(index, ok)| Action::Close(index, ok)),
        8 => Just(Action::Answer),
        5 => (state, -1..2).prop_map(|(state, priority)| Action::Show(state, priority)),
        1 => Just(Action::Delete),
        2 => any::<bool>().prop_map(Action::Pull),
        1 => Just(Action::Stop),
        1 => (0.0..30.0).prop_map(Action::Count),
        1 => any::<bool>().prop_map(Action::Watch),
        1 => prop::bool::weighted(0.8).prop_map(Action::Runtime),
        1 => prop::bool::weighted(0.2).prop_map(Action::Evicting),
        2 => (0.0..3.0).prop_map(Action::Burn),
        1 => (0.0..1.0).prop_map(Action::Stall),
        8 => (0.0..4.0).prop_map(Action::Wait),
    ]
}

fn settings() -> impl Strategy<Value = Settings> {
    (prop::option::of(1..4_usize), 0.2..5.0, 1..4_usize, 1..4_usize, any::<bool>()).prop_map(
        |(max_starting, rate, burst, in_flight, adaptive)| Settings {
            max_starting,
            rate: Some(rate),
            burst: Some(burst),
            max_in_flight: Some(in_flight),
            adaptive,
            slot_timeout: Duration::from_secs(15),
            boost: (burst > 1).then(|| Boost { max_time: Duration::from_secs(10), ..Boost::default() }),
            defer_compiler: in_flight > 1,
            ..Settings::default()
        },
    )
}

fn uid(number: usize) -> String {
    format!("{}-{number}", ["x/a", "x/b", "y/c"][number % 3])
}

/// Plays the actions.
struct Run {
    node: Node,
    /// When each call was made, and when it was closed.
    calls: BTreeMap<CallId, (Time, Option<Time>)>,
    pulls: Vec<Name>,
}

impl Run {
    fn play(settings: &Settings, actions: Vec<(usize, Action)>) -> Self {
        let mut run = Self { node: Node::new(settings.clone(), 2.0), calls: BTreeMap::new(), pulls: Vec::new() };
        (run.node.prompt, run.node.timeout) = (false, Duration::from_secs(20));
        run.node.turns = Some(Vec::new());
        for (number, action) in actions {
            run.act(&uid(number), action);
        }
        run
    }

    fn call(&mut self, uid: &str, step: Step) {
        let call = self.node.call(pod(uid), step);
        self.calls.insert(call, (self.node.now, None));
    }

    fn close(&mut self, call: CallId, succeeded: bool) {
        self.calls.get_mut(&call).unwrap().1.get_or_insert(self.node.now);
        self.node.send(Event::Closed { call, succeeded });
    }

    fn act(&mut self, uid: &str, action: Action) {
        let container =
            |uid: &str, name| ContainerSpec { cpu_limit: uid.starts_with('x').then_some(0.3), ..container(uid, name) };
        let start = |uid: &str| Step::Start { container: container(uid, "app"), id: "app".into() };
        match action {
            Action::Sandbox => self.call(uid, Step::Sandbox),
            Action::Create(name) => self.call(uid, Step::Create(container(uid, name))),
            Action::Start => self.call(uid, start(uid)),
            Action::Close(index, ok) if !self.calls.is_empty() => self.close(index.index(self.calls.len()) as u64, ok),
            Action::Close(..) => {}
            Action::Answer => {
                let answers = self.node.released.iter().map(|(_, answer, _)| answer.clone());
                for answer in answers.filter(|it| self.calls[&it.call].1.is_none()).collect::<Vec<_>>() {
                    self.close(answer.call, true);
                    if answer.kind == Kind::Create {
                        self.call(&answer.pod.uid, start(&answer.pod.uid));
                    }
                }
            }
            Action::Show(state, priority) => {
                self.node.tell(PodFacts { priority, ..facts(uid, &[probed("app", state)]) })
            }
            Action::Delete => self.node.send(Event::Removed { uid: uid.into() }),
            Action::Pull(true) => {
                self.pulls.push(uid.into());
                self.node.send(Event::PullBegan { uid: uid.into() });
            }
            Action::Pull(false) => {
                self.pulls.pop().into_iter().for_each(|uid| self.node.send(Event::PullEnded { uid }))
            }
            Action::Stop => self.node.send(Event::SandboxStopped { sandbox: uid.into() }),
            Action::Count(age) => self.node.count(&[(uid, age)]),
            Action::Watch(up) => self.node.send(Event::WatchUp(up)),
            Action::Runtime(up) => self.node.send(Event::RuntimeUp(up)),
            Action::Evicting(evicting) => self.node.send(Event::Evicting(evicting)),
            Action::Burn(cpu) => self.node.burn(uid, cpu),
            Action::Stall(stall) => self.node.weather.disk_stall = Some(stall),
            Action::Wait(seconds) => self.node.wait(seconds),
        }
    }
}

fn actions() -> impl Strategy<Value = Vec<(usize, Action)>> {
    prop::collection::vec((0..PODS, action()), 0..120)
}

proptest! {
    #![proptest_config(Config { cases: 200, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn every_held_call_gets_exactly_one_answer_before_its_deadline(settings in settings(), actions in actions()) {
        let shown = actions.iter().filter(|(_, action)| matches!(action, Action::Show(..)));
        let shown: Vec<String> = shown.map(|(number, _)| uid(*number)).collect();
        let mut run = Run::play(&settings, actions);
        run.node.wait(20.0);
        let Run { node, calls, .. } = run;
        let released = node.released.iter().map(|(at, answer, _)| (answer.call, *at));
        let answers: Vec<_> = released.chain(node.refused.iter().map(|(at, answer, ..)| (answer.call, *at))).collect();
        for (call, (made, closed)) in calls {
            match answers.iter().filter(|(answered, _)| *answered == call).collect::<Vec<_>>()[..] {
                [] => prop_assert!(closed.is_some_and(|at| at - made <= backstop(Some(node.timeout)))),
                [(_, at)] => prop_assert!(*at - made < backstop(Some(node.timeout)) && closed.is_none_or(|it| *at <= it)),
                _ => prop_assert!(false, "call {call} was answered twice"),
            }
        }
        for (_, answer, reason, _) in &node.refused {
            let lasting = answer.kind == Kind::Create && shown.contains(&answer.pod.uid.to_string());
            prop_assert!(answer.kind == Kind::Sandbox || lasting || *reason == Refusal::Deleted);
        }
    }

    /// A forced release may pass a limit. No pod gets its turn until the node is back under it.
    #[test]
    fn no_turn_is_given_past_the_slots_or_the_cap_on_calls(settings in settings(), actions in actions()) {
        for Turn { answer, took_slot, in_flight, after } in Run::play(&settings, actions).node.turns.unwrap() {
            let starting = after.pods.iter().filter(|pod| pod.stage == Stage::Starting).count();
            prop_assert!(!took_slot || settings.max_starting.is_none_or(|slots| starting <= slots));
            // A start has the place that its create kept.
            prop_assert!(answer.kind == Kind::Start || in_flight <= after.max_in_flight);
        }
    }

    #[test]
    fn the_rate_holds_over_every_interval(settings in settings(), actions in actions()) {
        let Run { node, .. } = Run::play(&settings, actions);
        for kind in [Kind::Sandbox, Kind::Start] {
            let turns = node.released.iter().filter(|(_, answer, reason)| answer.kind == kind && *reason == Release::Turn);
            let times: Vec<f64> = turns.map(|(at, ..)| at.as_secs_f64()).collect();
            for (first, from) in times.iter().enumerate() {
                for (more, to) in times[first..].iter().enumerate() {
                    let allowed = settings.burst.unwrap() as f64 + (to - from) * settings.rate.unwrap();
                    prop_assert!((more + 1) as f64 <= allowed + 1e-3);
                }
            }
        }
    }

    #[test]
    fn no_loan_is_above_its_allowance_or_outlasts_its_time(settings in settings(), actions in actions()) {
        let mut run = Run::play(&settings, Vec::new());
        for (number, action) in actions {
            run.act(&uid(number), action);
            for loan in run.node.lent.values() {
                prop_assert!(loan.cores <= 0.7 && run.node.now - loan.since < Duration::from_secs(11));
            }
        }
    }

    #[test]
    fn no_state_outlives_its_pod(settings in settings(), actions in actions(), watched in any::<bool>()) {
        // Without the watch nothing tells of a pod's end but its silence.
        let actions = actions.into_iter().filter(|(_, action)| watched || !matches!(action, Action::Show(..)));
        let mut run = Run::play(&settings, actions.collect());
        (0..run.calls.len() as u64).for_each(|call| run.close(call, false));
        (0..run.pulls.len()).for_each(|_| run.act("", Action::Pull(false)));
        (0..PODS).filter(|_| watched).for_each(|number| run.act(&uid(number), Action::Delete));
        for _ in 0..10_000 {
            let Some(wake) = run.node.pacer.next_wake() else { break };
            run.node.now = wake;
            run.node.send(Event::Tick);
        }
        prop_assert_eq!((run.node.snapshot().records, run.node.pacer.next_wake()), (0, None));
    }
}
