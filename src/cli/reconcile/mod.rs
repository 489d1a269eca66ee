//! `doorbuster reconcile`: a payment provider's file against an activity's orders. It only reads, and it judges
//! nothing until the whole file is sound.

mod amount;
mod books;
mod compare;
mod statement;

use std::iter::once;
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::builder::NonEmptyStringValueParser;
use reqwest::Method;
use serde::{Deserialize, Serialize};

use self::amount::{Money, Notation, Unit};
use self::books::{Books, Expect};
use self::compare::{Finding, Kind, compare};
use super::Refused;
use super::client::Target;
use super::output::{Output, table};
use super::sheet::Sheet;
use crate::domain::ActivityId;

#[derive(clap::Args)]
pub struct Args {
    /// The activity's id
    activity: ActivityId,

    /// The provider's CSV file, or `-` for standard input; a negative amount is a refund
    file: PathBuf,

    /// The header of the column of payment refs
    #[arg(long, env = "DOORBUSTER_REF_COLUMN", value_name = "NAME", default_value = "payment_ref")]
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    ref_column: String,

    /// The header of the column of amounts
    #[arg(long, env = "DOORBUSTER_AMOUNT_COLUMN", value_name = "NAME", default_value = "amount")]
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    amount_column: String,

    /// The unit of the file's amounts
    #[arg(long, env = "DOORBUSTER_AMOUNTS", value_name = "UNIT", default_value = "major")]
    amounts: Unit,

    /// What stands before the decimals, `.` or `,` [default: what the file's amounts show]
    #[arg(long, env = "DOORBUSTER_DECIMAL_MARK", value_name = "MARK", value_parser = decimal_mark)]
    decimal_mark: Option<char>,

    /// How many decimals the currency has [default: as in ISO 4217]
    #[arg(long, env = "DOORBUSTER_DECIMALS", value_name = "N", value_parser = clap::value_parser!(u8).range(0..=8))]
    decimals: Option<u8>,

    /// What an order's payment should amount to
    #[arg(long, env = "DOORBUSTER_EXPECT", value_name = "FIELD", default_value = "total")]
    expect: Expect,

    #[command(flatten)]
    target: Target,
}

fn decimal_mark(text: &str) -> Result<char> {
    text.parse().ok().filter(|mark| matches!(mark, '.' | ',')).context("expected . or ,")
}

#[derive(Serialize)]
struct Verdict<'a> {
    ok: bool,
    activity: &'a str,
    /// The orders include at least this much of the log.
    seq: u64,
    currency: &'a str,
    /// Payments and refunds in the file.
    rows: usize,
    /// Orders that were confirmed, or had a payment rejected.
    orders: usize,
    findings: &'a [Finding<'a>],
}

pub async fn run(args: Args, output: Output) -> Result<()> {
    #[derive(Deserialize)]
    struct Status {
        currency: String,
    }
    let sheet = Sheet::open(&args.file)?;
    let rows = statement::rows(&sheet, &args.ref_column, &args.amount_column)?;
    let client = args.target.client()?;
    let Status { currency } = client.json(client.request(Method::GET, &["v1", "activities", &args.activity])).await?;
    let money = Money::new(currency, args.decimals)?;
    let (orders, seq) = books::fetch(&client, &args.activity).await?;

    let books = Books::new(&orders, args.expect);
    let notation = Notation { money: &money, unit: args.amounts, decimal_mark: args.decimal_mark };
    let entries = statement::entries(&sheet, &rows, notation, &books)?;
    let findings = compare(&books, &entries, &money);
    let verdict = Verdict {
        ok: findings.is_empty(),
        activity: &args.activity,
        seq,
        currency: &money.code,
        rows: entries.len(),
        orders: orders.len(),
        findings: &findings,
    };
    output.print(&verdict, verdict.text())?;
    if verdict.ok {
        return Ok(());
    }
    let hint = unit_hint(&findings, &money, args.amounts);
    Err(Refused(format!("the payments and the orders disagree; findings: {}{hint}", findings.len())).into())
}

impl Verdict<'_> {
    fn text(&self) -> String {
        let checked = format!("rows: {}; orders: {}; at seq {}", self.rows, self.orders, self.seq);
        if self.ok {
            return format!("the payments and the orders agree\n{checked}");
        }
        let header = ["FINDING", "PAYMENT", "ROWS", "ORDERS", "DETAIL"].map(str::to_owned);
        let rows = self.findings.iter().map(|finding| {
            let (kind, payment_ref) = (finding.kind.words().into(), finding.payment_ref.unwrap_or("-").into());
            [kind, payment_ref, listed(&finding.rows), listed(&finding.orders), finding.detail.clone()]
        });
        format!("{}\n\n{checked}", table(once(header).chain(rows)))
    }
}

/// One long cell would widen every row of the table. The JSON form has the whole list.
fn listed(values: &[impl ToString]) -> String {
    match values {
        [] => "-".into(),
        [first, _, _, ..] => format!("{} and {} more", first.to_string(), values.len() - 1),
        few => Vec::from_iter(few.iter().map(ToString::to_string)).join(","),
    }
}

/// A file in the other unit makes every amount differ by the same factor.
fn unit_hint(findings: &[Finding], money: &Money, unit: Unit) -> &'static str {
    let differing = findings.iter().filter(|finding| finding.kind == Kind::AmountDiffers);
    let mut pairs = differing.map(|finding| (finding.paid, finding.expected));
    match unit {
        Unit::Major if pairs.any(|(paid, expected)| paid != expected && paid == expected * money.scale()) => {
            "; if the file is in minor units, give --amounts minor"
        }
        Unit::Minor if pairs.any(|(paid, expected)| paid != expected && paid * money.scale() == expected) => {
            "; if the file is in major units, give --amounts major"
        }
        _ => "",
    }
}
