//! What the pacer is told, and what it answers.

use std::{sync::Arc, time::Duration};

use super::{Annotations, Limit, Loan, Outcome, Refusal, Release, Repayment, Settings, Signal, Transition};

/// Time since an origin that the caller picks. It never runs backwards.
pub type Time = Duration;
/// A UID, an ID or a name: cheap to clone.
pub type Name = Arc<str>;
pub type CallId = u64;

/// The kubelet's calls for one pod come closer together than this. It retries a failed sync after ten seconds.
pub(super) const SAME_SYNC: Duration = Duration::from_secs(5);

#[derive(Clone, Debug)]
pub enum Event {
    /// A paced call arrived. It gets exactly one `Release` or `Refuse`, unless it is `Closed` first.
    Called(Call),
    /// A call is over: its caller left while it was held, or the runtime answered it.
    Closed {
        call: CallId,
        succeeded: bool,
    },
    PullBegan {
        uid: Name,
    },
    PullEnded {
        uid: Name,
    },
    /// The answer to `Effect::FindImage`, if the runtime does not have that image.
    ImageMissing(Name),
    SandboxMade {
        uid: Name,
        sandbox: Name,
    },
    SandboxStopped {
        sandbox: Name,
    },
    /// The kubelet is stopping a container. That ends its loan, and tells a probe's kill from a crash.
    ContainerStopped {
        id: Name,
    },
    /// A container's loan could not be made, or cannot go on.
    LoanVoid {
        id: Name,
        reason: Repayment,
    },
    /// A JVM that has picked its collector has come or gone, in a container whose loan seeks one.
    Jvm {
        id: Name,
        runs: bool,
    },
    /// The API server's view of a pod changed.
    Watched(Arc<PodFacts>),
    /// The API server no longer has the pod.
    Removed {
        uid: Name,
    },
    WatchUp(bool),
    RuntimeUp(bool),
    /// The runtime is being asked what it runs. Its answer may miss whatever happens from now on.
    Counting,
    Counted(Vec<RuntimePod>),
    Sampled(Sample),
    Configured(Settings),
    /// By a command on the node.
    Paused(bool),
    /// By the annotation on its Node.
    NodePaused(bool),
    /// The kubelet may be trying to kill pods, which it cannot do while a call of theirs is held.
    Evicting(bool),
    /// The daemon is about to exit: no more pods are admitted.
    Draining,
    /// Only time has passed.
    Tick,
}

#[derive(Clone, Debug)]
pub struct Call {
    pub id: CallId,
    pub pod: Arc<PodSpec>,
    pub step: Step,
    /// How long the caller will wait for an answer.
    pub timeout: Option<Duration>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    Sandbox,
    Create(ContainerSpec),
    Start { container: ContainerSpec, id: Name },
}

impl Step {
    pub fn kind(&self) -> Kind {
        match self {
            Self::Sandbox => Kind::Sandbox,
            Self::Create(_) => Kind::Create,
            Self::Start { .. } => Kind::Start,
        }
    }

    pub fn container(&self) -> Option<&ContainerSpec> {
        match self {
            Self::Sandbox => None,
            Self::Create(container) | Self::Start { container, .. } => Some(container),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Sandbox,
    Create,
    Start,
}

impl Kind {
    pub fn method(self) -> &'static str {
        match self {
            Self::Sandbox => "RunPodSandbox",
            Self::Create => "CreateContainer",
            Self::Start => "StartContainer",
        }
    }
}

/// A pod, as far as a CRI request reveals it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PodSpec {
    pub uid: Name,
    pub namespace: Name,
    pub name: Name,
    /// `namespace/name` of the Deployment, CronJob or other owner, the same across its revisions.
    pub workload: Name,
    /// A static pod or a DaemonSet's.
    pub infrastructure: bool,
    /// It has a Job's label.
    pub job: bool,
    /// It has a StatefulSet's label.
    pub stateful: bool,
    /// In cores.
    pub cpu_request: f64,
    /// The kubelet's `cgroup_parent`, or empty.
    pub cgroup: Name,
    pub annotations: Annotations,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ContainerSpec {
    pub name: Name,
    pub image: Name,
    pub sandbox: Name,
    /// In cores.
    pub cpu_limit: Option<f64>,
    /// It runs on no more CPUs than its limit, as one with cores of its own does.
    pub pinned: bool,
}

/// A pod as the runtime lists it. It has a ready sandbox.
#[derive(Clone, Debug)]
pub struct RuntimePod {
    pub pod: Arc<PodSpec>,
    pub sandbox: Name,
    pub containers: Vec<RuntimeContainer>,
}

/// A container that the runtime has created, and that has not ended.
#[derive(Clone, Debug)]
pub struct RuntimeContainer {
    pub spec: ContainerSpec,
    pub id: Name,
    pub started: bool,
    pub age: Duration,
}

/// A pod, as the API server shows it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PodFacts {
    pub uid: Name,
    /// `namespace/name`
    pub name: Option<Name>,
    /// For a static pod's mirror, the UID by which the node knows that pod.
    pub mirror_of: Option<Name>,
    pub workload: Option<Name>,
    pub owner: Option<Arc<PodOwner>>,
    /// For a pod whose name says nothing of what it runs: a key that pods with the same images and containers share.
    pub template: Option<Name>,
    pub priority: i32,
    /// Its `restartPolicy` is Never or OnFailure.
    pub is_task: bool,
    /// A DaemonSet's pod, or one in a system-critical priority class.
    pub critical: bool,
    pub has_runtime_class: bool,
    pub deleted: bool,
    /// In phase Succeeded or Failed.
    pub ended: bool,
    pub active_deadline: Option<Duration>,
    pub annotations: Annotations,
    pub containers: Vec<ContainerFacts>,
}

/// The object that a pod's owners look after: its Deployment, or else its controller.
#[derive(Clone, Debug, PartialEq)]
pub struct PodOwner {
    pub api_version: String,
    pub kind: String,
    pub name: String,
    /// A Deployment's is not known.
    pub uid: Option<String>,
}

impl PodFacts {
    pub fn is_ready(&self) -> bool {
        let mut lasting =
            self.containers.iter().filter(|container| matches!(container.role, Role::Main | Role::Sidecar)).peekable();
        lasting.peek().is_some() && lasting.all(|container| container.state == State::Ready)
    }

    /// Whether it is Ready, and counts on the container with this `id` for that.
    pub(super) fn is_ready_with(&self, id: &Name) -> bool {
        self.containers.iter().any(|it| it.state == State::Ready && it.id.as_ref() == Some(id)) && self.is_ready()
    }

    pub(super) fn images(&self) -> impl Iterator<Item = &Name> {
        self.containers.iter().map(|container| &container.image).filter(|image| !image.is_empty())
    }

    pub fn container(&self, name: &str) -> Option<&ContainerFacts> {
        self.containers.iter().find(|container| &*container.name == name)
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ContainerFacts {
    pub name: Name,
    pub role: Role,
    /// The instance that `state` is about.
    pub id: Option<Name>,
    pub state: State,
    /// It has a readiness or a startup probe, so Ready means something.
    pub probed: bool,
    /// How soon after its start a probe can kill it.
    pub budget: Option<Duration>,
    pub has_startup_probe: bool,
    /// Its startup probe has passed.
    pub started: bool,
    /// It takes over from the startup probe, if there is one.
    pub liveness: Option<Liveness>,
    /// From its start until a probe may first find it ready.
    pub ready_delay: Duration,
    /// Ready says only that its port is open, so its liveness probe may still be waiting for work to be done.
    pub ready_early: bool,
    /// As the pod's spec names it.
    pub image: Name,
    /// In cores.
    pub cpu_limit: Option<f64>,
}

/// The times of a liveness probe.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Liveness {
    /// From the container's start until it may first be probed.
    pub delay: Duration,
    /// From the first failure until the one that kills.
    pub grace: Duration,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Role {
    #[default]
    Main,
    /// A native sidecar, which the main containers wait for.
    Sidecar,
    Init,
    Ephemeral,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum State {
    #[default]
    Absent,
    Running,
    Ready,
    Succeeded,
    Failed,
}

/// What the node and the measured pods did over `span`. A signal that cannot be read is `None`.
#[derive(Clone, Debug, Default)]
pub struct Sample {
    pub span: Duration,
    /// The CPUs that pods may use.
    pub cores: Option<f64>,
    /// How many of them were busy.
    pub busy: Option<f64>,
    /// The share of the time in which some task waited for the resource, from 0 to 1.
    pub cpu_stall: Option<f64>,
    pub disk_stall: Option<f64>,
    pub memory_stall: Option<f64>,
    pub pods: Vec<(Name, Usage)>,
    /// How those pods' CPU use divides among their containers, where that can be read.
    pub containers: Vec<ContainerUsage>,
    /// Every pod that uses CPU, measured or not. Most samples leave them out, and the last list then stands.
    pub neighbours: Option<Vec<Neighbour>>,
}

/// In cores.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Neighbour {
    pub uid: Name,
    pub request: f64,
    pub cpu: f64,
    /// The share of the time in which it waited for a CPU, and its limit. They are read only for the busiest few
    /// of the pods that are not measured.
    pub waiting: f64,
    pub limit: Option<f64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Usage {
    /// In cores.
    pub cpu: f64,
    /// The share of the time in which it waited for a CPU, from 0 to 1.
    pub waiting: f64,
    /// A thread waits for the disk.
    pub on_disk: bool,
    /// It has more memory than ever before. A start that works takes memory, and one that spins for a peer does not.
    pub grew: bool,
    pub deferred: Deferred,
}

/// A pod's compiler threads, while they are deferred. Their waits are no part of its `waiting`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Deferred {
    /// Their part of the pod's `cpu`.
    pub cpu: f64,
    /// How many of them have work to do.
    pub runnable: f64,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ContainerUsage {
    pub pod: Name,
    pub id: Name,
    /// In cores.
    pub cpu: f64,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Effect {
    Release {
        answer: Answer,
        reason: Release,
    },
    Refuse {
        answer: Answer,
        reason: Refusal,
        message: String,
    },
    /// Report this pod's use in each sample from now on.
    Measure(Arc<PodSpec>),
    Unmeasure(Name),
    /// Ask the runtime whether it has this image.
    FindImage(Name),
    /// A loan is opened, at nothing, or its amount has changed.
    Lend(Loan),
    Repay {
        loan: Loan,
        reason: Repayment,
        lasted: Duration,
    },
    /// The optimising compiler of any JVM in this pod is to give way to other threads, until `Undefer`.
    Defer(Arc<PodSpec>),
    Undefer(Name),
    /// Pressure has brought the rate down while pods wait.
    Slowed(Signal),
    Changed {
        uid: Name,
        transition: Transition,
    },
    /// A pod gave up its slot after `took`.
    Settled {
        pod: Arc<PodSpec>,
        outcome: Outcome,
        took: Duration,
    },
}

/// The call that an effect answers.
#[derive(Clone, Debug, PartialEq)]
pub struct Answer {
    pub call: CallId,
    pub kind: Kind,
    pub pod: Arc<PodSpec>,
    pub held: Duration,
    /// What held it last or, if pacing is lifted, what would have held it.
    pub limit: Option<Limit>,
}
