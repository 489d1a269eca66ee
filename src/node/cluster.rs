//! Which node has which activity. Any node takes a stream whose lease is free; one that has more than its share
//! hands quiet activities on, and one that is leaving hands on all. What is known here only routes requests.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use hashbrown::HashMap;
use parking_lot::RwLock;
use rand::seq::IndexedRandom;

use super::remote::Remote;
use super::{Failure, Node};
use crate::actors::{ActivityHandle, Watcher};
use crate::domain::{ActivityId, Seq};
use crate::events::{Head, Member, ReleaseMode, Writer, now};
use crate::timing::START_TIMEOUT;

const WATCH_INTERVAL: Duration = Duration::from_millis(250);
/// After a handover, for other nodes and load balancers to notice.
const LINGER: Duration = Duration::from_millis(1_500);
/// How long a node that has handed an activity over may take to answer what it was sent before.
const LAST_ANSWERS: Duration = Duration::from_secs(5);
/// A longer log takes too long to replay to be moved for the sake of balance.
const LONGEST_MOVED: Seq = 50_000;
/// Only an activity that has had no caller for this long is moved, and none that is about to open.
const QUIET: Duration = Duration::from_secs(3);
const OPENING_SOON: Duration = Duration::from_secs(60);
const MOVES_PER_PATROL: usize = 20;

pub(super) struct Cluster {
    pub me: Member,
    /// Those that are alive, and whether each can be handed an activity.
    others: RwLock<Vec<(Member, bool)>>,
    remotes: RwLock<HashMap<ActivityId, Arc<Remote>>>,
    is_leaving: AtomicBool,
}

impl Cluster {
    pub fn new(me: Member) -> Self {
        Self { me, others: RwLock::default(), remotes: RwLock::default(), is_leaving: AtomicBool::new(false) }
    }

    pub fn others(&self) -> Vec<Member> {
        self.others.read().iter().map(|(member, _)| member.clone()).collect()
    }

    fn successors(&self) -> Vec<Member> {
        self.others.read().iter().filter(|(_, is_willing)| *is_willing).map(|(member, _)| member.clone()).collect()
    }

    /// Gives up on the requests that a former owner has: soon if it is silent, and later if it has handed over.
    fn retire(&self, remote: &Remote) {
        if remote.had_lease.load(Ordering::Relaxed) {
            let is_alive = self.others.read().iter().any(|(member, _)| *member == remote.owner);
            let (time_limit, replaced) =
                (if is_alive { LAST_ANSWERS } else { Duration::ZERO }, remote.replaced.clone());
            tokio::spawn(async move {
                tokio::time::sleep(time_limit).await;
                replaced.cancel();
            });
        }
    }
}

pub enum Owner {
    Here(Arc<ActivityHandle>),
    There(Arc<Remote>),
}

impl Node {
    /// The other node that is taken to own the activity.
    pub fn remote(&self, activity: &ActivityId) -> Option<Arc<Remote>> {
        self.cluster.remotes.read().get(activity).filter(|remote| !remote.is_doubted.load(Ordering::Relaxed)).cloned()
    }

    pub fn is_leaving(&self) -> bool {
        self.cluster.is_leaving.load(Ordering::Relaxed)
    }

    /// Loads the activity here, unless another node has it or should.
    pub(super) async fn place_of(&self, head: &Head) -> Result<Owner, Failure> {
        let successor = || self.cluster.successors().choose(&mut rand::rng()).filter(|_| self.is_leaving()).cloned();
        match head.owner.clone().filter(|owner| *owner != self.cluster.me).or_else(successor) {
            Some(owner) => Ok(Owner::There(self.learn(head, owner))),
            None => match self.registry.load(&head.stream).await {
                Some(live) => Ok(Owner::Here(live?)),
                None => Err(Failure::Elsewhere(head.stream.activity.clone())),
            },
        }
    }

    fn learn(&self, head: &Head, owner: Member) -> Arc<Remote> {
        let has_lease = head.owner.as_ref() == Some(&owner);
        let mut remotes = self.cluster.remotes.write();
        if remotes.get(&head.stream.activity).is_none_or(|known| known.owner != owner) {
            let remote = Arc::new(Remote::new(self, head, owner));
            remotes.insert(head.stream.activity.clone(), remote).inspect(|old| self.cluster.retire(old));
        }
        let remote = remotes[&head.stream.activity].clone();
        remote.had_lease.fetch_or(has_lease, Ordering::Relaxed);
        remote.is_doubted.store(false, Ordering::Relaxed);
        remote
    }

    /// Waits a little, until every activity that is not resting is loaded here or owned by a live node.
    pub(super) async fn settle(&self) -> anyhow::Result<()> {
        let settled = async {
            loop {
                let others = self.log.database.heartbeat(&self.cluster.me, false).await?;
                let mut heads = self.log.awake().await?;
                heads.retain(|head| {
                    head.owner.as_ref().is_none_or(|owner| !others.iter().any(|(alive, _)| alive == owner))
                });
                join_all(heads.iter().map(|head| self.registry.settle(&head.stream))).await;
                let here = self.registry.activities();
                // A node that has only just died still counts as alive; its requests then wait for the lease.
                if heads.iter().all(|head| here.contains(&head.stream.activity)) {
                    return anyhow::Ok(());
                }
                tokio::time::sleep(WATCH_INTERVAL / 2).await;
            }
        };
        tokio::time::timeout(START_TIMEOUT, settled).await.unwrap_or_else(|_| {
            tracing::warn!("some activities are not loaded yet, and answer 503 until they are");
            Ok(())
        })
    }

    /// Follows the owners, and loads whatever has none.
    pub(super) async fn watch_leases(self: Arc<Self>) {
        let mut used_at = HashMap::new();
        let mut earlier_heads = Vec::new();
        loop {
            let (has_committed, heads) = tokio::join!(self.heartbeat(), self.log.awake());
            // A commit whose wait for the standby was cancelled can be read, though nobody was told yes. A head is
            // durable only once a later commit is.
            if has_committed {
                self.high_water_marks.see(&earlier_heads);
            }
            earlier_heads.clear();
            if let Ok(heads) = heads {
                self.follow_owners(&heads);
                used_at = self.last_uses(&used_at);
                self.rebalance(&heads, &used_at);
                if has_committed {
                    earlier_heads = heads;
                }
            }
            tokio::time::sleep(WATCH_INTERVAL).await;
        }
    }

    /// Keeps the clock, and loads every activity again after a restore or a failover that broke none of its commits.
    pub(super) async fn watch_database(self: Arc<Self>) {
        loop {
            let loaded = Vec::from_iter(self.registry.activities().iter().filter_map(|it| self.registry.peek(it)));
            if let Ok(Some(origin)) = self.deployment.refresh().await {
                loaded.iter().filter(|live| live.origin != origin).for_each(ActivityHandle::reload);
            }
            tokio::time::sleep(WATCH_INTERVAL).await;
        }
    }

    /// When each loaded activity last had a caller, or an opening ahead.
    fn last_uses(&self, before: &HashMap<i64, Instant>) -> HashMap<i64, Instant> {
        let last_use = |live: Arc<ActivityHandle>| {
            let until_opening = live.latest().rules.terms.opens_at.since(now());
            let is_busy = live.was_used(Watcher::Balance) || (!until_opening.is_zero() && until_opening < OPENING_SOON);
            let known = before.get(&live.taken.stream.id).copied().filter(|_| !is_busy);
            (live.taken.stream.id, known.unwrap_or_else(Instant::now))
        };
        self.registry.activities().iter().filter_map(|activity| self.registry.peek(activity)).map(last_use).collect()
    }

    /// Returns whether it was committed.
    async fn heartbeat(&self) -> bool {
        let others = self.log.database.heartbeat(&self.cluster.me, !self.is_leaving()).await;
        others.map(|others| *self.cluster.others.write() = others).is_ok()
    }

    fn follow_owners(&self, heads: &[Head]) {
        let mut gone = self.cluster.remotes.read().clone();
        for head in heads {
            match &head.owner {
                Some(owner) if *owner != self.cluster.me => {
                    self.learn(head, owner.clone());
                    gone.remove(&head.stream.activity);
                }
                _ if self.is_leaving() => {}
                _ => drop(self.registry.open(&head.stream)),
            }
        }
        let mut remotes = self.cluster.remotes.write();
        for (activity, remote) in gone {
            if remotes.get(&activity).is_some_and(|known| Arc::ptr_eq(known, &remote)) {
                remotes.remove(&activity);
                self.cluster.retire(&remote);
            }
        }
    }

    /// Hands quiet activities to nodes that have at least two fewer.
    fn rebalance(&self, heads: &[Head], used_at: &HashMap<i64, Instant>) {
        let owned_by =
            |node: &Member| heads.iter().filter(|head| head.owner.as_ref() == Some(node)).collect::<Vec<_>>();
        let mut loads: Vec<_> = self.cluster.successors().into_iter().map(|it| (owned_by(&it).len(), it)).collect();
        let own = owned_by(&self.cluster.me);
        let is_movable = |head: &&&Head| {
            head.seq <= LONGEST_MOVED && used_at.get(&head.stream.id).is_some_and(|at| at.elapsed() > QUIET)
        };
        for (moved, head) in own.iter().filter(is_movable).take(MOVES_PER_PATROL).enumerate() {
            let least = loads.iter_mut().min_by_key(|(load, _)| *load);
            let Some((load, successor)) = least.filter(|(load, _)| load + 2 <= own.len() - moved) else { return };
            self.registry.unload(&head.stream.activity, ReleaseMode::HandTo(successor.clone()));
            *load += 1;
        }
    }

    /// Hands every activity to the other nodes, if there are any, while this one still serves.
    pub async fn leave(&self) {
        self.cluster.is_leaving.store(true, Ordering::Relaxed);
        if self.log.database.is_unreachable() {
            return;
        }
        self.heartbeat().await;
        // Twice, for what was handed to this node while it was saying that it leaves.
        for _ in 0..2 {
            let successors = self.cluster.successors();
            if successors.is_empty() {
                return;
            }
            let (loaded, heads) = (self.registry.activities(), self.log.awake().await.unwrap_or_default());
            let is_unloaded =
                |head: &&Head| head.owner.as_ref() == Some(&self.cluster.me) && !loaded.contains(&head.stream.activity);
            for (head, successor) in heads.iter().filter(is_unloaded).zip(successors.iter().cycle()) {
                // If this fails, the lease runs out.
                let _ = Writer::release(&self.log, head, None, &ReleaseMode::HandTo(successor.clone())).await;
            }
            let handovers = loaded.into_iter().zip(successors.into_iter().cycle());
            join_all(
                handovers.map(async |(id, successor)| self.registry.forget(&id, ReleaseMode::HandTo(successor)).await),
            )
            .await;
            tokio::time::sleep(LINGER / 2).await;
        }
    }
}
