//! Installing on workers where systemd runs containerd and the kubelet. Each test has a new cluster. See docs/lab.md.

mod agent;
mod boot;
mod broken;
mod deb;
mod deferral;
mod drain;
#[allow(dead_code, unused_imports, reason = "these tests use its pod watch and its manifests")]
#[path = "../lab/driver/mod.rs"]
mod driver;
mod evictions;
mod fleet;
mod gitops;
mod guest;
mod guide;
mod incident;
mod lifecycle;
mod loans;
mod observe;
mod platforms;
mod registry;
mod released;
mod rights;
mod rollout;
mod runbook;
mod scale;
mod scan;
mod service;
mod serving;
mod sharing;
mod smoke;
mod support;
