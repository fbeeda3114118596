//! Replaces a file in one step, so that a reader sees all of the old bytes or all of the new.
//!
//! The new bytes go first into a draft, `NAME.new`. A write that fails removes its draft. The name is always the same,
//! so the next write reuses a draft that a crash left behind. Two writers must therefore not replace one file at once.

use std::{
    fs::{self, File, Permissions},
    io::{self, Write},
    os::unix::fs::PermissionsExt,
    path::Path,
};

use anyhow::{Context, Result};
use tempfile::{Builder, NamedTempFile};

/// Makes the folder if it is missing. The old file stays whole until the new one is on disk.
pub fn replace(path: &Path, bytes: &[u8], mode: u32) -> Result<()> {
    let write = || {
        fs::create_dir_all(folder(path))?;
        let draft = draft(path, bytes, mode)?;
        draft.as_file().sync_all()?;
        draft.persist(path)?;
        File::open(folder(path))?.sync_all()
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

/// For a file that need not outlive a power cut. It does not wait for a disk.
pub fn replace_unsynced(path: &Path, bytes: &[u8], mode: u32) -> Result<()> {
    let written = draft(path, bytes, mode).and_then(|draft| Ok(draft.persist(path)?));
    written.map(drop).with_context(|| format!("cannot write {}", path.display()))
}

fn folder(path: &Path) -> &Path {
    path.parent().unwrap_or(Path::new("."))
}

fn draft(path: &Path, bytes: &[u8], mode: u32) -> io::Result<NamedTempFile> {
    let name = path.file_name().unwrap_or_default();
    let draft =
        Builder::new().prefix(name).rand_bytes(0).suffix(".new").make_in(folder(path), |it| File::create(it))?;
    draft.as_file().set_permissions(Permissions::from_mode(mode))?;
    draft.as_file().write_all(bytes)?;
    Ok(draft)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_draft_is_left_after_a_crash_or_a_failure() {
        for write in [replace, replace_unsynced] {
            let folder = tempfile::tempdir().unwrap();
            let [file, taken] = ["file", "taken"].map(|name| folder.path().join(name));
            fs::write(folder.path().join("file.new"), "what a crash left").unwrap();
            write(&file, b"new", 0o640).unwrap();
            assert_eq!(fs::read(&file).unwrap(), b"new");
            assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o640);

            fs::create_dir(&taken).unwrap();
            assert!(write(&taken, b"new", 0o640).is_err());
            assert_eq!(fs::read_dir(&folder).unwrap().count(), 2);
        }
    }
}
