//! One call for a unit or a place in line. It is timed from when it was due, so that a slow node or a slow generator
//! shows in the latency, and is never hidden by calling less.

use std::time::Duration;

use reqwest::header::RETRY_AFTER;
use reqwest::{Method, RequestBuilder, StatusCode};
use serde::Deserialize;
use serde_json::{Map, json};
use tokio::time::{Instant, timeout_at};

use super::crowd::Crowd;
use super::population::Buyer;
use super::tally::{Reservation, Status};

/// For a connection, from when a call was due; then afresh for its answer, or a backlog here would leave a sound node
/// no time to give one.
const TIMEOUT: Duration = Duration::from_secs(30);
const WHEN_NOT_TOLD: Duration = Duration::from_secs(1);

/// Whether stock and settings explain this outcome. Any other says nothing of how the settings held.
pub fn is_the_sales_answer(code: &str) -> bool {
    let is_yes = matches!(code, "held" | "confirmed" | "entered");
    is_yes
        || matches!(code, "all_held" | "sold_out" | "limit_reached" | "entry_required" | "line_full" | "rate_limited")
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
    /// `None`: asking again is of no use to an honest buyer.
    #[serde(skip)]
    pub retry_after: Option<Duration>,
    /// The call may have had its effect all the same.
    #[serde(skip)]
    pub is_unsure: bool,
    /// That limit's burst, which only the reply knows for the service's.
    #[serde(skip)]
    pub burst: Option<u32>,
}

impl Refusal {
    /// For a call that got no problem document.
    fn silence(code: &str, is_unsure: bool) -> Self {
        Self { code: code.into(), retry_after: Some(WHEN_NOT_TOLD), is_unsure, ..Self::default() }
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
    /// `nth` says which of the buyer's units this is: asking for the same one again is safe.
    pub(super) async fn knock(&self, buyer: &Buyer, enters: bool, nth: u32, due: Instant) -> Answer {
        let connection = timeout_at(due + TIMEOUT, self.connections.acquire()).await;
        let lag = due.elapsed();
        let answer = match connection {
            // A busy generator may get here long after the timeout, and find a connection free.
            Ok(_connection) if lag < TIMEOUT => {
                let request = self.request(buyer, enters).header("Idempotency-Key", nth).timeout(TIMEOUT);
                // Boxed, so that those who wait for a connection do not carry its state.
                let answered = Box::pin(answer(request, enters)).await;
                answered.unwrap_or_else(|_| Answer::Refused(Refusal::silence("no_answer", true)))
            }
            _ => Answer::Refused(Refusal::silence("not_sent", false)),
        };
        self.tally.lock().time(answer.code(), due - self.began, lag, due.elapsed());
        answer
    }

    fn request(&self, buyer: &Buyer, enters: bool) -> RequestBuilder {
        let node = self.sale.nodes.next();
        let owner = format!("owner-{}", buyer.owner);
        let identities = self.settings.limit_per_identity.keys().map(|kind| (kind.clone(), json!(owner)));
        let body = json!({
            "lines": [{"item": self.settings.items[buyer.item].id}],
            "buyer": buyer.name(),
            "client_ip": buyer.address,
            "device": owner,
            "tier": self.settings.tiers.iter().flatten().next(),
            "identities": Map::from_iter(identities),
        });
        node.request(Method::POST, &self.sale.path(&[if enters { "entries" } else { "reservations" }])).json(&body)
    }
}

async fn answer(request: RequestBuilder, enters: bool) -> reqwest::Result<Answer> {
    #[derive(Deserialize)]
    struct Entry {
        id: String,
    }
    let reply = request.send().await?;
    let status = reply.status();
    if status.is_success() && enters {
        return reply.json().await.map(|Entry { id }| Answer::Entered { id });
    }
    if status.is_success() {
        return reply.json().await.map(Answer::Granted);
    }
    let header = |name: &str| reply.headers().get(name)?.to_str().ok();
    let told = header(RETRY_AFTER.as_str()).and_then(|seconds| seconds.parse().ok()).map(Duration::from_secs);
    let burst =
        header("ratelimit-policy").and_then(|it| it.split(';').find_map(|it| it.strip_prefix("q=")?.parse().ok()));
    // A proxy in between has errors of its own.
    let refusal = reply.json().await.unwrap_or_else(|_| Refusal::silence(&format!("http_{}", status.as_u16()), true));
    let is_later = status == StatusCode::TOO_MANY_REQUESTS || status.is_server_error();
    Ok(Answer::Refused(Refusal {
        retry_after: is_later.then(|| told.unwrap_or(WHEN_NOT_TOLD)),
        is_unsure: status.is_server_error() && refusal.code != "overloaded",
        burst,
        ..refusal
    }))
}
