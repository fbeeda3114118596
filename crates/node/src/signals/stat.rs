//! What a thread's `stat` file says of how it is scheduled.

use std::{fs, path::Path};

/// The nice value of a deferred compiler thread, which then gets a sixtieth of what another thread gets. That is enough
/// to compile a hot loop, and to let go of a lock. It is also the mark by which such a thread is known, here and in the
/// service's unit, so it is not 19, which is what people choose.
pub const DEFERRED: i32 = 18;

#[derive(Clone, Copy)]
pub struct Stat {
    pub state: char,
    is_compiler: bool,
    pub optimises: bool,
    nice: i32,
    /// 0 is the usual one.
    policy: u32,
}

impl Stat {
    /// A thread's name may hold any byte, brackets too. procfs's `Stat` is not used, because it panics on a line that
    /// ends at the name.
    pub fn of(thread: &Path) -> Option<Self> {
        let line = fs::read(thread.join("stat")).ok()?;
        let (open, close) = (line.iter().position(|it| *it == b'(')?, line.iter().rposition(|it| *it == b')')?);
        let name = line.get(open + 1..close)?;
        let mut fields = str::from_utf8(line.get(close + 1..)?).ok()?.split_whitespace();
        Some(Self {
            state: fields.next()?.chars().next()?,
            is_compiler: is_compiler(name),
            optimises: is_compiler(name) && name.starts_with(b"C2"),
            nice: fields.nth(15)?.parse().ok()?,
            policy: fields.nth(21)?.parse().ok()?,
        })
    }

    /// Nobody has changed how it is scheduled.
    pub fn is_ordinary(&self) -> bool {
        self.nice == 0 && self.policy == 0
    }

    /// A compiler thread makes more threads of either compiler, and they inherit its nice value.
    pub fn is_deferred(&self) -> bool {
        self.is_compiler && self.nice == DEFERRED
    }
}

/// HotSpot's quick compiler has the threads `C1 CompilerThread0` and so on, and its optimising one has `C2`. A name may
/// have 15 bytes, so JDKs cut off its end or, lately, put two dots in place of its middle.
fn is_compiler(name: &[u8]) -> bool {
    let rest = name.strip_prefix(b"C1 Com").or(name.strip_prefix(b"C2 Com"));
    rest.is_some_and(|rest| rest == b"pilerThre" || rest.starts_with(b"p..") || rest.starts_with(b".."))
}
