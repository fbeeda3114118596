//! Lending CPU: who borrows, how much, and that each loan ends.

use std::time::Duration;

use cripace_core::{
    pacer::*,
    record::Record,
    sim::{self, Scenario},
};

use crate::node::*;

fn lending(terms: Boost) -> Settings {
    Settings { boost: Some(terms), ..Settings::default() }
}

fn node(cores: f64) -> Node {
    Node::new(lending(Boost::default()), cores)
}

fn limited(uid: &str, name: &str, limit: f64) -> Step {
    Step::Create(ContainerSpec { cpu_limit: Some(limit), ..container(uid, name) })
}

fn launch(node: &mut Node, uid: &str, limit: f64) {
    node.show(uid, State::Running);
    node.call(pod(uid), limited(uid, "app", limit));
}

/// In millicores, in the order of the pods' names.
fn lent(node: &Node) -> Vec<u32> {
    node.snapshot().loans.iter().map(|(loan, _)| (loan.cores * 1000.0).round() as u32).collect()
}

#[test]
fn a_loan_rounds_the_limit_up_to_a_whole_core_from_the_start() {
    for (limit, loans) in [(0.2, vec![800]), (1.5, vec![500]), (1.0, vec![])] {
        let mut node = node(4.0);
        launch(&mut node, "a", limit);
        assert_eq!(lent(&node), loans);
    }
}

#[test]
fn only_those_borrow_whom_the_operator_and_their_owners_allow() {
    let terms = Boost { namespaces: vec!["pay-*".to_owned()], max_cores: Some(2.0), ..Boost::default() };
    let borrows = |settings: Settings, uid: &str, change: fn(&mut PodFacts, &mut ContainerSpec)| {
        let mut node = Node::new(settings, 4.0);
        let mut facts = facts(uid, &[probed("app", State::Running)]);
        let mut container = ContainerSpec { cpu_limit: Some(0.5), ..container(uid, "app") };
        change(&mut facts, &mut container);
        node.tell(facts);
        node.call(pod(uid), Step::Create(container));
        assert_eq!(node.started(), [uid]);
        !node.lent.is_empty()
    };
    let on = || lending(terms.clone());
    assert!(borrows(on(), "pay-eu/a", |_, _| ()));
    assert!(!borrows(on(), "shop/a", |_, _| ()));
    assert!(!borrows(Settings::default(), "pay-eu/a", |_, _| ()));
    assert!(!borrows(Settings { observe: true, ..on() }, "pay-eu/a", |_, _| ()));
    assert!(!borrows(on(), "pay-eu/a", |pod, _| pod.annotations.boost = Some(false)));
    assert!(!borrows(on(), "shop/a", |pod, _| pod.annotations.boost = Some(true)));
    let opt_in = || lending(Boost { opt_in: true, ..terms.clone() });
    assert!(!borrows(opt_in(), "pay-eu/a", |_, _| ()));
    assert!(borrows(opt_in(), "pay-eu/a", |pod, _| pod.annotations.boost = Some(true)));
    assert!(!borrows(on(), "pay-eu/a", |pod, _| pod.has_runtime_class = true));
    assert!(borrows(on(), "pay-eu/a", |pod, _| (pod.has_runtime_class, pod.annotations.boost) = (true, Some(true))));
    assert!(!borrows(on(), "pay-eu/a", |pod, _| pod.is_task = true));
    assert!(!borrows(on(), "pay-eu/a", |_, container| container.pinned = true));
    assert!(!borrows(on(), "pay-eu/a", |_, container| container.cpu_limit = None));
}

#[test]
fn no_pause_ends_a_loan_or_prevents_one() {
    let by_settings = Event::Configured(Settings { paused: true, ..lending(Boost::default()) });
    for pause in [Event::Paused(true), Event::NodePaused(true), by_settings] {
        let mut node = node(4.0);
        launch(&mut node, "a", 0.2);
        node.send(pause);
        launch(&mut node, "b", 0.2);
        assert_eq!((node.snapshot().paused, lent(&node)), (true, vec![800, 800]));
    }
}

#[test]
fn each_cause_ends_a_loan() {
    type End = fn(&mut Node);
    let ends: [(End, Repayment); 9] = [
        (|node| node.show("a", State::Ready), Repayment::Up),
        (|node| node.wait(180.0), Repayment::Timeout),
        (|node| node.show("a", State::Failed), Repayment::Ended),
        (|node| node.send(Event::ContainerStopped { id: "app".into() }), Repayment::Ended),
        (|node| node.send(Event::Removed { uid: "a".into() }), Repayment::Ended),
        (|node| node.send(Event::Draining), Repayment::Lifted),
        (|node| node.send(Event::Configured(Settings::default())), Repayment::Lifted),
        (
            |node| node.send(Event::Configured(Settings { observe: true, ..lending(Boost::default()) })),
            Repayment::Lifted,
        ),
        (|node| node.send(Event::LoanVoid { id: "app".into(), reason: Repayment::Resized }), Repayment::Resized),
    ];
    for (end, reason) in ends {
        let mut node = node(2.0);
        node.burn("a", 1.0);
        launch(&mut node, "a", 0.2);
        node.wait(5.0);
        assert_eq!(lent(&node), [800]);
        end(&mut node);
        node.wait(0.2);
        assert!(node.lent.is_empty(), "{reason:?}");
        node.wait(5.0);
        assert_eq!((node.repaid, node.lent.len()), (vec![reason], 0));
    }
}

#[test]
fn a_restart_borrows_again() {
    let mut node = node(2.0);
    launch(&mut node, "a", 0.2);
    node.show("a", State::Ready);
    node.wait(60.0);
    node.show("a", State::Failed);
    launch(&mut node, "a", 0.2);
    assert_eq!((lent(&node), node.repaid), (vec![800], vec![Repayment::Up]));
}

#[test]
fn what_a_jvm_could_tell_is_lent_only_while_one_has_run_for_a_while() {
    let mut node = Node::new(lending(Boost { max_cores: Some(2.5), ..Boost::default() }), 8.0);
    node.burn("a", 1.0);
    launch(&mut node, "a", 0.5);
    for (runs, seconds, millicores) in [(false, 20.0, 500), (true, 0.4, 500), (true, 1.0, 2500), (false, 0.2, 500)] {
        node.send(Event::Jvm { id: "app".into(), runs });
        node.wait(seconds);
        assert_eq!(lent(&node), [millicores]);
    }
}

#[test]
fn the_containers_of_a_pod_share_its_allowance_the_largest_first() {
    let mut node = Node::new(lending(Boost { max_cores: Some(0.75), ..Boost::default() }), 8.0);
    node.tell(facts("a", &[probed("sidecar", State::Running), probed("app", State::Running)]));
    node.call(pod("a"), limited("a", "sidecar", 0.1));
    node.call(pod("a"), limited("a", "app", 0.5));
    assert_eq!(lent(&node), [500, 250]);
}

#[test]
fn loans_shrink_for_a_pod_that_waits_for_a_cpu_and_not_for_one_at_its_own_limit() {
    let beside = |waiting: f64, limit: Option<f64>| {
        let mut node = node(2.0);
        let neighbour = Neighbour { uid: "other".into(), request: 0.1, cpu: 0.5, waiting, limit };
        (node.weather.busy, node.weather.neighbours) = (Some(0.5), Some(vec![neighbour]));
        node.burn("a", 0.5);
        launch(&mut node, "a", 0.25);
        node.wait(10.0);
        lent(&node)
    };
    assert_eq!(beside(0.0, None), [750]);
    assert!((200..=300).contains(&beside(2.0 / 3.0, None)[0]));
    assert_eq!(beside(0.8, None), [0; 0]);
    assert_eq!(beside(0.8, Some(0.5)), [750]);
}

#[test]
fn loans_shrink_for_a_task_that_waits() {
    let mut node = node(2.0);
    node.weather.neighbours = Some(vec![Neighbour { uid: "job".into(), cpu: 1.0, ..Neighbour::default() }]);
    node.usage.insert("job".to_owned(), Usage { cpu: 1.0, waiting: 0.5, grew: true, ..Usage::default() });
    node.call(PodSpec { job: true, ..pod("job") }, Step::Create(container("job", "app")));
    node.burn("a", 0.25);
    launch(&mut node, "a", 0.25);
    node.wait(5.0);
    assert_eq!((node.started(), lent(&node)), (vec!["job", "a"], vec![]));
}

#[test]
fn a_neighbour_that_waits_now_and_then_lets_in_no_more_borrowers() {
    let mut node = node(2.0);
    node.weather.busy = Some(0.4);
    let uids: Vec<String> = (0..20).map(|number| format!("web-{number}")).collect();
    for uid in &uids {
        let app = ContainerFacts { budget: Some(Duration::from_secs(60)), ..probed("app", State::Running) };
        node.tell(facts(uid, &[app]));
        node.call(pod(uid), limited(uid, "app", 0.25));
    }
    let weight = |work| Cost { want: 1.0, work, idle: 0.0 };
    let (workload, container) = ("default/web".into(), "app".into());
    node.pacer.adopt([ContainerWeight {
        workload,
        container,
        cost: weight(30.0),
        clean: true,
        ..ContainerWeight::default()
    }]);
    for step in 0..100 {
        let waiting = if step % 20 < 10 { 0.0 } else { 0.95 };
        node.weather.neighbours =
            Some(vec![Neighbour { uid: "other".into(), cpu: 0.1, waiting, ..Default::default() }]);
        for loan in node.lent.clone().into_values() {
            node.burn(&loan.pod.uid, loan.limit + loan.cores);
        }
        node.wait(0.2);
    }
    assert!(node.started().len() <= 3, "{:?}", node.started());
}

#[test]
fn a_start_with_no_limit_has_what_it_wants_before_anything_is_lent() {
    let mut node = Node::new(Settings { boost: Some(Boost::default()), ..slots(9) }, 2.0);
    node.burn("a", 0.25);
    launch(&mut node, "a", 0.25);
    node.burn("b", 1.75);
    node.launch("b");
    node.wait(3.0);
    assert_eq!(lent(&node), [0; 0]);
    node.burn("b", 0.0);
    node.wait(3.0);
    assert_eq!(lent(&node), [750]);
}

#[test]
fn borrowers_go_in_waves_that_pass_a_probe_which_their_limit_alone_would_fail() {
    let scenario =
        Scenario::load(concat!(env!("CARGO_MANIFEST_DIR"), "/../../scenarios/capped.toml").as_ref()).unwrap();
    let run = |settings| sim::run(&scenario, Some(&mut Pacer::new(settings, 2.0)), "");
    let lent = run(lending(Boost::default()));
    assert_eq!((lent.kills(), lent.storm.summary().up), (0, 20));
    assert!(run(Settings::default()).kills() >= 20);
}

#[test]
fn a_loan_is_in_the_pods_story_and_events_and_one_that_failed_is_not_claimed() {
    for (reason, words, events) in [
        (None, vec!["lent", "repaid"], vec!["CPULent", "CPUReturned"]),
        (Some(Repayment::Failed), vec!["repaid"], vec!["CPUNotLent"]),
    ] {
        let mut node = node(2.0);
        node.record = Some(Record::default());
        launch(&mut node, "a", 0.2);
        reason.into_iter().for_each(|reason| node.send(Event::LoanVoid { id: "app".into(), reason }));
        node.wait(3.0);
        node.show("a", State::Ready);
        let (now, record) = (node.now, node.look());
        let history: Vec<_> = record.history("a").unwrap().describe_timeline().collect();
        let of_loans = history.iter().filter(|(_, word, _)| ["lent", "repaid"].contains(word));
        assert_eq!(of_loans.clone().map(|(_, word, _)| *word).collect::<Vec<_>>(), words);
        assert_eq!(of_loans.clone().any(|(.., text)| text.ends_with("up to 800m more for 3s")), reason.is_none());
        let notices = std::iter::from_fn(|| record.next_notice(now + Duration::from_secs(1)));
        assert_eq!(notices.map(|notice| notice.reason).collect::<Vec<_>>(), events);
    }
}
