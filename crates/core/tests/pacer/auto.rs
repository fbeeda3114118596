//! `max_starting = "auto"`: whom it lets in.

use std::time::Duration;

use cripace_core::pacer::*;

use crate::node::*;

pub fn auto(cores: f64) -> Node {
    let mut node = Node::new(Settings { max_starting: None, ..slots(1) }, cores);
    node.timeout = Duration::from_secs(86_400);
    node
}

/// As clean starts taught it.
pub fn weight(workload: &str, want: f64, work: f64) -> ContainerWeight {
    let (workload, cost) = (format!("default/{workload}").into(), Cost { want, work, idle: 0.0 });
    ContainerWeight {
        workload,
        container: "app".into(),
        image: "v1".into(),
        cost,
        clean: true,
        works_after_ready: false,
    }
}

/// `count` pods of `workload` ask to start, and would each use `cpu` cores.
pub fn storm(node: &mut Node, workload: &str, count: usize, cpu: f64) {
    storm_of(node, workload, count, cpu, None, |_| ());
}

pub fn storm_of(
    node: &mut Node,
    workload: &str,
    count: usize,
    cpu: f64,
    budget: Option<u64>,
    change: impl Fn(&mut Call),
) {
    for uid in (0..count).map(|number| format!("{workload}-{number}")) {
        node.burn(&uid, cpu);
        let budget = budget.map(Duration::from_secs);
        node.tell(facts(&uid, &[ContainerFacts { budget, ..probed("app", State::Running) }]));
        let mut call = Call { id: 0, pod: pod(&uid).into(), step: Step::Create(container(&uid, "app")), timeout: None };
        change(&mut call);
        node.call((*call.pod).clone(), call.step);
    }
}

pub fn started(node: &Node, workload: &str) -> usize {
    node.started().iter().filter(|uid| uid.starts_with(workload)).count()
}

/// Other pods keep `cores` busy, and request `request` cores together.
fn beside(node: &mut Node, pods: u32, cores: f64, request: f64) {
    let neighbour = Neighbour {
        uid: "other".into(),
        request: request / f64::from(pods),
        cpu: cores / f64::from(pods),
        ..Neighbour::default()
    };
    (node.weather.busy, node.weather.neighbours) = (Some(cores), Some(vec![neighbour; pods as usize]));
    node.wait(10.0);
}

#[test]
fn no_core_stays_idle_while_pods_wait_whatever_they_turn_out_to_use() {
    for (cores, cpu) in [(2.0, 0.25), (24.0, 0.5), (192.0, 1.0), (8.0, 3.0)] {
        let mut node = auto(cores);
        storm_of(&mut node, "web", 400, cpu, Some(600), |_| ());
        node.wait(10.0);
        let used = started(&node, "web") as f64 * cpu;
        assert!(used >= cores && used <= 2.0 * cores, "{used} of {cores}");
    }
}

#[test]
fn pods_that_sleep_all_get_in() {
    for watch in [true, false] {
        let mut node = auto(2.0);
        node.send(Event::WatchUp(watch));
        storm(&mut node, "member", 9, 0.0);
        node.wait(8.0);
        assert_eq!(started(&node, "member"), 9);
    }
}

#[test]
fn a_cpu_limit_caps_what_a_pod_is_taken_to_want() {
    let mut node = auto(8.0);
    storm_of(&mut node, "web", 100, 0.5, None, |call| {
        call.step = Step::Create(ContainerSpec { cpu_limit: Some(0.5), ..container(&call.pod.uid, "app") });
    });
    assert!((16..=24).contains(&started(&node, "web")), "{}", started(&node, "web"));
}

#[test]
fn starts_leave_serving_pods_what_they_request_and_take_what_others_do_not() {
    let admitted = |served: f64, own: f64| {
        let mut node = auto(16.0);
        node.pacer.adopt([weight("web", 1.0, 30.0)]);
        beside(&mut node, 12, 12.0, served);
        storm_of(&mut node, "web", 40, 0.0, None, |call| {
            call.pod = PodSpec { cpu_request: own, ..(*call.pod).clone() }.into()
        });
        node.wait(0.2);
        started(&node, "web")
    };
    assert!((6..=7).contains(&admitted(12.0, 0.1)), "{}", admitted(12.0, 0.1));
    assert!((14..=20).contains(&admitted(0.0, 0.1)), "{}", admitted(0.0, 0.1));
}

#[test]
fn a_node_that_its_own_services_fill_is_not_flooded_for_the_crumbs_that_idle_pods_use() {
    let mut node = auto(2.0);
    node.pacer.adopt([weight("web", 1.0, 10.0)]);
    beside(&mut node, 7, 0.14, 0.0);
    node.weather.busy = Some(2.0);
    node.wait(10.0);
    storm(&mut node, "web", 12, 0.0);
    node.wait(0.2);
    assert_eq!(started(&node, "web"), 1);
}

#[test]
fn requests_take_no_cpu_from_other_starting_pods() {
    let mut node = auto(4.0);
    node.pacer.adopt([weight("web", 2.0, 30.0)]);
    storm_of(&mut node, "web", 40, 0.0, None, |call| {
        call.pod = PodSpec { cpu_request: 0.1, ..(*call.pod).clone() }.into()
    });
    assert!(started(&node, "web") <= 3);
}

#[test]
fn a_node_that_was_saturated_is_not_overfilled_once_it_is_idle() {
    let mut node = auto(4.0);
    node.pacer.adopt([weight("web", 2.0, 30.0)]);
    beside(&mut node, 8, 4.0, 0.0);
    beside(&mut node, 8, 1.0, 1.0);
    storm(&mut node, "web", 40, 2.0);
    node.wait(5.0);
    assert!(started(&node, "web") <= 3, "{}", started(&node, "web"));
}

#[test]
fn a_pod_makes_room_once_it_has_done_its_work_or_is_ready_and_not_before() {
    for (cpu, state, more) in [(0.0, State::Running, 1), (2.0, State::Ready, 1), (2.0, State::Running, 0)] {
        let mut node = auto(2.0);
        node.pacer.adopt([weight("web", 2.0, 30.0)]);
        storm(&mut node, "web", 9, 2.0);
        node.wait(10.0);
        let before = started(&node, "web");
        node.burn("web-0", cpu);
        node.show("web-0", state);
        node.wait(1.0);
        assert_eq!(started(&node, "web"), before + more);
    }
}

#[test]
fn a_learned_pause_keeps_cores_for_the_work_that_follows_it() {
    let mut node = auto(4.0);
    node.pacer.adopt([ContainerWeight { cost: Cost { want: 2.0, work: 60.0, idle: 20.0 }, ..weight("web", 0.0, 0.0) }]);
    storm(&mut node, "web", 20, 0.0);
    node.wait(18.0);
    assert!(started(&node, "web") <= 3, "{}", started(&node, "web"));
}

#[test]
fn the_pod_that_overfills_the_node_waits_if_a_probe_is_tight_or_its_weight_is_not_borne_out() {
    let admitted = |budget: u64| {
        let mut node = auto(4.0);
        node.pacer.adopt([weight("web", 3.0, 30.0)]);
        storm_of(&mut node, "web", 40, 3.0, Some(budget), |_| ());
        let at_first = started(&node, "web");
        node.wait(10.0);
        node.burn("web-0", 0.0);
        node.show("web-0", State::Ready);
        node.wait(0.4);
        let state = node.snapshot();
        (at_first, state.pods.iter().filter(|pod| pod.stage == Stage::Starting).count(), state.limit)
    };
    assert_eq!([60, 13].map(admitted), [(1, 2, Some(Limit::Slots)), (1, 1, Some(Limit::Probes))]);
}

#[test]
fn a_lone_pod_never_waits_for_its_own_probe_however_busy_the_node() {
    for (other_work, budget) in [0.0, 1.0, 1.9, 2.0].into_iter().flat_map(|cores| [1, 2, 10, 600].map(|it| (cores, it)))
    {
        let mut node = auto(2.0);
        beside(&mut node, 4, other_work, other_work);
        storm_of(&mut node, "web", 1, 2.0, Some(budget), |_| ());
        assert_eq!(started(&node, "web"), 1, "beside {other_work} cores, with {budget} s");
    }
}

#[test]
fn unknown_starts_are_never_piled_up_however_long_they_take() {
    for budget in [10, 100, 1000] {
        let mut node = auto(8.0);
        (0..30).for_each(|number| storm_of(&mut node, &format!("service{number}"), 1, 2.0, Some(budget), |_| ()));
        node.wait(budget as f64 / 4.0);
        assert!((4..=5).contains(&started(&node, "service")), "{} in {budget} s", started(&node, "service"));
    }
}

#[test]
fn a_sidecars_generous_probe_does_not_stand_for_its_applications() {
    let mut node = auto(3.0);
    let probe = |name: &str, role, seconds| ContainerFacts {
        role,
        budget: Some(Duration::from_secs(seconds)),
        ..probed(name, State::Absent)
    };
    node.pacer
        .adopt([weight("web", 2.0, 40.0), ContainerWeight { container: "mesh".into(), ..weight("web", 0.1, 0.1) }]);
    for uid in ["web-0", "web-1", "web-2", "web-3"] {
        node.tell(facts(uid, &[probe("mesh", Role::Sidecar, 600), probe("app", Role::Main, 25)]));
        node.sandbox(uid);
    }
    assert_eq!((node.through(Kind::Sandbox).len(), node.snapshot().limit), (1, Some(Limit::Probes)));
}

#[test]
fn a_startup_probe_that_has_passed_leaves_only_the_liveness_probes_budget() {
    for (has_passed, expected) in [(false, 2), (true, 1)] {
        let mut node = auto(3.0);
        node.pacer.adopt([weight("web", 2.0, 40.0), weight("other", 2.0, 40.0)]);
        let liveness = Some(Liveness { delay: Duration::ZERO, grace: Duration::from_secs(25) });
        let app = ContainerFacts {
            budget: Some(Duration::from_secs(600)),
            has_startup_probe: true,
            started: has_passed,
            liveness,
            ..probed("app", State::Running)
        };
        node.burn("web", 2.0);
        node.tell(facts("web", &[app]));
        node.create("web", "app");
        node.wait(1.0);
        node.launch("other");
        assert_eq!(node.started().len(), expected);
    }
}

#[test]
fn a_workloads_first_pod_is_tried_beside_pods_that_never_end() {
    let mut node = auto(2.0);
    storm(&mut node, "spinner", 20, 1.0);
    node.wait(20.0);
    storm(&mut node, "awaited", 1, 0.0);
    node.wait(5.0);
    assert_eq!(started(&node, "awaited"), 1);
    assert!(started(&node, "spinner") < 10);
}

#[test]
fn cheap_pods_pass_costly_ones_that_wait_for_room() {
    let mut node = auto(2.0);
    node.pacer.adopt([weight("light", 0.05, 0.05), weight("heavy", 1.0, 100.0)]);
    storm(&mut node, "heavy", 10, 1.0);
    storm(&mut node, "light", 10, 0.0);
    assert_eq!(started(&node, "light"), 10);
    assert!(started(&node, "heavy") < 5);
}

#[test]
fn a_heavy_container_after_a_light_one_asks_for_room_again() {
    let mut node = auto(2.0);
    node.pacer.adopt([ContainerWeight { container: "mesh".into(), ..weight("web", 0.05, 0.05) }]);
    for name in ["mesh", "app"] {
        (0..10).for_each(|number| _ = node.create(&format!("web-{number}"), name));
    }
    // The sidecars may be heavier than they were, until they have been seen to idle.
    node.wait(3.0);
    assert!((11..=12).contains(&node.started().len()), "{:?}", node.started());
}

#[test]
fn a_stalled_disk_takes_as_many_starts_on_any_number_of_cores_and_leaves_the_rate_alone() {
    let admitted = |cores: f64| {
        let mut node = auto(cores);
        node.weather.disk_stall = Some(0.9);
        storm(&mut node, "index", 2, 0.0);
        node.usage.values_mut().for_each(|usage| usage.on_disk = true);
        node.wait(5.0);
        (2..100).for_each(|number| _ = node.launch(&format!("index-{number}")));
        let state = node.snapshot();
        assert!(state.rate > state.ceiling / 2.0);
        started(&node, "index")
    };
    assert_eq!(admitted(8.0), admitted(192.0));
    assert!((3..10).contains(&admitted(192.0)));
}

#[test]
fn a_task_waits_half_a_minute_at_most_and_is_never_refused() {
    for watch in [true, false] {
        let mut node = Node::new(Settings { rate: Some(0.2), burst: Some(3), ..Settings::default() }, 2.0);
        storm(&mut node, "web", 2, 2.0);
        for uid in (0..40).map(|number| format!("job-{number}")) {
            watch.then(|| node.tell(PodFacts { is_task: true, ..facts(&uid, &[]) }));
            node.call(PodSpec { job: !watch, ..pod(&uid) }, Step::Create(container(&uid, "app")));
        }
        assert_eq!(started(&node, "job"), 1);
        node.wait(30.0);
        assert_eq!((started(&node, "job"), node.refusals()), (40, vec![]));
    }
}

#[test]
fn a_burst_of_tasks_goes_in_waves_whatever_probes_they_have() {
    for budget in [None, Some(Duration::from_secs(600))] {
        let mut node = auto(2.0);
        for uid in (0..24).map(|number| format!("job-{number}")) {
            node.burn(&uid, 1.0);
            node.tell(PodFacts {
                is_task: true,
                ..facts(&uid, &[ContainerFacts { budget, ..probed("app", State::Running) }])
            });
            node.create(&uid, "app");
        }
        node.wait(10.0);
        assert!((2..=4).contains(&started(&node, "job")), "{}", started(&node, "job"));
        node.wait(20.0);
        assert_eq!(started(&node, "job"), 24);
    }
}

#[test]
fn a_short_task_passes_a_queue_of_long_starts() {
    let mut node = auto(2.0);
    storm_of(&mut node, "web", 20, 2.0, Some(60), |_| ());
    node.wait(5.0);
    node.tell(PodFacts { is_task: true, ..facts("job", &[probed("app", State::Absent)]) });
    node.create("job", "app");
    assert_eq!((started(&node, "web"), started(&node, "job")), (1, 1));
}

#[test]
fn a_tasks_load_counts() {
    let beside = |cores: f64| {
        let mut node = auto(8.0);
        node.pacer.adopt([weight("web", 1.0, 30.0)]);
        node.burn("job", cores);
        node.tell(PodFacts { is_task: true, ..facts("job", &[]) });
        node.call(PodSpec { job: true, ..pod("job") }, Step::Create(container("job", "app")));
        node.wait(5.0);
        storm(&mut node, "web", 20, 0.0);
        started(&node, "web")
    };
    assert_eq!(beside(1.0) - beside(6.0), 5);
}

#[test]
fn a_stateful_sets_members_that_spin_all_start_before_a_probe_kills_the_first() {
    let mut node = auto(2.0);
    storm_of(&mut node, "member", 7, 1.0, Some(14), |call| {
        call.pod = PodSpec { stateful: true, ..(*call.pod).clone() }.into()
    });
    node.usage.values_mut().for_each(|usage| usage.grew = false);
    assert!(started(&node, "member") < 7);
    node.wait(10.0);
    assert_eq!(started(&node, "member"), 7);
}

#[test]
fn many_unknown_workloads_that_prove_light_go_faster_and_faster() {
    let mut node = auto(2.0);
    let uids: Vec<String> = (0..40).map(|number| format!("light{number}")).collect();
    for uid in &uids {
        node.show(uid, State::Ready);
        node.create(uid, "app");
    }
    node.wait(12.0);
    assert_eq!(started(&node, "light"), 40);
}

#[test]
fn a_start_that_has_run_for_a_moment_does_not_make_its_replicas_seem_light() {
    let mut node = auto(4.0);
    storm_of(&mut node, "web", 3, 3.0, Some(60), |_| ());
    node.wait(2.0);
    assert_eq!(started(&node, "web"), 1);
}

#[test]
fn a_first_sample_that_reads_low_frees_no_cores() {
    let mut node = auto(4.0);
    node.pacer.adopt([weight("web", 1.0, 48.0)]);
    storm(&mut node, "web", 12, 0.5);
    let before = started(&node, "web");
    node.wait(0.4);
    assert_eq!((before, started(&node, "web")), (6, 6));
}
