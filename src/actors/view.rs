//! What is committed, readable without asking an actor. Counts and buyers change under one lock, so a reader never
//! sees a unit gone without also knowing its buyer.

use std::hash::{BuildHasher, Hash};
use std::sync::Arc;
use std::time::{Duration, Instant};

use hashbrown::{DefaultHashBuilder, HashTable};
use parking_lot::RwLock;
use tokio::sync::watch;

use crate::domain::{BuyerId, Event, Identity, Refusal, Replay, Request, Snapshot, Time};

const LONGEST_COMMIT: Duration = Duration::from_secs(10);

pub struct View {
    committed: RwLock<Committed>,
    hasher: DefaultHashBuilder,
    changes: watch::Sender<Arc<Snapshot>>,
}

struct Committed {
    snapshot: Arc<Snapshot>,
    /// Hashes of all who ever had a reservation. A collision only sends a loser to their segment.
    buyers: HashTable<u64>,
    /// An answer from memory commits nothing, so the fence cannot stop it. The lease does.
    trusted_until: Instant,
}

impl Committed {
    fn knows(&self, hash: u64) -> bool {
        self.buyers.find(hash, |&known| known == hash).is_some()
    }

    /// Whether a hold that was made before the close may still be in a commit, and so unknown here.
    fn has_just_closed(&self, now: Time) -> bool {
        let closes_at = self.snapshot.rules.terms.closes_at;
        closes_at.is_some_and(|closes_at| closes_at <= now && now.since(closes_at) < LONGEST_COMMIT)
    }

    fn learn(&mut self, hash: u64) {
        self.buyers.entry(hash, |&known| known == hash, |&known| known).or_insert(hash);
    }
}

impl View {
    /// Not trusted before its first [`View::advance`].
    pub fn new(replay: &Replay) -> Self {
        let (snapshot, hasher) = (Arc::new(replay.activity.snapshot().clone()), DefaultHashBuilder::default());
        let changes = watch::Sender::new(snapshot.clone());
        let mut committed = Committed { snapshot, buyers: HashTable::new(), trusted_until: Instant::now() };
        for buyer in replay.buyers.iter().flat_map(|buyers| buyers.ids()) {
            committed.learn(hasher.hash_one(buyer));
        }
        Self { committed: RwLock::new(committed), hasher, changes }
    }

    pub fn advance(&self, events: &[Event], snapshot: Snapshot, trusted_until: Instant) {
        let mut committed = self.committed.write();
        committed.trusted_until = trusted_until;
        if events.is_empty() {
            return;
        }
        for event in events {
            if let Event::Reserved { hold, .. } = event {
                committed.learn(self.hash(&hold.buyer));
            }
        }
        committed.snapshot = Arc::new(snapshot);
        self.changes.send_replace(committed.snapshot.clone());
    }

    /// The last that was committed here, even if another node may have gone further since.
    pub fn latest(&self) -> Arc<Snapshot> {
        self.committed.read().snapshot.clone()
    }

    pub fn is_trusted(&self) -> bool {
        Instant::now() < self.committed.read().trusted_until
    }

    pub fn changes(&self) -> watch::Receiver<Arc<Snapshot>> {
        self.changes.subscribe()
    }

    /// Refuses a buyer who never had a reservation. Anyone else may be a winner who retries, and must go home.
    pub fn precheck(&self, request: &Request, now: Time) -> Result<(), Refusal> {
        let committed = self.committed.read();
        let is_known = || committed.knows(self.hash(&request.buyer));
        match committed.snapshot.check_new_buyer(request, now) {
            Err(Refusal::Closed) if request.key.is_some() && committed.has_just_closed(now) => Ok(()),
            Err(refusal) if !is_known() && Instant::now() < committed.trusted_until => Err(refusal),
            _ => Ok(()),
        }
    }

    pub fn screen_many(&self, buyers: &[(BuyerId, Vec<Identity>)], now: Time) -> Option<(Arc<Snapshot>, Vec<usize>)> {
        let committed = self.committed.read();
        let has_just_closed = committed.has_just_closed(now);
        let must_go_home = |&index: &usize| {
            let (buyer, identities) = &buyers[index];
            has_just_closed
                || committed.knows(self.hash(buyer))
                || committed.snapshot.needs_owner_state(buyer, identities)
        };
        let passed = (0..buyers.len()).filter(must_go_home).collect();
        (Instant::now() < committed.trusted_until).then(|| (committed.snapshot.clone(), passed))
    }

    fn hash(&self, known_by: impl Hash) -> u64 {
        self.hasher.hash_one(known_by)
    }
}
