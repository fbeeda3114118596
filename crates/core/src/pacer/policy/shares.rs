//! How the kernel divides the CPUs among pods: by their requests, and none gets more than it wants.

/// Pods that request nothing get what the others leave, in equal parts.
const BEST_EFFORT: f64 = 1e-5;

#[derive(Clone, Copy, Debug)]
pub struct Claim {
    pub want: f64,
    weight: f64,
}

impl Claim {
    pub fn new(want: f64, request: f64) -> Self {
        Self { want, weight: request.max(BEST_EFFORT) }
    }

    /// As `count` pods like this one.
    pub fn times(self, count: f64) -> Self {
        Self { want: self.want * count, weight: self.weight * count }
    }

    /// The CPU that it gets.
    pub fn at(self, level: f64) -> f64 {
        self.want.min(level * self.weight)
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

    /// The CPU for each unit of weight at which it is used up. That is infinite if it cannot be.
    pub fn level(&self, starts: impl Iterator<Item = Claim> + Clone) -> f64 {
        level(self.neighbours.iter().copied().chain(starts), self.cores)
    }
}

fn level(claims: impl Iterator<Item = Claim> + Clone, supply: f64) -> f64 {
    let mut level = 0.0;
    loop {
        // What the claims that are met leave is divided among the rest, which may meet more of them.
        let (met, weight) = claims.clone().fold((0.0, 0.0), |(met, weight), claim| {
            if claim.want <= level * claim.weight { (met + claim.want, weight) } else { (met, weight + claim.weight) }
        });
        let next = if weight > 0.0 { (supply - met) / weight } else { return f64::INFINITY };
        if next.is_nan() || next <= level {
            return level;
        }
        level = next;
    }
}
