//! An eviction that must wait. Its request is kept open for a while, so that it can be answered the moment there is room.

/// An open request takes one of the API server's seats, of which a user's priority level may have under fifty.
const MAX_OPEN: usize = 16;
const MAX_OPEN_ON_A_NODE: usize = 8;
/// In seconds. The chart has the API server wait for 10.
const LONGEST: f64 = 8.0;
/// Any request may stay open for this long if it waits only for the scheduler.
const BRIEF: f64 = 3.0;

#[derive(Debug, PartialEq)]
pub struct Hold {
    pub node: String,
    pub reason: String,
    /// There is room, and only the last replacements have to be placed first.
    pub is_brief: bool,
}

/// How many requests were open when one was first held.
#[derive(Clone, Copy)]
pub struct Seat {
    pub on_its_node: usize,
    pub in_all: usize,
}

impl Seat {
    /// For how many seconds its request may be open. The times differ, so that a drainer's requests do not pause together.
    pub fn seconds(self, hold: &Hold) -> f64 {
        if self.on_its_node < MAX_OPEN_ON_A_NODE && self.in_all < MAX_OPEN {
            LONGEST * (1.0 - self.on_its_node as f64 / (2 * MAX_OPEN_ON_A_NODE) as f64)
        } else if hold.is_brief {
            BRIEF
        } else {
            0.0
        }
    }
}
