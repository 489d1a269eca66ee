//! Tells queued buyers that their turn has come. It reads the log where a shop would have a webhook, so waiting
//! costs no calls. The queue always ends, either by itself or because the sale is closed.

use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::json;
use tokio::sync::SetOnce;
use tokio::time::{Instant, sleep};

use super::checks::Event;
use super::crowd::{Crowd, at_once};
use super::population::Buyer;
use super::sale::PAGE;
use crate::api::EventPage;

const POLL: Duration = Duration::from_millis(100);

impl Crowd {
    /// Returns whether the queue had stopped moving by `deadline`, which is set once everybody has come.
    pub async fn serve_the_queue(&self, population: &[Buyer], deadline: &SetOnce<Instant>) -> Result<bool> {
        let mut cursor = 0;
        let has_ended = loop {
            let deadline = deadline.get().copied();
            self.notify_turns(population, &mut cursor).await?;
            sleep(POLL).await;
            let Some(deadline) = deadline else { continue };
            let status = self.sale.status().await?;
            if status.seq == cursor && status.units().held == 0 {
                break true;
            }
            if Instant::now() >= deadline {
                break false;
            }
        };
        self.sale.close().await?;
        self.notify_turns(population, &mut cursor).await?;
        Ok(has_ended)
    }

    /// Lets each buyer who was served after `cursor` act on their hold, and moves `cursor` to the head of the log.
    async fn notify_turns(&self, population: &[Buyer], cursor: &mut u64) -> Result<()> {
        let take_turn = async |Event { data, .. }: &Event| {
            let buyer =
                Buyer::named(&data.buyer, population).context("the queue served a buyer who is not in the crowd")?;
            self.follow_intent(buyer, self.read(&data.reservation).await?).await
        };
        loop {
            let query = json!({"type": "reserved", "after": *cursor, "limit": PAGE});
            let EventPage::<Event> { events, head, next_after } = self.sale.get(&["events"], query).await?;
            at_once(events.iter().filter(|event| !event.data.entry.is_null()).map(&take_turn)).await?;
            *cursor = next_after.unwrap_or(head);
            if next_after.is_none() {
                return Ok(());
            }
        }
    }
}
