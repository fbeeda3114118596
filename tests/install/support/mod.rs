//! The tests run beside the control plane, and so outlive a worker's reboot.

pub mod chart;
pub mod manual;
pub mod packages;
pub mod pods;
pub mod reader;
pub mod worker;

use std::{
    env,
    path::{Path, PathBuf},
    sync::LazyLock,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};

use crate::driver::secs;

/// For whatever should take seconds. It is long because these tests judge what happens, not how fast.
fn patience() -> Duration {
    secs(if env::var_os("LAB_EMULATED").is_some() { 900 } else { 150 })
}

pub fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// Says how far a test has come, for reading beside the workers' journals.
pub fn note(text: &str) {
    static BEGAN: LazyLock<Instant> = LazyLock::new(Instant::now);
    println!("{} {:>4}s {text}", jiff::Timestamp::now().strftime("%T"), BEGAN.elapsed().as_secs());
}

/// Waits for `done`. An error counts as not yet, since what is asked may be restarting, and the last one is reported.
pub fn eventually(what: &str, mut done: impl FnMut() -> Result<bool>) -> Result<()> {
    let began = Instant::now();
    loop {
        let last = done();
        if matches!(last, Ok(true)) {
            note(&format!("saw {what}"));
            return Ok(());
        }
        ensure!(began.elapsed() < patience(), "waited {:?} for {what}; the last look gave {last:?}", patience());
        // Most looks start a program, which on a small machine would be a load of its own.
        thread::sleep(Duration::from_millis(500));
    }
}
