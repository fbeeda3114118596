//! A JSON file with a version, which a crash or a full disk leaves whole.

use std::{
    fs::{self, File},
    io::{ErrorKind, Read},
    path::Path,
    sync::Mutex,
};

use anyhow::{Result, ensure};
use cripace_fleet::numbers;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::atomic::replace;

/// Several times what the largest stored file can take.
const MAX_BYTES: u64 = 32 << 20;

/// A save at exit may overlap a periodic one, and they share the draft file.
static WRITING: Mutex<()> = Mutex::new(());

#[derive(Serialize)]
struct Versioned<T> {
    version: u32,
    #[serde(flatten)]
    content: T,
}

/// A struct that is kept in a file, with a `version` beside its fields.
pub trait Stored: Serialize + DeserializeOwned {
    const VERSION: u32;
    /// What the log calls it, in the plural.
    const WHAT: &str;

    /// Rejects values that parse but cannot be used.
    fn check(&self) -> Result<()> {
        Ok(())
    }

    /// A file that cannot be used is set aside, so that saving does not destroy it.
    fn load(path: &Path) -> Option<Self> {
        let mut bytes = Vec::new();
        if let Err(error) = File::open(path).and_then(|file| file.take(MAX_BYTES).read_to_end(&mut bytes)) {
            if error.kind() != ErrorKind::NotFound {
                tracing::warn!(file = ?path, %error, "cannot read {}", Self::WHAT);
            }
            return None;
        }
        let set_aside = |error: anyhow::Error| {
            let aside = path.with_added_extension("damaged");
            let moved_to = fs::rename(path, &aside).map(|()| aside).ok();
            tracing::warn!(file = ?path, ?moved_to, problem = error.to_string(), "{} are set aside", Self::WHAT);
        };
        Self::parse(&bytes).map_err(set_aside).ok()
    }

    fn parse(bytes: &[u8]) -> Result<Self> {
        #[derive(Deserialize)]
        struct Header {
            version: u32,
        }
        let Header { version } = serde_json::from_slice(bytes)?;
        ensure!(version == Self::VERSION, "its format is version {version}, and this cripace reads {}", Self::VERSION);
        let content: Self = numbers::parse(bytes)?;
        content.check().map(|()| content)
    }

    fn save(&self, path: &Path) -> Result<()> {
        let _writing = WRITING.lock();
        replace(path, &serde_json::to_vec(&Versioned { version: Self::VERSION, content: self })?, 0o600)
    }
}
