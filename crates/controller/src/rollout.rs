//! Decides whose turn it is to restart a kubelet. Times are in Unix seconds.

use std::{
    cell::LazyCell,
    collections::{BTreeMap, HashMap},
};

use cripace_fleet::{
    cluster::{Agent, Cluster, Node},
    restart::{Judge, Verdict, summary},
    rollout::{Answer, Job, NEW_NODE_SECONDS, Outcome, Reply, Request, Turn, Turns},
    settings::{self, DEFAULT_LIMITS, FleetSettings, Limits, SLOWEST_START},
};

/// A turn allows this many seconds beyond the kubelet's restarts, for the service's start and an API server that is away.
const SLACK: i64 = 300;
/// How many waiting nodes one step looks at, so that a fleet in which all are blocked costs little.
const LOOKS: usize = 200;

/// What the controller remembers beside the `Turns`. A new leader does without it.
#[derive(Default)]
pub struct Rollout {
    restart_anyway: bool,
    /// For each node that has a turn, the pods that were Ready when it began.
    were_ready: HashMap<String, Vec<Box<str>>>,
    /// The step in which each waiting node was last looked at. Those that have waited longest for a look go first.
    looked_at: HashMap<String, u64>,
    steps: u64,
}

/// The ConfigMap, as far as it bears on turns.
struct Rules {
    fleet: Option<FleetSettings>,
    is_absent: bool,
    limits: Limits,
}

impl Rules {
    /// With no ConfigMap nobody gets a turn. With one that is wrong, only a removal of the whole fleet does.
    fn of(cluster: &Cluster) -> Self {
        let data = cluster.settings.values().next();
        let fleet = data.and_then(|data| FleetSettings::of(data).ok());
        let is_absent = data.is_some_and(|data| settings::is_absent(data).unwrap_or_default());
        Self { limits: fleet.as_ref().map_or(DEFAULT_LIMITS, |it| it.limits), fleet, is_absent }
    }

    fn pool(&self, node: &Node) -> &str {
        self.fleet.as_ref().and_then(|fleet| fleet.pool_of(&node.labels)).map_or("", |pool| &pool.name)
    }

    /// What the settings ask of `node`. An agent that asks for anything else gets no turn.
    fn job(&self, node: &Node) -> Option<Job> {
        let is_absent = self.is_absent
            || self.fleet.as_ref()?.pool_of(&node.labels).map_or(Some(false), |pool| pool.is_absent().ok())?;
        if is_absent { Some(Job::Remove) } else { (!node.is_paused).then_some(Job::Install) }
    }

    fn timeout(&self) -> i64 {
        self.limits.kubelet_timeout.as_secs() as i64
    }
}

/// An agent that has a request.
struct Asker<'a> {
    name: &'a str,
    node: &'a Node,
    request: &'a Request,
}

impl Asker<'_> {
    /// The answer that its Node already has.
    fn answer(&self) -> Option<&Answer> {
        self.node.reply.as_ref().filter(|reply| reply.id == self.request.id).map(|reply| &reply.answer)
    }
}

impl Rollout {
    pub fn new(restart_anyway: bool) -> Self {
        Self { restart_anyway, ..Self::default() }
    }

    /// Ends and gives turns. It returns the reply that each Node should have, and the other Nodes should have none.
    pub fn step(&mut self, turns: &mut Turns, cluster: &Cluster, now: i64) -> BTreeMap<String, Reply> {
        let restart_anyway = self.restart_anyway;
        let (rules, judge) = (Rules::of(cluster), LazyCell::new(|| Judge::new(cluster, restart_anyway, now)));
        let agents: BTreeMap<&str, &Agent> =
            cluster.pods.values().filter_map(|it| Some((&*it.node, it.agent.as_deref()?))).collect();
        let askers = agents.iter().filter_map(|(name, agent)| {
            Some(Asker { name, node: cluster.nodes.get(*name)?, request: agent.request.as_ref()? })
        });
        let askers: Vec<Asker<'_>> = askers.collect();

        for (name, turn) in std::mem::take(&mut turns.holders) {
            let Some(node) = cluster.nodes.get(name.as_str()) else { continue };
            let turn = follow(turns, &name, rules.pool(node), turn, agents.get(name.as_str()).copied(), &rules, now);
            let has_recovered = || {
                turn.prepares
                    || self.were_ready.get(&name).is_some_and(|pods| pods.iter().all(|pod| judge.has_recovered(pod)))
            };
            if !turn.recovering || (now < turn.until && !has_recovered()) {
                turns.holders.insert(name, turn);
            }
        }
        let mut answers = BTreeMap::new();
        let mut waiting = Vec::new();
        for asker in &askers {
            match settled_answer(turns, asker, &rules, now) {
                Some(answer) => drop(answers.insert(asker.name, answer)),
                None if rules.job(asker.node) == Some(asker.request.job) => waiting.push(asker),
                None => {}
            }
        }
        self.were_ready.retain(|name, _| turns.holders.contains_key(name));
        self.looked_at.retain(|name, _| cluster.nodes.contains_key(name.as_str()));
        self.steps += 1;

        waiting.sort_by_key(|asker| self.looked_at.get(asker.name));
        for (place, asker) in waiting.into_iter().enumerate() {
            let may_have_turn = turns.holders.len() < rules.limits.max_nodes && !turns.holders.contains_key(asker.name);
            let answer = if place < LOOKS && may_have_turn {
                self.looked_at.insert(asker.name.to_owned(), self.steps);
                self.offer_turn(turns, asker, &judge, now + 2 * i64::from(SLOWEST_START) * rules.timeout() + SLACK)
            } else {
                asker.answer().filter(|it| matches!(it, Answer::Blocked(_))).cloned()
            };
            answers.extend(answer.map(|answer| (asker.name, answer)));
        }
        let reply = |it: &Asker<'_>| {
            Some((it.name.to_owned(), Reply { id: it.request.id.clone(), answer: answers.remove(it.name)? }))
        };
        askers.iter().filter_map(reply).collect()
    }

    fn offer_turn(&mut self, turns: &mut Turns, asker: &Asker<'_>, judge: &Judge<'_>, until: i64) -> Option<Answer> {
        let Asker { name, request, .. } = *asker;
        let busy = turns.busy();
        let Verdict { obstacles, awaits_turn } = judge.judge(name, &busy);
        let prepares = !obstacles.is_empty();
        if prepares && (request.job == Job::Remove || request.prepared) {
            return Some(Answer::Blocked(summary(&obstacles)));
        } else if !prepares && (awaits_turn || busy.len() >= turns.restarts_allowed(request.job)) {
            return None;
        }
        let ready = judge.pods_on(name).filter(|(_, pod)| pod.is_ready && pod.agent.is_none());
        self.were_ready.insert(name.to_owned(), ready.map(|(pod, _)| pod.into()).collect());
        let turn = Turn { job: request.job, until, request: request.id.clone(), prepares, recovering: false };
        turns.holders.insert(name.to_owned(), turn);
        Some(if prepares { Answer::Prepare } else { Answer::Go })
    }
}

/// Records a turn's outcome once there is one. The turn then goes on only while its node's pods recover.
fn follow(
    turns: &mut Turns,
    node: &str,
    pool: &str,
    turn: Turn,
    agent: Option<&Agent>,
    rules: &Rules,
    now: i64,
) -> Turn {
    let request = agent.and_then(|agent| agent.request.as_ref()).filter(|request| request.id == turn.request);
    let outcome = match (request, agent) {
        _ if turn.recovering => return turn,
        (Some(Request { outcome: Some(outcome), .. }), _) => outcome.clone(),
        // The agent has been replaced, or has changed its mind.
        (None, Some(agent)) if !agent.is_at_work() => Outcome::Untried,
        // The turn may have killed the node.
        _ if now > turn.until => Outcome::Failed("its agent has not reported back".to_owned()),
        _ => return turn,
    };
    turns.record(node, pool, turn.job, &outcome);
    Turn { recovering: true, until: turn.until.min(now + rules.timeout()), ..turn }
}

/// The answer to an agent that has finished, that has its turn already, or that may have none.
fn settled_answer(turns: &mut Turns, asker: &Asker<'_>, rules: &Rules, now: i64) -> Option<Answer> {
    let Asker { name, node, request } = *asker;
    let turn = turns.holders.get(name).filter(|turn| turn.request == request.id);
    match (&request.outcome, turn) {
        (Some(outcome), None) => {
            // A new node has needed no turn. Any other outcome was recorded when its turn ended.
            if asker.answer().is_none() && request.job == Job::Install && now - node.created < 2 * NEW_NODE_SECONDS {
                turns.record(name, rules.pool(node), Job::Install, outcome);
            }
            Some(Answer::Noted)
        }
        (Some(_), Some(_)) => Some(Answer::Noted),
        (None, Some(turn)) if !turn.recovering => Some(if turn.prepares { Answer::Prepare } else { Answer::Go }),
        (None, _) => turns.refusal(name, rules.pool(node), request.job),
    }
}
