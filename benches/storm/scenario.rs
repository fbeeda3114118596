//! The storms.

use std::time::Duration;

use clap::ValueEnum;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{
    bystander::Bystander,
    driver::{
        case::Case,
        cases, node, ordering, reported, secs,
        workload::{PORT, PUPPET_PAGE, TOMCAT_PAGE, Workload, probe},
    },
    jvm,
};

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Scenario {
    /// 30 Tomcats
    Tomcats,
    /// 30 Tomcats with no liveness probe
    NoLiveness,
    /// 20 Tomcats, each a different workload
    Distinct,
    /// 20 Tomcats with no readiness probe, judged by when the page answers
    NoReadiness,
    /// 30 light pods
    Light,
    /// 20 light pods first probed after 10 s
    Late,
    /// 15 Tomcats mixed with 30 light pods first probed after 10 s
    Mixed,
    /// 10 Tomcats with no liveness probe, while one pod burns every core
    Burner,
    /// 20 pods that write and sync at start, beside a bystander that syncs
    Disk,
    /// 20 clients that need a database, which is queued last
    Database,
    /// 30 Tomcats, after cripace has seen as many killed in observe mode
    ObserveThenEnforce,
    /// 2 Tomcats, while one pod starts for minutes on one core
    SlowReplay,
    /// 6 init containers that spin until a later Job has run
    SpinInit,
    /// 6 init containers that spin until a later Deployment's pod has started
    SpinInitDeployment,
    /// 5 light members that wait for each other
    LightQuorum,
    /// 3 Tomcats with CPU requests, while BestEffort pods burn every core
    #[value(name = "starved-besteffort")]
    #[serde(rename = "starved-besteffort")]
    StarvedBestEffort,
    /// 6 Tomcats and a Job with a deadline of 20 s, during 8 builds
    CiBurst,
    /// 12 pods that are Ready early, and then warm up for six times as long
    JitWarmup,
    /// 8 short Job pods with sidecars and a deadline, in a storm of Tomcats
    MeshedJobs,
    /// 16 Tomcats, each behind a sidecar whose probe allows ten minutes
    MeshSidecar,
    /// 24 Job pods beside two serving pods with a costly liveness probe
    BystanderJobs,
    /// 10 Tomcats that poll for a config server, and then all work
    ConfigServer,
    /// 16 pods that are Ready by a TCP probe before their work
    TcpEarly,
    /// 16 different light pods, behind 4 JVMs that take 20 s each
    LightBehindJvms,
    /// 1 Tomcat with a priority, behind 8 JVMs that take 20 s each
    PriorityBehindSlow,
    /// 2 members with large requests that need each other, in a storm of Tomcats
    GuaranteedPair,
    /// 6 light members that arrive one by one, in a storm of Tomcats
    OrderedMembers,
    /// 3 StatefulSets of Tomcats, of which each waits for the next
    TieredMembers,
    /// 1 Tomcat that is limited to 200m
    CappedAlone,
    /// 4 Tomcats that are each limited to 250m
    Capped,
    /// 20 Tomcats that are limited to 250m, at which their liveness probes kill them
    CappedProbe,
    /// The same 20 with no limit
    Uncapped,
    /// 4 Puppet Servers, each a different workload, whose probes allow 1.3 times their solo start
    #[value(name = "puppet-1.3")]
    #[serde(rename = "puppet-1.3")]
    PuppetTight,
    /// The same 4 with probes that allow 1.6 times their solo start
    #[value(name = "puppet-1.6")]
    #[serde(rename = "puppet-1.6")]
    PuppetLoose,
    /// 4 Puppet Servers with generous startup probes
    PuppetGenerous,
    /// 3 such Puppet Servers, each a different workload
    PuppetDistinct,
    /// 12 Tomcats with generous startup probes
    TomcatsGenerous,
    /// 1 such Tomcat
    TomcatAlone,
    /// 12 such Tomcats that are each limited to 700m
    TomcatsLimited,
    /// 12 ActiveMQ brokers
    Activemq,
    /// 12 JVMs whose start is one hot loop
    HotLoop,
    /// 12 JVMs that run Java's own compiler first, and then that loop
    LateHotLoop,
}

pub enum Script {
    /// A storm beside a bystander.
    Storm(Plan),
    /// A case has the node to itself, and has no solo times.
    Case(Case),
}

impl Script {
    pub fn limit(&self) -> Duration {
        match self {
            Self::Storm(plan) => plan.limit,
            Self::Case(_) => secs(90),
        }
    }
}

pub struct Plan {
    /// Deployments with their replicas, which are created together.
    pub storm: Vec<(Workload, usize)>,
    /// A pod that is created when the others have queued.
    pub last: Option<Workload>,
    pub bystander: Bystander,
    pub burner: bool,
    /// cripace has seen as many Tomcats killed in observe mode.
    pub observed: bool,
    /// A pod counts as Ready when its page answers.
    pub by_page: bool,
    /// Each pod gets steady requests for this page once it is Ready.
    pub served: Option<&'static str>,
    page: &'static str,
    /// An image that the node does not have from its boot.
    pub image: Option<&'static str>,
    /// The pods get a liveness probe that allows this many times their solo start.
    pub budget: Option<f64>,
    /// Long enough for the slowest policy that gets every pod up.
    limit: Duration,
}

/// Pods whose names begin with the same word have the same solo time.
pub fn kind(name: &str) -> &str {
    name.split_once('-').map_or(name, |(kind, _)| kind)
}

impl Plan {
    fn new(storm: Vec<(Workload, usize)>, limit: u64) -> Self {
        Self {
            storm,
            last: None,
            bystander: Bystander::Serving,
            burner: false,
            observed: false,
            by_page: false,
            served: None,
            page: TOMCAT_PAGE,
            image: None,
            budget: None,
            limit: secs(limit),
        }
    }

    fn of_puppets(storm: Vec<(Workload, usize)>) -> Self {
        Self { image: Some("puppet"), page: PUPPET_PAGE, ..Self::new(storm, 600) }
    }

    pub fn change(&mut self, change: impl Fn(Workload) -> Workload) {
        self.storm.iter_mut().for_each(|(workload, _)| *workload = change(workload.clone()));
    }

    /// Gives each pod a probe that allows `budget`, and the storm twice the time of its `solo` starts one by one.
    pub fn scale(&mut self, solo: Duration, budget: Duration) {
        self.change(|workload| workload.killed_after(budget));
        self.limit = solo * 2 * self.pods() as u32;
    }

    pub fn serve(&mut self) {
        let options = json!([{"name": "JAVA_TOOL_OPTIONS", "value": jvm::LOG_SAFEPOINTS}]);
        self.change(|workload| workload.with_main("env", options.clone()));
        self.served = Some(self.page);
    }

    pub fn pods(&self) -> usize {
        self.storm.iter().map(|(_, replicas)| replicas).sum::<usize>() + self.last.iter().len()
    }

    /// One workload of each kind. The last pod comes first, since the others may need it.
    pub fn kinds(&self) -> Vec<&Workload> {
        let mut kinds: Vec<_> = self.last.iter().chain(self.storm.iter().map(|(workload, _)| workload)).collect();
        kinds.dedup_by(|a, b| kind(&a.name) == kind(&b.name));
        kinds
    }
}

impl Scenario {
    /// The scenario whose runs with no proxy stand for this one's.
    pub fn unpaced(self) -> Self {
        if self == Self::ObserveThenEnforce { Self::Tomcats } else { self }
    }

    /// Whether any of its pods has a CPU limit.
    pub fn has_limits(self) -> bool {
        matches!(self, Self::CappedAlone | Self::Capped | Self::CappedProbe)
    }

    pub fn script(self) -> Script {
        let tomcat = Workload::tomcat("tomcat");
        let immortal = tomcat.clone().without("livenessProbe");
        let plan = match self {
            Self::Tomcats => Plan::new(vec![(tomcat, 30)], 180),
            Self::NoLiveness => Plan::new(vec![(immortal, 30)], 180),
            Self::Distinct => {
                Plan::new((0..20).map(|n| (Workload::tomcat(&format!("tomcat-app{n}")), 1)).collect(), 150)
            }
            Self::NoReadiness => {
                let unprobed = Workload::tomcat("unprobed").without("readinessProbe");
                Plan { by_page: true, ..Plan::new(vec![(unprobed, 20)], 180) }
            }
            Self::Light => Plan::new(vec![(Workload::light("light"), 30)], 120),
            Self::Late => Plan::new(vec![(late(), 20)], 300),
            Self::Mixed => Plan::new(vec![(tomcat, 15), (late(), 30)], 480),
            Self::Burner => Plan { burner: true, ..Plan::new(vec![(immortal, 10)], 180) },
            Self::Disk => Plan { bystander: Bystander::Syncing, ..Plan::new(vec![(writer(), 20)], 180) },
            // Fixed slots stall here until they expire, which is not worth waiting for.
            Self::Database => Plan { last: Some(database()), ..Plan::new(vec![(client(), 20)], 75) },
            Self::ObserveThenEnforce => Plan { observed: true, ..Plan::new(vec![(tomcat, 30)], 180) },
            Self::CappedProbe => Plan::new(vec![(cases::limited(Workload::tomcat("capped"), "250m"), 20)], 150),
            Self::Uncapped => Plan::new(vec![(cases::requesting(tomcat, "50m"), 20)], 150),
            Self::PuppetTight => puppets(1.3),
            Self::PuppetLoose => puppets(1.6),
            Self::PuppetGenerous => Plan::of_puppets(vec![(Workload::puppet("puppet").patient(), 4)]),
            Self::PuppetDistinct => {
                Plan::of_puppets((0..3).map(|n| (Workload::puppet(&format!("puppet-app{n}")).patient(), 1)).collect())
            }
            Self::TomcatsGenerous => Plan::new(vec![(tomcat.patient(), 12)], 180),
            Self::TomcatAlone => Plan::new(vec![(tomcat.patient(), 1)], 60),
            Self::TomcatsLimited => Plan::new(vec![(cases::limited(tomcat.patient(), "700m"), 12)], 180),
            Self::Activemq => {
                Plan { image: Some("activemq"), ..Plan::new(vec![(Workload::activemq("broker"), 12)], 180) }
            }
            Self::HotLoop => Plan::new(vec![(hot_loop("loop", &["-cp", "/loop", "HotLoop"]), 12)], 300),
            Self::LateHotLoop => Plan::new(vec![(hot_loop("lateloop", &["/loop/HotLoop.java"]), 12)], 300),
            Self::CappedAlone => return Script::Case(cases::capped(1, "100m", "200m")),
            Self::Capped => return Script::Case(cases::capped(4, "250m", "250m")),
            Self::SlowReplay => return Script::Case(cases::slow_replay()),
            Self::SpinInit => return Script::Case(cases::spin_init()),
            Self::SpinInitDeployment => return Script::Case(cases::spin_init_deployment()),
            Self::LightQuorum => return Script::Case(cases::light_quorum()),
            Self::StarvedBestEffort => return Script::Case(cases::starved_best_effort()),
            Self::JitWarmup => return Script::Case(reported::jit_warmup()),
            Self::MeshedJobs => return Script::Case(reported::meshed_jobs()),
            Self::MeshSidecar => return Script::Case(reported::mesh_sidecar()),
            Self::BystanderJobs => return Script::Case(reported::bystander_jobs()),
            Self::ConfigServer => return Script::Case(reported::config_server()),
            Self::TcpEarly => return Script::Case(reported::tcp_early()),
            Self::LightBehindJvms => return Script::Case(ordering::light_behind_jvms()),
            Self::PriorityBehindSlow => return Script::Case(ordering::priority_behind_slow()),
            Self::GuaranteedPair => return Script::Case(ordering::guaranteed_pair()),
            Self::OrderedMembers => return Script::Case(ordering::ordered_members()),
            Self::TieredMembers => return Script::Case(ordering::tiered_members()),
            Self::CiBurst => return Script::Case(cases::ci_burst()),
        };
        Script::Storm(plan)
    }
}

/// An evacuation in small: different services, long starts, and probes with little to spare.
fn puppets(budget: f64) -> Plan {
    let storm = (0..4).map(|n| (Workload::puppet(&format!("puppet-app{n}")), 1)).collect();
    Plan { budget: Some(budget), ..Plan::of_puppets(storm) }
}

/// Its start is computation, which is several times slower until the optimising compiler has got to it.
fn hot_loop(name: &str, arguments: &[&str]) -> Workload {
    let command = [&["java", "-Xmx256m", "-XX:+UseSerialGC"], arguments].concat();
    Workload::tomcat(name).patient().with_main("command", json!(command))
}

fn late() -> Workload {
    let mut readiness = probe(PORT, "/");
    readiness["initialDelaySeconds"] = json!(10);
    Workload::light("late").with_main("readinessProbe", readiness)
}

/// Writes past the page cache, which would make this a CPU storm too.
fn writer() -> Workload {
    let write = "dd if=/dev/zero of=/data/file bs=16M count=4 oflag=direct conv=notrunc,fsync";
    Workload::serving_after("writer", &format!("for _ in $(seq 5); do {write} || exit 1; done"))
        .with_data("emptyDir", json!({}))
}

/// The lab has no services, so it listens on the node's address.
fn database() -> Workload {
    Workload::light("database").with("hostNetwork", json!(true))
}

fn client() -> Workload {
    let connect = format!("wget -qO /dev/null http://{}:{PORT}/", node::ADDRESS);
    Workload::serving_after("client", &format!("until {connect}; do sleep 1; done"))
}
