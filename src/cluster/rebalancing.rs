//! Hands activities to other nodes. A node with more than its share hands on quiet ones, and a node that is leaving
//! hands on all of them. A busy activity is never moved only for balance.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use hashbrown::HashMap;

use super::Membership;
use crate::actors::{ActivityHandle, Registry, Watcher};
use crate::db::{Member, now};
use crate::domain::Seq;
use crate::events::{Head, Log, ReleaseMode, Writer};

/// How long a node stays after a handover, so that other nodes and load balancers notice it.
const LINGER: Duration = Duration::from_millis(1_500);
/// A longer log takes too long to replay to be moved for the sake of balance.
const LONGEST_MOVED: Seq = 50_000;
/// Only an activity that has had no caller for this long is moved, and none that is about to open.
const QUIET: Duration = Duration::from_secs(3);
const OPENING_SOON: Duration = Duration::from_secs(60);
const MOVES_PER_ROUND: usize = 20;

pub struct Rebalancer {
    pub log: Log,
    pub registry: Arc<Registry>,
    pub membership: Arc<Membership>,
}

impl Rebalancer {
    /// When each loaded activity last had a caller, or an opening ahead.
    pub(super) fn last_uses(&self, before: &HashMap<i64, Instant>) -> HashMap<i64, Instant> {
        let last_use = |handle: Arc<ActivityHandle>| {
            let until_opening = handle.latest().rules.terms.opens_at.since(now());
            let is_busy =
                handle.was_used(Watcher::Balance) || (!until_opening.is_zero() && until_opening < OPENING_SOON);
            let known = before.get(&handle.taken.stream.id).copied().filter(|_| !is_busy);
            (handle.taken.stream.id, known.unwrap_or_else(Instant::now))
        };
        self.registry.activities().iter().filter_map(|activity| self.registry.peek(activity)).map(last_use).collect()
    }

    /// Hands quiet activities to nodes that have at least two fewer.
    pub(super) fn rebalance(&self, heads: &[Head], used_at: &HashMap<i64, Instant>) {
        let owned_by =
            |node: &Member| heads.iter().filter(|head| head.owner.as_ref() == Some(node)).collect::<Vec<_>>();
        let mut loads: Vec<_> = self.membership.successors().into_iter().map(|it| (owned_by(&it).len(), it)).collect();
        let own = owned_by(&self.membership.me);
        let is_movable = |head: &&&Head| {
            head.seq <= LONGEST_MOVED && used_at.get(&head.stream.id).is_some_and(|at| at.elapsed() > QUIET)
        };
        for (moved, head) in own.iter().filter(is_movable).take(MOVES_PER_ROUND).enumerate() {
            let least = loads.iter_mut().min_by_key(|(load, _)| *load);
            let Some((load, successor)) = least.filter(|(load, _)| load + 2 <= own.len() - moved) else { return };
            self.registry.unload(&head.stream.activity, ReleaseMode::HandTo(successor.clone()));
            *load += 1;
        }
    }

    /// Hands every activity to the other nodes, if there are any, while this one still serves.
    pub async fn leave(&self) {
        self.membership.is_leaving.store(true, Ordering::Relaxed);
        if self.log.database.is_unreachable() {
            return;
        }
        self.membership.heartbeat().await;
        // The second round is for activities that were handed to this node before the others saw it leaving.
        for _ in 0..2 {
            let successors = self.membership.successors();
            if successors.is_empty() {
                return;
            }
            let loaded = self.registry.activities();
            let heads = self.log.awake().await.unwrap_or_default();
            let is_unloaded = |head: &&Head| {
                head.owner.as_ref() == Some(&self.membership.me) && !loaded.contains(&head.stream.activity)
            };
            for (head, successor) in heads.iter().filter(is_unloaded).zip(successors.iter().cycle()) {
                // If this fails, the lease runs out.
                let _ = Writer::release(&self.log, head, None, &ReleaseMode::HandTo(successor.clone())).await;
            }
            let modes = successors.into_iter().cycle().map(ReleaseMode::HandTo);
            let handovers: Vec<_> = loaded.iter().zip(modes).map(|(id, mode)| self.registry.forget(id, mode)).collect();
            join_all(handovers).await;
            tokio::time::sleep(LINGER / 2).await;
        }
    }
}
