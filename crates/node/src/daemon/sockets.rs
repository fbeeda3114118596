//! Opens the daemon's two sockets: anew, from systemd, or in the place of a daemon that is stopping.

use std::{
    os::unix::net,
    path::{Path, PathBuf},
    thread,
    time::Duration,
};

use anyhow::{Result, bail};
use tokio::{net::UnixListener, runtime::Runtime};

use crate::{
    admin::control,
    socket::{self, Claim},
};

/// A predecessor that was signalled an instant ago may not have begun to stop yet, so it is asked this many times.
const TRIES: usize = 20;
/// The pause after each of those questions.
const BETWEEN_TRIES: Duration = Duration::from_millis(50);

pub struct Sockets {
    pub path: PathBuf,
    /// It has no claim if systemd owns the socket.
    pub cri: (UnixListener, Option<Claim>),
    pub control: (UnixListener, Claim),
}

impl Sockets {
    pub fn open(
        listen: PathBuf,
        inherited: Option<net::UnixListener>,
        upstream: &Path,
        data_path: &Runtime,
        admin_side: &Runtime,
    ) -> Result<Self> {
        let take_over = inherited.is_none() && is_being_given_up(&listen);
        let (listener, path, claim) = data_path.block_on(async {
            match inherited {
                Some(listener) => socket::inherit(listener).map(|(listener, path)| (listener, path, None)),
                None => socket::claim(&listen, take_over).map(|(listener, claim)| (listener, listen, Some(claim))),
            }
        })?;
        if socket::is_same(&path, upstream) {
            claim.into_iter().for_each(Claim::give_up);
            bail!("--runtime is cripace's own socket; give the container runtime's");
        }
        // Whoever has the CRI socket has the control socket too.
        let control = admin_side.block_on(async { socket::claim(&socket::control(&path), true) })?;
        Ok(Self { path, cri: (listener, claim), control })
    }
}

fn is_being_given_up(listen: &Path) -> bool {
    for _ in (0..TRIES).take_while(|_| socket::is_served(listen)) {
        match control::ask(listen, control::STOPPING) {
            Ok(true) => return true,
            // It is stuck, and asking again would only take as long.
            Err(error) if error.downcast_ref::<std::io::Error>().is_some_and(is_timeout) => return false,
            _ => thread::sleep(BETWEEN_TRIES),
        }
    }
    false
}

fn is_timeout(error: &std::io::Error) -> bool {
    error.kind() == std::io::ErrorKind::WouldBlock
}
