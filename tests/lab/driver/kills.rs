//! Counts kills. `restartCount` rises only when the next container has been created, so a kill whose restart is refused
//! or in back-off shows only in the container's last state. While the restart is held, the kubelet does not update the
//! status at all, and only an event shows the kill. Events alone would not do: the kubelet drops them in a flood.

use k8s_openapi::api::core::v1::{ContainerStatus, Event, Pod};

/// Selects the events that `in_event` can count.
pub const EVENTS: &str = "reason=Killing";

/// How many kills by a probe the event stands for. A deletion's event has the same reason.
pub fn in_event(event: &Event) -> usize {
    let by_probe = event.message.as_ref().is_some_and(|message| message.contains(" probe"));
    if by_probe { event.count.unwrap_or(1) as usize } else { 0 }
}

/// How often the pod's containers have ended and had to start again. The status does not tell a crash from a kill.
pub fn in_status(pod: &Pod) -> usize {
    let (Some(spec), Some(status)) = (&pod.spec, &pod.status) else { return 0 };
    let policy = spec.restart_policy.as_deref().unwrap_or("Always");
    let will_restart = policy != "Never" && pod.metadata.deletion_timestamp.is_none();
    let is_sidecar =
        |name: &str| spec.init_containers.iter().flatten().any(|it| it.name == name && it.restart_policy.is_some());
    let count = |container: &ContainerStatus, lasting: bool| {
        // A server that is told to stop can exit with 0.
        let was_killed = latest_exit(container).is_some_and(|code| code != 0 || lasting && policy == "Always");
        container.restart_count as usize + usize::from(will_restart && was_killed)
    };
    let inits = status.init_container_statuses.iter().flatten().map(|it| count(it, is_sidecar(&it.name)));
    status.container_statuses.iter().flatten().map(|it| count(it, true)).chain(inits).sum()
}

/// The exit code of the container that the status names, if that has ended.
fn latest_exit(container: &ContainerStatus) -> Option<i32> {
    let mut ends = [&container.state, &container.last_state].into_iter().flatten().flat_map(|it| &it.terminated);
    ends.find(|end| end.container_id == container.container_id).map(|end| end.exit_code)
}
