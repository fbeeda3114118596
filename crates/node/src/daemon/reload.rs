//! Follows the configuration file. Whatever happens to it, the last good settings stay in force.

use std::{
    fs, io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::mpsc::{Receiver, RecvTimeoutError},
    thread,
    time::{Duration, Instant},
};

use anyhow::Result;
use cripace_core::{
    config::{Config, file},
    pacer::{Event, Settings},
};
use serde::{Deserialize, Serialize};

use super::Heartbeat;
use crate::{admin::health::Health, driver::Handle, lender, metrics::Metrics, store::Stored};

/// Between looks at the file. It is read once it has been the same for two, so that half a write is never seen.
const POLL: Duration = Duration::from_millis(500);
/// The same for a file that is empty or gone, which is most often `command > file` at work.
const POLL_EMPTY: Duration = Duration::from_secs(10);

const NO_CAPABILITY: &str =
    "jvm.defer_compiler has no effect, since the daemon lacks CAP_SYS_NICE: `cripace install` grants that";

pub struct ConfigFile {
    pub path: PathBuf,
    /// Whether its absence means the defaults.
    pub optional: bool,
    /// How long the agent's heartbeat may stay away.
    pub heartbeat: Duration,
    /// Whether the mode is observe, whatever the file says.
    pub observes: bool,
}

/// A copy of the last good file, for a boot at which the file is bad.
#[derive(Deserialize, PartialEq, Serialize)]
struct LastGood {
    path: PathBuf,
    text: String,
}

impl Stored for LastGood {
    const VERSION: u32 = 1;
    const WHAT: &str = "the last good settings";
}

/// Length, inode and time of change: it differs whenever the file was written, replaced, linked anew or given a mode.
type Stamp = Option<(u64, u64, i64, i64)>;

pub struct Reloader {
    file: ConfigFile,
    copy: PathBuf,
    heartbeat: Heartbeat,
    health: Health,
    metrics: Metrics,
    read: Stamp,
    config: Config,
    unsaved: Option<LastGood>,
}

impl Reloader {
    /// Never fails: a kubelet that finds no runtime exits.
    pub fn boot(file: ConfigFile, state_dir: &Path, health: Health, metrics: Metrics) -> Self {
        let heartbeat = Heartbeat::new(state_dir.join("heartbeat"), file.heartbeat);
        let copy = state_dir.join("config.json");
        let mut this =
            Self { file, copy, heartbeat, health, metrics, read: None, config: Config::default(), unsaved: None };
        let copy = LastGood::load(&this.copy).filter(|copy| copy.path == this.file.path);
        let good = copy.and_then(|copy| Config::migrate(&copy.path, &copy.text).ok());
        let using = if good.is_some() { "the last good settings" } else { "the defaults" };
        this.config = good.unwrap_or_default();
        if let Err(problem) = this.read() {
            tracing::error!(problem, "the configuration is rejected, and {using} are in force");
            this.adopt(this.config.clone());
        }
        this
    }

    pub fn config(&self) -> Config {
        let mut config = self.config.clone();
        config.settings.observe |= self.file.observes;
        config.settings.defer_compiler &= lender::can_defer();
        config
    }

    /// Runs on a thread of its own, since a read can hang on a sick node.
    pub fn spawn(self, hangups: Receiver<()>, pacer: Handle) -> io::Result<()> {
        thread::Builder::new().name("config".to_owned()).spawn(move || self.follow(&hangups, &pacer)).map(drop)
    }

    fn follow(mut self, hangups: &Receiver<()>, pacer: &Handle) {
        let (mut seen, mut orphaned) = ((self.read, Instant::now()), false);
        loop {
            self.save();
            let asked = match hangups.recv_timeout(POLL) {
                Err(RecvTimeoutError::Disconnected) => return,
                result => result.is_ok(),
            };
            let stamp = self.stamp();
            if stamp != seen.0 {
                seen = (stamp, Instant::now());
            }
            let steady =
                seen.1.elapsed() >= if stamp.is_some_and(|(length, ..)| length > 0) { POLL } else { POLL_EMPTY };
            let reloaded = (asked || (stamp != self.read && steady)) && self.reload(pacer);
            let was_orphaned = std::mem::replace(&mut orphaned, self.heartbeat.has_stopped());
            match (was_orphaned, orphaned) {
                (false, true) => tracing::warn!("the agent has gone, so nothing is held until it is back"),
                (true, false) => tracing::info!("the agent is back"),
                _ if !reloaded => continue,
                _ => {}
            }
            let settings = self.config().settings;
            pacer.send(Event::Configured(Settings { observe: settings.observe || orphaned, ..settings }));
        }
    }

    /// Whether the file was good.
    fn reload(&mut self, pacer: &Handle) -> bool {
        let result = self.read();
        self.metrics.reloaded(result.is_ok());
        match &result {
            Ok(()) => {
                let weights = self.config.weights.clone();
                pacer.tell(|pacer, _| pacer.give(weights));
                tracing::info!(file = ?self.file.path, "the configuration is reloaded");
            }
            Err(problem) => {
                tracing::error!(problem, "the configuration is rejected, and the settings stay as they were")
            }
        }
        result.is_ok()
    }

    fn read(&mut self) -> Result<(), String> {
        self.read = self.stamp();
        let path = &self.file.path.clone();
        let absent = self.file.optional && path.try_exists().is_ok_and(|exists| !exists);
        let text = if absent { Ok(String::new()) } else { file::text(path) };
        let result = text.and_then(|text| {
            // The defaults could turn observe mode into enforcing.
            if !absent && self.config != Config::default() {
                file::refuse_blank(path, &text)?;
            }
            self.adopt(Config::parse(path, &text)?);
            self.unsaved = Some(LastGood { path: path.clone(), text });
            Ok(())
        });
        let result = result.map_err(|error| format!("{error:#}"));
        self.health.config_error.send_replace(result.clone().err());
        result
    }

    fn adopt(&mut self, mut config: Config) {
        if config.settings.defer_compiler && !self.file.observes && !lender::can_defer() {
            config.warnings.push(NO_CAPABILITY.to_owned());
        }
        config.warnings.iter().for_each(|warning| tracing::warn!(warning, "the configuration needs a look"));
        self.health.config_warnings.send_replace(config.warnings.clone());
        self.config = config;
    }

    fn save(&mut self) {
        let Some(good) = self.unsaved.take() else { return };
        let is_news = LastGood::load(&self.copy).map_or(!good.text.is_empty(), |stored| stored != good);
        if is_news && let Err(error) = good.save(&self.copy) {
            tracing::warn!(problem = format!("{error:#}"), "the configuration is not being copied");
        }
    }

    fn stamp(&self) -> Stamp {
        fs::metadata(&self.file.path).ok().map(|file| (file.len(), file.ino(), file.ctime(), file.ctime_nsec()))
    }
}
