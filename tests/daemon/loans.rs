//! Lending CPU, on stand-in cgroups.

use std::fs;

use bytes::Bytes;
use cripace_node::cri::api;
use nix::sys::signal::Signal;

use crate::{
    config::check,
    support::{client::*, kernel::write, node::*, pod::Pod, until},
};

const ON: &str = "[boost]\nenabled = true\n";
const ID: &str = "uid-a.app";
const V2: [&str; 2] = ["kubepods/poduid-a/cpu.max", "kubepods/poduid-a/uid-a.app/cpu.max"];

fn create(pod: &Pod, quota: i64, cpus: &str) -> Bytes {
    let resources = api::LinuxContainerResources {
        cpu_period: 100_000,
        cpu_quota: quota,
        cpu_shares: 2,
        cpuset_cpus: cpus.to_owned(),
    };
    let config = api::ContainerConfig {
        metadata: Some(api::ContainerMetadata { name: "app".to_owned() }),
        image: None,
        linux: Some(api::LinuxContainerConfig { resources: Some(resources) }),
    };
    framed(&api::CreateContainerRequest {
        pod_sandbox_id: pod.uid(),
        config: Some(config),
        sandbox_config: Some(pod.0.clone()),
    })
}

async fn launch(kubelet: &Client, pod: &Pod, quota: i64, cpus: &str) {
    kubelet.call(CREATE, create(pod, quota, cpus)).succeeds().await;
    kubelet.call(START, pod.start("app")).succeeds().await;
}

fn stop_lending(node: &Node) {
    write(&node.path("config.toml"), "[boost]\nenabled = false\n");
}

fn quotas(node: &Node, files: &[&str]) -> Vec<String> {
    let quota = |file: &&str| fs::read_to_string(node.kernel.0.cgroup.join(file)).unwrap();
    files.iter().map(|file| quota(file).split_whitespace().next().unwrap_or_default().to_owned()).collect()
}

async fn wait_for(node: &Node, files: &[&str], expected: &[&str]) {
    until(&format!("quotas of {expected:?}"), async || (quotas(node, files) == expected).then_some(())).await;
}

/// A pod that is limited to a fifth of a core, and has been lent the rest of it. It cannot be measured, so it starts
/// for ten seconds.
async fn borrowing() -> (Node, Client) {
    let (node, kubelet) = Node::start(ON).await;
    V2.iter().for_each(|file| node.kernel.cgroup(file, "20000 100000\n"));
    launch(&kubelet, &Pod::new("a"), 20_000, "").await;
    wait_for(&node, &V2, &["99999"; 2]).await;
    (node, kubelet)
}

#[tokio::test]
async fn every_quota_above_the_container_is_raised_and_put_back_under_each_layout() {
    let slice = "kubepods.slice/kubepods-poduid_a.slice";
    let (scope, crio) = (format!("{slice}/cri-containerd-{ID}.scope"), format!("{slice}/crio-{ID}.scope"));
    for (parent, folders) in [
        ("/kubepods/poduid-a", vec!["kubepods/poduid-a".to_owned(), format!("kubepods/poduid-a/{ID}")]),
        ("kubepods-poduid_a.slice", vec![slice.to_owned(), scope]),
        (&format!("/{slice}"), vec![slice.to_owned(), crio.clone(), format!("{crio}/container")]),
    ] {
        for is_v1 in [false, true] {
            let (node, kubelet) = Node::start(ON).await;
            let file = |folder: &String| {
                if is_v1 { format!("cpu/{folder}/cpu.cfs_quota_us") } else { format!("{folder}/cpu.max") }
            };
            let files: Vec<String> = folders.iter().map(file).collect();
            let files: Vec<&str> = files.iter().map(String::as_str).collect();
            for file in &files {
                node.kernel.cgroup(file, if is_v1 { "10000\n" } else { "10000 50000\n" });
                node.kernel.cgroup(&file.replace("quota", "period").replace("cpu.max", "other"), "50000\n");
            }
            node.kernel.cgroup(&file(&format!("{slice}/crio-conmon-{ID}.scope")), "max 50000\n");
            let mut pod = Pod::new("a");
            pod.0.linux.as_mut().unwrap().cgroup_parent = parent.to_owned();
            launch(&kubelet, &pod, 20_000, "0-3").await;
            wait_for(&node, &files, &vec!["49999"; files.len()]).await;
            stop_lending(&node);
            wait_for(&node, &files, &vec!["10000"; files.len()]).await;
        }
    }
}

#[tokio::test]
async fn a_quota_that_runc_has_rounded_up_is_still_not_raised_past_the_whole_core() {
    let (node, kubelet) = Node::start(ON).await;
    V2.iter().zip(["25500 100000\n", "26000 100000\n"]).for_each(|(file, quota)| node.kernel.cgroup(file, quota));
    launch(&kubelet, &Pod::new("a"), 25_500, "").await;
    wait_for(&node, &V2, &["99999"; 2]).await;
    stop_lending(&node);
    wait_for(&node, &V2, &["25500", "26000"]).await;
}

#[tokio::test]
async fn a_loan_shows_in_the_status_the_story_and_the_metrics() {
    let (node, _kubelet) = borrowing().await;
    assert_eq!(node.status().await["loans"][0]["lent_cores"], 0.8);
    assert!(node.ask(&["status"]).await.contains("BORROWER") && node.metric("lent_cores").await == 0.8);
    stop_lending(&node);
    node.logs("repaid").await;
    assert_eq!(node.metric("loans_total{outcome=\"lifted\"}").await, 1.0);
    assert!(node.ask(&["explain", "shop/a"]).await.contains("beyond its limit of 200m"));
}

#[tokio::test]
async fn a_stop_repays_and_so_do_the_next_daemon_and_the_unit_after_a_kill() {
    let (mut node, _kubelet) = borrowing().await;
    node.stop().await;
    assert_eq!(quotas(&node, &V2), ["20000"; 2]);

    let (mut node, _kubelet) = borrowing().await;
    node.signal(Signal::SIGKILL);
    node.exit().await;
    assert_eq!(quotas(&node, &V2), ["99999"; 2]);
    node.spawn(node.command()).await;
    wait_for(&node, &V2, &["20000"; 2]).await;

    let (mut node, _kubelet) = borrowing().await;
    node.signal(Signal::SIGKILL);
    node.exit().await;
    node.kernel.cgroup(V2[0], "100000 100000\n");
    let unit = include_str!("../../deploy/systemd/cripace.service").replace("\\\n", "").replace("$$", "$");
    let script = unit.lines().find_map(|line| line.strip_prefix("ExecStopPost=-/bin/sh -c '")).unwrap();
    let script = script.trim_end_matches('\'').replace("/run/cripace/cri.sock", &node.listen);
    output(tokio::process::Command::new("sh").args(["-c", &script])).await.unwrap();
    assert_eq!(quotas(&node, &V2), ["100000", "20000"], "the first was resized meanwhile");
}

#[tokio::test]
async fn a_resize_keeps_its_value_even_if_that_is_what_was_lent_and_a_reload_ends_nothing() {
    let (node, _kubelet) = borrowing().await;
    V2.iter().for_each(|file| node.kernel.cgroup(file, "20000 100000\n"));
    wait_for(&node, &V2, &["99999"; 2]).await;

    node.kernel.cgroup(V2[0], "100000 100000\n");
    wait_for(&node, &V2, &["100000", "20000"]).await;
    node.logs("resized").await;
}

#[tokio::test]
async fn a_quota_that_cannot_be_written_means_no_loan_one_line_and_a_count() {
    let (node, kubelet) = Node::start(ON).await;
    node.kernel.cgroup(V2[0], "20000 100000\n");
    // Even root can only read this, and its number passes for a quota.
    fs::create_dir(node.kernel.0.cgroup.join(V2[1]).parent().unwrap()).unwrap();
    std::os::unix::fs::symlink("/proc/sys/kernel/ngroups_max", node.kernel.0.cgroup.join(V2[1])).unwrap();
    node.kernel.cgroup(&V2[1].replace("cpu.max", "cpu.cfs_period_us"), "100000\n");
    launch(&kubelet, &Pod::new("a"), 20_000, "").await;
    until("a count", async || (node.metric("loans_total{outcome=\"failed\"}").await == 1.0).then_some(())).await;
    wait_for(&node, &V2[..1], &["20000"]).await;
    assert_eq!((node.log().matches("cannot lend CPU").count(), node.metric("lent_cores").await), (1, 0.0));
}

#[tokio::test]
async fn more_than_a_whole_core_goes_only_to_a_jvm_that_has_no_cores_of_its_own() {
    let (node, kubelet) = Node::start(&format!("{ON}max_cores = '500m'")).await;
    for (name, cpus) in [("pinned", "3"), ("declines", ""), ("a", "0-1,3")] {
        let (folder, mut pod) = (format!("kubepods/poduid-{name}"), Pod::new(name));
        node.kernel.cgroup(&format!("{folder}/cpu.max"), "max 100000\n");
        node.kernel.cgroup(&format!("{folder}/uid-{name}.app/cpu.max"), "100000 100000\n");
        node.kernel.cgroup(&format!("{folder}/uid-{name}.app/cgroup.threads"), "7\n8\n");
        pod.0.annotations.insert("cripace/boost".to_owned(), (name != "declines").to_string());
        launch(&kubelet, &pod, 100_000, cpus).await;
    }
    assert_eq!(quotas(&node, &V2), ["max", "100000"]);
    node.kernel.proc("8/task/8/comm", "VM Thread\n");
    wait_for(&node, &V2, &["max", "149999"]).await;
    let record = fs::read_to_string(format!("{}.loans", node.listen)).unwrap();
    assert_eq!(record, format!("version 1\n100000 {}\n", node.kernel.0.cgroup.join(V2[1]).display()));
}

#[tokio::test]
async fn a_value_that_could_be_misread_is_refused_with_its_form() {
    let read = check(&format!("{ON}max_cores = '1500m'\nnamespaces = [' pay-*']")).await.unwrap();
    let table = format!("{ON}namespaces = [\"pay-*\"]\nopt_in = false\nmax_cores = 1.5\nmax_time = \"180s\"\n");
    assert!(read.ends_with(&table), "{read}");
    for (text, words) in [
        ("[boost]\nmax_cores = '1,5'", "no comma"),
        ("[boost]\nmax_cores = '500M'", "\"500m\""),
        ("[boost]\nnamespaces = 'pay-*'", "a list of namespace names"),
        ("[boost]\nnamespaces = ['pay-.*']", "* stands for any letters"),
        ("[boost]\nmax_time = 120", "with its unit"),
        ("[pacing]\nenabled = true", "line 2: unknown field `enabled`"),
    ] {
        assert!(check(text).await.unwrap_err().contains(words), "{text}");
    }
}
