//! Creates, finds, lists and purges activities.

use std::sync::Arc;
use std::time::Duration;

use super::catalogue::Page;
use super::{Failure, Node, Owner};
use crate::actors::{ActivityHandle, Unavailable};
use crate::domain::queue::draw;
use crate::domain::{ActivityId, Event, Invalid, State, Terms, Text, Time, Units};
use crate::events::{Head, LogError, ReleaseMode, now};
use crate::projections::OrderFilter;

/// The most activities that one page looks at, however few of them match.
const LIST_SCAN: u32 = 10_000;
/// A page ends once its activities have this many items, since those that are not loaded are read into memory for it.
const LIST_ITEMS: usize = 10_000;

const PURGE_TIMEOUT: Duration = Duration::from_secs(30);
const READY_TIMEOUT: Duration = Duration::from_millis(250);

pub struct Readiness {
    pub actors: bool,
    pub mirror: Option<bool>,
    pub projections: bool,
}

fn existing(head: Option<Head>) -> Result<Head, Failure> {
    Some(head.ok_or(Failure::NoSuchActivity)?).filter(|head| !head.purged).ok_or(Failure::Purged)
}

fn here(place: Owner) -> Result<Arc<ActivityHandle>, Failure> {
    match place {
        Owner::Here(live) => Ok(live),
        Owner::There(remote) => Err(Failure::Elsewhere(remote.stream.activity.clone())),
    }
}

impl Node {
    /// The activity's current load, loading it if need be. For a caller with a key, whom no crowd may hold up.
    pub async fn activity(&self, activity: &ActivityId) -> Result<Arc<ActivityHandle>, Failure> {
        match self.known_place(activity) {
            Some(place) => here(place?),
            None => here(self.place_of(&self.head(activity).await?).await?),
        }
    }

    /// The same for a caller who may be anyone.
    pub async fn activity_for_crowd(&self, activity: &ActivityId) -> Result<Arc<ActivityHandle>, Failure> {
        here(self.place(activity).await?)
    }

    /// Where the activity is, for a caller who may be anyone.
    pub async fn place(&self, activity: &ActivityId) -> Result<Owner, Failure> {
        match self.known_place(activity) {
            Some(place) => place,
            // Boxed, so that the rare path does not make every request's future larger.
            None => Box::pin(async { self.place_of(&existing(self.lookups.head(activity).await?)?).await }).await,
        }
    }

    fn known_place(&self, activity: &ActivityId) -> Option<Result<Owner, Failure>> {
        match self.registry.get(activity) {
            Some(live) => Some(live.map(Owner::Here).map_err(Failure::from)),
            None => self.remote(activity).map(|remote| Ok(Owner::There(remote))),
        }
    }

    /// Whether the parts that a sale needs are ready for it. The mirror is `None` on a node with no Redis.
    pub async fn readiness(&self, activity: &ActivityId) -> Result<Readiness, Failure> {
        let head = self.head(activity).await?;
        let mirror = match self.mirror(activity) {
            Some(mirror) => Some(mirror.read().await.is_some_and(|copy| copy.epoch == head.epoch)),
            None => None,
        };
        let projections = self.projections.wait_for(&head.stream, head.seq, READY_TIMEOUT).await?;
        let actors = match self.remote(activity) {
            Some(remote) => remote.exact().await.is_some(),
            None => self.registry.peek(activity).is_some(),
        };
        Ok(Readiness { actors, mirror, projections })
    }

    /// Where the activity's stream ends, according to Postgres.
    pub async fn head(&self, activity: &ActivityId) -> Result<Head, Failure> {
        existing(self.log.head(activity).await?)
    }

    /// Deletes all of a closed activity but its head, which is returned.
    pub async fn purge(&self, activity: &ActivityId) -> Result<Head, Failure> {
        let _turn = self.chores.acquire().await;
        loop {
            let head = self.log.head(activity).await?.ok_or(Failure::NoSuchActivity)?;
            if head.purged {
                self.registry.forget(activity, ReleaseMode::Free).await;
                self.high_water_marks.forget(activity);
                if let Some(mirror) = self.mirror(activity) {
                    mirror.forget().await;
                }
                return Ok(head);
            }
            // The log decides. The database then checks the projections too, as a second guard.
            let snapshot = self.activity(activity).await?.snapshot().await?;
            if !snapshot.is_over(now()) {
                return Err(Failure::NotClosed);
            }
            if !self.projections.wait_for(&head.stream, snapshot.seq, PURGE_TIMEOUT).await? {
                return Err(Unavailable("the projections are behind".into()).into());
            }
            self.check_nothing_is_owed(&head.stream).await?;
            let owing =
                OrderFilter { stream: Some(head.stream.clone()), refund_due: Some(true), ..OrderFilter::default() };
            if !self.projections.orders(&owing, Default::default(), 1).await?.is_empty() {
                return Err(Failure::RefundsDue);
            }
            if !self.log.purge(&head.stream).await? {
                return Err(Unavailable("the projections do not show it as closed; rebuild them".into()).into());
            }
        }
    }

    /// Returns whether the activity is new. `draft` gives the terms and stock for a time of creation, which fills in
    /// a missing `opens_at`. A repeated request is compared as of the first one's time, and is given the first's terms.
    pub async fn create(
        &self,
        activity: &ActivityId,
        by: Text,
        draft: impl Fn(Time, Option<&Terms>) -> Result<(Terms, Vec<Units>), Invalid>,
    ) -> Result<bool, Failure> {
        let refused = |invalid: Invalid| Failure::Refused(invalid.into());
        if self.log.head(activity).await?.is_none() {
            let at = now();
            let (mut terms, stock) = draft(at, None).map_err(refused)?;
            terms.check_draw_is_ahead(at).map_err(refused)?;
            self.commit_to_draw(activity, &mut terms).await?;
            if self.log.create(activity, &Event::Created { terms: Arc::new(terms), stock, by }, at).await? {
                return Ok(true);
            }
        }
        let head = self.log.head(activity).await?.filter(|head| !head.purged);
        let head = head.ok_or_else(|| Failure::ActivityExists(activity.clone()))?;
        let first = self.log.read(&head.stream, 0, 1).await?.remove(0);
        if let Event::Created { terms, stock, .. } = first.event().map_err(LogError::from)? {
            let wanted = draft(first.at, Some(&terms)).map_err(refused)?;
            if (&*terms, &stock) == (&wanted.0, &wanted.1) {
                return Ok(false);
            }
        }
        Err(Failure::ActivityExists(activity.clone()))
    }

    /// If the terms are of a draw, makes sure that it has a secret, and puts the commitment to it into them.
    pub async fn commit_to_draw(
        &self,
        activity: &ActivityId,
        terms: &mut Terms,
    ) -> Result<Option<draw::Hash>, Failure> {
        let Some(promise) = &mut terms.draw else { return Ok(None) };
        let secret = self.log.database.make_draw_secret(activity).await.map_err(LogError::from)?;
        promise.commitment = draw::commitment(&secret);
        Ok(Some(secret))
    }

    /// Listed or not.
    pub async fn activities(&self, after: &str, limit: usize, state: Option<State>) -> Result<Page, Failure> {
        let heads = self.log.heads_after(after, LIST_SCAN).await?;
        let mut page: Vec<(ActivityId, _)> = Vec::new();
        let mut items = 0;
        for Head { stream, .. } in &heads {
            let snapshot = match self.registry.peek(&stream.activity) {
                Some(live) => Some(live.latest()),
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
}
