//! cripace is a CRI proxy that starts a Kubernetes node's pods in waves. The product is the binary.

mod pacer;
mod timeline;

/// For this package's own tests and benchmarks. It changes without notice.
#[doc(hidden)]
pub mod unstable {
    pub mod pacer {
        pub use crate::pacer::*;
    }
    pub mod timeline {
        pub use crate::timeline::*;
    }
}
