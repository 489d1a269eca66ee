//! The route that lists the groups of accounts that share a device, an address or an identity. All pages of one list are
//! computed at the same seq.

use axum::http::{HeaderMap, Version};
use futures_util::stream;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::orders::csv::{self, text};
use super::orders::download::{Format, refuse_paging};
use crate::admission::permits::Lane;
use crate::domain::{Invalid, Seq, Text};
use crate::events::Head;
use crate::http::extract::page_size;
use crate::http::paging::{decode_cursor, encode_cursor, fit, foreign_cursor};
use crate::http::transfer::transfer;
use crate::http::{App, Caller, Handled, Ids, Problem, Query, Role, State, ok};
use crate::offload;
use crate::service::suspects::{Account, Suspects};

/// The most accounts that are listed of each group, and of a group that is asked for by its id.
const LISTED: usize = 100;
const LISTED_ALONE: usize = 5_000;
const CSV_HEADER: &str = "\u{feff}buyer,kind,group,accounts,holds,entries,paid,blocked\r\n";
const CSV_PAGE_ROWS: usize = 5_000;

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct SuspectsQuery {
    /// Only groups of this kind: `device`, `client_ip` or a kind of identity.
    kind: Option<Text>,
    /// Only groups of at least this many accounts. Default: 2.
    min_accounts: Option<u32>,
    /// Only the group with this `id`.
    group: Option<Text>,
    /// The most groups in a page.
    limit: Option<u32>,
    /// The `next_cursor` of the previous page.
    cursor: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct SuspectPage<'a> {
    /// The last event that the groups include.
    seq: u64,
    /// How many groups match, on all pages.
    total: usize,
    /// The largest first.
    groups: Vec<SuspectGroup<'a>>,
    #[schema(required)]
    next_cursor: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct SuspectGroup<'a> {
    /// It stays the same as the group grows.
    id: &'a str,
    /// What the accounts share: `device`, `client_ip` or a kind of identity.
    kind: &'a str,
    accounts: usize,
    /// The first 100 accounts, or the first 5,000 if `group` is given. The CSV has all.
    #[schema(value_type = Vec<Account>)]
    buyers: Vec<&'a Account>,
}

/// Groups of accounts with holds or entries that share a device, an address or an identity. For any key.
#[utoipa::path(
    get, path = "/v1/activities/{activity}/suspects", tag = "reading", security(("bearer" = [])), params(SuspectsQuery),
    responses((
        status = 200, description = "A page; or, with `Accept: text/csv`, every account of every group that matches",
        content((SuspectPage = "application/json"), (String = "text/csv")),
    )),
)]
pub async fn list_suspects(
    app: State,
    caller: Caller,
    ids: Ids,
    query: Query,
    headers: HeaderMap,
    version: Version,
) -> Handled {
    caller.require(Role::KEYS)?;
    let query: SuspectsQuery = query.parse()?;
    if matches!(Format::wanted(&headers), Some(Format::Csv)) {
        return all_as_csv(&app, &ids, &query, version).await;
    }
    let limit = page_size(query.limit)? as usize;
    let cursor = query.cursor.as_deref().map(decode_cursor).transpose()?;
    let _permit = app.server.permits.take(Lane::Transfer)?;
    let head = app.node.ownership.head(ids.activity()?).await?;
    let [seq, skip] = cursor.unwrap_or([head.seq, 0]);
    if !(1..=head.seq).contains(&seq) {
        return Err(foreign_cursor().into());
    }

    let Suspects { groups, accounts } = query.find(&app, head, seq).await?;
    let listed = if query.group.is_some() { LISTED_ALONE } else { LISTED };
    let page = fit(groups.iter().skip(skip as usize).take(limit).map(|group| SuspectGroup {
        id: &group.id,
        kind: &group.kind,
        accounts: group.members.len(),
        buyers: group.members.iter().take(listed).map(|&member| &accounts[member as usize]).collect(),
    }));
    let next = skip + page.len() as u64;
    let next_cursor = (next < groups.len() as u64).then(|| encode_cursor([seq, next]));
    ok(&SuspectPage { seq, total: groups.len(), groups: page, next_cursor })
}

async fn all_as_csv(app: &App, ids: &Ids, query: &SuspectsQuery, version: Version) -> Handled {
    refuse_paging(query.cursor.as_deref(), query.limit)?;
    let permit = app.server.permits.take_for_csv(Some(ids.activity()?))?;
    let head = app.node.ownership.head(ids.activity()?).await?;
    let seq = head.seq;
    let Suspects { groups, accounts } = query.find(app, head, seq).await?;
    let mut rows = groups.into_iter().flat_map(|group| {
        let shared = [text(&group.kind), text(&group.id), group.members.len().to_string()];
        group.members.into_iter().map(move |member| (member, shared.clone()))
    });
    let pages = std::iter::from_fn(move || {
        let page = rows.by_ref().take(CSV_PAGE_ROWS).map(|(member, shared)| {
            let Account { buyer, holds, entries, paid, blocked } = &accounts[member as usize];
            let figures = [holds.to_string(), entries.to_string(), paid.to_string(), blocked.to_string()];
            [text(buyer)].into_iter().chain(shared).chain(figures).collect()
        });
        Some(Vec::from_iter(page)).filter(|page| !page.is_empty())
    });
    // The empty page at the end carries the header if no group matches.
    let pages = stream::iter(pages.chain([Vec::new()]).map(Ok));
    transfer(permit, version, csv::CONTENT_TYPE, csv::pages(CSV_HEADER, pages)).await
}

impl SuspectsQuery {
    async fn find(&self, app: &App, head: Head, seq: Seq) -> Result<Suspects, Problem> {
        let least = self.min_accounts.unwrap_or(2) as usize;
        if least < 2 {
            return Err(Invalid::new("min_accounts", "must be at least 2").into());
        }
        let node = app.node.clone();
        let mut suspects = offload::run(async move { node.history.suspects(head, seq).await }).await?;
        suspects.groups.retain(|group| {
            group.members.len() >= least
                && self.kind.as_ref().is_none_or(|kind| *kind == group.kind)
                && self.group.as_deref().is_none_or(|id| id == group.id)
        });
        Ok(suspects)
    }
}
