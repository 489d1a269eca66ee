//! `doorbuster demo`: a whole sale on a throwaway node, from the rush to the audit. This file is the sale's script.
//! However the sale ends, nothing of it is left running or on disk.

mod books;
mod crowd;
mod keep;
mod report;

use std::ops::Range;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use jsonwebtoken::EncodingKey;
use reqwest::Method;
use serde::Deserialize;
use serde_json::json;
use tokio::signal::unix::{SignalKind, signal};

use self::books::{Books, Event, Units};
use self::crowd::{Crowd, Intent, Reservation, Status, Tally};
use self::keep::Shop;
use self::report::Report;
use super::Refused;
use super::client::Client;
use super::output::Output;
use super::stage::Stage;
use crate::local::RunningNode;

const ACTIVITY: &str = "sneaker-drop";
const ITEM: &str = "winter-runner";
const STOCK: usize = 100;
const BUYERS: usize = 20_000;
/// So many of the buyers come after the unpaid holds have lapsed.
const LATECOMERS: usize = 4_000;
const HOLD_SECONDS: u32 = 3;
const SECOND_CHANCES: usize = 5;
/// Far more events and orders than this sale makes.
const PAGE: u64 = 10_000;
/// A node that hangs must not hang the demo.
const PATIENCE: Duration = Duration::from_secs(300);

/// Of the first hundred winners 60 pay, 25 cancel and 15 walk away. Whoever gets a returned unit pays.
fn intent(nth_winner: usize) -> Intent {
    match nth_winner % 20 {
        _ if nth_winner >= STOCK => Intent::Pay,
        0..12 => Intent::Pay,
        12..17 => Intent::Cancel,
        _ => Intent::WalkAway,
    }
}

#[derive(clap::Args)]
pub struct Args {
    /// Then stay up until Ctrl-C, with the console and a storefront to buy in
    #[arg(long, env = "DOORBUSTER_KEEP", value_parser = clap::builder::BoolishValueParser::new())]
    keep: bool,
}

pub async fn run(args: Args, output: Output) -> Result<()> {
    // Listening starts before there is anything to clear away.
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let mut hangup = signal(SignalKind::hangup())?;
    let mut stopped = async || {
        tokio::select! {
            _ = interrupt.recv() => anyhow!("interrupted"),
            _ = terminate.recv() => anyhow!("terminated"),
            _ = hangup.recv() => anyhow!("the terminal was closed"),
        }
    };

    let shop = args.keep.then(Shop::prepare).transpose()?;
    let mut stage = Stage::start(&Vec::from_iter(shop.iter().flat_map(Shop::node_flags)))?;
    let played = async {
        let (node, report) = tokio::select! {
            sold = sell(&mut stage) => sold?,
            () = tokio::time::sleep(PATIENCE) => return Err(anyhow!("the sale did not end in {PATIENCE:?}")),
            why = stopped() => return Err(why),
        };
        output.print(&report, &report)?;
        ensure!(report.ok, Refused("the audit found a fault".into()));
        let Some(shop) = shop else { return Ok(()) };
        tokio::select! {
            served = shop.open(&node, output) => served,
            _ = stopped() => Ok(()),
        }
    }
    .await;
    played.and(stage.clear().await)
}

async fn sell(stage: &mut Stage) -> Result<(RunningNode, Report)> {
    let style = ProgressStyle::with_template("{bar:30.green/dim} {human_pos:>6}/{human_len} buyers  {wide_msg}")?;
    let progress = ProgressBar::new(BUYERS as u64).with_style(style).with_finish(ProgressFinish::AndClear);
    let announce = |scene: &'static str| {
        // Only a terminal shows the bar.
        if progress.is_hidden() { tracing::info!("{scene}") } else { progress.set_message(scene) }
    };

    announce("starting a private Postgres and Redis");
    let node = stage.ready().await?;
    let admin = Client::new(node.url.parse()?, node.keys.admin_credential())?;
    let crowd = Crowd {
        http: reqwest::Client::builder().no_proxy().tls_certs_only([]).build()?,
        url: format!("{}/v1/activities/{ACTIVITY}/reservations", node.url),
        basket: json!({"lines": [{"item": ITEM}]}),
        buyer_secret: EncodingKey::from_secret(node.keys.buyer_secret.first().context("no buyer secret")?.as_bytes())?,
        shop_key: node.keys.shop_key.first().context("no shop key")?.clone(),
        intent,
        holds_won: 0.into(),
    };
    let activity = json!({
        "id": ACTIVITY,
        "currency": "USD",
        "items": [{"id": ITEM, "title": "Winter runner", "price": 12_900, "stock": STOCK}],
        "limit_per_buyer": 1,
        "hold_seconds": HOLD_SECONDS,
    });
    admin.send(admin.request(Method::POST, &["v1", "activities"]).json(&activity)).await?;

    let mut tally = Tally::new()?;
    announce("the doors are open");
    crowd.rush(buyers(0..BUYERS - LATECOMERS), &mut tally, &progress).await?;
    announce("unpaid holds lapse");
    crowd.watch_holds_lapse(&mut tally).await?;
    announce("latecomers find the returned units");
    crowd.rush(buyers(BUYERS - LATECOMERS..BUYERS), &mut tally, &progress).await?;

    // Units are left only if the machine was so slow that a latecomer's payment missed its hold.
    for _ in 0..SECOND_CHANCES {
        crowd.watch_holds_lapse(&mut tally).await?;
        let unsold = STOCK.saturating_sub(tally.count(Status::Confirmed));
        let hopefuls = tally.turned_away.split_off(tally.turned_away.len().saturating_sub(unsold));
        crowd.rush(hopefuls, &mut tally, &ProgressBar::hidden()).await?;
    }

    announce("replaying the log");
    let audit = fetch_books(&admin, tally.reservations.clone()).await?.audit();
    Ok((node, Report::new(STOCK, BUYERS, tally, audit)))
}

fn buyers(numbers: Range<usize>) -> Vec<String> {
    numbers.map(|number| format!("buyer-{number}")).collect()
}

async fn fetch_books(admin: &Client, seen: Vec<Reservation>) -> Result<Books> {
    #[derive(Deserialize)]
    struct Log {
        events: Vec<Event>,
        head: u64,
    }
    #[derive(Deserialize)]
    struct PublicStatus {
        items: [Units; 1],
    }
    #[derive(Deserialize)]
    struct Orders {
        orders: Vec<Reservation>,
    }
    let get = |path: &[&str]| admin.request(Method::GET, path);
    let Log { events, head } =
        admin.json(get(&["v1", "activities", ACTIVITY, "events"]).query(&[("limit", PAGE)])).await?;
    let PublicStatus { items: [status] } = admin.json(get(&["v1", "activities", ACTIVITY])).await?;
    let up_to_head = json!({"activity": ACTIVITY, "min_seq": head, "limit": PAGE});
    let Orders { orders } = admin.json(get(&["v1", "orders"]).query(&up_to_head)).await?;
    Ok(Books { stock: STOCK as i64, log: events, seen, status, orders })
}
