//! The daemon without its proxy. It follows a kubelet that talks to the runtime directly, so it can hold nothing.

use std::path::PathBuf;

use anyhow::Result;
use tokio::sync::mpsc::unbounded_channel;

use super::{Options, parts::Parts, run_on, runtime};
use crate::{
    cri::client::client,
    inferred_calls::InferredCalls,
    socket::{self, Claim},
};

pub struct Observer {
    parts: Parts,
    control: Claim,
}

impl Observer {
    /// It serves no CRI, so `options.listen` only says where it takes commands. Not to be called from async code.
    pub fn start(options: Options, kubeconfig: PathBuf, node: String) -> Result<Self> {
        let (admin_side, following, listen) = (runtime()?, runtime()?, options.listen.clone());
        let (listener, control) = admin_side.block_on(async { socket::claim(&socket::control(&listen), false) })?;
        let client = following.block_on(async { client(&options.runtime) })?;
        let parts = Parts::start(options, &listen, listener, admin_side)?;

        let (relay, news) = unbounded_channel();
        run_on("calls", following, InferredCalls::new(parts.admin.pacer.clone()).run(client, news))?;
        run_on("watch", runtime()?, parts.watch(Some(kubeconfig), Some(node)).relayed(relay).run())?;
        Ok(Self { parts, control })
    }

    /// Saves what it has learned, where a daemon that follows it will look.
    pub async fn stop(self) {
        self.parts.close().await;
        self.control.give_up();
    }
}
