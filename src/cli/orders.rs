//! `doorbuster orders`: writes an activity's orders as CSV. They reflect every event that was logged before the command
//! began.

use anyhow::Result;
use reqwest::Method;
use reqwest::header::ACCEPT;

use super::download::Destination;
use super::target::Target;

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
    let head = client.wait_for_orders(&activity).await?;
    let query = [("activity", Some(activity)), ("min_seq", Some(head.to_string())), ("status", status)];
    let request = client.request(Method::GET, &["v1", "orders"]).query(&query).header(ACCEPT, "text/csv");
    destination.save(client.send(request).await?).await
}
