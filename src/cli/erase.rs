//! `doorbuster erase`: erases a person from every activity. It succeeds only if no activity has to keep them.

use anyhow::{Result, ensure};
use reqwest::Method;

use super::target::Target;
use crate::api::erasures::{ErasureRequest, ErasureResult};
use crate::api::{Raw, Refused};
use crate::domain::Text;
use crate::tools::output::Output;

#[derive(clap::Args)]
pub struct Args {
    /// The buyer's id, exactly as the shop gives it, or their pseudonym
    buyer: Text,

    #[command(flatten)]
    target: Target,
}

pub async fn run(Args { buyer, target }: Args, output: Output) -> Result<()> {
    let client = target.long_timeout_client()?;
    let request = client.request(Method::POST, &["v1", "erasures"]).json(&ErasureRequest { buyer });
    let result: Raw<ErasureResult> = client.json(request).await?;
    let ErasureResult { erased, kept } = &result.value;
    let mut lines = Vec::from_iter(erased.iter().map(|activity| format!("erased from {activity}")));
    lines.extend(kept.iter().map(|kept| format!("kept in {}: {}", kept.activity, kept.detail)));
    if lines.is_empty() {
        lines.push("no activity names this buyer".into());
    }
    // The exit status must report what is kept even if standard output was closed.
    let printed = output.print(&result, lines.join("\n"));
    ensure!(kept.is_empty(), Refused("the buyer is not erased everywhere yet".into()));
    printed
}
