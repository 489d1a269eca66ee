//! The public list of activities, kept in memory. Only a timer asks Postgres for it, never a request.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::Arc;
use std::time::Duration;

use super::Node;
use crate::domain::{ActivityId, Snapshot, State};
use crate::events::{LogError, now};

const REFRESH: Duration = Duration::from_millis(500);

/// The `listed` activities, as their projections last showed them.
pub type Catalogue = BTreeMap<ActivityId, Arc<Snapshot>>;

/// Activities in the order of their ids, and the id to go on after, if there may be more.
pub type Page = (Vec<(ActivityId, Arc<Snapshot>)>, Option<ActivityId>);

impl Node {
    pub fn listed(&self, after: Option<&ActivityId>, limit: usize, state: Option<State>) -> Page {
        let (catalogue, now) = (self.catalogue.read().clone(), now());
        let mut matches = catalogue
            .range((after.map_or(Bound::Unbounded, Bound::Excluded), Bound::Unbounded))
            .map(|(id, kept)| (id.clone(), self.registry.peek(id).map_or_else(|| kept.clone(), |live| live.latest())))
            .filter(|(_, it)| it.rules.terms.listed && state.is_none_or(|state| it.rules.state(now) == state));
        let page: Vec<_> = matches.by_ref().take(limit).collect();
        let last = matches.next().and(page.last()).map(|(id, _)| id.clone());
        (page, last)
    }

    pub(super) async fn keep_catalogue(self: Arc<Self>) {
        loop {
            // While Postgres is away, the list stays as it was.
            if let Ok(fresh) = self.read_catalogue().await {
                *self.catalogue.write() = Arc::new(fresh);
            }
            tokio::time::sleep(REFRESH).await;
        }
    }

    async fn read_catalogue(&self) -> Result<Catalogue, LogError> {
        let (old, mut fresh) = (self.catalogue.read().clone(), Catalogue::new());
        for (stream, seq) in self.projections.listed().await? {
            let live = self.registry.peek(&stream.activity).map(|live| live.latest());
            let snapshot = match live.or_else(|| old.get(&stream.activity).filter(|kept| kept.seq >= seq).cloned()) {
                Some(known) => Some(known),
                None => self.projections.snapshot(&stream).await.ok().flatten().map(Arc::new),
            };
            fresh.extend(snapshot.map(|snapshot| (stream.activity, snapshot)));
        }
        Ok(fresh)
    }
}
