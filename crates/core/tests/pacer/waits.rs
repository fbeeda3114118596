//! Who waits for whom in the storms of `scenarios/order/`. Every time here is simulated.

use std::fs;

use cripace_core::{
    pacer::{ContainerWeight, Cost, Pacer, Settings},
    sim::{self, Run, Scenario, random::Knowledge},
};

fn text(name: &str) -> String {
    fs::read_to_string(crate::scenarios::path(&format!("order/{name}"))).unwrap()
}

struct Pair {
    scenario: Scenario,
    unpaced: Run,
    paced: Run,
}

impl Pair {
    fn of(text: &str) -> Self {
        Self::knowing(text, Knowledge::None, 0)
    }

    fn knowing(text: &str, knowledge: Knowledge, seed: u64) -> Self {
        let scenario: Scenario = toml::from_str(text).unwrap();
        let fresh = || Pacer::new(Settings::default(), scenario.cores as f64);
        let mut pacer = fresh();
        knowledge.teach(&mut pacer, &scenario, fresh, (seed, 0));
        let paced = sim::run(&scenario, Some(&mut pacer), "");
        let unpaced =
            sim::run(&Scenario { give_up_after: std::time::Duration::from_secs(240), ..scenario.clone() }, None, "");
        Self { scenario, unpaced, paced }
    }

    /// The seconds that the last pod of a workload takes: unpaced, and then paced.
    fn last(&self, name: &str) -> [f64; 2] {
        let number = self.scenario.workloads.iter().position(|it| it.name == name).unwrap();
        [&self.unpaced, &self.paced].map(|run| {
            let own = run.results.iter().filter(|it| it.workload == number);
            own.map(|it| (it.ready.unwrap() - it.arrived).as_secs_f64()).fold(0.0, f64::max)
        })
    }
}

#[test]
fn light_pods_are_not_stuck_behind_jvms_however_generous_their_probes() {
    for (name, light) in [("light-behind-jvms", "light"), ("polyglot", "small")] {
        let plain = text(name);
        let generous = |failures: u32| {
            let probe = format!("startup = {{ period = '10s', failures = {failures} }}\nreadiness");
            plain.replacen("\nreadiness", &format!("\n{probe}"), 1)
        };
        let pairs = [plain.clone(), generous(30), generous(60)].map(|text| (Pair::of(&text), text));
        let [_, plainly] = pairs[0].0.last(light);
        for (pair, text) in pairs {
            let [unpaced, paced] = pair.last(light);
            assert!(paced <= unpaced + 25.0 && paced <= plainly + 1.0 && pair.paced.kills() == 0, "{paced} s: {text}");
        }
    }
}

#[test]
fn pods_that_the_kernel_would_serve_at_once_or_that_have_a_priority_are_not_held_up() {
    for (name, workload) in [("guaranteed-pair", "search"), ("priority-behind-slow", "gateway")] {
        let pair = Pair::of(&text(name));
        let [unpaced, paced] = pair.last(workload);
        assert!(paced <= 1.25 * unpaced + 10.0 && pair.paced.kills() == 0, "{name}: {paced} s against {unpaced} s");
    }
}

#[test]
fn no_pod_passes_an_urgent_one_that_needs_much_room() {
    let Pair { paced, .. } = Pair::of(&text("urgent"));
    let began = |pod: &cripace_core::storm::PodTrack| {
        pod.changes.iter().find(|it| it.phase == cripace_core::storm::Phase::Starting).unwrap().at
    };
    let (urgent, batch): (Vec<_>, Vec<_>) = paced.storm.pods.iter().partition(|it| it.name.starts_with("checkout"));
    // A pod that was let in just before it came starts a second or two later.
    let waiting = urgent[0].changes[0].at + 2.0..began(urgent[0]);
    assert!(!waiting.is_empty() && paced.kills() == 0);
    assert!(batch.iter().all(|pod| !waiting.contains(&began(pod))));
}

#[test]
fn jvms_whose_probes_look_like_a_light_pods_are_not_killed() {
    for (cores, work, kind) in [(2, 6, "copies"), (2, 30, "replicas"), (8, 15, "copies"), (32, 15, "replicas")] {
        let workload = |name: &str, count: u32, work: f64| {
            let container =
                format!("cpu_seconds = {work:.1}\ncores = 2\nreadiness = {{ period = '2s' }}\nliveness = {{}}");
            format!("[[workload]]\nname = '{name}'\n{kind} = {count}\n[[workload.container]]\n{container}\n")
        };
        let jvms = workload("jvm", 4 * cores, work.into());
        for all in [jvms.clone(), workload("light", 4 * cores, 0.1) + &jvms] {
            let pair = Pair::of(&format!("cores = {cores}\n{all}"));
            assert!(pair.unpaced.kills() > 0 && pair.paced.kills() == 0, "{} kills: {all}", pair.paced.kills());
        }
    }
}

#[test]
fn members_that_sleep_before_their_work_are_not_taken_for_a_quorum() {
    let pair = Pair::of(&text("members"));
    assert!(pair.unpaced.kills() > 0 && pair.paced.kills() == 0);
}

#[test]
fn no_weight_stalls_trivial_pods_on_an_idle_node() {
    let text = "cores = 2\n[[workload]]\nname = 'web'\nreplicas = 10\n[[workload.container]]\ncpu_seconds = 0.01";
    let scenario: Scenario = toml::from_str(text).unwrap();
    let last = |cost: Option<Cost>, keep: fn(&mut Pacer, Vec<ContainerWeight>)| {
        let mut pacer = Pacer::new(Settings::default(), 2.0);
        let truth = ContainerWeight::from(sim::true_weights(&scenario).remove(0));
        keep(&mut pacer, cost.map(|cost| ContainerWeight { cost, ..truth }).into_iter().collect());
        sim::run(&scenario, Some(&mut pacer), "").storm.summary().last.unwrap().as_secs_f64()
    };
    let unknown = last(None, Pacer::give);
    for keep in [Pacer::give, Pacer::share, |pacer: &mut Pacer, weights| pacer.adopt(weights)] {
        for idle in [0.0, 600.0] {
            let misled = last(Some(Cost { want: 8.0, work: 1800.0, idle }), keep);
            assert!(misled <= unknown + 10.0, "{misled} s against {unknown} s, with a pause of {idle} s");
        }
    }
}

#[test]
fn light_pods_whose_statuses_have_been_read_are_hardly_held() {
    for seed in 0..10 {
        let pair = Pair::knowing(&text("polyglot"), Knowledge::Scanned, seed);
        let [unpaced, paced] = pair.last("small");
        assert!(
            paced <= 1.25 * unpaced + 10.0 && pair.paced.kills() == 0,
            "seed {seed}: {paced} s against {unpaced} s"
        );
    }
}

#[test]
fn a_pod_that_only_looks_quick_gets_no_weight_from_its_status() {
    let weights = |probe: &str| {
        let text = format!(
            "cores = 2\n[[workload]]\nname = 'a'\nreplicas = 5\n[[workload.container]]\ncpu_seconds = 30\n{probe}"
        );
        sim::scanned_weights(&toml::from_str(&text).unwrap(), 0).len()
    };
    assert_eq!(
        ["", "readiness = { tcp = true }", "startup = { tcp = true }", "readiness = {}"].map(weights),
        [0, 0, 0, 1]
    );
}
