//! `doorbuster demo`: runs a whole sale on a throwaway node, from the rush to the audit. However the sale ends, nothing
//! of it is left running or on disk.

mod keep;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::json;
use tokio::time::{Instant, timeout};

use self::keep::Shop;
use super::rehearse::{Buyer, Check, Crowd, Intent, Progress, Report, SHOP_CALLS, Sale, Status, at_once};
use super::temp_node::{Stop, TempNode};
use crate::api::Refused;
use crate::embedded::RunningNode;
use crate::tools::output::Output;

const ACTIVITY: &str = "sneaker-drop";
const STOCK: usize = 100;
const BUYERS: u32 = 20_000;
/// This many of the buyers arrive after the unpaid holds have expired.
const LATECOMERS: usize = 4_000;
const HOLD_SECONDS: u32 = 3;
const SECOND_CHANCES: usize = 5;
/// A node that hangs must not hang the demo.
const TIMEOUT: Duration = Duration::from_secs(300);

/// Of the first hundred winners 60 pay, 25 cancel and 15 walk away. Whoever gets a returned unit pays.
fn intent(_: &Buyer, nth_winner: usize) -> Intent {
    match nth_winner % 20 {
        _ if nth_winner >= STOCK => Intent::Pay,
        0..12 => Intent::Pay,
        12..17 => Intent::Cancel,
        _ => Intent::WalkAway,
    }
}

#[derive(clap::Args)]
pub struct Args {
    /// After the sale, keep running until Ctrl-C, with the console and a storefront to buy in
    #[arg(long, env = "DOORBUSTER_KEEP", value_parser = clap::builder::BoolishValueParser::new())]
    keep: bool,
}

pub async fn run(args: Args, output: Output) -> Result<()> {
    // Signals are caught before the node starts, so that an interrupt cannot skip the cleanup.
    let mut stop = Stop::listen()?;
    let shop = args.keep.then(Shop::prepare).transpose()?;
    let mut temp_node = TempNode::start(&Vec::from_iter(shop.iter().flat_map(Shop::node_flags)))?;
    let played = async {
        let sold = timeout(TIMEOUT, stop.unless_asked(sell(&mut temp_node))).await;
        let (node, report) = sold.ok().with_context(|| format!("the sale did not end in {TIMEOUT:?}"))??;
        output.print(&report, &report)?;
        ensure!(report.ok, Refused("the audit found a fault".into()));
        let Some(shop) = shop else { return Ok(()) };
        tokio::select! {
            served = shop.open(&node, output) => served,
            _ = stop.asked() => Ok(()),
        }
    }
    .await;
    played.and(temp_node.remove().await)
}

async fn sell(temp_node: &mut TempNode) -> Result<(RunningNode, Report)> {
    let progress = Progress::new(BUYERS)?;
    progress.announce("starting a private Postgres and Redis");
    let node = temp_node.ready().await?;
    let sale = Arc::new(Sale::on_private_node(ACTIVITY, &node)?);
    let activity = json!({
        "id": ACTIVITY,
        "currency": "USD",
        "items": [{"id": "winter-runner", "title": "Winter runner", "price": 12_900, "stock": STOCK}],
        "limit_per_buyer": 1,
        "hold_seconds": HOLD_SECONDS,
    });
    sale.create(&activity).await?;
    let crowd = Crowd::new(sale.clone(), sale.settings().await?, SHOP_CALLS, intent);
    let population = Vec::from_iter((0..BUYERS).map(Buyer::ordinary));
    let (early, latecomers) = population.split_at(population.len() - LATECOMERS);
    // Unlike in a rehearsal, buyers arrive as fast as the node answers, so the demo suits any machine.
    let visit = async |buyer| crowd.visit(buyer, Instant::now()).await.map(|()| progress.bar.inc(1));

    progress.announce("the sale is open");
    at_once(early.iter().map(&visit)).await?;
    progress.announce("unpaid holds expire");
    crowd.settle().await?;
    progress.announce("latecomers find the returned units");
    at_once(latecomers.iter().map(&visit)).await?;
    crowd.settle().await?;

    // Units are left only if the machine was so slow that a latecomer's payment missed its hold.
    let unsold = || STOCK.saturating_sub(crowd.tally.lock().with_status(Status::Confirmed).count());
    let mut turned_away = latecomers.iter().rev();
    for _ in 0..SECOND_CHANCES {
        at_once(turned_away.by_ref().take(unsold()).map(&visit)).await?;
        crowd.settle().await?;
    }

    progress.announce("replaying the log");
    let mut audit = crowd.audit().await?;
    audit.checks.push(Check { claim: "every unit is sold", ok: audit.units["log"].sold == STOCK as i64 });
    Ok((node, Report::new(&crowd, &population, audit, None)))
}
