//! The routes that read the past: an activity's status at any point, and one buyer's timeline.

use serde::{Deserialize, Deserializer, de};
use utoipa::IntoParams;

use super::events::as_json;
use crate::admission::permits::Lane;
use crate::api::activities::ActivityStatus;
use crate::api::log::{BuyerTimeline, PastStatus};
use crate::domain::{BuyerId, Inquiry, Invalid, ItemId, Text, Time};
use crate::http::paging::fit_beside;
use crate::http::{Caller, Handled, Ids, Problem, Query, Role, State, ok};
use crate::offload;
use crate::service::history::{Moment, Point};
use crate::service::timeline::Timeline;

const NOTE: &str = "Refusals are not stored. An attempt that was turned down left no event: \
                    compare its time with the state and the availability.";

/// Parses a time in a query string. Decoding turns the `+` of an offset into a space, so this turns it back.
fn time_in_query<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Time>, D::Error> {
    let given = String::deserialize(deserializer)?;
    let text = match given.rsplit_once(' ') {
        Some((time, offset)) if offset.len() == "08:00".len() => format!("{time}+{offset}"),
        _ => given,
    };
    text.parse().map(Some).map_err(de::Error::custom)
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct ReplayQuery {
    /// A time, inclusive. Default: now.
    #[serde(default, deserialize_with = "time_in_query")]
    at: Option<Time>,
    /// Instead of `at`: the status just after the event with this seq.
    at_seq: Option<u64>,
}

/// An activity's status at a past time, replayed from its log. For any key.
#[utoipa::path(
    get, path = "/v1/activities/{activity}/replay", tag = "reading", security(("bearer" = [])), params(ReplayQuery),
    responses((status = 200, description = "The status", body = PastStatus)),
)]
pub async fn replay_activity(app: State, caller: Caller, ids: Ids, query: Query) -> Handled {
    caller.require(Role::KEYS)?;
    let ReplayQuery { at, at_seq } = query.parse()?;
    if at.is_some() && at_seq.is_some() {
        return Err(Invalid::new("at_seq", "give either at or at_seq, not both").into());
    }
    let _permit = app.server.permits.take(Lane::Transfer)?;
    let point = at.map(Point::Time).or(at_seq.map(Point::Seq));
    let node = app.node.clone();
    let activity = ids.activity()?.clone();
    let Moment { at, snapshot } = offload::run(async move { node.history.replay(&activity, point).await }).await?;
    ok(&PastStatus { at, status: ActivityStatus::new(ids.activity()?, &snapshot, at) })
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct TimelineQuery {
    /// Spaces around it are dropped, unless a buyer has exactly that id.
    #[param(value_type = BuyerId)]
    buyer: String,
    /// The item that they wanted. Default: any.
    item: Option<ItemId>,
    /// The tier that they had, which the log does not record of a refused request.
    tier: Option<Text>,
    /// The time at which the buyer tried to reserve. With no fraction, `answer` covers the whole second. Default: now.
    #[serde(default, deserialize_with = "time_in_query")]
    at: Option<Time>,
}

/// A buyer's events, and the state and stock around a time. For any key.
#[utoipa::path(
    get, path = "/v1/activities/{activity}/timeline", tag = "reading", security(("bearer" = [])), params(TimelineQuery),
    responses((status = 200, description = "The timeline", body = BuyerTimeline)),
)]
pub async fn get_timeline(app: State, caller: Caller, ids: Ids, query: Query) -> Handled {
    caller.require(Role::KEYS)?;
    let TimelineQuery { buyer, item, tier, at } = query.parse()?;
    let _permit = app.server.permits.take(Lane::Transfer)?;
    let activity = ids.activity()?;
    let read = async |id: &str| {
        let buyer: BuyerId = id.parse().map_err(|problem| Invalid::new("buyer", problem))?;
        let inquiry = Inquiry { buyer: buyer.clone(), item: item.clone(), tier: tier.clone() };
        let node = app.node.clone();
        let activity = activity.clone();
        Ok::<_, Problem>((
            buyer,
            offload::run(async move { node.history.timeline(&activity, &inquiry, at).await }).await?,
        ))
    };
    let mut found = read(&buyer).await;
    if buyer.trim() != buyer && !found.as_ref().is_ok_and(|(_, timeline)| !timeline.records.is_empty()) {
        found = read(buyer.trim()).await;
    }
    let (buyer, Timeline { moment, records, more_records, changes, answer }) = found?;
    let status = ActivityStatus::new(activity, &moment.snapshot, moment.at);
    let shown: Vec<_> = changes.before.into_iter().chain(changes.after).collect();
    let events = fit_beside(&(&status, &shown), as_json(&records, activity)?);
    let has_more = more_records || events.len() < records.len();
    ok(&BuyerTimeline {
        buyer: buyer.to_string(),
        answer,
        at: moment.at,
        status,
        next_after: records[..events.len()].last().filter(|_| has_more).map(|record| record.seq),
        events,
        changes: shown,
        more_changes_before: changes.more_before,
        more_changes_after: changes.more_after,
        note: NOTE.into(),
    })
}
