//! `kubectl cripace report`

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use clap::Args;
use cripace_core::{config::values, report, storm::OutageLog};
use jiff::{Span, SpanRelativeTo, Timestamp};
use kube::{Client, ResourceExt};

use crate::{
    coverage, drains, felt, nodes,
    resources::{PodMoves, Resource, StormRecord, WorkloadOutages, unreadable},
};

const PAGE: &str = "cripace-report.html";

#[derive(Args)]
pub struct Report {
    /// Storms that went on after this: a time ago, such as 2h or 3d, or a date, such as 2026-03-01T09:00:00Z
    #[arg(long, value_name = "TIME", default_value = "24h", value_parser = moment)]
    since: Timestamp,
    /// Storms that began before this [default: now]
    #[arg(long, value_name = "TIME", value_parser = moment)]
    until: Option<Timestamp>,
    /// Storms of this pool alone
    #[arg(long, value_name = "NAME")]
    pool: Option<String>,
    /// Where to write the page; - is standard output [default: cripace-report.html]
    #[arg(long, value_name = "FILE.html", conflicts_with = "json")]
    out: Option<PathBuf>,
    /// Print JSON, and write no page
    #[arg(long)]
    json: bool,
}

fn moment(text: &str) -> Result<Timestamp, &'static str> {
    let days = || text.parse::<Span>().ok()?.to_duration(SpanRelativeTo::days_are_24_hours()).ok()?.try_into().ok();
    let ago = || Timestamp::now().checked_sub(values::duration(text).or_else(days)?).ok();
    let fix = "write a time with its unit, such as 90m or 3d, or a date with its zone, such as 2026-03-01T09:00:00Z";
    text.parse().or_else(|_| values::doubt(text).map_or_else(|| ago().ok_or(fix), Err))
}

/// When a controller last renewed its Lease, in Unix seconds. If that may not be read, one is taken to be running.
async fn last_look(client: &Client) -> Result<f64> {
    let renewal = async {
        let Some(namespace) = nodes::controller(client).await?.and_then(|it| it.namespace()) else { return Ok(None) };
        Ok(nodes::lease(client, &namespace).await?.spec.and_then(|it| it.renew_time))
    };
    let renewal = crate::if_available(renewal.await)?.flatten();
    Ok(renewal.map_or(Timestamp::now().as_second(), |time| time.0.as_second()) as f64)
}

impl Report {
    pub async fn run(self, client: &Client) -> Result<String> {
        let (since, until) = (self.since.as_second(), self.until.map_or(i64::MAX, Timestamp::as_second));
        let is_in_pool = |pool: &String| self.pool.as_ref().is_none_or(|wanted| wanted == pool);
        let (mut records, mut others, mut damaged) = (Vec::new(), 0, Vec::new());
        crate::each_record::<StormRecord>(client, |record| {
            let it = &record.spec.overview;
            if is_in_pool(&record.spec.pool) && it.ended_at() >= since && it.began_at() <= until {
                damaged.extend(record.spec.storm().err().map(|error| unreadable(&record, &error)));
                records.push(record.spec);
            } else {
                others += 1;
            }
        })
        .await?;
        let mut incident = crate::incident::sum_up(records);
        let note_moves = |record: Resource<PodMoves>| match record.spec.moves() {
            Ok(moves) => incident.moves.extend(moves),
            Err(error) => damaged.push(unreadable(&record, &error)),
        };
        crate::if_available(crate::each_record(client, note_moves).await)?;
        incident.moves.retain(|it| is_in_pool(&it.pool) && (since..=until).contains(&it.at));
        incident.moves.sort_by_key(|it| it.at);
        let (mut held, unread) = drains::read(client).await?;
        held.retain(|it| is_in_pool(&it.pool) && it.updated >= since && it.began <= until && it.held() > 0);
        incident.held_drains = held;
        damaged.extend(unread);
        let mut log = OutageLog::default();
        let note_outages = |record: Resource<WorkloadOutages>| match record.spec.log() {
            Ok(part) => {
                log = OutageLog {
                    watched: [&*log.watched, &part.watched].concat(),
                    outages: [&*log.outages, &part.outages].concat(),
                }
            }
            Err(error) => damaged.push(unreadable(&record, &error)),
        };
        crate::if_available(crate::each_record(client, note_outages).await)?;
        felt::add(&mut incident, &log, last_look(client).await?);
        let mut nodes = crate::if_available(coverage::nodes(client).await)?.unwrap_or_default();
        nodes.retain(|node| is_in_pool(&node.pool));
        let now = coverage::unpaced(&nodes).into_iter().chain(coverage::blind(&nodes)).collect::<Vec<_>>().join(" ");
        incident.warnings.extend((!now.is_empty()).then(|| now.replacen("Not paced:", "Not paced now:", 1)));
        incident.warnings.extend(damaged);
        if self.json {
            return Ok(serde_json::to_string_pretty(&incident)?);
        }
        ensure!(
            !incident.storms.is_empty() || !incident.held_drains.is_empty(),
            "no recorded storm fits, of {others} in the cluster; `kubectl get storms` lists them, a minute after they begin{}",
            incident.warnings.iter().map(|warning| format!("\n{warning}")).collect::<String>()
        );
        let (page, out) = (report::render_incident(&incident), self.out.unwrap_or(PAGE.into()));
        if out == Path::new("-") {
            return Ok(page);
        }
        fs::write(&out, page).with_context(|| format!("cannot write {}", out.display()))?;
        Ok(format!("{}\n\nThe page is {}.", report::incident_findings(&incident).join("\n"), out.display()))
    }
}
