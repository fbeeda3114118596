//! A pod's probes, whose results a kubelet forgets when it restarts.

use k8s_openapi::api::core::v1::{Container, ContainerStatus, Pod, Probe};

#[derive(Clone, Copy, Default)]
pub struct Probes {
    /// The most seconds that its readiness and startup probes take to pass again, or 0 if it has none.
    pub recovery_seconds: u32,
    /// When its latest container started, in Unix seconds.
    pub last_start: i64,
    /// A container is running, and has yet to pass its startup probe.
    pub in_startup_probe: bool,
    /// A container that has a startup probe has never run.
    pub startup_probe_ahead: bool,
    pub sidecar_has_startup_probe: bool,
}

impl Probes {
    pub fn of(pod: &Pod) -> Option<Self> {
        let spec = pod.spec.as_ref()?;
        let inits = || spec.init_containers.iter().flatten();
        let statuses = pod.status.iter().flat_map(|it| [&it.container_statuses, &it.init_container_statuses]);
        let statuses: Vec<&ContainerStatus> = statuses.flatten().flatten().collect();
        let started_at = |it: &ContainerStatus| Some(it.state.as_ref()?.running.as_ref()?.started_at.clone());
        let with_startup_probe = || {
            let containers = spec.containers.iter().chain(inits()).filter(|it| it.startup_probe.is_some());
            containers.map(|container| statuses.iter().find(|it| it.name == container.name))
        };
        Some(Self {
            recovery_seconds: spec.containers.iter().chain(inits()).map(recovery_seconds).max().unwrap_or(0),
            last_start: statuses.iter().filter_map(|it| Some(started_at(it)??.0.as_second())).max().unwrap_or(0),
            in_startup_probe: with_startup_probe()
                .flatten()
                .any(|it| started_at(it).is_some() && it.started != Some(true)),
            startup_probe_ahead: with_startup_probe().any(|status| status.is_none_or(|it| it.container_id.is_none())),
            sidecar_has_startup_probe: inits().any(|it| it.startup_probe.is_some()),
        })
    }
}

/// A kubelet that has just started makes each probe for the first time at a random moment of the probe's period.
fn recovery_seconds(container: &Container) -> u32 {
    let seconds = |probe: &Probe| {
        let [period, successes] = [probe.period_seconds.unwrap_or(10), probe.success_threshold.unwrap_or(1)];
        period.saturating_mul(successes).max(1).unsigned_abs()
    };
    container.startup_probe.iter().chain(&container.readiness_probe).map(seconds).fold(0, u32::saturating_add)
}
