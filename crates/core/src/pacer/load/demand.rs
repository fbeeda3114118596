//! What one start asks of the node, or will.

#[derive(Clone, Copy, Debug, Default)]
pub struct Demand {
    /// The order, the plan's times and whether a start is worthwhile go by this.
    pub likely: Course,
    /// Safety goes by this.
    pub worst: Course,
    /// Its work has been learned or given.
    pub known: bool,
    /// Its work is a guess from what its probe allows.
    pub by_probe: bool,
    /// It seems light, but only because its probe makes no allowance for a start.
    pub seems_light: bool,
    /// Until a probe can kill it.
    pub deadline: Option<f64>,
    /// Since its container started.
    pub age: f64,
    pub activity: Activity,
    /// For how long it may sleep or spin before it is taken to be waiting for another pod.
    pub patience: f64,
    pub on_disk: bool,
}

/// A start sleeps for `pause` seconds, and then has work that takes `left` seconds if it gets the cores that it `want`s.
#[derive(Clone, Copy, Debug, Default)]
pub struct Course {
    pub want: f64,
    pub pause: f64,
    pub left: f64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Activity {
    #[default]
    Working,
    /// It has not done its work yet, and has been quiet for `overdue` seconds longer than was expected.
    Asleep { overdue: f64 },
    /// It burns CPU and takes no new memory, so it may only be polling for another pod.
    Spinning,
    /// It is up, and no probe waits on the work that it still does.
    Warming,
}

impl Course {
    /// In core-seconds.
    pub fn work(&self) -> f64 {
        self.want * self.left
    }
}

impl Demand {
    /// How far its want is believed. For a start that oversleeps by more than `grace`, that halves every `half_life`.
    pub fn likelihood(&self, grace: f64, half_life: f64) -> f64 {
        let Activity::Asleep { overdue } = self.activity else { return 1.0 };
        0.5_f64.powf((overdue - grace).max(0.0) / half_life)
    }

    /// The same for a container that is started so many `seconds` from now.
    pub fn after(self, seconds: f64) -> Self {
        let later = |course: Course| Course { pause: course.pause + seconds, ..course };
        let deadline = self.deadline.map(|deadline| deadline + seconds);
        Self { likely: later(self.likely), worst: later(self.worst), deadline, ..self }
    }

    /// The same with at least these `cores` wanted.
    pub fn wanting(self, cores: f64) -> Self {
        let raised = |course: Course| Course { want: course.want.max(cores), ..course };
        Self { likely: raised(self.likely), worst: raised(self.worst), ..self }
    }

    /// The same, taking as long, with this `share` of the cores wanted.
    pub fn scaled(self, share: f64) -> Self {
        let scaled = |course: Course| Course { want: share * course.want, ..course };
        Self { likely: scaled(self.likely), worst: scaled(self.worst), ..self }
    }

    /// For two containers of one pod. The one with the most work leads, except that of two whose work is only guessed
    /// from their probes the one with the shorter probe does: a sidecar's often allows ten minutes.
    pub fn and(self, other: Self) -> Self {
        let by = |course: fn(&Self) -> Course| {
            let leads = if self.by_probe && other.by_probe {
                self.deadline <= other.deadline
            } else {
                course(&self).work() >= course(&other).work()
            };
            let (lead, rest) = if leads { (self, other) } else { (other, self) };
            (lead, rest, Course { want: course(&lead).want.max(course(&rest).want), ..course(&lead) })
        };
        let ((.., likely), (lead, rest, worst)) = (by(|it| it.likely), by(|it| it.worst));
        // The other container's deadline counts instead, if it allows less slowing down than the leader's does.
        let scaled = rest
            .deadline
            .filter(|_| rest.worst.left > 0.0)
            .map(|deadline| worst.pause + (deadline - rest.worst.pause) * (worst.left / rest.worst.left).max(1.0));
        let rest_works = rest.activity == Activity::Working && rest.likely.want >= lead.likely.want;
        Self {
            likely,
            worst,
            deadline: lead.deadline.into_iter().chain(scaled).reduce(f64::min),
            known: lead.known && rest.known,
            seems_light: lead.seems_light || rest.seems_light,
            on_disk: lead.on_disk || rest.on_disk,
            activity: if rest_works { rest.activity } else { lead.activity },
            ..lead
        }
    }
}
