//! The view: the committed state of an activity, readable without a message to an actor. Counts and buyers change under
//! one lock, so a reader that sees a unit taken also knows its buyer.

use std::hash::BuildHasher;
use std::sync::Arc;
use std::time::Instant;

use hashbrown::{DefaultHashBuilder, HashTable};
use parking_lot::{RwLock, RwLockReadGuard};
use tokio::sync::watch;

use crate::domain::{BuyerId, Event, Identity, PublicStatus, Refusal, Replay, Request, SaleState, Time, precheck};

pub struct View {
    committed: RwLock<Committed>,
    hasher: DefaultHashBuilder,
    changes: watch::Sender<Arc<PublicStatus>>,
}

struct Committed {
    state: SaleState,
    /// Hashes of all who ever had a reservation. A collision only sends a request to its segment needlessly.
    buyers: HashTable<u64>,
    /// A refusal from memory commits nothing, so the epoch check on commits cannot stop a former owner from giving one.
    /// The view therefore refuses only until this time, while the lease is sure to last.
    trusted_until: Instant,
}

impl Committed {
    fn learn(&mut self, hash: u64) {
        self.buyers.entry(hash, |&known| known == hash, |&known| known).or_insert(hash);
    }
}

impl View {
    /// The new view refuses no request until its first [`View::advance`].
    pub(super) fn new(replay: &Replay) -> Self {
        let state = replay.activity.state().clone();
        let hasher = DefaultHashBuilder::default();
        let changes = watch::Sender::new(Arc::clone(&state));
        let mut committed = Committed { state, buyers: HashTable::new(), trusted_until: Instant::now() };
        for buyer in replay.buyers.iter().flat_map(|buyers| buyers.ids()) {
            committed.learn(hasher.hash_one(buyer));
        }
        Self { committed: RwLock::new(committed), hasher, changes }
    }

    pub(super) fn advance(&self, events: &[Event], state: SaleState, trusted_until: Instant) {
        let mut committed = self.committed.write();
        committed.trusted_until = trusted_until;
        if events.is_empty() {
            return;
        }
        for event in events {
            if let Event::Reserved { hold, .. } = event {
                committed.learn(self.hasher.hash_one(&hold.buyer));
            }
        }
        committed.state = state;
        self.changes.send_replace(Arc::clone(&committed.state));
    }

    /// The last status that was committed here, even if another node may have gone further since.
    pub fn latest(&self) -> Arc<PublicStatus> {
        Arc::clone(&self.committed.read().state)
    }

    fn is_new_buyer(&self, committed: &Committed, buyer: &BuyerId) -> bool {
        let hash = self.hasher.hash_one(buyer);
        committed.buyers.find(hash, |&known| known == hash).is_none()
    }

    pub fn is_trusted(&self) -> bool {
        Instant::now() < self.committed.read().trusted_until
    }

    pub fn changes(&self) -> watch::Receiver<Arc<PublicStatus>> {
        self.changes.subscribe()
    }

    /// Commits cannot be published while the reading lasts, so keep it for one request at most.
    pub fn read(&self) -> Reading<'_> {
        Reading { view: self, committed: self.committed.read() }
    }

    /// Answers another node's precheck with the current status, and the positions of the buyers whom it must forward.
    /// `None` if the view can refuse nobody just now.
    pub fn screen_many(
        &self,
        buyers: &[(BuyerId, Vec<Identity>)],
        now: Time,
    ) -> Option<(Arc<PublicStatus>, Vec<usize>)> {
        let committed = self.committed.read();
        let needs_owner = |&index: &usize| {
            let (buyer, identities) = &buyers[index];
            precheck::needs_owner(&committed.state, buyer, identities, now, self.is_new_buyer(&committed, buyer))
        };
        let passed = (0..buyers.len()).filter(needs_owner).collect();
        (Instant::now() < committed.trusted_until).then(|| (Arc::clone(&committed.state), passed))
    }
}

/// The view at one seq.
pub struct Reading<'a> {
    view: &'a View,
    committed: RwLockReadGuard<'a, Committed>,
}

impl Reading<'_> {
    pub fn status(&self) -> &PublicStatus {
        &self.committed.state
    }

    /// Refuses a request, if its segment would be sure to refuse it. `instant` must be after the request arrived.
    pub fn precheck(&self, request: &Request, now: Time, instant: Instant) -> Result<(), Refusal> {
        let Self { view, committed } = self;
        // Once the lease may have run out, the buyer could have a reservation that another node made.
        let is_new_buyer = || view.is_new_buyer(committed, &request.buyer) && instant < committed.trusted_until;
        precheck::on_owner(&committed.state, request, now, is_new_buyer)
    }
}
