//! The numbers by which "auto" judges a start, each with its reason. This is not configuration: it is a struct so that
//! the simulator can switch a rule off and price it (`cargo bench --bench rules`). Times are in seconds, and work is in
//! core-seconds.

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Tuning {
    // How much work a start may have
    /// An unknown start may take this share of its probe's budget on an idle node. Teams set probes to just fit.
    pub need: f64,
    /// It most likely takes this share. That decides its place in the queue, and nothing about its safety.
    pub usual_need: f64,
    /// Replicas differ, so a known start may take this many times its learned work.
    pub variation: f64,
    /// A weight that no start in this storm has borne out may be too low by this factor. The image may be new, or the
    /// start may have a log to replay.
    pub doubt: f64,
    /// A start whose probes make next to no allowance for it has at most this much work, plus what it can do in
    /// `allowance` times their initial delay.
    pub light_work: f64,
    pub allowance: f64,
    /// It most likely wants this many cores, since its burst is over within a second.
    pub light_want: f64,
    /// At most one such start, and this many more for each core, are let in before they have proved light.
    pub trusted: f64,
    /// The least budget of a start whose probes cannot be seen: that of a default probe.
    pub blind_budget: f64,
    /// The cores that an unknown container is taken to want. That comes down to the most that any start in the storm
    /// has wanted, but not below `least_want`, which is a JVM's main thread and a compiler.
    pub guess: f64,
    pub least_want: f64,
    /// The time that making a sandbox takes. An init container or a sidecar takes twice as long, because the kubelet
    /// must notice it first.
    pub set_up: f64,

    // Whether a start is safe
    /// How much further a start may be slowed when other work already slows it. At 1, a start that runs at half speed
    /// may take half as long again.
    pub crowded: f64,
    /// This share of the cores is not counted on. When the node is only just full, the kernel takes the whole shortfall
    /// from the pod with the smallest request, so a small error about the cores is a large one about that pod.
    pub headroom: f64,
    /// A pod does not wait for a start that will take this many times the pod's own budget, even if starting beside it
    /// is a risk to its probe.
    pub endless: f64,
    /// A start that has yet to work may sleep for this share of its budget, and for `longest_sleep` at most, before it
    /// is taken to be waiting for a queued pod.
    pub sleep: f64,
    pub longest_sleep: f64,
    /// The cores that a sleeper is expected to use halve in this time, once it should have woken.
    pub fade: f64,

    // Whether a start gets pods up sooner
    /// A known pod goes until starts want this many times the free cores. A JVM's compiler threads take idle cores and
    /// do not hasten its start in proportion, so on a real node a few more starts get more done. The simulator does not
    /// show that gain.
    pub margin: f64,
    /// A start that has this many times as long to go as a pod needs is not worth that pod's wait.
    pub outlasts: f64,
    /// The last few pods go together if all starts would then want at most this many times the free cores, or this many
    /// times what they want now.
    pub last_wave: f64,
    /// Beside other work, pods go until they get this share of the CPU that they would get unpaced.
    pub share: f64,
    /// The share of the cores that starts keep on a busy node: it may be busy because replicas are missing.
    pub floor: f64,
    /// A create that can be held no longer goes, if that is safe and the starts want less than this many times the cores.
    pub stretch: f64,
    /// Starts that may wait for a stalled disk together. It does not grow with the cores, since the disk does not.
    pub disk_depth: usize,

    // Pods that may be light, or awaited
    /// When no pod has been let in for this long, one more may be tried.
    pub patience: f64,
    /// That wait is multiplied by this factor each time that the starting pods fill the node once more.
    pub reluctance: f64,
    /// It does not grow when there are this few pods left to try: in the whole queue, or among workloads' first pods.
    pub few: usize,
    /// A StatefulSet's pod that sleeps or spins may be waiting for this many members to start.
    pub quorum: usize,
    /// When it has slept this many times as long as a start may, the members go even if that is not safe for others.
    pub last_call: f64,

    // The order, and the plan
    /// So many pods of each workload go before any workload's later ones.
    pub first_pods: usize,
    /// How far short starts go first: 1, or 0 for plain rounds.
    pub short_first: f64,
    /// For each second that a pod has waited, its start counts as this much shorter. So a stream of short starts cannot
    /// keep a long one waiting.
    pub aging: f64,
    /// A pod passes the one that is ahead of it only if that one's turn is at most `tolerance` later for it.
    pub keeps_turns: bool,
    pub tolerance: f64,
    /// A start keeps its room for this long after its work, until the kubelet has noticed that it is up.
    pub overhead: f64,
    /// The longest that a task waits. Controllers allow for 30 s, and its calls take some of that.
    pub task_wait: f64,

    // Measuring a start
    /// A container is taken to want what was expected of it until it has been measured for this long: a few samples.
    pub ramp: f64,
    /// A pod that wants fewer cores is quiet. Exec probes and idle runtimes stay well under it.
    pub quiet: f64,
    /// A pod that has been busy also counts as quiet when its want falls to this share, since it may be serving
    /// requests.
    pub serving: f64,
    /// A container that has done less work than this is light, or has not begun its start.
    pub begun: f64,
    /// After this much quiet, a container that has begun has finished.
    pub settled: f64,
    /// A pod that is still busy this long after it is up is other work.
    pub warm_up: f64,
    /// A new measurement moves a weight this share of the way up, or half as far down. Guessing too low gets pods
    /// killed.
    pub learning: f64,
    /// A container that wants this share of its limit is held back by it.
    pub at_limit: f64,
}

impl Default for Tuning {
    fn default() -> Self {
        Self {
            need: 0.8,
            usual_need: 0.55,
            variation: 1.5,
            doubt: 10.0,
            light_work: 3.0,
            allowance: 2.0,
            light_want: 0.5,
            trusted: 0.25,
            blind_budget: 30.0,
            guess: 3.0,
            least_want: 2.0,
            set_up: 0.9,
            crowded: 1.0,
            headroom: 0.01,
            endless: 10.0,
            sleep: 0.33,
            longest_sleep: 40.0,
            fade: 2.0,
            margin: 1.5,
            outlasts: 4.0,
            last_wave: 1.5,
            share: 0.9,
            floor: 0.25,
            stretch: 2.0,
            disk_depth: 4,
            patience: 3.0,
            reluctance: 4.0,
            few: 5,
            quorum: 7,
            last_call: 2.0,
            first_pods: 1,
            short_first: 1.0,
            aging: 0.1,
            keeps_turns: true,
            tolerance: 1.0,
            overhead: 0.5,
            task_wait: 27.0,
            ramp: 0.6,
            quiet: 0.15,
            serving: 0.2,
            begun: 0.5,
            settled: 0.8,
            warm_up: 30.0,
            learning: 0.5,
            at_limit: 0.8,
        }
    }
}
