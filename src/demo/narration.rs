//! What the demo tells a newcomer, before and after. Every claim is read from the runs.

use cripace_core::storm::Storm;

use super::{Outcome, Plan};

pub fn before(storm: &Plan) -> String {
    let cpus = if storm.cpus.len() == 1 { "1 CPU".to_owned() } else { format!("{} CPUs", storm.cpus.len()) };
    format!(
        "{} pods land at once on a node with {cpus} of this machine. Each is a real\n\
         process that needs {:.1} s of CPU time to become Ready. If it is not Ready\n\
         within {} s, its liveness probe kills it and it starts over. The more pods\n\
         start at once, the slower each one is, so cripace makes some of them wait.\n\n\
         The storm runs twice, without cripace and with it, in about a minute.\n",
        storm.pods,
        storm.work.as_secs_f64(),
        storm.deadline.as_secs_f64(),
    )
}

pub fn after(outcome: &Outcome) -> String {
    let mut lines = vec![account(&outcome.direct), account(&outcome.paced)];
    if let Some(cost) = outcome.learned {
        lines.push(format!(
            "cripace ran on its default settings. It learned by itself that such a pod wants\n\
             {:.1} cores until it has used {:.1} s of CPU time.",
            cost.want, cost.work
        ));
    }
    lines.join("\n\n")
}

fn account(run: &Storm) -> String {
    let summary = run.summary();
    let restarted = run.pods.iter().filter(|pod| pod.restart_count > 0).count();
    let probes = match restarted {
        0 => "No pod missed its\ndeadline.".to_owned(),
        _ => format!("{restarted} of {} missed the\ndeadline and lost their work.", summary.pods),
    };
    let end = match summary.last {
        Some(last) => format!("All were Ready after {:.0} s.", last.as_secs_f64()),
        None => format!("The run was cut off at {:.0} s, with {} Ready.", run.seconds, summary.up),
    };
    format!("{}, pods started up to {} at a time. {probes} {end}", run.title, most_starting(run))
}

/// The most pods that had been started and were not Ready, at any one time.
fn most_starting(run: &Storm) -> usize {
    let spans = run.pods.iter().filter_map(|pod| Some(pod.started_at()?..pod.up_at().unwrap_or(run.seconds)));
    spans.clone().map(|span| spans.clone().filter(|other| other.contains(&span.start)).count()).max().unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use cripace_core::storm::PodTrack;

    fn told(pods: &[(&[u64], Option<u64>)]) -> String {
        let pod = |(starts, ready): &(&[u64], Option<u64>)| {
            let starts: Vec<_> = starts.iter().copied().map(Duration::from_secs).collect();
            PodTrack::of("", Duration::ZERO, &starts, ready.map(Duration::from_secs))
        };
        account(&Storm::of("Here", Duration::from_secs(30), pods.iter().map(pod).collect())).replace('\n', " ")
    }

    #[test]
    fn a_run_that_went_well_is_told_so() {
        assert_eq!(
            told(&[(&[0], Some(4)), (&[1], Some(5)), (&[4], Some(7))]),
            "Here, pods started up to 2 at a time. No pod missed its deadline. All were Ready after 7 s."
        );
    }

    #[test]
    fn a_run_that_went_badly_is_told_so() {
        assert_eq!(
            told(&[(&[0, 9], Some(12)), (&[0, 9, 18], None), (&[1], Some(7)), (&[], None)]),
            "Here, pods started up to 3 at a time. 2 of 4 missed the deadline and lost their work. \
             The run was cut off at 30 s, with 2 Ready."
        );
    }
}
