//! `cripace demo`, through the real binary, with small storms. Nothing here depends on how fast they go.

use std::{
    fs,
    os::unix::fs::PermissionsExt,
    process::{Child, Command, Stdio},
    thread::sleep,
    time::{Duration, Instant},
};

use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use procfs::process::{Process, all_processes};
use tempfile::TempDir;

/// A demo with a temporary folder of its own. `storm` is pods, then work, deadline and cut-off in milliseconds.
fn demo(storm: [u32; 4]) -> (Command, TempDir) {
    let temporary = TempDir::new().unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_cripace"));
    command.args(["demo", "--storm"]).args(storm.map(|it| it.to_string())).env("TMPDIR", temporary.path());
    (command, temporary)
}

/// Standard output and standard error.
fn finish(command: &mut Command) -> (String, String) {
    let output = command.output().unwrap();
    let [out, errors] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert!(output.status.success(), "{out}{errors}");
    (out, errors)
}

/// The words of a run's row in the table: "3", "of", "3", the restarts, and the times.
fn row<'a>(out: &'a str, title: &str) -> Vec<&'a str> {
    let row = out.lines().find_map(|line| line.strip_prefix(title)?.strip_prefix(' '));
    row.unwrap_or_else(|| panic!("no row for {title}: {out}")).split_whitespace().collect()
}

fn is_empty(folder: &TempDir) -> bool {
    fs::read_dir(folder).unwrap().next().is_none()
}

fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let began = Instant::now();
    while !holds() {
        assert!(began.elapsed() < Duration::from_secs(60), "never happened: {what}");
        sleep(Duration::from_millis(20));
    }
}

fn is_alive(process: &Process) -> bool {
    process.stat().is_ok_and(|stat| stat.state != 'Z')
}

/// A demo whose two containers are computing, and would go on for minutes.
fn midway() -> (Child, Vec<Process>, TempDir) {
    let (mut command, temporary) = demo([2, 300_000, 300_000, 120_000]);
    let child = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    let computes = |it: &Process| it.stat().is_ok_and(|stat| stat.ppid as u32 == child.id() && stat.num_threads > 1);
    let containers = || all_processes().unwrap().flatten().filter(computes).collect::<Vec<_>>();
    eventually("both containers run", || containers().len() == 2);
    let containers = containers();
    (child, containers, temporary)
}

#[test]
fn a_mild_storm_becomes_ready_both_ways_and_is_drawn() {
    let (mut command, temporary) = demo([3, 600, 120_000, 120_000]);
    let pictures = TempDir::new().unwrap();
    let svg = pictures.path().join("storm.svg");
    let (out, progress) = finish(command.arg("--svg").arg(&svg));

    for title in ["Without cripace", "With cripace"] {
        let row = row(&out, title);
        assert_eq!(row[..4], ["3", "of", "3", "0"], "{out}");
        // No machine does 0.6 s of work on two threads any sooner.
        assert!(row[4].parse::<f64>().unwrap() >= 0.3, "{out}");
        assert!(progress.contains(title), "{progress}");
        assert!(fs::read_to_string(&svg).unwrap().contains(&format!("{title}: 3 of 3 Ready, 0 restarts")));
    }
    assert_eq!(out.lines().filter(|line| line.starts_with("app-") && line.ends_with('█')).count(), 6, "{out}");
    assert!(out.contains("It learned"), "the daemon never measured a pod: {out}");
    assert!(!out.contains("cut off"), "{out}");
    assert!(is_empty(&temporary));
}

#[test]
fn a_pod_that_cannot_meet_its_deadline_restarts_until_each_run_is_cut_off() {
    // A slow machine may need a longer run to get as far as a restart.
    let mut runs = [3000, 10_000, 30_000].into_iter().map(|cut_off| finish(&mut demo([1, 60_000, 100, cut_off]).0).0);
    let out = runs.find(|out| row(out, "With cripace")[3] != "0").expect("the pod never restarted");
    for title in ["Without cripace", "With cripace"] {
        assert_eq!(row(&out, title)[..3], ["0", "of", "1"], "{out}");
    }
    assert_eq!(out.matches("cut off").count(), 2, "{out}");
}

#[test]
fn an_interrupt_leaves_no_process_and_no_folder() {
    let (mut demo, containers, temporary) = midway();
    let folder = fs::read_dir(&temporary).unwrap().next().unwrap().unwrap();
    let mode = folder.metadata().unwrap().permissions().mode();
    kill(Pid::from_raw(demo.id() as i32), Signal::SIGINT).unwrap();

    assert_eq!(demo.wait().unwrap().code(), Some(1));
    assert_eq!(mode & 0o777, 0o700);
    assert!(!containers.iter().any(is_alive));
    assert!(is_empty(&temporary));
}

#[test]
fn no_process_outlives_a_demo_that_is_killed() {
    let (mut demo, containers, _temporary) = midway();
    demo.kill().unwrap();
    demo.wait().unwrap();
    eventually("the containers end", || !containers.iter().any(is_alive));
}

#[test]
fn a_picture_that_cannot_be_written_is_refused_before_the_storm() {
    let (mut command, temporary) = demo([1, 1, 60_000, 60_000]);
    let output = command.arg("--svg").arg(temporary.path().join("missing/storm.svg")).output().unwrap();
    assert!(!output.status.success() && output.stdout.is_empty());
    assert!(String::from_utf8_lossy(&output.stderr).contains("missing/storm.svg: No such file"));
}
