//! `doorbuster verify`: checks a receipt, an export or a draw with a verifier key, and needs no API key. Any verdict but
//! "verified" makes the command fail.

use anyhow::{Result, ensure};

use crate::api::Refused;
use crate::tools::output::Output;
use crate::tools::verify::{self, Outcome};

#[derive(clap::Args)]
pub struct Args {
    /// A receipt, an export, `-` for standard input, or a draw's URL
    #[arg(value_name = "WHAT")]
    subject: String,

    /// The shop's verifier key, or a file that has it
    #[arg(long, alias = "verifier-key", env = "DOORBUSTER_VERIFIER_KEY")]
    key: String,

    /// Another view of the same log to compare with: the shop's URL, a checkpoint, a receipt or an export
    #[arg(long, value_name = "URL|FILE")]
    against: Option<String>,
}

pub async fn run(args: Args, output: Output) -> Result<()> {
    let verdict = verify::verify(&args.subject, args.against.as_deref(), &verify::read_key(&args.key)?).await?;
    // The exit status must report the outcome even if standard output was closed.
    let printed = output.print(&verdict, &verdict);
    ensure!(verdict.outcome == Outcome::Verified, Refused("it is not verified".into()));
    printed
}
