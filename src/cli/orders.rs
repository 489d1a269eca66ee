//! `doorbuster orders`: an activity's orders as CSV. They include every event logged before the command began.

use anyhow::Result;
use reqwest::Method;
use reqwest::header::ACCEPT;
use serde::Deserialize;

use super::client::{Client, Target};
use super::download::Destination;

/// The node waits ten seconds each time it is asked, and the orders can trail a rush by more.
const WAITS: u32 = 30;

#[derive(clap::Args)]
pub struct Args {
    /// The activity's id
    activity: String,

    /// Only orders with this status, such as `confirmed`
    #[arg(long, env = "DOORBUSTER_STATUS")]
    status: Option<String>,

    #[command(flatten)]
    destination: Destination,

    #[command(flatten)]
    target: Target,
}

pub async fn run(Args { activity, status, destination, target }: Args) -> Result<()> {
    let client = target.client()?;
    let head = caught_up(&client, &activity).await?;
    let query = [("activity", Some(activity)), ("min_seq", Some(head.to_string())), ("status", status)];
    let request = client.request(Method::GET, &["v1", "orders"]).query(&query).header(ACCEPT, "text/csv");
    destination.save(client.send(request).await?).await
}

/// Waits until the orders include every event logged so far, and gives the last one's seq.
pub async fn caught_up(client: &Client, activity: &str) -> Result<u64> {
    #[derive(Deserialize)]
    struct Events {
        head: u64,
    }
    let events = client.request(Method::GET, &["v1", "activities", activity, "events"]).query(&[("limit", 1)]);
    let Events { head } = client.json(events).await?;

    let query = [("activity", activity), ("min_seq", &head.to_string()), ("limit", "1")];
    let mut waits = 1;
    loop {
        match client.send(client.request(Method::GET, &["v1", "orders"]).query(&query)).await {
            Err(error) if waits < WAITS && error.to_string().contains("have not reached min_seq") => waits += 1,
            answer => return answer.map(|_| head),
        }
        tracing::info!("waiting for the orders to reach seq {head}");
    }
}
