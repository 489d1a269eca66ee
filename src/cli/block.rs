//! `doorbuster block` and `doorbuster unblock`: send a spreadsheet's list of buyers to a node. Nothing is sent until
//! the whole file has been read and found valid.

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use indexmap::IndexSet;
use reqwest::Method;
use serde::Serialize;

use super::sending::{announce_key, send_part_once};
use super::target::Target;
use crate::api::changes::{Blocks, BlocksChanged};
use crate::domain::{BuyerId, Text};
use crate::sheet::column::Row;
use crate::tools::input;
use crate::tools::output::Output;

/// An id takes at most 513 bytes in a JSON list, so this many ids stay under the 4 MiB that a node accepts.
const BUYERS_PER_CALL: usize = 8_000;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    list: List,

    /// Also release these buyers' unpaid holds
    #[arg(long, env = "DOORBUSTER_RELEASE_HOLDS", value_parser = clap::builder::BoolishValueParser::new())]
    release_holds: bool,
}

#[derive(clap::Args)]
pub struct List {
    /// The activity's id
    activity: String,

    /// A CSV or .xlsx file with a column of buyer ids, or `-` for standard input
    file: PathBuf,

    /// The header of the column of buyer ids [default: `buyer` or `buyer id`]
    #[arg(long, env = "DOORBUSTER_COLUMN", value_name = "NAME", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    column: Option<String>,

    /// The file is a plain list: every line is an id
    #[arg(long, env = "DOORBUSTER_NO_HEADER", conflicts_with = "column")]
    #[arg(value_parser = clap::builder::BoolishValueParser::new())]
    no_header: bool,

    /// The reason for the change, which is recorded in the activity's log
    #[arg(long, env = "DOORBUSTER_REASON", value_name = "TEXT")]
    reason: Option<Text>,

    /// A key that makes the command safe to repeat: the change is made only once [default: a new key]
    #[arg(long, env = "DOORBUSTER_IDEMPOTENCY_KEY", value_name = "KEY")]
    idempotency_key: Option<Text>,

    #[command(flatten)]
    target: Target,
}

#[derive(Default, Serialize)]
struct Tally {
    /// The number of distinct buyers in the file.
    listed: usize,
    changed: usize,
    released: u64,
    blocked: usize,
}

pub async fn block(Args { list, release_holds }: Args, output: Output) -> Result<()> {
    let tally @ Tally { listed, changed, released, blocked } = list.post("blocks", release_holds).await?;
    let holds = if release_holds { format!("; holds released: {released}") } else { String::new() };
    output.print(&tally, format_args!("listed: {listed}; newly blocked: {changed}{holds}; blocked now: {blocked}"))
}

pub async fn unblock(list: List, output: Output) -> Result<()> {
    let tally @ Tally { listed, changed, blocked, .. } = list.post("unblocks", false).await?;
    output.print(&tally, format_args!("listed: {listed}; unblocked: {changed}; blocked now: {blocked}"))
}

impl List {
    async fn post(self, route: &str, release_holds: bool) -> Result<Tally> {
        let buyers = self.buyers().context("nothing was changed")?;
        let client = self.target.client()?;
        let mut tally = Tally { listed: buyers.len(), ..Tally::default() };
        let key = announce_key(self.idempotency_key.as_ref());
        for (calls, part) in buyers.chunks(BUYERS_PER_CALL).enumerate() {
            let body =
                Blocks { buyers: part.to_vec(), reason: self.reason.clone(), release_holds: Some(release_holds) };
            let request = || client.activity(Method::POST, &self.activity, route).json(&body);
            let answer: BlocksChanged =
                send_part_once(&client, &key, calls, request).await.map_err(|error| match calls * BUYERS_PER_CALL {
                    0 => error,
                    done => error.context(format!("only the first {done} buyers are known to be done")),
                })?;
            tally.changed += answer.changed;
            tally.released += answer.released;
            tally.blocked = answer.blocked;
        }
        Ok(tally)
    }

    fn buyers(&self) -> Result<Vec<BuyerId>> {
        let sheet = input::sheet(&self.file)?;
        let names = self.column.as_deref().map_or(vec!["buyer", "buyer id"], |name| vec![name]);
        let table = match sheet.headed(&names, self.no_header)? {
            Some(table) => table,
            None if self.no_header => sheet.list()?,
            None => bail!(
                "{} has no column headed {:?}; name the column of buyer ids with --column, or give --no-header if \
                 every line is an id",
                sheet.name,
                names[0]
            ),
        };
        let rows = table.column(&names)?;
        ensure!(!rows.is_empty(), "{} lists no buyers", sheet.name);
        sheet.check_unaltered(&rows)?;
        let buyers = rows.iter().map(|Row { number, cell }| {
            cell.text.parse().map_err(|cause| sheet.fault(*number, format_args!("the buyer's id {cause}")))
        });
        Ok(Vec::from_iter(buyers.collect::<Result<IndexSet<BuyerId>>>()?))
    }
}
