//! Every tuned number, with its reason. This is not configuration: it is a struct so that the simulator can switch a
//! rule off and price it (`cargo bench --bench rules`). Times are in seconds, and work is in core-seconds.

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Tuning {
    // Fill
    /// Starting pods may want this many times the free cores, so that no core idles between two of them.
    pub margin: f64,
    /// The same, if that takes in the whole queue. A small last wave would leave most cores idle while it ran. A
    /// create that can be held no longer may fill the node as far.
    pub last_wave: f64,
    /// Beside other work, pods go until they get this share of the CPU that they would get unpaced.
    pub share: f64,
    /// The share of the cores, and of the rate, that starts keep on a busy node: it may be busy because replicas are
    /// missing.
    pub floor: f64,
    /// Starts that may wait for a stalled disk together. It does not grow with the cores, since the disk does not.
    pub disk_depth: usize,

    // Reserve
    /// The cores that an unknown container is taken to want: a JVM's main thread and a compiler.
    pub guess: f64,
    /// That guess halves with each unknown container that proves light, down to this.
    pub least_guess: f64,
    /// How long a container may take to get going. Its reservation fades over this time.
    pub fade: f64,
    /// How much of a learned pause before a container's work is believed.
    pub pause: f64,

    // Protect
    /// Unknown work is taken to need this share of its probe's budget, at solo speed.
    pub unknown_need: f64,
    /// Where other work leaves it less, this share of what it can get. More would allow only one start at a time.
    pub crowded_need: f64,
    /// Replicas differ, so a start may take this many times its learned work.
    pub variation: f64,
    /// Without the watch no probe can be seen, and an unknown container is given this budget: a default probe's.
    pub blind_budget: f64,
    /// With this many cores idle, one more pod harms no probe.
    pub idle: f64,
    /// Nor does one that is over within this share of the time that the probe has left.
    pub brief: f64,
    /// A workload's first pod stops waiting for the sake of its own probe after this many times that probe's budget.
    pub gamble: f64,

    // Progress
    /// When no pod has been let in for this long, one more is tried.
    pub patience: f64,
    /// That wait grows by this factor for each time that the starting pods fill the node over again.
    pub reluctance: f64,
    /// It does not grow when there are this few pods left to try: in the whole queue, or among workloads' first pods.
    pub few: usize,
    /// A StatefulSet's pod that is late may be waiting for this many members to start.
    pub quorum: usize,

    // Cheapest first
    /// A start that has this many times as long to go as a pod needs is not worth that pod's wait.
    pub outlasts: f64,
    /// How far less work goes first: 1, or 0 for plain rounds.
    pub cheap_first: f64,
    /// One turn in this many goes to the pod that has waited longest, once it has waited `starving`.
    pub oldest_every: u64,
    pub starving: f64,
    /// The longest that a task waits. Controllers allow for 30 s, and its calls take some of that.
    pub task_wait: f64,

    // Measuring a start
    /// A pod that wants fewer cores is quiet. Exec probes and idle runtimes stay well under it.
    pub quiet: f64,
    /// One that has been busy is also quiet at this share of its usual want: it may be serving.
    pub serving: f64,
    /// Less work than this is no start-up work: the container is light, or has not begun.
    pub begun: f64,
    /// After this much quiet, a container that has begun has finished.
    pub settled: f64,
    /// A pod that is still busy this long after it is up is other work.
    pub warm_up: f64,
    /// A new lesson moves a profile this share of the way up, and half as far down: guessing low gets pods killed.
    pub learning: f64,

    // Loans
    /// A container that wants this share of its limit is held back by it.
    pub at_limit: f64,
    /// A loan is not changed by fewer cores than this, since each change is a write to the kernel.
    pub loan_step: f64,

    // The rate
    /// Signals are averaged over this time: several samples, and a tenth of the kernel's shortest average.
    pub smoothing: f64,
    /// Stall shares that count as pressure. Starting pods causes some CPU and disk waits by itself, whereas any lasting
    /// memory stall means reclaim.
    pub cpu_stall: f64,
    pub disk_stall: f64,
    pub memory_stall: f64,
    /// CPU stalls are believed from this share of busy cores up. Below it they come from CPU limits.
    pub saturated: f64,
    /// They count only if other work has this share of the cores. A storm may fill an empty node.
    pub shared: f64,
    /// The work of the runtime and the kubelet on one paced call.
    pub call_cost: f64,
    /// The rate halves in this time at twice a threshold, and climbs from nothing to its ceiling in `recovery`.
    pub halving: f64,
    pub recovery: f64,
    /// It stays put between this share of a threshold and the threshold, so that it does not hunt.
    pub calm: f64,
    /// It never falls below this share of its ceiling.
    pub least_rate: f64,
}

impl Default for Tuning {
    fn default() -> Self {
        Self {
            margin: 1.25,
            last_wave: 2.0,
            share: 0.9,
            floor: 0.25,
            disk_depth: 4,
            guess: 2.0,
            least_guess: 0.5,
            fade: 2.0,
            pause: 1.0,
            unknown_need: 0.5,
            crowded_need: 0.7,
            variation: 1.5,
            blind_budget: 30.0,
            idle: 0.5,
            brief: 0.15,
            gamble: 1.0,
            patience: 3.0,
            reluctance: 4.0,
            few: 5,
            quorum: 7,
            outlasts: 4.0,
            cheap_first: 1.0,
            oldest_every: 8,
            starving: 120.0,
            task_wait: 20.0,
            quiet: 0.15,
            serving: 0.2,
            begun: 0.5,
            settled: 0.8,
            warm_up: 30.0,
            learning: 0.5,
            at_limit: 0.8,
            loan_step: 0.05,
            smoothing: 1.0,
            cpu_stall: 0.4,
            disk_stall: 0.35,
            memory_stall: 0.1,
            saturated: 0.85,
            shared: 0.3,
            call_cost: 0.15,
            halving: 0.5,
            recovery: 10.0,
            calm: 0.7,
            least_rate: 1.0 / 16.0,
        }
    }
}
