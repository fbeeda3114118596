//! The pacer's cost per event against the length of its queue.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use cripace_core::pacer::*;
use criterion::{BenchmarkId, Criterion, Throughput, criterion_group, criterion_main};

/// A pod's life is this many events: three calls and their answers, a sample, and its removal.
const EVENTS: u64 = 8;

/// A node on which one pod arrives for each that starts, so that the queue keeps its length.
struct Node {
    pacer: Pacer,
    now: Time,
    workloads: u64,
    pods: u64,
    calls: CallId,
    released: VecDeque<Answer>,
}

impl Node {
    fn new(queue: u64, workloads: u64) -> Self {
        let settings = Settings { rate: Some(1e6), ..Settings::default() };
        let (pacer, released) = (Pacer::new(settings, 8.0), VecDeque::new());
        let mut node = Self { pacer, now: Time::ZERO, workloads, pods: 0, calls: 0, released };
        (0..queue).for_each(|_| node.arrive());
        node
    }

    fn send(&mut self, event: Event) {
        self.now += Duration::from_millis(1);
        for effect in self.pacer.handle(event, self.now) {
            if let Effect::Release { answer, .. } = effect {
                self.released.push_back(answer);
            }
        }
    }

    fn call(&mut self, pod: Arc<PodSpec>, step: Step) {
        self.calls += 1;
        self.send(Event::Called(Call { id: self.calls, pod, step, timeout: Some(Duration::from_secs(1 << 30)) }));
    }

    fn arrive(&mut self) {
        self.pods += 1;
        let (uid, workload) = (self.pods.to_string().into(), (self.pods % self.workloads).to_string().into());
        self.call(Arc::new(PodSpec { uid, workload, ..PodSpec::default() }), Step::Sandbox);
    }

    /// Answers calls until one more pod has started, and replaces that pod.
    fn turn_over(&mut self) {
        loop {
            let Answer { call, kind, pod, .. } = self.released.pop_front().expect("the pacer admits pods");
            self.send(Event::Closed { call, succeeded: true });
            let container = ContainerSpec { sandbox: pod.uid.clone(), ..ContainerSpec::default() };
            match kind {
                Kind::Sandbox => self.call(pod, Step::Create(container)),
                Kind::Create => self.call(pod.clone(), Step::Start { container, id: pod.uid.clone() }),
                Kind::Start => {
                    self.send(Event::Sampled(Sample { span: Duration::from_millis(200), ..Sample::default() }));
                    self.send(Event::SandboxStopped { sandbox: pod.uid.clone() });
                    return self.arrive();
                }
            }
        }
    }
}

fn events(criterion: &mut Criterion) {
    for (name, workloads) in [("ten workloads", 10), ("a workload each", u64::MAX)] {
        let mut group = criterion.benchmark_group(name);
        group.throughput(Throughput::Elements(EVENTS)).measurement_time(Duration::from_secs(2));
        group.warm_up_time(Duration::from_millis(500));
        for queue in [100, 1_000, 10_000] {
            let mut node = Node::new(queue, workloads);
            group.bench_function(BenchmarkId::from_parameter(queue), |bencher| bencher.iter(|| node.turn_over()));
        }
    }
}

criterion_group!(benches, events);
criterion_main!(benches);
