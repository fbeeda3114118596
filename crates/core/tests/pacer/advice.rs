//! Probe kills, and what pacing cannot help.

use std::time::Duration;

use cripace_core::{
    pacer::*,
    record::{Milestone, Subject},
};

use crate::{node::*, record::recorded};

/// Its probe may kill it after 10 s.
pub fn fragile(uid: &str, state: State) -> PodFacts {
    facts(uid, &[ContainerFacts { budget: Some(Duration::from_secs(10)), ..probed("app", state) }])
}

/// Every test container's ID is `app`, so this stops one of those that run.
pub fn stop(node: &mut Node) {
    node.send(Event::ContainerStopped { id: "app".into() });
}

fn launch(node: &mut Node, uid: &str, cpu: f64) {
    node.tell(fragile(uid, State::Running));
    node.create(uid, "app");
    node.burn(uid, cpu);
}

fn warnings(node: &mut Node, uid: &str) -> Vec<String> {
    let record = node.look();
    record.warnings(record.history(uid).unwrap())
}

#[test]
fn only_the_stop_of_a_living_pod_whose_probe_was_due_is_a_probe_kill() {
    let kills = |after: f64, before: Option<PodFacts>, then: Option<PodFacts>| {
        let mut node = recorded(slots(1), 4.0);
        launch(&mut node, "a", 1.0);
        node.wait(after);
        before.into_iter().for_each(|facts| node.tell(facts));
        stop(&mut node);
        node.wait(0.5);
        then.into_iter().for_each(|facts| node.tell(facts));
        node.wait(3.0);
        node.look().take_milestones().iter().filter(|news| matches!(news, Milestone::Killed { .. })).count()
    };
    assert_eq!(kills(11.0, None, Some(fragile("a", State::Failed))), 1);
    assert_eq!(kills(3.0, None, None), 0, "too early for its probe");
    assert_eq!(kills(11.0, None, Some(PodFacts { deleted: true, ..fragile("a", State::Running) })), 0, "deleted");
    assert_eq!(kills(11.0, Some(fragile("a", State::Ready)), None), 0, "it had started");
    assert_eq!(kills(11.0, Some(fragile("a", State::Failed)), None), 0, "it crashed");
}

#[test]
fn a_liveness_kill_counts_before_the_startup_probes_budget_only_if_the_kubelet_has_gone_past_that_probe() {
    for (started, kills) in [(true, 1), (false, 0)] {
        let mut node = recorded(slots(1), 4.0);
        let liveness = Some(Liveness { delay: Duration::ZERO, grace: Duration::from_secs(10) });
        let app = ContainerFacts { budget: Some(Duration::from_secs(300)), liveness, ..probed("app", State::Running) };
        node.tell(facts("a", &[ContainerFacts { has_startup_probe: true, started, ..app }]));
        node.create("a", "app");
        node.burn("a", 1.0);
        node.wait(11.0);
        stop(&mut node);
        node.wait(3.0);
        assert_eq!(
            node.look().take_milestones().iter().filter(|it| matches!(it, Milestone::Killed { .. })).count(),
            kills
        );
    }
}

#[test]
fn a_probe_that_kills_a_start_on_an_idle_node_is_named_to_the_pods_that_wait_too() {
    let mut node = recorded(slots(1), 4.0);
    launch(&mut node, "web-1", 1.0);
    node.wait(11.0);
    stop(&mut node);
    node.wait(3.0);
    node.tell(fragile("web-2", State::Absent));
    node.sandbox("web-2");
    let expected = "Pacing cannot help: container app was killed after 11s with the node to itself, and its probe may kill \
                    it after 10s. Give it a startupProbe with periodSeconds: 5 and failureThreshold: 61.";
    assert_eq!([warnings(&mut node, "web-1"), warnings(&mut node, "web-2")], [[expected], [expected]]);
}

#[test]
fn the_owner_of_a_start_that_was_killed_in_a_crowd_is_told_of_a_startup_probe_and_not_that_pacing_cannot_help() {
    let mut node = recorded(Settings { observe: true, ..slots(1) }, 2.0);
    let uids = ["web-1", "web-2", "web-3", "web-4"];
    uids.iter().for_each(|uid| launch(&mut node, uid, 0.5));
    node.wait(11.0);
    stop(&mut node);
    uids.iter().for_each(|uid| node.tell(fragile(uid, State::Failed)));
    node.wait(3.0);
    let cost = node.pacer.weights()[0].cost;
    assert!(cost.work / cost.want > 10.0, "what was learned must look too slow for the probe");
    let expected = "Its probe has killed 1 start of container app on a busy node, where 10s was not enough. \
                    Give it a startupProbe with periodSeconds: 5 and failureThreshold: 61.";
    assert_eq!(warnings(&mut node, "web-1"), [expected]);
}

#[test]
fn a_start_that_outlasts_its_probe_or_comes_close_is_named_and_a_quick_one_is_not() {
    let warned = |seconds: f64| {
        let mut node = recorded(slots(1), 4.0);
        launch(&mut node, "a", 1.0);
        node.wait(seconds);
        node.tell(fragile("a", State::Ready));
        warnings(&mut node, "a")
    };
    assert!(warned(15.0)[0].contains("needs about 15s on an idle node"), "{:?}", warned(15.0));
    let tight = "Container app took 8s to start, which is 80% of the 10s after which its probe may kill it. \
                 Give it a startupProbe with periodSeconds: 5 and failureThreshold: 61.";
    assert_eq!(warned(8.0), [tight]);
    assert_eq!(warned(6.0), [""; 0]);
}

#[test]
fn a_cpu_limit_is_named_only_if_the_start_runs_into_it() {
    let warned = |cpu: f64, stall: f64| {
        let mut node = recorded(slots(1), 4.0);
        (node.weather.busy, node.weather.cpu_stall) = (Some(4.0 * stall), Some(stall));
        node.show("a", State::Running);
        node.call(pod("a"), Step::Create(ContainerSpec { cpu_limit: Some(0.5), ..container("a", "app") }));
        node.burn("a", cpu);
        node.wait(20.0);
        node.show("a", State::Ready);
        warnings(&mut node, "a")
    };
    let expected = "Pacing cannot help: container app is throttled by its CPU limit of 500m, at which it ran for 20s of \
                    a start. Raise the limit to 1000m, or have cripace lend it idle cores with [boost].";
    assert_eq!(warned(0.5, 0.0), [expected]);
    assert_eq!(warned(0.3, 0.0), [""; 0]);
    assert_eq!(warned(0.3, 1.0), [""; 0], "it wants more than its limit, but the crowd is what slows it");
    assert_eq!(warned(2.0, 0.0), [""; 0], "another container does the work");
}

#[test]
fn a_start_that_passes_its_probe_only_with_a_loan_is_named() {
    let warned = |limit: f64| {
        let mut node = recorded(Settings { boost: Some(Boost::default()), ..slots(1) }, 4.0);
        node.tell(fragile("a", State::Running));
        node.call(pod("a"), Step::Create(ContainerSpec { cpu_limit: Some(limit), ..container("a", "app") }));
        node.burn("a", 1.0);
        node.wait(4.0);
        node.tell(fragile("a", State::Ready));
        warnings(&mut node, "a")
    };
    let expected = "Container app passes its probe only with a loan of idle CPU. At its limit of 200m it needs about 20s, \
                    and its probe may kill it after 10s. Raise the limit, or give it a startupProbe";
    assert!(warned(0.2)[0].starts_with(expected), "{:?}", warned(0.2));
    assert_eq!(warned(0.5), [""; 0]);
}

#[test]
fn a_pod_that_asks_for_a_loan_in_vain_is_told_why() {
    let mut node = recorded(slots(1), 4.0);
    let annotations = Annotations { boost: Some(true), ..Annotations::default() };
    node.call(PodSpec { annotations, ..pod("a") }, Step::Create(container("a", "app")));
    let why = "the annotation cripace/boost is ignored, because boost.enabled is false.";
    assert_eq!(warnings(&mut node, "a"), [format!("It gets no loan: {why}")]);
    let notice = node.look().next_notice(Time::ZERO).unwrap();
    assert_eq!((notice.reason, notice.message), ("CPUNotLent", format!("cripace: {why}")));
}

#[test]
fn a_pod_that_asks_for_a_deferred_compiler_in_vain_is_told_why() {
    let mut node = recorded(slots(1), 4.0);
    let annotations = Annotations { defer_compiler: Some(true), ..Annotations::default() };
    node.call(PodSpec { annotations, ..pod("a") }, Step::Create(container("a", "app")));
    let notice = node.look().next_notice(Time::ZERO).unwrap();
    assert!(notice.reason == "AnnotationIgnored" && notice.message.contains("jvm.defer_compiler is false"));
}

#[test]
fn advice_goes_to_the_owner_once_a_day_for_all_of_its_pods() {
    let mut node = recorded(slots(1), 4.0);
    let owner = PodOwner { api_version: "apps/v1".into(), kind: "Deployment".into(), name: "web".into(), uid: None };
    let owner = Some(std::sync::Arc::new(owner));
    let advised = |node: &mut Node, uid: &str, later: u64| {
        launch(node, uid, 1.0);
        node.wait(8.0);
        node.tell(PodFacts { owner: owner.clone(), ..fragile(uid, State::Ready) });
        let (now, record) = (node.now + Duration::from_secs(later), node.look());
        std::iter::from_fn(|| record.next_notice(now)).map(|it| (it.reason, it.subject)).collect::<Vec<_>>()
    };
    let event = [("ProbeBudgetTight", Subject::Workload("default/web".into(), owner.clone()))];
    assert_eq!(advised(&mut node, "web-1", 0), event);
    assert_eq!(advised(&mut node, "web-2", 3600), []);
    assert_eq!(advised(&mut node, "web-3", 86_400), event);
}
