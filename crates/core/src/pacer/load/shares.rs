//! How the kernel divides the CPUs among pods: by their requests, and none gets more than it wants.

use std::collections::BTreeMap;

/// Pods that request nothing get what the others leave, in equal parts.
const BEST_EFFORT: f64 = 1e-5;

#[derive(Clone, Copy, Debug)]
pub struct Claim {
    pub want: f64,
    cpu_share: f64,
}

impl Claim {
    pub fn new(want: f64, request: f64) -> Self {
        Self { want, cpu_share: request.max(BEST_EFFORT) }
    }

    /// As `count` pods like this one.
    pub fn times(self, count: f64) -> Self {
        Self { want: self.want * count, cpu_share: self.cpu_share * count }
    }

    /// Adds up the claims that want about as much for each unit of CPU share, since the kernel treats those as one.
    pub fn merged(claims: impl Iterator<Item = Self>) -> Vec<Self> {
        let mut sums = BTreeMap::new();
        for Self { want, cpu_share } in claims {
            let kind = (2.0 * (want / cpu_share).log2()).round() as i32;
            let sum = sums.entry(kind).or_insert(Self { want: 0.0, cpu_share: 0.0 });
            *sum = Self { want: sum.want + want, cpu_share: sum.cpu_share + cpu_share };
        }
        sums.into_values().collect()
    }

    /// The cores that it gets when the kernel gives `level` cores for each unit of CPU share.
    pub fn at(self, level: f64) -> f64 {
        self.want.min(level * self.cpu_share)
    }
}

/// The CPU that starts divide with the other pods.
#[derive(Clone, Copy)]
pub struct Supply<'a> {
    neighbours: &'a [Claim],
    cores: f64,
}

impl<'a> Supply<'a> {
    pub fn new(free: f64, neighbours: &'a [Claim]) -> Self {
        Self { neighbours, cores: free + neighbours.iter().map(|claim| claim.want).sum::<f64>() }
    }

    pub fn at_least(&self, cores: f64) -> Self {
        Self { cores: self.cores.max(cores), ..*self }
    }

    pub fn times(&self, share: f64) -> Self {
        Self { cores: self.cores * share, ..*self }
    }

    /// The cores for each unit of CPU share at which the supply is used up. That is infinite if everybody gets all that
    /// they want.
    pub fn level(&self, starts: impl Iterator<Item = Claim> + Clone) -> f64 {
        level(self.neighbours.iter().copied().chain(starts), self.cores)
    }
}

fn level(claims: impl Iterator<Item = Claim> + Clone, supply: f64) -> f64 {
    let mut level = 0.0;
    loop {
        // What the claims that are met leave is divided among the rest, which may meet more of them.
        let (met, cpu_share) = claims.clone().fold((0.0, 0.0), |(met, cpu_share), claim| {
            if claim.want <= level * claim.cpu_share {
                (met + claim.want, cpu_share)
            } else {
                (met, cpu_share + claim.cpu_share)
            }
        });
        let next = if cpu_share > 0.0 { (supply - met) / cpu_share } else { return f64::INFINITY };
        if next.is_nan() || next <= level {
            return level;
        }
        level = next;
    }
}
