//! The folder that holds the service's own copy of the binary.

use std::path::Path;

use crate::node::Node;

#[derive(Clone, Copy)]
pub struct Home(pub &'static str);

impl Home {
    pub const USUAL: Self = Self("/opt/cripace");
    /// A system extension can make `/opt` read-only. On Container-Optimized OS it always is, and `/var` is noexec.
    const ALL: [Self; 3] = [Self::USUAL, Self("/var/lib/cripace-service"), Self("/home/kubernetes/bin/cripace")];

    /// The one that an install has made, or else the first that would do.
    pub fn of(node: &Node) -> Self {
        let made = Self::ALL.into_iter().find(|home| node.path(home.0).is_dir());
        made.or_else(|| Self::ALL.into_iter().find(|home| home.is_fit(node))).unwrap_or(Self::USUAL)
    }

    pub fn is_fit(self, node: &Node) -> bool {
        Path::new(self.0).parent().is_some_and(|parent| node.can_run_from(parent)) && node.can_write(self.binary())
    }

    pub fn binary(self) -> String {
        format!("{}/bin/cripace", self.0)
    }

    /// The folder with the previous binary and units. It exists from before an upgrade changes the first file until the
    /// new service is seen to work.
    pub fn previous(self) -> String {
        format!("{}/previous", self.0)
    }
}
