//! What a running pod says of its own start. `kubectl cripace scan` prints this, and the controller shares it.

use std::{collections::HashMap, time::Duration};

use cripace_core::{
    config::Weight,
    pacer::Name,
    reading::Reading,
    sim::{Container, Probe},
    workload,
};
use k8s_openapi::api::core::v1::{self as core, ContainerStatus, Pod, PodSpec};
use kube::ResourceExt;

use crate::cluster::Resources;

/// How a process ends that the kubelet has stopped: by itself, by SIGTERM, or by SIGKILL.
const STOPPED: [i32; 3] = [0, 143, 137];
/// The seconds by which a kill may be earlier or later than its probe's settings say.
const SLACK: f64 = 3.0;

pub struct PodStart {
    /// As `namespace/name`, which is how the nodes name it too.
    pub workload: Name,
    /// In the order in which they start.
    pub containers: Vec<ContainerStart>,
}

pub struct ContainerStart {
    pub name: Name,
    pub image: Name,
    /// Its probes and its CPU. It has no work, since that is not known.
    pub model: Container,
    pub reading: Option<Reading>,
    /// When its last run was ended at an age at which its probe kills a start, in Unix seconds.
    pub killed: Option<i64>,
}

impl PodStart {
    /// `None` for a pod that runs to completion, since that is never up.
    pub fn of(pod: &Pod) -> Option<Self> {
        let spec = pod.spec.as_ref().filter(|it| it.restart_policy.as_deref().is_none_or(|it| it == "Always"))?;
        let statuses = pod.status.iter().flat_map(|it| [&it.init_container_statuses, &it.container_statuses]);
        let statuses: HashMap<&str, &ContainerStatus> =
            statuses.flatten().flatten().map(|it| (&*it.name, it)).collect();
        let mut conditions = pod.status.iter().flat_map(|it| it.conditions.iter().flatten());
        // `Ready` is also moved by a readiness gate, and by a node that is not Ready.
        let ready = conditions.find(|it| it.type_ == "ContainersReady" && it.status == "True");
        let ready = ready.and_then(|it| Some(it.last_transition_time.as_ref()?.0.as_second()));

        let inits = spec.init_containers.iter().flatten().map(|it| (it, true));
        let all: Vec<_> = inits.chain(spec.containers.iter().map(|it| (it, false))).collect();
        let run_of = |container: &core::Container| run(statuses.get(&*container.name)?);
        let start = |(place, (container, is_early)): (usize, &(&core::Container, bool))| {
            let (model, own) = (model(container, *is_early, spec), run_of(container));
            let up = match model {
                Container { init: true, .. } => own.and_then(|(_, ended)| ended),
                Container { sidecar: true, .. } => all.get(place + 1).and_then(|(next, _)| Some(run_of(next)?.0)),
                _ => ready,
            };
            let reading = own.zip(up).and_then(|((began, _), up)| Reading::new(&model, (up - began) as f64));
            ContainerStart {
                name: container.name.as_str().into(),
                image: container.image.as_deref().unwrap_or_default().into(),
                reading: reading.filter(|it| model.shows_its_start() || waits_for_its_port(&model, *it)),
                killed: statuses.get(&*container.name).and_then(|status| killed(status, &model, spec)),
                model,
            }
        };
        Some(Self { workload: workload_of(pod).into(), containers: all.iter().enumerate().map(start).collect() })
    }

    pub fn weights(&self) -> impl Iterator<Item = Weight> {
        self.containers.iter().filter_map(|it| it.reading?.weight(&self.workload, &it.name, &it.model))
    }
}

fn workload_of(pod: &Pod) -> String {
    let (namespace, labels) = (pod.namespace().unwrap_or_default(), pod.labels());
    match pod.owner_references().iter().find(|it| it.controller == Some(true)) {
        Some(owner) => {
            let hash = workload::template_hash(&|key| labels.get(key).map(String::as_str));
            format!("{namespace}/{}", workload::of_owner(&owner.kind, &owner.name, hash))
        }
        None => format!("{namespace}/{}", workload::of_pod(&pod.name_any(), &labels.clone().into_iter().collect())),
    }
}

fn model(container: &core::Container, is_early: bool, pod: &PodSpec) -> Container {
    let cores = |resources: Option<&core::ResourceRequirements>, is_limit: bool| {
        let amounts = resources.and_then(|it| if is_limit { it.limits.as_ref() } else { it.requests.as_ref() });
        Some(f64::from(Resources::of(amounts).cores)).filter(|cores| *cores > 0.0)
    };
    let sidecar = is_early && container.restart_policy.as_deref() == Some("Always");
    Container {
        init: is_early && !sidecar,
        sidecar,
        cpu_request: cores(container.resources.as_ref(), false).unwrap_or(0.0),
        cpu_limit: cores(container.resources.as_ref(), true).or(cores(pod.resources.as_ref(), true)),
        startup: container.startup_probe.as_ref().map(probe),
        readiness: container.readiness_probe.as_ref().map(probe),
        liveness: container.liveness_probe.as_ref().map(probe),
        ..Container::default()
    }
}

fn probe(probe: &core::Probe) -> Probe {
    let number = |given: Option<i32>, default: u32| given.filter(|it| *it > 0).map_or(default, i32::unsigned_abs);
    Probe {
        initial_delay: Duration::from_secs(number(probe.initial_delay_seconds, 0).into()),
        period: Duration::from_secs(number(probe.period_seconds, 10).into()),
        failures: number(probe.failure_threshold, 3) as usize,
        tcp: probe.tcp_socket.is_some(),
    }
}

/// When its present run began and, if that has succeeded, when it ended. Both are in Unix seconds.
fn run(status: &ContainerStatus) -> Option<(i64, Option<i64>)> {
    let state = status.state.as_ref()?;
    let Some(end) = state.terminated.as_ref().filter(|it| it.exit_code == 0) else {
        return Some((state.running.as_ref()?.started_at.as_ref()?.0.as_second(), None));
    };
    Some((end.started_at.as_ref()?.0.as_second(), Some(end.finished_at.as_ref()?.0.as_second())))
}

/// Whether its port was slow to open, and that is all which any probe waits for. Its work may go on for longer.
fn waits_for_its_port(model: &Container, reading: Reading) -> bool {
    reading.least > 0.0 && model.startup.or(model.readiness).is_some() && model.killer().is_some_and(|it| it.tcp)
}

fn killed(status: &ContainerStatus, model: &Container, pod: &PodSpec) -> Option<i64> {
    let end = [&status.state, &status.last_state].into_iter().find_map(|state| state.as_ref()?.terminated.as_ref())?;
    let (began, ended, probe) = (end.started_at.as_ref()?, end.finished_at.as_ref()?.0.as_second(), model.killer()?);
    let (earliest, grace) = (probe.budget().as_secs_f64(), pod.termination_grace_period_seconds.unwrap_or(30) as f64);
    let is_due = (earliest - SLACK..=earliest + probe.period.as_secs_f64() + grace + SLACK)
        .contains(&((ended - began.0.as_second()) as f64));
    (is_due && STOPPED.contains(&end.exit_code) && end.reason.as_deref() != Some("OOMKilled")).then_some(ended)
}
