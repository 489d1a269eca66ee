//! The route that reports a sale's figures. All pages of one report are computed at the same seq.

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::admission::permits::Lane;
use crate::domain::Time;
use crate::http::paging::{decode_cursor, encode_cursor, foreign_cursor};
use crate::http::{Caller, Handled, Ids, Query, Role, State, ok};
use crate::offload;
use crate::projections::Report;

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct ReportQuery {
    /// The `next_cursor` of the previous page.
    cursor: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct ReportPage {
    #[serde(flatten)]
    report: Report,
    /// Pass this as `cursor` for the next rows of `per_second`. `seq` and the figures from the log stay the same.
    next_cursor: Option<String>,
}

/// Revenue, the funnel, time to sell out, and figures per item and per second. For any key.
#[utoipa::path(
    get, path = "/v1/activities/{activity}/report", tag = "reading", security(("bearer" = [])), params(ReportQuery),
    responses((status = 200, description = "The figures, all true at `seq`", body = ReportPage)),
)]
pub async fn get_report(app: State, caller: Caller, ids: Ids, query: Query) -> Handled {
    caller.require(Role::KEYS)?;
    let cursor = query.parse::<ReportQuery>()?.cursor.as_deref().map(decode_cursor).transpose()?;
    let _permit = app.server.permits.take(Lane::Transfer)?;
    let head = app.node.ownership.head(ids.activity()?).await?;
    let (seq, first_second) = match cursor {
        None => (head.seq, Time(i64::MIN)),
        Some([seq, second]) if (1..=head.seq).contains(&seq) => (seq, Time(second as i64)),
        Some(_) => return Err(foreign_cursor().into()),
    };
    app.node.traffic.gather(&head.stream.activity).await;
    let tried = app.node.traffic.store.people(&head.stream).await?;
    let node = app.node.clone();
    let report = offload::run(async move { node.projections.report(head, seq, first_second, tried).await }).await?;
    let next_cursor = report.next_second.map(|second| encode_cursor([seq, second.0 as u64]));
    ok(&ReportPage { report, next_cursor })
}
