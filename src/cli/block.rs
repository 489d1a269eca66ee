//! `doorbuster block` and `doorbuster unblock`: send a spreadsheet's list of buyers to a node. Nothing is sent until
//! the whole file has been read and found valid.

use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use indexmap::IndexSet;
use reqwest::Method;
use serde::Serialize;

use super::change::{announce_key, send_part_once};
use super::target::Target;
use crate::api::changes::{Blocks, BlocksChanged};
use crate::domain::{BuyerId, Text};
use crate::tools::output::Output;
use crate::tools::sheet::cell::{Cell, mangled};
use crate::tools::sheet::{Record, Sheet};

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

struct Row {
    number: usize,
    cell: Cell,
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
        let sheet = Sheet::open(&self.file)?;
        let rows = self.rows(&sheet)?;
        let last = rows.last().with_context(|| format!("{} lists no buyers", sheet.name))?;
        if last.cell.says_total() {
            return Err(sheet.fault(last.number, "it looks like a total; delete it, or write ' before a real id"));
        }

        // One long id may end in a zero by chance. If all of them do, a spreadsheet has rounded them.
        let long = Vec::from_iter(rows.iter().filter_map(|row| Some((row, row.cell.digits_at_risk()?))));
        let digits = String::from_iter(long.iter().map(|(_, digits)| *digits));
        if digits.len() >= 3 && digits.bytes().all(|digit| digit == b'0') {
            return Err(sheet.fault(long[0].0.number, mangled(&long[0].0.cell.text)));
        }

        let buyers = rows.iter().map(|Row { number, cell }| {
            let id = cell.id().map_err(|cause| sheet.fault(*number, cause))?;
            id.parse().map_err(|cause| sheet.fault(*number, format_args!("the buyer's id {cause}")))
        });
        Ok(Vec::from_iter(buyers.collect::<Result<IndexSet<BuyerId>>>()?))
    }

    fn rows(&self, sheet: &Sheet) -> Result<Vec<Row>> {
        let names = self.column.as_deref().map_or(vec!["buyer", "buyer id"], |name| vec![name]);
        let is_header = |record: &Record| record.indexes(&names).next().is_some();
        let table = match sheet.table(is_header)? {
            Some(_) if self.no_header => bail!("{} has a header; leave out --no-header", sheet.name),
            Some(table) => table,
            None if self.no_header => sheet.list()?,
            None => bail!(
                "{} has no column headed {:?}; name the column of buyer ids with --column, or give --no-header if \
                 every line is an id",
                sheet.name,
                names[0]
            ),
        };
        let index = table.index(&names)?.unwrap_or(0);
        // A header of one word may be a title, with the real header further down.
        let could_be_title = table.header.filled().count() == 1;
        let rows = table.rows().map(|record| {
            let record = record?;
            if could_be_title && is_header(&record) {
                return Err(table.second_header(&record));
            }
            Ok(Row { number: record.number, cell: table.cell(&record, index) })
        });
        rows.collect()
    }
}
