//! Learned weights on disk, since a reboot is when they are needed most.

use std::{
    collections::HashMap,
    fs::{self, File},
    io::{ErrorKind, Read, Write},
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use crate::pacer::{Cost, Name, Profile};

const VERSION: u32 = 1;
/// Several times what the most profiles that are kept can take.
const MAX_BYTES: u64 = 8 << 20;

/// A save at exit may overlap a periodic one, and they share the draft file.
static WRITING: Mutex<()> = Mutex::new(());

#[derive(Deserialize, Serialize)]
struct Stored {
    version: u32,
    weights: Vec<Entry>,
}

#[derive(Deserialize, Serialize)]
struct Entry {
    workload: Name,
    container: Name,
    image: Name,
    cores: f64,
    cpu_seconds: f64,
    idle_seconds: f64,
}

#[derive(Clone, Debug)]
pub struct WeightsFile {
    path: PathBuf,
    /// The configuration's weights are not stored, or editing them would change nothing.
    given: Arc<[Profile]>,
}

impl WeightsFile {
    pub fn new(state_dir: &Path, given: &[Profile]) -> Self {
        Self { path: state_dir.join("weights.json"), given: given.into() }
    }

    /// A file that cannot be used is set aside, so that saving does not destroy it, and nothing is known.
    pub fn load(&self) -> Vec<Profile> {
        let mut bytes = Vec::new();
        match File::open(&self.path).and_then(|file| file.take(MAX_BYTES).read_to_end(&mut bytes)) {
            Ok(_) => {}
            Err(error) if error.kind() == ErrorKind::NotFound => return Vec::new(),
            Err(error) => {
                tracing::warn!(file = ?self.path, %error, "cannot read the learned weights");
                return Vec::new();
            }
        }
        parse(&bytes).unwrap_or_else(|error| {
            let aside = self.path.with_added_extension("damaged");
            let moved_to = fs::rename(&self.path, &aside).map(|()| aside).ok();
            tracing::warn!(file = ?self.path, ?moved_to, problem = error.to_string(), "the learned weights are set aside");
            Vec::new()
        })
    }

    /// The old file stays whole until the new one is on disk.
    pub fn save(&self, mut profiles: Vec<Profile>) -> Result<()> {
        let given: HashMap<_, _> = self.given.iter().map(|it| ((&it.workload, &it.container), it)).collect();
        profiles.retain(|it| given.get(&(&it.workload, &it.container)) != Some(&it));
        if profiles.is_empty() {
            return Ok(());
        }
        let entry = |Profile { workload, container, image, cost }: Profile| Entry {
            workload,
            container,
            image,
            cores: cost.weight,
            cpu_seconds: cost.work,
            idle_seconds: cost.idle,
        };
        let bytes =
            serde_json::to_vec(&Stored { version: VERSION, weights: profiles.into_iter().map(entry).collect() })?;
        let write = || {
            let _writing = WRITING.lock();
            let (folder, draft) = (self.path.parent().unwrap_or(Path::new(".")), self.path.with_added_extension("new"));
            fs::create_dir_all(folder)?;
            let mut file = File::create(&draft)?;
            file.write_all(&bytes)?;
            file.sync_all()?;
            fs::rename(&draft, &self.path)?;
            File::open(folder)?.sync_all()
        };
        write().with_context(|| format!("cannot write {}", self.path.display()))
    }
}

fn parse(bytes: &[u8]) -> Result<Vec<Profile>> {
    let stored: Stored = serde_json::from_slice(bytes)?;
    ensure!(stored.version == VERSION, "its format is version {}, and this cripace reads {VERSION}", stored.version);
    let profile = |Entry { workload, container, image, cores, cpu_seconds, idle_seconds }: Entry| {
        ensure!([cores, cpu_seconds, idle_seconds].iter().all(|value| *value >= 0.0), "it has a negative cost");
        Ok(Profile { workload, container, image, cost: Cost { weight: cores, work: cpu_seconds, idle: idle_seconds } })
    };
    stored.weights.into_iter().map(profile).collect()
}
