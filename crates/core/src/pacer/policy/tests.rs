//! The policies and the plan on described nodes, with no pacer around them.

use std::{cmp::Reverse, sync::LazyLock};

use super::{Auto, Class, Entry, Fixed, Pace, Place, Plan, Policy};
use crate::pacer::{
    Limit::{self, Disk, Probes, Slots},
    Name, Time, Tuning,
    load::{Activity, Applicant, Course, Demand, Load, Rank, Standing, Starter},
};

static NAMES: LazyLock<Vec<Name>> = LazyLock::new(|| (0..32).map(|number| number.to_string().into()).collect());

/// A pod in a table. Each is a workload of its own, unless it is `of` another's.
#[derive(Clone, Copy, Debug)]
struct Row {
    demand: Demand,
    priority: i32,
    /// The number of its workload, and which of that workload's pods it is.
    replica: Option<(usize, usize)>,
    stateful: bool,
}

/// A start that is known to want so many cores for so many seconds, and that no probe can kill.
fn start(want: f64, left: f64) -> Row {
    let course = Course { want, pause: 0.0, left };
    let demand = Demand { likely: course, worst: course, known: true, ..Demand::default() };
    Row { demand, priority: 0, replica: None, stateful: false }
}

impl Row {
    fn killed_at(self, seconds: f64) -> Self {
        Self { demand: Demand { deadline: Some(seconds), ..self.demand }, ..self }
    }

    fn at_worst(self, left: f64) -> Self {
        Self { demand: Demand { worst: Course { left, ..self.demand.worst }, ..self.demand }, ..self }
    }

    /// It may sleep for 10 s before it is taken to be waiting.
    fn asleep(self, overdue: f64) -> Self {
        Self { demand: Demand { activity: Activity::Asleep { overdue }, patience: 10.0, ..self.demand }, ..self }
    }

    fn on_disk(self) -> Self {
        Self { demand: Demand { on_disk: true, ..self.demand }, ..self }
    }

    fn urgent(self) -> Self {
        Self { priority: 10, ..self }
    }

    fn of(self, workload: usize, round: usize) -> Self {
        Self { replica: Some((workload, round)), ..self }
    }

    fn member(self) -> Self {
        Self { stateful: true, ..self }
    }

    fn starter(self, number: usize) -> Starter<'static> {
        Starter {
            uid: &NAMES[number],
            workload: &NAMES[self.replica.map_or(number, |(workload, _)| 24 + workload)],
            priority: self.priority,
            request: 1.0,
            demand: self.demand,
            standing: Standing::Starting,
            usual_slot: Some(self.demand.likely.left),
        }
    }
}

/// When each of `queue` goes on an idle node that runs `running`, or what the foremost pod waits for at this moment.
fn plan(policy: &dyn Policy, cores: f64, running: &[Row], queue: &[Row]) -> (Vec<f64>, Result<usize, Limit>) {
    let starters = (12..).zip(running).map(|(number, row)| row.starter(number)).collect();
    // The queue is long, so that its pods are not the last few.
    let load =
        Load { clock: 0.0, cores, free: cores, neighbours: &[], disk_stalled: false, starters, queued: 50, firsts: 50 };
    let entry = |(number, row): (usize, &Row)| {
        let round = row.replica.map_or(0, |(_, round)| round);
        let start = row.starter(number);
        let applicant =
            Applicant { start, waited: 0.0, first: round == 0, stateful: row.stateful, task: false, sandbox: None };
        let priority = Reverse(row.priority);
        let rank = Rank { priority, round, namespace_turn: 0, arrival: number as u64, arrived: Time::ZERO };
        let place = Place::new(number as u64, rank, Class::Create, policy.order(&applicant, &|| &load));
        Entry { applicant, place, lane: number, held: None, absent: 0.0 }
    };
    let mut entries: Vec<Entry<'_>> = queue.iter().enumerate().map(entry).collect();
    entries.sort_by_key(|it| it.place);
    let plan = Plan { policy, tuning: &Tuning::default(), load: &load, queue: &entries };
    let mut times = vec![f64::NAN; queue.len()];
    for turn in plan.turns(Pace { rate: 1e3, tokens: 1e3 }) {
        times[entries[turn.entry].lane] = turn.at;
    }
    (times, plan.due().map(|entry| entries[entry].lane).map_err(|limits| limits[0]))
}

fn auto() -> Auto {
    Auto(Tuning::default())
}

#[test]
fn auto_has_room_for_a_pod_that_is_worthwhile_and_safe() {
    let (jvm, light) = (start(2.0, 48.0).killed_at(60.0), start(1.0, 0.1));
    let (immortal, writer) = (start(2.0, 48.0), start(0.2, 10.0).on_disk());
    let table: [(_, _, &[Row], _, _); _] = [
        ("an idle node takes a pod of any size", 2.0, &[], start(8.0, 1800.0).killed_at(10.0), Ok(0)),
        ("one core is idle, and all have time", 7.0, &[jvm; 3], jvm, Ok(0)),
        ("one core is idle, but both would be killed", 3.0, &[jvm], jvm, Err(Probes)),
        ("the same with no probes", 3.0, &[immortal], immortal, Ok(0)),
        ("the cores are full", 4.0, &[immortal; 3], immortal, Err(Slots)),
        ("they are full of lower priorities", 4.0, &[immortal; 3], immortal.urgent(), Ok(0)),
        ("a priority does not get another pod killed", 3.0, &[jvm], immortal.urgent(), Err(Probes)),
        ("a light pod does not wait for long starts", 4.0, &[jvm; 2], light, Ok(0)),
        ("unless it may be far heavier", 2.0, &[jvm], light.at_worst(48.0), Err(Probes)),
        ("a sleeper will work", 2.0, &[jvm.asleep(9.0)], jvm, Err(Probes)),
        ("unless it has slept for too long", 2.0, &[jvm.asleep(15.0)], jvm, Ok(0)),
        ("three starts are on the disk", 64.0, &[writer; 3], writer, Ok(0)),
        ("four are", 64.0, &[writer; 4], writer, Err(Disk)),
    ];
    for (name, cores, running, applicant, expected) in table {
        assert_eq!(plan(&auto(), cores, running, &[applicant]).1, expected, "{name}");
    }
}

#[test]
fn a_member_goes_where_it_is_not_safe_only_if_its_siblings_have_long_waited_for_it() {
    let jvm = start(2.0, 48.0).killed_at(60.0);
    let (first, second) = (jvm.member().of(0, 0), jvm.member().of(0, 1));
    let polling = |age: f64| Row {
        demand: Demand { activity: Activity::Spinning, age, patience: 10.0, ..first.demand },
        ..first
    };
    let table = [
        (first.asleep(15.0), Err(Probes)),
        (first.asleep(21.0), Ok(0)),
        (polling(5.0), Err(Probes)),
        (polling(10.0), Ok(0)),
    ];
    for (sibling, expected) in table {
        assert_eq!(plan(&auto(), 2.0, &[jvm, sibling], &[second]).1, expected, "{sibling:?}");
    }
}

#[test]
fn auto_orders_by_priority_then_first_pods_then_length() {
    let (short, long) = (start(1.0, 5.0), start(1.0, 50.0));
    let sleeper = long.member().of(0, 0).asleep(15.0);
    let table: [(_, &[Row], _); _] = [
        ("the shorter start", &[], [long, short]),
        ("the higher priority", &[], [short, long.urgent()]),
        ("a workload's first pod", &[], [short.of(0, 1), long.of(1, 0)]),
        ("a later replica of a higher priority", &[], [short, long.urgent().of(0, 5)]),
        ("a member that its sleeping sibling may need", &[sleeper], [short, long.member().of(0, 1)]),
    ];
    for (name, running, queue) in table {
        assert_eq!(plan(&auto(), 64.0, running, &queue).1, Ok(1), "{name}");
    }
}

#[test]
fn a_pod_passes_only_if_the_turn_ahead_of_it_is_no_later() {
    // It fits only when the running start has ended, which leaves a core idle for 20 s.
    let (running, wide) = ([start(3.0, 20.0).killed_at(21.0)], start(4.0, 30.0).killed_at(31.0));
    let table = [
        ("it is done before the priority's turn", wide.urgent(), start(1.0, 10.0), true),
        ("it would still be running", wide.urgent(), start(1.0, 60.0), false),
        ("it might still be running", wide.urgent(), start(1.0, 10.0).at_worst(60.0), false),
        ("a later replica that is done in time", wide, start(1.0, 10.0).of(0, 1), true),
        ("one that is not", wide, start(1.0, 60.0).of(0, 1), false),
    ];
    for (name, ahead, behind, passes) in table {
        let alone = plan(&auto(), 4.0, &running, &[ahead]).0[0];
        let (times, due) = plan(&auto(), 4.0, &running, &[ahead, behind]);
        assert_eq!(due, if passes { Ok(1) } else { Err(Probes) }, "{name}");
        assert!(alone > 15.0 && times[0] <= alone + 1.0, "{name}: {times:?} against {alone}");
        assert_eq!(times[1] == 0.0, passes, "{name}: {times:?}");
    }
}

#[test]
fn a_fixed_limit_counts_pods_whatever_they_want_and_takes_them_in_order() {
    type Case<'a> = (usize, &'a [Row], &'a [Row], &'a [f64], Result<usize, Limit>);
    let (heavy, light) = (start(8.0, 30.0).killed_at(31.0), start(0.1, 10.0));
    let table: [Case<'_>; _] = [
        (2, &[], &[heavy; 3], &[0.0, 0.0, 30.0], Ok(0)),
        (1, &[light], &[heavy, light], &[10.0, 40.0], Err(Slots)),
        (1, &[], &[light, heavy.urgent()], &[30.0, 0.0], Ok(1)),
        (1, &[], &[light.of(0, 1), heavy], &[30.0, 0.0], Ok(1)),
    ];
    for (slots, running, queue, expected, due) in table {
        let (times, now) = plan(&Fixed(slots), 1.0, running, queue);
        assert_eq!((times.iter().map(|time| time.round()).collect(), now), (expected.to_vec(), due));
    }
}
