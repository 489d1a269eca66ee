//! The routes for the verifier key, checkpoints, consistency proofs and receipts. All but the receipts are public, and
//! the same for every caller.

use axum::http::header::{CONTENT_DISPOSITION, CONTENT_TYPE};
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use serde::Deserialize;
use sha2::{Digest, Sha256};
use utoipa::IntoParams;

use super::reservations::activity_to_read;
use crate::actors::{ActivityHandle, Reply};
use crate::admission::permits::Lane;
use crate::api::proofs::Consistency;
use crate::domain::queue::QueueCommand;
use crate::domain::{Command, Target};
use crate::http::reply::{cacheable, to_json, typed};
use crate::http::{App, Caller, Handled, Ids, Query, State};
use crate::projections::Subject;

const TEXT: &str = "text/plain; charset=utf-8";
/// Even a proof between two given sizes is cached only briefly, because a halt can give them other trees.
const BRIEFLY: &str = "public, max-age=1";

fn public_text(request: &HeaderMap, cache_control: &'static str, text: String) -> Handled {
    let mut response = cacheable(request, &Sha256::digest(&text).into(), cache_control, text.into());
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(TEXT));
    Ok(response)
}

/// The key that verifies this node's checkpoints and receipts. Public.
#[utoipa::path(
    get, path = "/v1/verifier-key", tag = "auditing",
    responses(
        (status = 200, description = "`NAME+ID+KEY`", body = String, content_type = "text/plain"),
        (status = 304, description = "It still has the ETag in `If-None-Match`"),
    ),
)]
pub async fn get_verifier_key(app: State, headers: HeaderMap) -> Handled {
    public_text(&headers, "public, max-age=60", format!("{}\n", app.node.receipts.verifier_key()?))
}

/// The latest signed checkpoint of the activity's log. Public, unless the activity hides its stock and has not closed.
#[utoipa::path(
    get, path = "/v1/activities/{activity}/checkpoint", tag = "auditing",
    responses(
        (status = 200, description = "A C2SP tlog-checkpoint", body = String, content_type = "text/plain"),
        (status = 304, description = "It still has the ETag in `If-None-Match`"),
    ),
)]
pub async fn get_checkpoint(app: State, ids: Ids, headers: HeaderMap) -> Handled {
    let _permit = app.server.permits.take(Lane::Checkpoint)?;
    public_text(&headers, BRIEFLY, app.node.receipts.checkpoint(ids.activity()?).await?)
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct Sizes {
    /// The size of the older tree.
    #[param(minimum = 1)]
    from: u64,
    /// The size of the newer tree.
    #[param(minimum = 1)]
    to: u64,
}

/// Proves that the log at one size is the beginning of the log at another. As public as the checkpoint.
#[utoipa::path(
    get, path = "/v1/activities/{activity}/consistency", tag = "auditing", params(Sizes),
    responses(
        (status = 200, description = "The proof", body = Consistency),
        (status = 304, description = "It still has the ETag in `If-None-Match`"),
    ),
)]
pub async fn get_consistency(app: State, ids: Ids, query: Query, headers: HeaderMap) -> Handled {
    let Sizes { from, to } = query.parse()?;
    let _permit = app.server.permits.take(Lane::Checkpoint)?;
    let proof = app.node.receipts.consistency(ids.activity()?, from, to).await?;
    let body = to_json(&Consistency { from, to, proof: proof.iter().map(ToString::to_string).collect() });
    Ok(cacheable(&headers, &Sha256::digest(&body).into(), BRIEFLY, body.into()))
}

/// Proves that a reservation's latest event is in the signed log. A buyer gets a 404 for another buyer's reservation.
#[utoipa::path(
    get, path = "/v1/activities/{activity}/reservations/{reservation}/receipt", tag = "reservations",
    security(("bearer" = [])),
    responses((status = 200, description = "A C2SP tlog-proof", body = String, content_type = "text/plain")),
)]
pub async fn get_reservation_receipt(app: State, caller: Caller, ids: Ids) -> Handled {
    let permit = app.server.permits.take(Lane::Reading)?;
    let handle = activity_to_read(&app, &caller, &ids).await?;
    let id = ids.reservation()?;
    let read = handle.call(id.shard(), Command::Read { target: Target { id, buyer: caller.buyer } }, permit).await?;
    receipt(&app, &handle, Subject::Reservation(id), read).await
}

/// Proves that an entry's `entered` event is in the signed log. A buyer gets a 404 for another buyer's entry.
#[utoipa::path(
    get, path = "/v1/activities/{activity}/entries/{entry}/receipt", tag = "line", security(("bearer" = [])),
    responses((status = 200, description = "A C2SP tlog-proof", body = String, content_type = "text/plain")),
)]
pub async fn get_entry_receipt(app: State, caller: Caller, ids: Ids) -> Handled {
    let permit = app.server.permits.take(Lane::Reading)?;
    let handle = activity_to_read(&app, &caller, &ids).await?;
    let id = ids.entry()?;
    let read = handle.call_queue(QueueCommand::Read { id, buyer: caller.buyer }, permit).await?;
    receipt(&app, &handle, Subject::Entry(id), read).await
}

/// `read` is the answer to the caller's own read of the subject, which decides whether they may see it.
async fn receipt(app: &App, handle: &ActivityHandle, subject: Subject, (read, seq): Reply) -> Handled {
    read?;
    let _permit = app.server.permits.take(Lane::Receipt)?;
    let receipt = app.node.receipts.receipt_for(handle, subject, seq).await?;
    let mut response = typed(StatusCode::OK, TEXT, receipt.to_string());
    let disposition = format!("attachment; filename=\"{}.tlog-proof\"", subject.id());
    response.headers_mut().insert(CONTENT_DISPOSITION, disposition.try_into().expect("a uuid is a valid header"));
    Ok(response)
}
