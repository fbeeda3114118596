//! What the ConfigMap asks of this node. Of a part that is wrong, the last good version stands.

use std::path::Path;

use anyhow::Result;
use cripace_core::config::{Config, with_pause};
use cripace_fleet::settings::{self, Settings};
use k8s_openapi::api::core::v1::{ConfigMap, Node};
use kube::ResourceExt;

#[derive(Default)]
pub struct Desired {
    pub settings: Option<Settings>,
    pub pool: String,
    /// By the fleet's switch, and by the pool's.
    is_paused: (bool, bool),
    is_absent: bool,
    /// The mode is observe, so no kubelet is to be switched.
    pub observes: bool,
    /// The daemon is to defer compilers, for which its unit must give it one more capability.
    pub defers: bool,
    /// The ConfigMap has been seen.
    is_known: bool,
    pub rejected: Option<String>,
    pub warning: Option<String>,
}

impl Desired {
    pub fn update(&mut self, map: &ConfigMap, node: &Node) {
        let data = map.data.clone().unwrap_or_default();
        self.is_known = true;
        let results = [
            settings::is_absent(&data).map(|it| self.is_absent = it),
            settings::is_paused(&data).map(|it| self.is_paused.0 = it),
            Settings::of(&data, node.labels()).and_then(|settings| self.accept(settings)),
        ];
        self.rejected = results.into_iter().find_map(Result::err).map(|error| format!("{error:#}"));
    }

    fn accept(&mut self, settings: Settings) -> Result<()> {
        // The switch works whatever is wrong with the pool's configuration.
        (self.pool, self.is_paused.1) = (settings.pool.clone(), settings.is_paused);
        let config = Config::parse(Path::new("config"), &settings.config)?;
        (self.observes, self.defers) = (config.settings.observe, config.settings.defer_compiler);
        self.warning = config.warnings.into_iter().reduce(|all, one| format!("{all}; {one}"));
        self.settings = Some(settings);
        Ok(())
    }

    pub fn is_paused(&self) -> bool {
        self.is_paused.0 || self.is_paused.1
    }

    pub fn is_absent(&self) -> bool {
        self.is_absent || self.settings.as_ref().is_some_and(|settings| settings.is_absent)
    }

    /// The text of `config.toml`, if the settings are known.
    pub fn config(&self) -> Option<String> {
        let text = &self.settings.as_ref()?.config;
        if self.is_paused() { with_pause(text, true).ok() } else { Some(text.clone()) }
    }

    /// The configuration if it is known, and otherwise only whether to pause. So the off switch works whatever is wrong
    /// with the settings.
    pub fn wanted(&self) -> Option<Wanted> {
        self.config().map(Wanted::Config).or(self.is_known.then(|| Wanted::Pause(self.is_paused())))
    }
}

pub enum Wanted {
    Config(String),
    Pause(bool),
}

impl Wanted {
    /// What to put in place of the `current` text. `None` if that will do.
    pub fn text(self, current: &str) -> Option<String> {
        match self {
            Self::Config(text) => Some(text),
            Self::Pause(paused) => {
                let usable = Config::parse(Path::new(""), current).ok();
                let is_due = usable.as_ref().is_some_and(|config| config.settings.paused) != paused;
                with_pause(if usable.is_some() { current } else { "" }, paused).ok().filter(|_| is_due)
            }
        }
    }
}
