//! `doorbuster export`: writes an activity's log as JSON Lines. It succeeds only if every line arrived.

use anyhow::Result;
use reqwest::Method;

use super::download::Destination;
use super::target::Target;
use crate::api::Refused;
use crate::tools::output::ReaderLeft;

#[derive(clap::Args)]
pub struct Args {
    /// The activity's id
    activity: String,

    /// Leave the personal data out, so that the file can be given to anyone
    #[arg(long)]
    public: bool,

    #[command(flatten)]
    destination: Destination,

    #[command(flatten)]
    target: Target,
}

pub async fn run(Args { activity, public, destination, target }: Args) -> Result<()> {
    let client = target.client()?;
    let request = |route| client.activity(Method::GET, &activity, route);
    let export = client.send(request("export").query(&[("public", public)]));
    let Err(error) = async { destination.save(export.await?).await }.await else { return Ok(()) };
    // An aborted response carries no cause, and even its headers may be lost. The report route reads the same log
    // before it answers, so asking for the report reveals any corruption.
    if !error.is::<Refused>()
        && !error.is::<ReaderLeft>()
        && !error.is::<std::io::Error>()
        && let Err(cause) = client.send(request("report")).await
        && cause.is::<Refused>()
    {
        return Err(cause.context("the export is incomplete"));
    }
    Err(error)
}
