//! What the record tells the metrics and the log.

use std::{sync::Arc, time::Duration};

use crate::{
    pacer::{Limit, Name, PodSpec},
    storm::Storm,
};

/// What is worth a count or a line in the log.
#[derive(Clone, Debug, PartialEq)]
pub enum Milestone {
    Admitted { waited: Duration },
    Up { took: Duration },
    Expired { reason: &'static str },
    WouldHold { pod: Arc<PodSpec>, limit: Limit },
    Killed { pod: Arc<PodSpec>, container: Name, after: Duration },
    StormBegan,
    StormOver(Storm),
}
