//! What an operator does to a running pod, which cripace must leave alone.

mod operator;

use anyhow::{Context, Result, ensure};

use crate::{
    driver::{Lab, Setup, node, secs, workload::Workload},
    on_the_node,
};
use operator::{Answers, SUBJECT};

fn start_subject(lab: &Lab) -> Result<()> {
    lab.create(&[operator::subject(secs(1)).pod()])?;
    lab.wait_until_ready(SUBJECT, 1, secs(30)).map(drop)
}

fn operate(lab: &Lab) -> Result<Answers> {
    operator::operate("lab", secs(30), || lab.pods(SUBJECT))
}

#[test]
#[ignore = "needs the lab: tests/lab/run test"]
fn exec_logs_probes_stats_and_deletion_work_during_a_storm() -> Result<()> {
    on_the_node(|lab| {
        lab.bypass()?;
        start_subject(lab)?;
        let direct = operate(lab)?;
        direct.ensure_right().context("without the proxy")?;
        lab.clear()?;

        lab.pace(&Setup::default())?;
        start_subject(lab)?;
        // Far more than can start in the time that this takes. Most never do.
        lab.create(&[Workload::tomcat("tomcat").deployment(10 * node::cores()?)])?;
        lab.wait_until_held(5)?;
        let proxied = operate(lab)?;
        let held = lab.status()?.held_calls;
        print!("{held} calls still held at the end ");
        ensure!(held > 0, "the storm was over first");
        ensure!(proxied == direct, "through the proxy: {proxied:?}, without it: {direct:?}");
        Ok(())
    })
}
