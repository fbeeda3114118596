//! Deferring real JVMs' compilers under the installed unit, judged by the threads' nice values.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use crate::{
    driver::{
        node::{self, kubectl},
        workload::{RUN_TOMCAT, Workload},
    },
    support::{
        chart, eventually,
        pods::Pods,
        worker::{INSTALLED, Worker},
    },
};

/// No pod here becomes Ready by itself, so each must get a slot and keep it.
const OFF: [&str; 2] = ["config.pacing.max_starting=20", "config.pacing.slot_timeout=30m"];
const ON: [&str; 3] = [OFF[0], OFF[1], "config.jvm.defer_compiler=true"];
const SYS_NICE: u64 = 1 << 23;

/// A Tomcat that gives itself this `nice` value, and is Ready once it has the file `/tmp/ready`.
fn jvm(name: &str, nice: u8) -> Value {
    // With room for so many, compiler threads come and go as they do on a large node.
    let java = format!("renice {nice} -p 1; exec java -Dpod={name} -XX:CICompilerCount=12");
    let command = RUN_TOMCAT.replacen("java", &java, 1);
    let ready = json!({"exec": {"command": ["test", "-e", "/tmp/ready"]}, "periodSeconds": 2});
    let workload = Workload::tomcat(name).without("livenessProbe").with_main("readinessProbe", ready);
    workload.with_main("command", json!(["sh", "-c", command])).pod()
}

/// Waits until a JVM's optimising compiler has the first nice value, and all its other threads have the second.
fn wait_for_nice(worker: &Worker, pod: &str, expected: [&str; 2]) -> Result<()> {
    eventually(&format!("{pod} at {expected:?}"), || {
        let threads = worker.run(&format!("ps -L -o ni=,comm= -p $(pgrep -f '^java -Dpod={pod} ')"))?;
        let values = [true, false].map(|is_compiler| {
            let some = threads.lines().filter(|it| it.ends_with("C2 CompilerThre") == is_compiler);
            BTreeSet::from_iter(some.filter_map(|it| it.split_whitespace().next()))
        });
        ensure!(values == expected.map(|it| BTreeSet::from([it])), "they are {values:?}");
        Ok(true)
    })
}

fn wait_for_capability(worker: &Worker, has: bool) -> Result<()> {
    eventually(&format!("CAP_SYS_NICE to be {has}"), || {
        let line =
            worker.run("grep CapEff /proc/$(systemctl show --property MainPID --value cripace.service)/status")?;
        Ok((u64::from_str_radix(line.trim_start_matches("CapEff:").trim(), 16)? & SYS_NICE != 0) == has)
    })?;
    chart::wait_for_state(worker, "active")
}

#[test]
#[ignore = "needs the lab: tests/lab/run install"]
fn a_compiler_gets_its_own_priority_back_however_its_deferral_ends() -> Result<()> {
    let (worker, pods) = (Worker::with_image("one")?, Pods::watch()?);
    worker.load(&node::image_archive("tomcat")?)?;
    chart::install(&OFF)?;
    wait_for_capability(&worker, false)?;
    let kubelet = worker.invocation("kubelet.service")?;
    chart::upgrade(&ON)?;
    wait_for_capability(&worker, true)?;

    let burn = "for _ in $(seq $(nproc)); do while :; do :; done & done";
    let mut declines = jvm("declines", 0);
    declines["metadata"]["annotations"] = json!({"cripace/defer-compiler": "false"});
    pods.create(&[Workload::serving_after("burner", burn).pod(), declines, jvm("humble", 5), jvm("marked", 18)])?;
    let ensure_others_untouched = || {
        let own = [("declines", "0"), ("humble", "5"), ("marked", "18")];
        own.into_iter().try_for_each(|(pod, nice)| wait_for_nice(&worker, pod, [nice; 2]))
    };
    ensure_others_untouched()?;
    pods.create(&[jvm("serves", 0), jvm("starts", 0)])?;
    let (deferred, restored) = (["18", "0"], ["0", "0"]);
    wait_for_nice(&worker, "serves", deferred)?;
    kubectl(&["exec", "serves", "--", "touch", "/tmp/ready"])?;
    wait_for_nice(&worker, "serves", restored)?;

    let ensure_ends = |end: &dyn Fn() -> Result<()>| {
        wait_for_nice(&worker, "starts", deferred)?;
        ensure_others_untouched()?;
        end()?;
        wait_for_nice(&worker, "starts", restored)?;
        ensure_others_untouched()
    };
    ensure_ends(&|| {
        worker.run(&format!("cp /usr/bin/false {INSTALLED}.new && mv {INSTALLED}.new {INSTALLED}"))?;
        worker.run("systemctl kill --signal KILL cripace.service").map(drop)
    })?;
    chart::wait_for_state(&worker, "fallback")?;
    chart::restart_agent(&worker)?;
    ensure_ends(&|| chart::upgrade(&OFF).and_then(|()| wait_for_capability(&worker, false)))?;
    chart::upgrade(&ON)?;
    wait_for_capability(&worker, true)?;
    ensure!(worker.invocation("kubelet.service")? == kubelet, "the kubelet was restarted");
    ensure_ends(&chart::uninstall)
}
