//! Simulates buyers and bots: they reserve, retry or give up, and then pay, cancel or walk away. The crowd knows only
//! what the replies told it, so it is an independent record to check the log against.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use anyhow::{Context, Result};
use futures_util::{StreamExt, TryStreamExt, stream};
use indicatif::ProgressBar;
use parking_lot::Mutex;
use reqwest::Method;
use serde_json::json;
use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until};

use super::call::{Answer, Refusal};
use super::population::{Buyer, Intent};
use super::sale::{PAUSE, Sale};
use super::settings::Settings;
use super::tally::{Reservation, Status, Tally, Visit};
use crate::api::Refused;
use crate::tools::paging::all_pages;

/// How many payments and reads run at once. They have their own connections, so they never wait behind the crowd.
pub const SHOP_CALLS: usize = 64;
/// An honest buyer gives up if `Retry-After` is longer than this.
const TIMEOUT: Duration = Duration::from_secs(10);
const BOT_PAUSE: Duration = Duration::from_millis(50);

pub struct Crowd {
    pub sale: Arc<Sale>,
    pub settings: Settings,
    pub tally: Mutex<Tally>,
    pub(super) began: Instant,
    pub(super) connections: Semaphore,
    shop: Semaphore,
    /// What a buyer does with the n-th hold of the sale.
    intent: fn(&Buyer, usize) -> Intent,
    holds_won: AtomicUsize,
}

impl Crowd {
    /// Creates the crowd. The report's times are counted from this call.
    pub fn new(sale: Arc<Sale>, settings: Settings, connections: usize, intent: fn(&Buyer, usize) -> Intent) -> Self {
        let connections = Semaphore::new(connections);
        let shop = Semaphore::new(SHOP_CALLS);
        let tally = Mutex::default();
        let holds_won = AtomicUsize::new(0);
        Self { sale, settings, tally, began: Instant::now(), connections, shop, intent, holds_won }
    }

    /// Starts each buyer's visit at their arrival time, without waiting for earlier buyers (an open loop). `arrivals`
    /// must be sorted by that time, which is counted from this call.
    pub async fn arrive(self: &Arc<Self>, arrivals: &[Buyer], progress: &ProgressBar) -> Result<()> {
        let began = Instant::now();
        let mut visits = JoinSet::new();
        for &buyer in arrivals {
            let crowd = self.clone();
            let due = began + buyer.arrives;
            let progress = progress.clone();
            sleep_until(due).await;
            visits.spawn(async move { crowd.visit(&buyer, due).await.map(|()| progress.inc(1)) });
            while let Some(visited) = visits.try_join_next() {
                visited??;
            }
        }
        while let Some(visited) = visits.join_next().await {
            visited??;
        }
        Ok(())
    }

    /// Plays one buyer's visit. An honest buyer makes one order. A bot wants as many as it can get, and ignores
    /// `Retry-After`.
    pub async fn visit(&self, buyer: &Buyer, mut due: Instant) -> Result<()> {
        let mut buyer = *buyer;
        let mut visit = Visit::default();
        let mut enters = self.settings.is_draw();
        let mut orders = 0;
        let mut calls_left = buyer.most_calls;
        loop {
            let answer = self.call(&buyer, enters, orders, due).await;
            visit.record(&answer);
            let pause = match answer {
                Answer::Granted(hold) => {
                    orders += 1;
                    // The future is boxed, so that the many buyers who get no unit use less memory.
                    Box::pin(self.follow_intent(&buyer, hold)).await?;
                    buyer.is_bot.then_some(BOT_PAUSE)
                }
                Answer::Entered { id } => {
                    self.tally.lock().entries.push(id);
                    None
                }
                Answer::Refused(Refusal { code, .. })
                    if buyer.quantity > 1 && matches!(&*code, "not_enough_stock" | "limit_reached") =>
                {
                    buyer.quantity /= 2;
                    due = Instant::now();
                    continue;
                }
                Answer::Refused(Refusal { code, .. })
                    if !enters && self.settings.waiting_list && matches!(&*code, "all_held" | "entry_required") =>
                {
                    enters = true;
                    due = Instant::now();
                    continue;
                }
                Answer::Refused(Refusal { code, retry_after, .. }) if buyer.is_bot => {
                    (retry_after.is_some() || code == "all_held").then_some(BOT_PAUSE)
                }
                Answer::Refused(Refusal { retry_after, .. }) => retry_after.filter(|&wait| wait <= TIMEOUT),
            };
            calls_left -= 1;
            let Some(pause) = pause.filter(|_| calls_left > 0) else { break };
            due = Instant::now() + pause;
            sleep_until(due).await;
        }
        self.tally.lock().leave(&buyer, visit);
        Ok(())
    }

    pub(super) async fn follow_intent(&self, buyer: &Buyer, mut hold: Reservation) -> Result<()> {
        let step = match (self.intent)(buyer, self.holds_won.fetch_add(1, Ordering::Relaxed)) {
            _ if hold.status != Status::Held => None,
            Intent::Pay => Some(("confirm", json!({"payment_ref": hold.id}))),
            Intent::Cancel => Some(("release", json!({"reason": "changed my mind"}))),
            Intent::WalkAway => None,
        };
        if let Some((action, body)) = step {
            let _connection = self.shop.acquire().await;
            let path = self.sale.path(&["reservations", &hold.id, action]);
            match self.sale.retry(Method::POST, &path, |call| call.json(&body)).await {
                Ok(now) => hold = now,
                // The payment arrived after the hold had expired. If the cause was another, the refund fails.
                Err(error) if error.is::<Refused>() && action == "confirm" => {
                    self.sale.repay(&hold.id).await.map_err(|_| error).context("a buyer could not pay")?;
                    self.tally.lock().late_payments += 1;
                }
                Err(error) => return Err(error.context(format!("{} could not end their hold", hold.buyer))),
            }
        }
        self.tally.lock().see(hold);
        Ok(())
    }

    /// Looks up the reservations of buyers whose calls had an unknown result, then waits until every hold has ended.
    pub async fn settle(&self) -> Result<()> {
        let look_up = async |buyer: String| {
            let page = async |cursor: Option<String>| {
                self.sale.get(&["reservations"], [("buyer", Some(&buyer)), ("cursor", cursor.as_ref())]).await
            };
            all_pages(page).await?.into_iter().for_each(|reservation| self.tally.lock().see(reservation));
            anyhow::Ok(())
        };
        let unsure = std::mem::take(&mut self.tally.lock().unsure);
        at_once(unsure.into_iter().map(look_up)).await?;

        let watch = async |id: String| loop {
            match self.read(&id).await? {
                now if now.status == Status::Held => sleep(PAUSE).await,
                now => {
                    self.tally.lock().see(now);
                    return anyhow::Ok(());
                }
            }
        };
        let held: Vec<String> = self.tally.lock().with_status(Status::Held).map(|hold| hold.id.clone()).collect();
        at_once(held.into_iter().map(watch)).await
    }

    pub(super) async fn read(&self, reservation: &str) -> Result<Reservation> {
        self.sale.get(&["reservations", reservation], json!({})).await
    }
}

/// Runs [`SHOP_CALLS`] futures at a time, and stops at the first error.
pub async fn at_once(work: impl Iterator<Item = impl Future<Output = Result<()>>>) -> Result<()> {
    stream::iter(work).buffer_unordered(SHOP_CALLS).try_collect().await
}
