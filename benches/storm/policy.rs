//! The ways of pacing that are compared.

use clap::ValueEnum;
use serde::{Deserialize, Serialize};

use crate::driver::Setup;

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Policy {
    /// No proxy
    None,
    /// Observe mode. With `auto`, it shows the error of the forecasts
    Observe,
    /// One pod a second
    Rate,
    /// Half a slot a core
    #[value(name = "slots-0.5")]
    HalfSlot,
    /// One slot a core
    #[value(name = "slots-1")]
    OneSlot,
    /// Two slots a core
    #[value(name = "slots-2")]
    TwoSlots,
    /// The defaults, with nothing learned
    Auto,
    /// The defaults, with the weights that an earlier cripace stored after the same storm
    Learned,
    /// The defaults, with idle cores lent
    Boost,
    /// The defaults, with compilers deferred
    Defer,
}

impl Policy {
    pub fn is_fixed(self) -> bool {
        matches!(self, Self::Rate | Self::HalfSlot | Self::OneSlot | Self::TwoSlots)
    }

    /// A fixed policy is one limit alone, so cripace's others are set too high to bind.
    pub fn setup(self, cores: usize) -> Option<Setup> {
        let fixed = |slots: usize, rate: usize| {
            let limits = format!("max_starting = {slots}\nrate = '{rate}/s'\nburst = {rate}");
            Some(Setup::pacing(&format!("{limits}\nmax_in_flight = 1000\nadaptive = false")))
        };
        match self {
            Self::None => None,
            Self::Observe => Some(Setup { observe: true, ..Setup::default() }),
            Self::Rate => fixed(1000, 1),
            Self::HalfSlot => fixed(cores.div_ceil(2), 1000),
            Self::OneSlot => fixed(cores, 1000),
            Self::TwoSlots => fixed(2 * cores, 1000),
            Self::Auto | Self::Learned => Some(Setup::default()),
            Self::Defer => Some(Setup { defer_compiler: true, ..Setup::default() }),
            Self::Boost => Some(Setup::boost("")),
        }
    }
}
