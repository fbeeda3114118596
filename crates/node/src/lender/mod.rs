//! Carries out what the pacer changes in a starting pod: loans, by writing CPU quotas in cgroups, and deferrals of
//! compilers. It decides nothing, and sees that each change ends.

mod account;
mod compilers;
mod quota;
mod record;

use std::{
    collections::BTreeMap,
    io,
    path::{Path, PathBuf},
    sync::{
        Arc,
        mpsc::{Receiver, RecvTimeoutError},
    },
    thread,
    time::{Duration, Instant},
};

use anyhow::Result;
use cripace_core::pacer::{Event, Loan, Name, PodSpec, Repayment};
use tokio::sync::oneshot;

pub use self::compilers::can_defer;
use self::{account::Account, compilers::Compilers};
use crate::{driver::Handle, signals::Roots};

/// Between looks at the quotas that are lent, which a resize or a reload of systemd may have written, and for new
/// compiler threads.
const LOOK: Duration = Duration::from_millis(200);

pub enum Request {
    Lend(Loan),
    Repay(Loan),
    Defer(Arc<PodSpec>),
    Undefer(Name),
    /// Every change is undone, no more are made, and then the sender is dropped.
    Close(oneshot::Sender<()>),
}

pub struct Lender {
    roots: Roots,
    record: PathBuf,
    /// By pod.
    accounts: BTreeMap<Name, Account>,
    compilers: Compilers,
    pacer: Handle,
}

impl Lender {
    /// The files that tell whoever comes next what to undo are beside `socket`.
    pub fn new(roots: Roots, socket: &Path, pacer: Handle) -> Self {
        let compilers = Compilers::new(roots.clone(), socket.with_added_extension("deferred"));
        Self { roots, record: socket.with_added_extension("loans"), accounts: BTreeMap::new(), compilers, pacer }
    }

    /// It has a thread of its own, since a write to a cgroup can block on a sick node.
    pub fn spawn(self, requests: Receiver<Request>) -> io::Result<()> {
        thread::Builder::new().name("lender".to_owned()).spawn(move || self.run(&requests)).map(drop)
    }

    fn run(mut self, requests: &Receiver<Request>) {
        record::repay(&self.record, &self.roots.cgroup);
        let mut looked = Instant::now();
        let _closing = loop {
            let is_idle = self.accounts.is_empty() && self.compilers.is_idle();
            let wait = if is_idle { Duration::MAX } else { LOOK.saturating_sub(looked.elapsed()) };
            match requests.recv_timeout(wait) {
                Ok(Request::Lend(loan)) => self.lend(&loan),
                Ok(Request::Repay(loan)) => {
                    self.accounts.get_mut(&loan.pod.uid).into_iter().for_each(|account| account.close(&loan.id));
                    self.settle(&loan.pod.uid);
                }
                Ok(Request::Defer(pod)) => self.compilers.defer(&pod),
                Ok(Request::Undefer(uid)) => self.compilers.undefer(&uid),
                Ok(Request::Close(closed)) => break Some(closed),
                Err(RecvTimeoutError::Disconnected) => break None,
                Err(RecvTimeoutError::Timeout) => {}
            }
            if looked.elapsed() >= LOOK {
                // A pacer that has stalled would never say that a loan is over.
                self.settle_all(self.pacer.is_broken());
                looked = Instant::now();
            }
        };
        self.settle_all(true);
    }

    fn lend(&mut self, loan: &Loan) {
        // The pacer opens each loan with no cores. A later change to a loan that is not here was sent before that loan
        // ended, and is ignored.
        let opened = if loan.peak == 0.0 { self.open(loan) } else { Ok(()) };
        if let Some(account) = self.accounts.get_mut(&loan.pod.uid) {
            account.set(&loan.id, loan.cores);
        }
        if let Err(error) = opened {
            self.accounts.get_mut(&loan.pod.uid).into_iter().for_each(|account| account.close(&loan.id));
            self.fail(&format!("{}/{}", loan.pod.namespace, loan.pod.name), vec![loan.id.clone()], &error);
        }
        self.settle(&loan.pod.uid);
    }

    fn open(&mut self, loan: &Loan) -> Result<()> {
        if !self.accounts.contains_key(&loan.pod.uid) {
            self.accounts.insert(loan.pod.uid.clone(), Account::open(&loan.pod, &self.roots)?);
        }
        self.accounts.get_mut(&loan.pod.uid).map(|account| account.add(loan)).transpose()?;
        self.save()
    }

    fn save(&self) -> Result<()> {
        record::write(&self.record, self.accounts.values().flat_map(Account::quotas))
    }

    fn settle_all(&mut self, close: bool) {
        if close {
            self.compilers.undefer_all();
        }
        self.compilers.look();
        for uid in self.accounts.keys().cloned().collect::<Vec<_>>() {
            let Some(account) = self.accounts.get_mut(&uid) else { continue };
            let ids = if close { account.close_all() } else { Vec::new() };
            let jvms = account.look_for_jvms(&self.roots);
            jvms.into_iter().for_each(|(id, runs)| self.pacer.send(Event::Jvm { id, runs }));
            self.void(ids, Repayment::Lifted);
            self.settle(&uid);
        }
    }

    /// Brings one pod's quotas to what its loans call for. One that cannot be put back is tried again at each look.
    fn settle(&mut self, uid: &Name) {
        let Some(mut account) = self.accounts.remove(uid) else { return };
        if account.is_resized() {
            self.void(account.close_all(), Repayment::Resized);
        }
        if let Err(error) = account.write() {
            let ids = account.close_all();
            if !std::mem::replace(&mut account.has_failed, true) || !ids.is_empty() {
                self.fail(&account.name, ids, &error);
            }
            account.write().ok();
        }
        if account.is_empty() {
            // If this fails, a stale line stays in the file. That is harmless, since only a quota that is still marked
            // as lent is ever put back.
            self.save().ok();
        } else {
            self.accounts.insert(uid.clone(), account);
        }
    }

    fn fail(&self, pod: &str, ids: Vec<Name>, error: &anyhow::Error) {
        // A container that has exited at once has no cgroup left, and nothing is wrong.
        if error.is::<account::Gone>() {
            return self.void(ids, Repayment::Ended);
        }
        tracing::warn!(pod, problem = format!("{error:#}"), "cannot lend CPU");
        self.void(ids, Repayment::Failed);
    }

    fn void(&self, ids: Vec<Name>, reason: Repayment) {
        ids.into_iter().for_each(|id| self.pacer.send(Event::LoanVoid { id, reason }));
    }
}
