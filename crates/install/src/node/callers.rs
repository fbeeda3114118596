//! Tells whether the kubelet is connected to cripace. That shows what it really uses, whatever its files say by now.

use std::{
    collections::BTreeSet,
    fs::{self, File},
    io::{Read, Write},
    thread::sleep,
};

use anyhow::{Context, Result};
use nix::sys::socket::{AddressFamily, SockFlag, SockProtocol, SockType, socket};
use procfs::process::{FDTarget, Process, all_processes_with_root};

use super::{Node, SOCKET};

/// How the names of programs that contain a kubelet begin.
const KUBELETS: [&str; 4] = ["kubelet", "k3s", "kubelite", "hyperkube"];

impl Node {
    /// Whether the kubelet stays connected to cripace's socket. Looking twice leaves out callers that come and go.
    ///
    /// Where the caller cannot be told, it is taken for the kubelet, so that no kubelet has its socket taken away.
    pub fn is_connected(&self) -> Result<bool> {
        let first = self.connections()?;
        if first.is_empty() {
            return Ok(false);
        }
        sleep(self.settle / 10);
        let kubelets = self.sockets_of_kubelets();
        let is_kubelets =
            |ours: &u32| kubelets.as_ref().is_none_or(|all| peer(*ours).is_none_or(|it| all.contains(&it)));
        Ok(self.connections()?.intersection(&first).any(is_kubelets))
    }

    /// The inodes of the sockets that were accepted on ours. procfs is not used, because it rejects the whole table if
    /// any program has a socket whose name holds a line break or is not UTF-8.
    fn connections(&self) -> Result<BTreeSet<u32>> {
        const CONNECTED: &str = "03";
        if !self.has(SOCKET) {
            return Ok(BTreeSet::new());
        }
        let table = fs::read(self.path("/proc/net/unix")).context("cannot read /proc/net/unix")?;
        let inode = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
            [.., CONNECTED, inode, SOCKET] => inode.parse().ok(),
            _ => None,
        };
        Ok(String::from_utf8_lossy(&table).lines().filter_map(inode).collect())
    }

    /// The inodes of the sockets that kubelets have open. `None` if no kubelet is found, or if one cannot be looked at.
    fn sockets_of_kubelets(&self) -> Option<BTreeSet<u64>> {
        let is_kubelet =
            |it: &Process| it.stat().is_ok_and(|stat| KUBELETS.iter().any(|name| stat.comm.starts_with(name)));
        let mut sockets = None::<BTreeSet<u64>>;
        for process in all_processes_with_root(self.path("/proc")).ok()?.flatten().filter(is_kubelet) {
            let open = process.fd().ok()?.flatten();
            let inodes =
                open.filter_map(|file| if let FDTarget::Socket(inode) = file.target { Some(inode) } else { None });
            sockets.get_or_insert_default().extend(inodes);
        }
        sockets
    }
}

/// The inode of a Unix socket's other end. No file in `/proc` has it, so this asks the kernel as sock_diag(7) describes.
fn peer(inode: u32) -> Option<u64> {
    const BY_FAMILY: u16 = 20;
    const IS_REQUEST: u16 = 1;
    const SHOW_PEER: u32 = 4;
    const REQUEST_BYTES: u32 = 40;
    /// An answer has two headers of 16 bytes, and then the length and the type of its only attribute.
    const PEER_AT: usize = 36;
    let request = [
        &REQUEST_BYTES.to_ne_bytes()[..],
        &BY_FAMILY.to_ne_bytes(),
        &IS_REQUEST.to_ne_bytes(),
        &[0; 8],                               // No sequence number, and no port.
        &[AddressFamily::Unix as u8, 0, 0, 0], // No protocol.
        &[0xff; 4],                            // Any state.
        &inode.to_ne_bytes(),
        &SHOW_PEER.to_ne_bytes(),
        &[0xff; 8], // No cookie.
    ];
    let flags = SockFlag::SOCK_CLOEXEC | SockFlag::SOCK_NONBLOCK;
    let mut kernel =
        File::from(socket(AddressFamily::Netlink, SockType::Raw, flags, SockProtocol::NetlinkSockDiag).ok()?);
    kernel.write_all(&request.concat()).ok()?;
    let mut buffer = [0; 256];
    let answer = kernel.read(&mut buffer).ok().and_then(|length| buffer.get(..length))?;
    let peer = answer.get(PEER_AT..)?.first_chunk().filter(|_| answer.get(4..6) == Some(&BY_FAMILY.to_ne_bytes()))?;
    Some(u32::from_ne_bytes(*peer).into())
}
