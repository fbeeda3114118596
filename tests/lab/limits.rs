//! Limits that the operator has given as numbers.

use anyhow::{Result, ensure};
use serde_json::json;

use crate::{
    driver::{
        Setup, node, secs, storm_of,
        workload::{PORT, Workload, probe, serve, shell},
    },
    ensure_no_restarts, most_starting, on_the_node,
};

#[test]
#[ignore = "needs the lab: tests/lab/run test"]
fn two_slots_never_have_more_than_two_pods_starting() -> Result<()> {
    on_the_node(|lab| {
        lab.pace(&Setup::pacing("max_starting = 2"))?;
        // They idle before they are Ready, so a slot that ended with their CPU use would let more through.
        lab.create(&[Workload::serving_after("slow", "sleep 3").deployment(6)])?;
        let pods = lab.wait_until_ready("slow", 6, secs(90))?;
        let most = most_starting(&pods, |_| true);
        print!("at most {most} of 6 starting at once ");
        ensure!(most == 2, "{most} pods were running and not Ready at once");
        Ok(())
    })
}

#[test]
#[ignore = "needs the lab: tests/lab/run test"]
fn a_rate_of_one_a_second_starts_light_pods_a_second_apart() -> Result<()> {
    on_the_node(|lab| {
        lab.pace(&Setup::pacing("rate = '1/s'\nburst = 1"))?;
        node::wait_until_quiet()?;
        lab.create(&[Workload::light("light").deployment(20)])?;
        let pods = lab.wait_until_ready("light", 20, secs(90))?;

        let mut starts: Vec<i64> = pods.iter().filter_map(|pod| pod.now().started_at).collect();
        starts.sort();
        let starts: Vec<i64> = starts.iter().map(|start| start - starts[0]).collect();
        print!("started at {starts:?} s ");
        // How far each is behind a strict beat. Whole seconds blur that by one.
        let lags: Vec<i64> = starts.iter().zip(0..).map(|(start, beat)| start - beat).collect();
        let catches_up = lags.iter().enumerate().any(|(n, lag)| lags[n..].iter().any(|later| *later < lag - 1));
        ensure!(lags.len() == 20 && !catches_up, "pods started faster than one a second");
        ensure!(lags[19] <= 4, "pods started slower than one a second");
        Ok(())
    })
}

#[test]
#[ignore = "needs the lab: tests/lab/run test"]
fn one_slot_is_enough_for_init_containers_sidecars_and_hooks() -> Result<()> {
    on_the_node(|lab| {
        let side = PORT + 1;
        let reach_side = format!("wget -qO /dev/null http://127.0.0.1:{side}/");

        let inits = json!([shell("first", "true"), shell("second", "true")]);
        let init = Workload::light("init").with("initContainers", inits);

        // Here and below, a container that starts before the one that it needs fails, and so restarts.
        let mut native = shell("sidecar", &serve(side));
        native["restartPolicy"] = json!("Always");
        native["startupProbe"] = probe(side, "/");
        native["startupProbe"]["failureThreshold"] = json!(30);
        let sidecar = Workload::serving_after("sidecar", &reach_side).with("initContainers", json!([native]));

        let wait = format!("until {reach_side}; do sleep 0.2; done");
        let hook = Workload::new("hook", shell("main", &format!("sleep 1; {}", serve(side))))
            .with_main("lifecycle", json!({"postStart": {"exec": {"command": ["sh", "-c", wait]}}}))
            .with_main("readinessProbe", probe(side, "/"))
            .with_container(shell("second", &format!("{reach_side} || exit 1; {}", serve(PORT))));

        lab.pace(&Setup::pacing("max_starting = 1"))?;
        lab.create(&[init, sidecar, hook].map(|workload| workload.deployment(2)))?;
        lab.wait_until_held(4)?;
        let pods = lab.wait_until_ready("", 6, secs(90))?;
        print!("{:.1?} ", storm_of("", &pods).summary());
        ensure_no_restarts(&pods)
    })
}
