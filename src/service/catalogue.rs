//! Lists activities. The public list is kept in memory: only a timer asks Postgres for it, never a request.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::RwLock;

use crate::actors::Registry;
use crate::db::now;
use crate::domain::{ActivityId, PublicStatus, State};
use crate::events::{Head, Log, LogError};
use crate::failure::Failure;
use crate::projections::Projections;

/// The most activities that one page looks at, however few of them match.
const LIST_SCAN: u32 = 10_000;
/// A page ends once its activities have this many items, since activities that are not loaded must be read for it.
const LIST_ITEMS: usize = 10_000;
const REFRESH: Duration = Duration::from_millis(500);

/// The `listed` activities, as their projections last showed them.
type Listed = BTreeMap<ActivityId, Arc<PublicStatus>>;

/// Activities in the order of their ids, and the cursor of the next page if there may be one.
pub type Page = (Vec<(ActivityId, Arc<PublicStatus>)>, Option<ActivityId>);

pub struct Catalogue {
    log: Log,
    registry: Arc<Registry>,
    projections: Arc<Projections>,
    listed: RwLock<Arc<Listed>>,
}

impl Catalogue {
    pub fn new(log: &Log, registry: &Arc<Registry>, projections: &Arc<Projections>) -> Self {
        Self {
            log: log.clone(),
            registry: registry.clone(),
            projections: projections.clone(),
            listed: RwLock::default(),
        }
    }

    pub fn listed(&self, after: Option<&ActivityId>, limit: usize, state: Option<State>) -> Page {
        let catalogue = self.listed.read().clone();
        let now = now();
        let mut matches = catalogue
            .range((after.map_or(Bound::Unbounded, Bound::Excluded), Bound::Unbounded))
            .map(|(id, kept)| {
                (id.clone(), self.registry.peek(id).map_or_else(|| kept.clone(), |handle| handle.latest()))
            })
            .filter(|(_, it)| it.rules.terms.listed && state.is_none_or(|state| it.rules.state(now) == state));
        let page: Vec<_> = matches.by_ref().take(limit).collect();
        let last = matches.next().and(page.last()).map(|(id, _)| id.clone());
        (page, last)
    }

    /// A page of all activities, whether or not they are `listed`.
    pub async fn all(&self, after: &str, limit: usize, state: Option<State>) -> Result<Page, Failure> {
        let heads = self.log.heads_after(after, LIST_SCAN).await?;
        let mut page: Vec<(ActivityId, _)> = Vec::new();
        let mut items = 0;
        for Head { stream, .. } in &heads {
            let snapshot = match self.registry.peek(&stream.activity) {
                Some(handle) => Some(handle.latest()),
                None => self.projections.snapshot(stream).await?.map(Arc::new),
            };
            let Some(snapshot) = snapshot.filter(|it| state.is_none_or(|state| it.rules.state(now()) == state)) else {
                continue;
            };
            if page.len() == limit || items >= LIST_ITEMS {
                let last = page.last().map(|(activity, _)| activity.clone());
                return Ok((page, last));
            }
            items += snapshot.counts.len();
            page.push((stream.activity.clone(), snapshot));
        }
        Ok((page, heads.get(LIST_SCAN as usize - 1).map(|head| head.stream.activity.clone())))
    }

    pub async fn keep_fresh(&self) {
        loop {
            // While Postgres is unreachable, the list stays as it was.
            if let Ok(fresh) = self.read_listed().await {
                *self.listed.write() = Arc::new(fresh);
            }
            tokio::time::sleep(REFRESH).await;
        }
    }

    async fn read_listed(&self) -> Result<Listed, LogError> {
        let old = self.listed.read().clone();
        let mut fresh = Listed::new();
        for (stream, seq) in self.projections.listed().await? {
            let handle = self.registry.peek(&stream.activity).map(|handle| handle.latest());
            let snapshot = match handle.or_else(|| old.get(&stream.activity).filter(|kept| kept.seq >= seq).cloned()) {
                Some(known) => Some(known),
                None => self.projections.snapshot(&stream).await.ok().flatten().map(Arc::new),
            };
            fresh.extend(snapshot.map(|snapshot| (stream.activity, snapshot)));
        }
        Ok(fresh)
    }
}
