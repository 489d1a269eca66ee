//! `doorbuster codes`: imports unit codes and access codes, and looks a unit's code up. Nothing is sent until the whole
//! file has been read and found valid. An import is safe to repeat, since a code that is there already adds nothing.

use anyhow::{Context, Result, ensure};
use reqwest::Method;
use serde::{Deserialize, Serialize};

use super::sending::retried;
use super::target::Target;
use crate::api::codes::{CodesAdded, LARGEST_IMPORT, NewAccessCodes, NewCodes};
use crate::api::{Client, Raw, Refused};
use crate::domain::{ActivityId, ItemId, PhaseId, Text};
use crate::tools::code_file::{CodeFile, Listed};
use crate::tools::output::{Output, table};

/// The most bytes of codes in a request. A node accepts 4 MiB, and the other fields are short.
const BYTES_PER_CALL: usize = 4_000_000;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,

    #[command(flatten)]
    target: Target,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Import the codes of an item that has `codes = "imported"`; each new code adds a unit
    Import {
        /// The activity's id
        activity: ActivityId,
        /// The item's id
        item: ItemId,
        /// Add the units when this phase starts [default: now]
        #[arg(long, value_name = "ID")]
        phase: Option<PhaseId>,
        #[command(flatten)]
        source: Source,
    },
    /// Import access codes, which give a tier to the buyers who enter them
    ImportAccess {
        /// The activity's id
        activity: ActivityId,
        /// The tier that each code gives
        #[arg(long)]
        tier: Text,
        /// How many holds, orders and waiting entries each code may have at a time
        #[arg(long, value_name = "COUNT", default_value_t = 1)]
        uses: u32,
        #[command(flatten)]
        source: Source,
    },
    /// Show the order that has a unit's code; the exit status is 1 unless the code is valid
    Show {
        /// The activity's id
        activity: ActivityId,
        /// The code on a ticket or a coupon
        #[arg(allow_hyphen_values = true)]
        code: String,
    },
}

#[derive(clap::Args)]
struct Source {
    #[command(flatten)]
    file: CodeFile,

    /// The reason for the change, which is recorded in the activity's log
    #[arg(long, env = "DOORBUSTER_REASON", value_name = "TEXT")]
    reason: Option<Text>,
}

#[derive(Serialize)]
struct Tally {
    /// The number of distinct codes in the file.
    listed: usize,
    /// The number of rows that repeat an earlier one.
    repeated: usize,
    added: usize,
}

#[derive(Deserialize)]
struct UnitCode {
    status: String,
    item: String,
    order: Order,
}

#[derive(Deserialize)]
struct Order {
    id: String,
    buyer: String,
}

pub async fn run(Args { action, target }: Args, output: Output) -> Result<()> {
    let client = target.client()?;
    let tally = match action {
        Action::Import { activity, item, phase, source } => {
            let body = |codes, reason| NewCodes { codes, phase: phase.clone(), reason };
            source.import(&client, &["v1", "activities", &activity, "items", &item, "codes"], body).await?
        }
        Action::ImportAccess { activity, tier, uses, source } => {
            let body = |codes, reason| NewAccessCodes { codes, uses: Some(uses), tier: tier.clone(), reason };
            source.import(&client, &["v1", "activities", &activity, "access-codes"], body).await?
        }
        Action::Show { activity, code } => return show(&client, &activity, code.trim(), output).await,
    };
    let Tally { listed, repeated, added } = tally;
    let repeats = if repeated > 0 { format!("; repeated rows: {repeated}") } else { String::new() };
    let known = listed.saturating_sub(added);
    output.print(&tally, format_args!("listed: {listed}{repeats}; added: {added}; already there: {known}"))
}

impl Source {
    async fn import<B: Serialize>(
        &self,
        client: &Client,
        path: &[&str],
        body: impl Fn(Vec<Text>, Option<Text>) -> B,
    ) -> Result<Tally> {
        let Listed { codes, repeated } = self.file.read().context("nothing was imported")?;
        let mut tally = Tally { listed: codes.len(), repeated, added: 0 };
        // In a JSON list, a code takes two quotes and a comma, and escapes may double its length.
        let longest = codes.iter().map(|code| 2 * code.len() + 3).max().unwrap_or(1);
        let per_call = LARGEST_IMPORT.min(BYTES_PER_CALL / longest);
        for (calls, part) in codes.chunks(per_call).enumerate() {
            let body = body(part.to_vec(), self.reason.clone());
            let answer = retried(client, || client.request(Method::POST, path).json(&body)).await;
            let CodesAdded { added } = answer.map_err(|error| match calls * per_call {
                0 if error.is::<Refused>() => error,
                done => error.context(format!("only {done} codes are known to be imported; it is safe to repeat")),
            })?;
            tally.added += added;
        }
        Ok(tally)
    }
}

async fn show(client: &Client, activity: &str, code: &str, output: Output) -> Result<()> {
    let request = client.request(Method::GET, &["v1", "activities", activity, "codes", code]);
    let answer: Raw<UnitCode> = client.json(request).await?;
    let UnitCode { status, item, order } = &answer.value;
    let rows = [("status", status), ("item", item), ("order", &order.id), ("buyer", &order.buyer)];
    let printed = output.print(&answer, table(rows.map(|(name, value)| [name.to_owned(), value.clone()])));
    ensure!(status == "valid", Refused("the code is void, because its unit was refunded".into()));
    printed
}
