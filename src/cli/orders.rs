//! `doorbuster orders`: writes an activity's orders as CSV, or as a workbook to a file that is named so. They reflect
//! every event that was logged before the command began.

use anyhow::Result;
use reqwest::Method;
use reqwest::header::ACCEPT;

use super::download::Destination;
use super::target::Target;
use crate::api::WORKBOOK;

#[derive(clap::Args)]
pub struct Args {
    /// The activity's id
    activity: String,

    /// Only orders with this status, such as `confirmed`
    #[arg(long, env = "DOORBUSTER_STATUS")]
    status: Option<String>,

    /// Only orders that were paid, or made if they are unpaid, on this day or later, such as 2027-03-01
    #[arg(long, env = "DOORBUSTER_FROM", value_name = "DATE")]
    from: Option<String>,

    /// Likewise, on this day or earlier
    #[arg(long, env = "DOORBUSTER_TO", value_name = "DATE")]
    to: Option<String>,

    /// The zone of those days and of the times in an .xlsx file, such as Asia/Shanghai [default: UTC]
    #[arg(long, env = "DOORBUSTER_TIME_ZONE", value_name = "ZONE")]
    time_zone: Option<String>,

    #[command(flatten)]
    destination: Destination,

    #[command(flatten)]
    target: Target,
}

pub async fn run(Args { activity, status, from, to, time_zone, destination, target }: Args) -> Result<()> {
    let client = target.long_timeout_client()?;
    let head = client.wait_for_orders(&activity).await?;
    let query = [("activity", Some(activity)), ("min_seq", Some(head.to_string())), ("status", status)];
    let request = client.request(Method::GET, &["v1", "orders"]).query(&query);
    let request = request.query(&[("from", from), ("to", to), ("time_zone", time_zone)]);
    let request = request.header(ACCEPT, if destination.has_extension("xlsx") { WORKBOOK } else { "text/csv" });
    destination.save(client.send(request).await?).await
}
