//! One run of a scenario under a policy.

use std::{
    collections::HashMap,
    net::IpAddr,
    sync::mpsc::{self, RecvTimeoutError},
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use cripace_core::storm::{Phase, Storm};

use crate::{
    bystander,
    driver::{
        History, Lab,
        case::Case,
        cases, http, node,
        outcome::{Cutoff, Damage, Outcome},
        secs, storm_of, within,
        workload::{PORT, TOMCAT_PAGE, Workload},
    },
    jvm::{Clients, Serving},
    policy::Policy,
    scenario::{Plan, Script},
};

const BURNER: &str = "burner";

/// The outcome, the bystander's p99 latency if there is a bystander, and how the pods served if they were asked to.
type Measured = (Outcome, Option<Duration>, Option<Serving>);

pub fn run(lab: &mut Lab, script: &Script, policy: Policy, cutoff: Cutoff) -> Result<Measured> {
    match script {
        Script::Storm(plan) => run_storm(lab, plan, policy, cutoff),
        Script::Case(case) => Ok((run_case(lab, case, policy, cutoff)?, None, None)),
    }
}

fn run_case(lab: &mut Lab, case: &Case, policy: Policy, cutoff: Cutoff) -> Result<Outcome> {
    match policy.setup(node::cores()?) {
        Some(setup) if policy == Policy::Learned => {
            lab.pace(&setup)?;
            case.run(lab, cutoff)?;
            lab.clear()?;
            lab.restart(&setup)?;
        }
        Some(setup) => lab.pace(&setup)?,
        None => lab.bypass()?,
    }
    node::wait_until_quiet()?;
    case.run(lab, cutoff)
}

fn run_storm(lab: &mut Lab, plan: &Plan, policy: Policy, cutoff: Cutoff) -> Result<Measured> {
    let setup = policy.setup(node::cores()?);
    match setup {
        Some(_) if plan.observed => cases::observe_killed_tomcats(lab, &Workload::tomcat("tomcat"), plan.pods())?,
        // This one only gets the other pods running: the one that is measured finds them there.
        Some(_) => lab.pace(&Default::default())?,
        None => lab.bypass()?,
    }
    if policy == Policy::Learned {
        if plan.observed {
            lab.restart(&Default::default())?;
        }
        storm(lab, plan, cutoff)?;
        lab.clear()?;
    }
    let page = plan.bystander.start(lab)?;
    node::wait_until_quiet()?;
    if plan.burner {
        let burn = "for _ in $(seq $(nproc)); do while :; do :; done & done";
        lab.create(&[Workload::serving_after(BURNER, burn).pod()])?;
        lab.wait_until_ready(BURNER, 1, secs(60))?;
    }
    match &setup {
        Some(setup) if policy == Policy::Learned || plan.observed => lab.restart(setup)?,
        Some(setup) => lab.pace(setup)?,
        None => {}
    }
    // A daemon that had been running would know the node's load by now.
    thread::sleep(secs(3));
    let clients = plan.served.map(|path| Clients::start(path, plan.pods()));
    let (outcome, p99) = page.p99_during(|| storm(lab, plan, cutoff))?;
    Ok((outcome, Some(p99), clients.map(Clients::finish).transpose()?))
}

/// Starts one pod of each kind on a quiet node with no proxy, each when the one before is Ready.
pub fn alone(lab: &mut Lab, plan: &Plan) -> Result<Outcome> {
    lab.bypass()?;
    let (mut pages, mut solo) = (Pages::default(), None);
    let cutoff = Cutoff { time: secs(600), kills: Some(1) };
    for (before, workload) in plan.kinds().into_iter().enumerate() {
        node::wait_until_quiet()?;
        lab.create(&[workload.pod()])?;
        let solo = solo.insert(follow(lab, before + 1, plan.by_page.then_some(&mut pages), cutoff)?);
        ensure!(solo.storm.summary().up > before, "{} did not start even alone", workload.name);
    }
    solo.context("the scenario has no pods")
}

fn storm(lab: &Lab, plan: &Plan, cutoff: Cutoff) -> Result<Outcome> {
    lab.create(&plan.storm.iter().map(|(workload, replicas)| workload.deployment(*replicas)).collect::<Vec<_>>())?;
    if let Some(last) = &plan.last {
        // The kubelet takes about a second to ask for a storm's sandboxes.
        thread::sleep(secs(3));
        lab.create(&[last.deployment(1)])?;
    }
    follow(lab, plan.pods(), plan.by_page.then_some(&mut Pages::default()), cutoff)
}

fn follow(lab: &Lab, count: usize, mut pages: Option<&mut Pages>, cutoff: Cutoff) -> Result<Outcome> {
    let (mut pods, mut storm) = (Vec::new(), Storm::default());
    within(cutoff.time, || {
        pods = lab.pods("");
        pods.retain(|pod| pod.name != bystander::NAME && pod.name != BURNER);
        storm = storm_of("", &pods);
        if let Some(pages) = &mut pages {
            for (track, pod) in storm.pods.iter_mut().zip(&pods) {
                track.changes.retain(|change| change.phase != Phase::Ready);
                if let Some(at) = pages.answered(pod) {
                    track.enter(track.changes[0].at + (at - pod.arrived()).as_secs_f32(), Phase::Ready, None);
                }
            }
        }
        Ok(storm.summary().up >= count || cutoff.has_enough_kills(&pods))
    })?;
    ensure!(storm.pods.len() == count, "the storm had {} pods, not {count}", storm.pods.len());
    Ok(Outcome { storm, damage: Damage::to(&pods)? })
}

/// When each pod's page first answered after its latest start.
#[derive(Default)]
struct Pages(HashMap<(String, usize), Asker>);

impl Pages {
    fn answered(&mut self, pod: &History) -> Option<Instant> {
        let ip = pod.now().ip.filter(|_| !pod.starts.is_empty())?;
        self.0.remove(&(pod.name.clone(), pod.starts.len() - 1));
        let asker = self.0.entry((pod.name.clone(), pod.starts.len())).or_insert_with(|| Asker::start(ip));
        if let Some(thread) = asker.thread.take_if(|thread| thread.is_finished()) {
            asker.answered = thread.join().ok()?;
        }
        asker.answered
    }
}

/// Asks for a Tomcat's page until it answers, or until this is dropped.
struct Asker {
    thread: Option<JoinHandle<Option<Instant>>>,
    answered: Option<Instant>,
    _stop: mpsc::Sender<()>,
}

impl Asker {
    fn start(ip: IpAddr) -> Self {
        let (stop, stopped) = mpsc::channel();
        let thread = thread::spawn(move || {
            while http::get((ip, PORT).into(), TOMCAT_PAGE).is_err() {
                if stopped.recv_timeout(Duration::from_millis(200)) != Err(RecvTimeoutError::Timeout) {
                    return None;
                }
            }
            Some(Instant::now())
        });
        Self { thread: Some(thread), answered: None, _stop: stop }
    }
}
