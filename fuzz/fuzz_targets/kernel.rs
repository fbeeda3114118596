//! The text of /proc and the cgroups. In the input, a line of `@` and a file's name begins that file, and `@sample`
//! takes a sample.

#![no_main]

use std::{fs, time::Duration};

use cripace_core::pacer::{ContainerSpec, Pacer, PodSpec, Sample, Settings};
use cripace_fuzz::{folder, starts_alone};
use cripace_node::signals::{Request, Roots, Sampler, Survey};
use libfuzzer_sys::fuzz_target;

const FILES: [&str; 21] = [
    "proc/stat",
    "proc/diskstats",
    "proc/pressure/cpu",
    "proc/pressure/io",
    "proc/pressure/memory",
    "proc/7/task/7/stat",
    "cgroup/kubepods/cpuset.cpus.effective",
    "cgroup/kubepods/cpu.max",
    "cgroup/kubepods/cpu.stat",
    "cgroup/kubepods/pod1/cpu.stat",
    "cgroup/kubepods/pod1/app/cgroup.threads",
    "proc/7/task/7/schedstat",
    "cgroup/kubepods/pod1/cpu.pressure",
    "cgroup/kubepods/pod1/io.pressure",
    "cgroup/cgroup.controllers",
    "cgroup/kubepods/pod1/io.stat",
    "cgroup/blkio/kubepods/pod1/blkio.throttle.io_service_bytes_recursive",
    "cgroup/cpu/kubepods/cpu.cfs_quota_us",
    "cgroup/cpu/kubepods/cpu.cfs_period_us",
    "cgroup/cpuacct/kubepods/cpuacct.usage",
    "cgroup/cpuacct/kubepods/pod1/cpuacct.usage",
];

fn check(sample: &Sample) {
    let stalls = [sample.cpu_stall, sample.disk_stall, sample.memory_stall];
    assert!(stalls.iter().flatten().all(|stall| (0.0..=1.0).contains(stall)), "{sample:?}");
    assert!(sample.cores.is_none_or(|cores| cores > 0.0 && cores.is_finite()), "{sample:?}");
    assert!(sample.busy.is_none_or(|busy| busy >= 0.0 && Some(busy) <= sample.cores), "{sample:?}");
    assert!(sample.pods.iter().all(|(_, usage)| usage.cpu >= 0.0 && usage.cpu.is_finite()), "{sample:?}");
    assert!(sample.pods.iter().all(|(_, usage)| (0.0..=1.0).contains(&usage.waiting)), "{sample:?}");
}

fuzz_target!(|data: &[u8]| {
    for name in FILES {
        fs::remove_file(folder().join(name)).ok();
    }
    let pod = PodSpec { uid: "1".into(), cgroup: "/kubepods/pod1".into(), ..PodSpec::default() };
    let roots = Roots { proc: folder().join("proc"), cgroup: folder().join("cgroup") };
    let (mut sampler, mut last, mut survey) = (None::<Sampler>, None, None);
    for part in data.split(|byte| *byte == b'@').take(40) {
        let mut halves = part.splitn(2, |byte| *byte == b'\n');
        let (name, text) = (String::from_utf8_lossy(halves.next().unwrap()), halves.next().unwrap_or_default());
        if FILES.contains(&&*name) {
            let path = folder().join(&*name);
            fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(path, text)).unwrap();
        } else if name != "sample" {
        } else if let Some(sampler) = &mut sampler {
            check(last.insert(sampler.sample(Duration::from_millis(200))));
        } else {
            survey = Some(Survey::take(&roots));
            let sampler = sampler.insert(Sampler::new(roots.clone()));
            sampler.apply(Request::Measure(pod.clone().into()));
            // A cgroup's name is the kubelet's text.
            let cgroup = String::from_utf8_lossy(text).trim().into();
            sampler.apply(Request::Measure(PodSpec { uid: "2".into(), cgroup, ..PodSpec::default() }.into()));
        }
    }
    for consumer in survey.iter().flat_map(|earlier| Survey::take(&roots).since(earlier, Duration::from_secs(1))) {
        assert!([consumer.cores, consumer.disk_bytes_per_second].iter().all(|it| *it >= 0.0 && it.is_finite()));
    }
    if let Some(cores) = sampler.and_then(|sampler| sampler.cores()) {
        starts_alone(Pacer::new(Settings::default(), cores), pod, ContainerSpec::default(), last);
    }
});
