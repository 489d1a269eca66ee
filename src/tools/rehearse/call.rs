//! Makes one call to reserve units or to join the queue. The call is timed from when it was due, so a slow node or a
//! slow load generator shows up in the latency instead of being hidden by fewer calls.

use std::time::Duration;

use reqwest::header::RETRY_AFTER;
use reqwest::{Method, RequestBuilder, StatusCode};
use serde::Deserialize;
use serde_json::{Map, json};
use tokio::time::{Instant, timeout_at};

use super::crowd::Crowd;
use super::population::Buyer;
use super::sale::WithId;
use super::tally::{Reservation, Status};

/// The timeout for getting a connection, counted from when the call was due. It starts again for the answer, or a
/// backlog in the generator would leave a healthy node no time to reply.
const TIMEOUT: Duration = Duration::from_secs(30);
const DEFAULT_RETRY_AFTER: Duration = Duration::from_secs(1);

/// Returns whether the sale's stock and settings explain this outcome, as opposed to overload or an error.
pub fn is_sale_outcome(code: &str) -> bool {
    let is_yes = matches!(code, "held" | "confirmed" | "entered");
    let is_short = matches!(code, "all_held" | "sold_out" | "not_enough_stock" | "off_sale");
    is_yes
        || is_short
        || matches!(code, "limit_reached" | "entry_required" | "already_entered" | "line_full" | "rate_limited")
}

pub enum Answer {
    Granted(Reservation),
    Entered { id: String },
    Refused(Refusal),
}

#[derive(Default, Deserialize)]
pub struct Refusal {
    pub code: String,
    /// The rate limit that refused.
    pub limit: Option<serde_json::Value>,
    /// How long to wait before retrying. `None` means that a retry would not help an honest buyer.
    #[serde(skip)]
    pub retry_after: Option<Duration>,
    /// Whether the call may have taken effect despite the refusal.
    #[serde(skip)]
    pub is_unsure: bool,
    /// The burst of the rate limit that refused. For a limit set on the node, only the reply gives it.
    #[serde(skip)]
    pub burst: Option<u32>,
}

impl Refusal {
    /// Builds the refusal for a call that got no problem document.
    fn unanswered(code: &str, is_unsure: bool) -> Self {
        Self { code: code.into(), retry_after: Some(DEFAULT_RETRY_AFTER), is_unsure, ..Self::default() }
    }

    pub fn rate_limit(&self) -> Option<&str> {
        self.limit.as_ref().filter(|_| self.code == "rate_limited")?.as_str()
    }
}

impl Answer {
    pub fn code(&self) -> &str {
        match self {
            Self::Granted(reservation) if reservation.status == Status::Confirmed => "confirmed",
            Self::Granted(_) => "held",
            Self::Entered { .. } => "entered",
            Self::Refused(refusal) => &refusal.code,
        }
    }
}

impl Crowd {
    /// Reserves the buyer's units, or joins the queue if `enters` is set. `nth` numbers their orders in this round and
    /// makes the idempotency key, so asking for the same order again is safe.
    pub(super) async fn call(&self, buyer: &Buyer, enters: bool, nth: u32, due: Instant) -> Answer {
        let connection = timeout_at(due + TIMEOUT, self.connections.acquire()).await;
        let lag = due.elapsed();
        let answer = match connection {
            // A busy generator may get here long after the timeout, and find a connection free.
            Ok(_connection) if lag < TIMEOUT => {
                let key = format!("{}.{nth}", buyer.round);
                let request = self.request(buyer, enters).header("Idempotency-Key", key).timeout(TIMEOUT);
                // The future is boxed, so that buyers who are still waiting for a connection use less memory.
                let answered = Box::pin(answer(request, enters)).await;
                answered.unwrap_or_else(|_| Answer::Refused(Refusal::unanswered("no_answer", true)))
            }
            _ => Answer::Refused(Refusal::unanswered("not_sent", false)),
        };
        self.tally.lock().time(answer.code(), due - self.began, lag, due.elapsed());
        answer
    }

    fn request(&self, buyer: &Buyer, enters: bool) -> RequestBuilder {
        let node = self.sale.next_node();
        let owner = format!("owner-{}", buyer.owner);
        let identities = self.settings.limit_per_identity.keys().map(|kind| (kind.clone(), json!(owner)));
        let access_code = buyer.access_code();
        let body = json!({
            "lines": [{"item": self.settings.items[buyer.item].id, "quantity": buyer.quantity}],
            "buyer": buyer.name(),
            "client_ip": buyer.address,
            "device": owner,
            "tier": buyer.tier(&self.settings).filter(|_| access_code.is_none()),
            "access_code": access_code,
            "identities": Map::from_iter(identities),
        });
        node.request(Method::POST, &self.sale.path(&[if enters { "entries" } else { "reservations" }])).json(&body)
    }
}

async fn answer(request: RequestBuilder, enters: bool) -> reqwest::Result<Answer> {
    let reply = request.send().await?;
    let status = reply.status();
    if status.is_success() && enters {
        return reply.json().await.map(|WithId { id }| Answer::Entered { id });
    }
    if status.is_success() {
        return reply.json().await.map(Answer::Granted);
    }
    let header = |name: &str| reply.headers().get(name)?.to_str().ok();
    let told = header(RETRY_AFTER.as_str()).and_then(|seconds| seconds.parse().ok()).map(Duration::from_secs);
    let burst =
        header("ratelimit-policy").and_then(|it| it.split(';').find_map(|it| it.strip_prefix("q=")?.parse().ok()));
    // A proxy in between may answer with an error that is not a problem document.
    let refusal =
        reply.json().await.unwrap_or_else(|_| Refusal::unanswered(&format!("http_{}", status.as_u16()), true));
    let is_later = status == StatusCode::TOO_MANY_REQUESTS || status.is_server_error();
    Ok(Answer::Refused(Refusal {
        retry_after: is_later.then(|| told.unwrap_or(DEFAULT_RETRY_AFTER)),
        is_unsure: status.is_server_error() && refusal.code != "overloaded",
        burst,
        ..refusal
    }))
}
