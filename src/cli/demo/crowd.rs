//! A crowd of buyers, each with a token of their own, who reserve over HTTP and then pay, cancel or walk away.
//! It knows only what it was told in replies, which is what makes it a witness against the log.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use futures_util::{StreamExt, TryStreamExt, stream};
use hdrhistogram::Histogram;
use indicatif::ProgressBar;
use jsonwebtoken::{EncodingKey, Header};
use reqwest::{RequestBuilder, StatusCode};
use serde::Deserialize;
use serde_json::{Value, json};

const BUYERS_AT_ONCE: usize = 64;
const ATTEMPTS: usize = 20;
const PAUSE: Duration = Duration::from_millis(250);

/// What a buyer does with a hold.
#[derive(Clone, Copy)]
pub enum Intent {
    Pay,
    Cancel,
    WalkAway,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Held,
    Confirmed,
    Released,
    Expired,
}

#[derive(Clone, Debug, Deserialize, PartialEq)]
pub struct Reservation {
    pub id: String,
    pub buyer: String,
    pub status: Status,
}

/// All that the buyers were told.
pub struct Tally {
    /// How often asking for the basket ended in `held`, and in each refusal's code.
    pub outcomes: BTreeMap<String, u64>,
    /// Every reservation, as its buyer last saw it.
    pub reservations: Vec<Reservation>,
    pub turned_away: Vec<String>,
    pub latency_micros: Histogram<u64>,
    /// The time in which buyers were arriving.
    pub busy: Duration,
}

impl Tally {
    pub fn new() -> Result<Self> {
        Ok(Self {
            outcomes: BTreeMap::new(),
            reservations: Vec::new(),
            turned_away: Vec::new(),
            latency_micros: Histogram::new(3)?,
            busy: Duration::ZERO,
        })
    }

    pub fn count(&self, status: Status) -> usize {
        self.reservations.iter().filter(|reservation| reservation.status == status).count()
    }

    fn record(&mut self, visit: Visit) -> Result<()> {
        self.latency_micros.record(visit.waited.as_micros().try_into()?)?;
        let outcome = match visit.answer {
            Answer::Granted(reservation) => {
                self.reservations.push(reservation);
                "held".to_owned()
            }
            Answer::Refused { code } => {
                self.turned_away.push(visit.buyer);
                code
            }
        };
        *self.outcomes.entry(outcome).or_default() += 1;
        Ok(())
    }
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Answer {
    Granted(Reservation),
    Refused { code: String },
}

struct Visit {
    buyer: String,
    answer: Answer,
    waited: Duration,
}

pub struct Crowd {
    pub http: reqwest::Client,
    /// The URL of the activity's reservations.
    pub url: String,
    pub basket: Value,
    pub buyer_secret: EncodingKey,
    /// Payments are confirmed by the shop, never by the buyer.
    pub shop_key: String,
    /// What the winner of the n-th hold does with it.
    pub intent: fn(usize) -> Intent,
    pub holds_won: AtomicUsize,
}

impl Crowd {
    /// Each buyer asks once for the basket, and a winner follows their intent at once.
    pub async fn rush(&self, buyers: Vec<String>, tally: &mut Tally, progress: &ProgressBar) -> Result<()> {
        let started = Instant::now();
        let mut visits = stream::iter(buyers).map(|buyer| self.visit(buyer)).buffer_unordered(BUYERS_AT_ONCE);
        while let Some(visit) = visits.try_next().await? {
            tally.record(visit)?;
            progress.inc(1);
        }
        tally.busy += started.elapsed();
        Ok(())
    }

    /// Buyers who still have a hold keep looking at it until it has ended.
    pub async fn watch_holds_lapse(&self, tally: &mut Tally) -> Result<()> {
        for hold in &mut tally.reservations {
            while hold.status == Status::Held {
                let look = self.http.get(format!("{}/{}", self.url, hold.id)).bearer_auth(self.token(&hold.buyer)?);
                match ask(look).await? {
                    Answer::Granted(now) if now.status == Status::Held => tokio::time::sleep(PAUSE).await,
                    Answer::Granted(now) => *hold = now,
                    Answer::Refused { code } => bail!("{} could not read their reservation: {code}", hold.buyer),
                }
            }
        }
        Ok(())
    }

    async fn visit(&self, buyer: String) -> Result<Visit> {
        let token = self.token(&buyer)?;
        let reserve = self.http.post(&self.url).bearer_auth(&token).header("Idempotency-Key", "basket");
        let asked = Instant::now();
        let mut answer = ask(reserve.json(&self.basket)).await?;
        let waited = asked.elapsed();
        if let Answer::Granted(hold) = &mut answer {
            self.follow_intent(hold, &token).await?;
        }
        Ok(Visit { buyer, answer, waited })
    }

    async fn follow_intent(&self, hold: &mut Reservation, token: &str) -> Result<()> {
        let post = |action: &str| self.http.post(format!("{}/{}/{action}", self.url, hold.id));
        let request = match (self.intent)(self.holds_won.fetch_add(1, Ordering::Relaxed)) {
            Intent::Pay => post("confirm").bearer_auth(&self.shop_key).json(&json!({"payment_ref": hold.id})),
            Intent::Cancel => post("release").bearer_auth(token).json(&json!({"reason": "changed my mind"})),
            Intent::WalkAway => return Ok(()),
        };
        match ask(request).await? {
            Answer::Granted(now) => *hold = now,
            // On a slow machine a payment can come after a short hold's end.
            Answer::Refused { code } if code == "refund_required" => {}
            Answer::Refused { code } => bail!("{} could not end their hold: {code}", hold.buyer),
        }
        Ok(())
    }

    fn token(&self, buyer: &str) -> Result<String> {
        let claims = json!({"sub": buyer, "exp": jsonwebtoken::get_current_timestamp() + 3600});
        Ok(jsonwebtoken::encode(&Header::default(), &claims, &self.buyer_secret)?)
    }
}

/// Sends a request, and again while the node says "later". Every request here is safe to repeat.
async fn ask(request: RequestBuilder) -> Result<Answer> {
    for _ in 0..ATTEMPTS {
        let reply = request.try_clone().context("a buyer's request could not be built")?.send().await?;
        match reply.status() {
            StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => tokio::time::sleep(PAUSE).await,
            status if status.is_success() || status == StatusCode::CONFLICT => return Ok(reply.json().await?),
            status => bail!("a buyer was answered {status}: {}", reply.text().await?),
        }
    }
    bail!("a buyer was told to come back later {ATTEMPTS} times")
}
