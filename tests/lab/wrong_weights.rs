//! What a node has learned may be far too low, and must get no pod killed twice for the same reason.

use std::fs;

use anyhow::{Result, ensure};

use crate::{
    driver::{Lab, Setup, case::SHARED_FOLDER, ordering, outcome::Cutoff, secs, wait_for},
    ensure_no_restarts, on_the_node,
};

const CUTOFF: Cutoff = Cutoff { time: secs(180), kills: None };

#[test]
#[ignore = "needs the lab: tests/lab/run test"]
fn stores_that_take_seven_times_as_long_as_they_did_are_not_killed() -> Result<()> {
    on_the_node(|lab| {
        lab.pace(&Setup::default())?;
        for steps in [6, 42] {
            ordering::stores(steps, secs(12)).run(lab, CUTOFF)?;
            ensure_no_restarts(&lab.wait_until_ready("store", 8, secs(1))?)?;
            lab.clear()?;
        }
        Ok(())
    })
}

/// The kills until each pod has done the work that follows its Ready.
fn kills_after_ready(lab: &Lab) -> Result<usize> {
    ordering::ready_then_blocks().run(lab, CUTOFF)?;
    wait_for("every pod's mark", secs(240), || Ok(fs::read_dir(SHARED_FOLDER)?.count() == 12))?;
    let kills = lab.pods("hub").iter().map(|pod| pod.kills()).sum();
    lab.clear()?;
    Ok(kills)
}

#[test]
#[ignore = "needs the lab: tests/lab/run test"]
fn pods_that_were_killed_for_work_after_ready_are_not_killed_the_second_time() -> Result<()> {
    on_the_node(|lab| {
        lab.pace(&Setup::default())?;
        let (first, second) = (kills_after_ready(lab)?, kills_after_ready(lab)?);
        ensure!(first > 0 && second == 0, "{first} kills the first time, and {second} the second");
        Ok(())
    })
}
