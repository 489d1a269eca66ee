//! Tracks which nodes are alive, as of this node's last heartbeat in Postgres. Once this node starts to leave, every
//! heartbeat tells the others not to hand it an activity.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::RwLock;

use crate::actors::Unavailable;
use crate::db::{Database, Member};
use crate::failure::Failure;

pub struct Membership {
    pub(super) me: Member,
    database: Database,
    /// The other nodes that are alive, and whether each can be handed an activity.
    others: RwLock<Vec<(Member, bool)>>,
    pub(super) is_leaving: AtomicBool,
}

impl Membership {
    pub fn new(me: Member, database: Database) -> Arc<Self> {
        Arc::new(Self { me, database, others: RwLock::default(), is_leaving: AtomicBool::new(false) })
    }

    pub fn is_leaving(&self) -> bool {
        self.is_leaving.load(Ordering::Relaxed)
    }

    /// Fails unless this node can commit and is not leaving.
    pub fn check_ready(&self) -> Result<(), Failure> {
        match self.database.is_unreachable() {
            true => Err(Failure::postgres_is_away(&self.database)),
            false if self.is_leaving() => Err(Unavailable("the node is stopping".into()).into()),
            false => Ok(()),
        }
    }

    pub(super) fn others(&self) -> Vec<Member> {
        self.others.read().iter().map(|(member, _)| member.clone()).collect()
    }

    pub(super) fn successors(&self) -> Vec<Member> {
        self.others.read().iter().filter(|(_, is_willing)| *is_willing).map(|(member, _)| member.clone()).collect()
    }

    /// Records that this node is alive, and reads which others are. Returns whether that was committed.
    pub(super) async fn heartbeat(&self) -> bool {
        let others = self.database.heartbeat(&self.me, !self.is_leaving()).await;
        others.map(|others| *self.others.write() = others).is_ok()
    }
}
