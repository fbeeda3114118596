//! Finds containers that hold a GPU. A reload of systemd can take it away from them until they are made again.

use std::{ffi::OsString, fs, path::Path};

use super::Node;

/// How the names in `/dev` begin: NVIDIA's GPUs, AMD's, and the folder that AMD's and Intel's share.
const GPUS: [&str; 3] = ["nvidia", "kfd", "dri"];

impl Node {
    pub fn has_gpu_in_use(&self) -> bool {
        let processes = fs::read_dir(self.path("/proc")).into_iter().flatten().flatten();
        processes.map(|process| process.path().join("root/dev")).any(|devices| was_given_gpu(&devices))
    }
}

/// The node's own processes and privileged containers have every device, the kernel's log among them, and lose none.
fn was_given_gpu(devices: &Path) -> bool {
    let is_gpu = |name: OsString| GPUS.iter().any(|gpu| name.as_encoded_bytes().starts_with(gpu.as_bytes()));
    devices.join("kmsg").symlink_metadata().is_err()
        && fs::read_dir(devices).into_iter().flatten().flatten().any(|device| is_gpu(device.file_name()))
}
