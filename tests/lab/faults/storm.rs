//! A storm that lasts as long as a test needs. Its pods note their own start-up work in a folder of the node, so that
//! pacing is judged without cripace, the kubelet or the API server.

use std::{
    collections::HashMap,
    fs, thread,
    time::{Duration, Instant},
};

use anyhow::{Result, bail, ensure};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::driver::{
    History, Lab, Setup, Status, node, secs, wait_for,
    workload::{Workload, shell},
};

pub const SLOTS: usize = 2;
/// A second of start-up work, the first half of it on a core. It counts in hundredths of a second since boot.
const WORK: &str = r#"{ now() { read t _ </proc/uptime; t=${t%.*}${t#*.}; }; now; began=$t
    while now; [ $t -lt $((began + 50)) ]; do :; done; sleep 0.5; now; echo $began $t >>/data/$HOSTNAME; }"#;
/// Enough for a refusal's retry, and for the back-off after a restart.
const PATIENCE: Duration = secs(60);

/// A strict limit, which the pods' notes can be held against, and a rate that other work on the machine leaves alone.
pub fn two_slots() -> Setup {
    Setup { activated: true, ..Setup::pacing(&format!("max_starting = {SLOTS}\nadaptive = false")) }
}

/// The API server completes the name, and cripace takes all such objects for one workload.
fn generated(mut object: Value) -> Value {
    let metadata = &mut object["metadata"];
    metadata["generateName"] = json!(format!("{}-", metadata["name"].take().as_str().unwrap_or_default()));
    object
}

/// When each pod's work began and ended.
pub type Notes = HashMap<String, Vec<(u64, u64)>>;

pub fn worked_once(notes: &Notes, pod: &History) -> bool {
    notes.get(&pod.name).is_some_and(|spans| spans.len() == 1)
}

pub struct Storm {
    notes: TempDir,
    pub server: Workload,
    job: Workload,
    pods: usize,
}

impl Storm {
    pub fn new() -> Result<Self> {
        let notes = node::scratch()?;
        let noting = |workload: Workload| workload.with_data("hostPath", json!({"path": notes.path()}));
        let job = Workload::new("storm-job", shell("main", WORK)).with("restartPolicy", json!("Never"));
        Ok(Self { server: noting(Workload::serving_after("storm-web", WORK)), job: noting(job), notes, pods: 0 })
    }

    /// Every other pod is a Job's.
    pub fn add(&mut self, lab: &Lab, pods: usize) -> Result<()> {
        let manifest = |n: usize| generated(if n.is_multiple_of(2) { self.server.pod() } else { self.job.job() });
        lab.create(&(self.pods..self.pods + pods).map(manifest).collect::<Vec<_>>())?;
        self.pods += pods;
        Ok(())
    }

    /// Returns at a moment when a pod is starting, another is held, and the status is `such`. It adds pods as needed.
    pub fn reach(&mut self, lab: &Lab, such: impl Fn(&Status) -> bool) -> Result<Status> {
        let (began, mut added) = (Instant::now(), None::<Instant>);
        while began.elapsed() < PATIENCE {
            let status = lab.status()?;
            if status.held_calls > 0 && status.starting() > 0 && such(&status) {
                return Ok(status);
            }
            if status.held_calls == 0 && added.is_none_or(|at| at.elapsed() > secs(2)) {
                self.add(lab, SLOTS + 1)?;
                added = Some(Instant::now());
            }
            thread::sleep(Duration::from_millis(50));
        }
        bail!("the storm never came to the moment for the fault")
    }

    pub fn notes(&self) -> Result<Notes> {
        let span = |line: &str| line.split_once(' ').and_then(|(a, b)| Some((a.parse().ok()?, b.parse().ok()?)));
        let read = |file: std::io::Result<fs::DirEntry>| {
            let file = file?;
            let spans = fs::read_to_string(file.path())?.lines().filter_map(span).collect();
            Ok((file.file_name().to_string_lossy().into_owned(), spans))
        };
        fs::read_dir(self.notes.path())?.map(read).collect()
    }

    pub fn worked(&self) -> Result<usize> {
        Ok(self.notes()?.len())
    }

    /// Queues enough pods for `goes_on`, and returns in the middle of them.
    pub fn prime(&mut self, lab: &Lab) -> Result<()> {
        self.add(lab, 3 * SLOTS + 1)?;
        wait_for("a full queue", PATIENCE, || Ok(lab.status()?.held_calls > 2 * SLOTS))?;
        self.reach(lab, |_| true).map(drop)
    }

    /// Waits until slots have changed hands: more pods do their work than can have had one already.
    pub fn goes_on(&self, during: &str) -> Result<()> {
        let before = self.worked()?;
        wait_for(&format!("pods to start {during}"), PATIENCE, || Ok(self.worked()? > before + SLOTS))
    }

    /// Sees the storm to its end. Returns the pods that restarted or failed.
    pub fn finish(&self, lab: &Lab) -> Result<Vec<History>> {
        let is_over = |pod: &History| pod.now().ready && pod.name.starts_with("storm-web") || has_ended(pod);
        let pods = lab.wait_for_pods("storm", self.pods, PATIENCE + secs(2 * self.pods as u64), is_over)?;
        ensure!(lab.pods("storm").len() == self.pods, "a Job needed a second pod");
        let is_empty = |status: Status| status.pods.is_empty() && status.held_calls + status.in_flight == 0;
        wait_for("every slot to be given back", secs(40), || Ok(is_empty(lab.status()?)))?;
        let log = lab.log()?;
        ensure!(!log.contains("slot expired"), "a slot leaked until it expired");

        let (lost, whole): (Vec<_>, Vec<_>) =
            pods.into_iter().partition(|pod| pod.now().restarts + pod.kills() > 0 || pod.now().phase == "Failed");
        let mut notes = self.notes()?;
        for pod in &whole {
            ensure!(worked_once(&notes, pod), "{} did not do its work once", pod.name);
        }
        notes.retain(|pod, _| !was_forwarded_by_a_stop(&log, pod));
        let spans: Vec<_> = notes.values().flatten().collect();
        let working = |at: u64| spans.iter().filter(|(began, ended)| (*began..*ended).contains(&at)).count();
        let most = spans.iter().map(|(began, _)| working(*began)).max().unwrap_or(0);
        let failed = lost.iter().filter(|pod| pod.now().phase == "Failed").count();
        print!("{} pods, {most} at most at work at once, ", self.pods);
        print!("{} restarted, {failed} Jobs failed; ", lost.len() - failed);
        ensure!(most <= SLOTS, "{most} pods were at work at once, on {SLOTS} slots");
        Ok(lost)
    }

    pub fn finish_whole(&self, lab: &Lab) -> Result<()> {
        let lost: Vec<_> = self.finish(lab)?.into_iter().map(|pod| pod.name).collect();
        ensure!(lost.is_empty(), "these pods restarted or failed: {lost:?}");
        Ok(())
    }
}

/// A stop forwards a Job's held create, since a refusal could fail the Job. That pod works without a slot.
fn was_forwarded_by_a_stop(log: &str, pod: &str) -> bool {
    let released = format!(r#"released pod="default/{pod}" call="CreateContainer""#);
    let stops = log.split("INFO stopping").skip(1).filter_map(|rest| rest.split("serving CRI").next());
    let is_forwarded = |line: &str| line.contains(&released) && line.contains(r#"reason="deadline""#);
    pod.starts_with("storm-job") && stops.flat_map(str::lines).any(is_forwarded)
}

#[test]
fn only_a_job_that_a_stop_forwards_works_without_a_slot() {
    let release = |pod: &str, reason: &str| {
        format!("INFO released pod=\"default/{pod}\" call=\"CreateContainer\" held_seconds=0.0 reason=\"{reason}\"\n")
    };
    let log = [
        release("storm-job-before", "deadline"),
        "INFO stopping\n".to_owned(),
        release("storm-job-during", "deadline"),
        release("storm-job-in-turn", "turn"),
        release("storm-web-during", "deadline"),
        "INFO serving CRI\n".to_owned(),
        release("storm-job-after", "deadline"),
    ]
    .concat();
    assert!(was_forwarded_by_a_stop(&log, "storm-job-during"));
    for pod in ["storm-job-before", "storm-job-in-turn", "storm-web-during", "storm-job-after"] {
        assert!(!was_forwarded_by_a_stop(&log, pod), "{pod}");
    }
}

pub fn has_ended(pod: &History) -> bool {
    matches!(pod.now().phase.as_str(), "Succeeded" | "Failed")
}
