//! `doorbuster audit` and `doorbuster rebuild`. An export is audited locally and needs no node. An activity is audited
//! by its node. Either way, a fault makes the command fail.

use std::fmt::Write;
use std::io::BufReader;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::builder::NonEmptyStringValueParser;
use encoding_rs_io::DecodeReaderBytesBuilder;
use reqwest::Method;

use super::target::Target;
use crate::api::{Refused, printable};
use crate::audit::{Finding, Noted, Verdict, check_export};
use crate::events::Hash;
use crate::tools::input;
use crate::tools::output::Output;

#[derive(clap::Args)]
pub struct Args {
    /// The activity to audit on its node
    #[arg(required_unless_present = "file", conflicts_with_all = ["file", "head", "passes"])]
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    activity: Option<String>,

    /// An export to audit, or `-` for standard input
    #[arg(long)]
    file: Option<PathBuf>,

    /// The hash that the export must end with
    #[arg(long, value_name = "HASH", value_parser = hash)]
    head: Option<Hash>,

    /// A hash that you noted during the sale, which the export's hash chain must include
    #[arg(long, value_name = "HASH", value_parser = hash)]
    passes: Option<Hash>,

    #[command(flatten)]
    target: Target,
}

#[derive(clap::Args)]
pub struct RebuildArgs {
    /// The activity's id
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    activity: String,

    #[command(flatten)]
    target: Target,
}

pub async fn run(args: Args, output: Output) -> Result<()> {
    let verdict: Verdict = match (&args.file, &args.activity) {
        (Some(path), _) => check_file(path, Noted { head: args.head, passes: args.passes })
            .with_context(|| format!("cannot read {}", path.display()))?,
        (None, activity) => {
            let client = args.target.long_timeout_client()?;
            client.json(client.activity(Method::GET, activity.as_deref().unwrap_or_default(), "audit")).await?
        }
    };
    // The exit status must report a fault even if standard output was closed.
    let printed = output.print(&verdict, describe(&verdict));
    ensure!(verdict.ok, Refused("the audit found a fault".into()));
    printed
}

pub async fn rebuild(args: RebuildArgs, output: Output) -> Result<()> {
    let rebuilt = args.target.long_timeout_client()?.rebuild(&args.activity).await?;
    output.print(&rebuilt, format_args!("rebuilt up to seq {}", rebuilt.value.seq))
}

fn check_file(path: &Path, noted: Noted) -> Result<Verdict> {
    Ok(check_export(BufReader::new(DecodeReaderBytesBuilder::new().build(input::open(path)?)), noted, |_, _| {})?)
}

fn hash(text: &str) -> Result<Hash> {
    hex::FromHex::from_hex(text.trim()).context("a hash is 64 hex digits")
}

fn describe(verdict: &Verdict) -> String {
    let mut text = String::new();
    for Finding { place, seq, difference } in &verdict.findings {
        let _ = writeln!(text, "FAULT  {}, seq {seq}: {}", place.name(), printable(difference));
    }
    for (place, seq) in &verdict.compared {
        let _ = writeln!(text, "compared the {} at seq {seq}", place.name());
    }
    format!("{text}{}: seq {}, hash {}", if verdict.ok { "ok" } else { "not ok" }, verdict.seq, verdict.hash)
}
