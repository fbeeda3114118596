//! Gives what a storm took back to the system. The allocator keeps each thread's free memory until that thread asks.

use std::{convert::Infallible, time::Duration};

use tokio::time::sleep;

use crate::driver::Handle;

const PERIOD: Duration = Duration::from_secs(20);

pub async fn trim_this_thread() -> Infallible {
    loop {
        sleep(PERIOD).await;
        mimalloc::collect(true);
    }
}

pub async fn trim_the_driver(pacer: &Handle) -> Infallible {
    loop {
        sleep(PERIOD).await;
        pacer.tell(|pacer, _| {
            pacer.shrink();
            mimalloc::collect(true);
        });
    }
}
