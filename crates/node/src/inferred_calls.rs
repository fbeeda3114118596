//! Works out the calls that the kubelet has made from what the runtime and the pod watch show, and tells the pacer
//! of them as the proxy would have.

use std::{
    collections::{HashMap, HashSet},
    iter,
    sync::Arc,
    time::{Duration, Instant},
};

use cripace_core::pacer::{ContainerSpec, Event, Name, PodFacts, PodSpec, RuntimeContainer, RuntimePod, Step};
use tokio::{
    sync::mpsc::UnboundedReceiver,
    time::{sleep, timeout},
};

use crate::{
    cluster::News,
    cri::client::{Client, census},
    driver::{Handle, Ticket},
};

/// The least time between two lists, which is how late a start or a kill may be noticed.
const OFTEN: Duration = Duration::from_millis(250);
/// While no pod is starting, it lists again after this long or at the watch's next news.
const SELDOM: Duration = Duration::from_secs(2);
/// Between two lists that the pacer is given whole, so that it forgets what it should have been told of.
const RECONCILE: Duration = Duration::from_secs(30);

pub struct InferredCalls {
    pacer: Handle,
    /// The pods that the watch has shown, by UID.
    bound: HashMap<Name, (Arc<PodSpec>, Arc<PodFacts>)>,
    /// The open call of each pod whose sandbox has not appeared yet. The runtime lists a sandbox only when it is done,
    /// which in a storm takes seconds, so a pod's arrival is taken from the watch.
    arriving: HashMap<Name, Ticket>,
    /// The last list, by sandbox. `None` while the runtime does not answer.
    listed: Option<HashMap<Name, RuntimePod>>,
}

impl InferredCalls {
    pub fn new(pacer: Handle) -> Self {
        Self { pacer, bound: HashMap::new(), arriving: HashMap::new(), listed: None }
    }

    pub async fn run(mut self, mut client: Client, mut news: UnboundedReceiver<News>) {
        let (mut reconciled, mut heard) = (Instant::now(), Vec::new());
        loop {
            // A container's end is told before the watch's news of it, as the kubelet's call to stop it would be.
            // Otherwise the pacer would take a probe's kill for a crash.
            heard.extend(iter::from_fn(|| news.try_recv().ok()));
            let is_first = |news: &News| matches!(news, News::Pod(pod, _) if !self.bound.contains_key(&pod.uid));
            let (first, later): (Vec<_>, Vec<_>) = heard.drain(..).partition(is_first);
            first.into_iter().for_each(|news| self.hear(news));

            let reconciles = self.listed.is_none() || reconciled.elapsed() >= RECONCILE;
            if reconciles {
                reconciled = Instant::now();
                self.pacer.send(Event::Counting);
            }
            self.take_list(census(&mut client).await, reconciles);
            later.into_iter().for_each(|news| self.hear(news));

            sleep(OFTEN).await;
            if self.pacer.ask(|pacer, _| pacer.follows_pods()).await != Some(true) {
                heard.extend(timeout(SELDOM, news.recv()).await.ok().flatten());
            }
        }
    }

    fn hear(&mut self, news: News) {
        let event = match news {
            News::Pod(pod, facts) => return self.hear_of_pod(pod, facts),
            News::Other(event) => *event,
        };
        if let Event::Removed { uid } = &event {
            self.bound.remove(uid);
            self.arriving.remove(uid);
        }
        self.pacer.send(event);
    }

    fn hear_of_pod(&mut self, pod: Arc<PodSpec>, facts: Arc<PodFacts>) {
        self.pacer.send(Event::Watched(facts.clone()));
        let is_new = self.bound.insert(pod.uid.clone(), (pod.clone(), facts.clone())).is_none();
        let has_run = facts.mirror_of.is_some() || facts.containers.iter().any(|container| container.id.is_some());
        let lacks_sandbox = |listed: &HashMap<Name, RuntimePod>| listed.values().all(|it| it.pod.uid != pod.uid);
        if facts.deleted || facts.ended {
            self.arriving.remove(&pod.uid);
        } else if is_new && !has_run && self.listed.as_ref().is_some_and(lacks_sandbox) {
            self.arriving.insert(pod.uid.clone(), self.pacer.hold(pod, Step::Sandbox, None));
        }
    }

    fn take_list(&mut self, pods: Option<Vec<RuntimePod>>, reconciles: bool) {
        let before = self.listed.take();
        if let Some((before, pods)) = before.as_ref().zip(pods.as_ref()) {
            self.tell_of_ends(before, pods);
            pods.iter().for_each(|now| self.tell_of_starts(before.get(&now.sandbox), now));
        }
        self.listed = pods.as_ref().map(|pods| pods.iter().map(|it| (it.sandbox.clone(), it.clone())).collect());
        pods.filter(|_| reconciles).into_iter().for_each(|pods| self.pacer.send(Event::Counted(pods)));
        if before.is_some() != self.listed.is_some() {
            tracing::info!(answers = self.listed.is_some(), "the runtime is being observed");
            self.pacer.send(Event::RuntimeUp(self.listed.is_some()));
        }
    }

    /// The runtime does not say who ended a container, so each end is told as a stop.
    fn tell_of_ends(&self, before: &HashMap<Name, RuntimePod>, pods: &[RuntimePod]) {
        let ids = |pod: &'_ RuntimePod| pod.containers.iter().map(|live| live.id.clone()).collect::<Vec<_>>();
        let left: HashSet<Name> = pods.iter().flat_map(ids).chain(pods.iter().map(|it| it.sandbox.clone())).collect();
        for pod in before.values() {
            for id in ids(pod).into_iter().filter(|id| !left.contains(id)) {
                self.pacer.send(Event::ContainerStopped { id });
            }
            if !left.contains(&pod.sandbox) {
                self.pacer.send(Event::SandboxStopped { sandbox: pod.sandbox.clone() });
            }
        }
    }

    fn tell_of_starts(&mut self, before: Option<&RuntimePod>, now: &RuntimePod) {
        // Only the watch has a pod's CPU request and its containers' limits.
        let (pod, facts) = self.bound.get(&now.pod.uid).cloned().unzip();
        let pod = pod.unwrap_or_else(|| now.pod.clone());
        let call = |step: Step| self.pacer.hold(pod.clone(), step, None);
        if before.is_none() {
            let mut sandbox = self.arriving.remove(&pod.uid).unwrap_or_else(|| call(Step::Sandbox));
            self.pacer.send(Event::SandboxMade { uid: pod.uid.clone(), sandbox: now.sandbox.clone() });
            sandbox.succeeded = true;
        }
        let mut oldest_first: Vec<&RuntimeContainer> = now.containers.iter().collect();
        oldest_first.sort_by_key(|live| std::cmp::Reverse(live.age));
        for live in oldest_first {
            let earlier = before.and_then(|before| before.containers.iter().find(|it| it.id == live.id));
            let cpu_limit = facts.as_ref().and_then(|facts| facts.container(&live.spec.name)?.cpu_limit);
            let container = ContainerSpec { cpu_limit, ..live.spec.clone() };
            if earlier.is_none() {
                call(Step::Create(container.clone())).succeeded = true;
            }
            if live.started && !earlier.is_some_and(|it| it.started) {
                call(Step::Start { container, id: live.id.clone() }).succeeded = true;
            }
        }
    }
}
