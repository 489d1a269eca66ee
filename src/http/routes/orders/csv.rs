//! Orders as CSV for a spreadsheet. Users' text is never a formula, and is never turned into a number or a date.

use std::borrow::Cow;

use axum::http::HeaderMap;
use axum::http::header::ACCEPT;
use chrono::Month;
use csv::ByteRecord;
use futures_util::{Stream, StreamExt};
use serde::Deserialize;

use crate::domain::Time;
use crate::events::LogError;
use crate::projections::Order;

pub const CONTENT_TYPE: &str = "text/csv; charset=utf-8; header=present";

/// Without the byte order mark, Excel reads the file in the system's code page.
const HEADER: &str = "\u{feff}id,activity,buyer,status,items,titles,units,total,currency,created_at,expires_at,\
                      payment_ref,rejected_payments,seq,units_refunded,refunded,refunds_due,discount,received,\
                      phase,metadata\r\n";
/// The characters that start a formula. East Asian editions of Excel also accept the full-width ones.
const FORMULA_SIGNS: [char; 8] = ['=', '+', '-', '@', '＝', '＋', '－', '＠'];
/// Excel shows a longer number with an exponent, and drops the digits after the fifteenth.
const PLAIN_DIGITS: usize = 11;

#[derive(Deserialize)]
struct Line<'a> {
    item: &'a str,
    #[serde(borrow)]
    title: Cow<'a, str>,
    quantity: u64,
}

#[derive(Deserialize)]
struct Rejected {
    repaid: bool,
}

#[derive(Deserialize)]
struct Refund {
    lines: Vec<Refunded>,
    amount: u64,
    payment_ref: Option<String>,
}

#[derive(Deserialize)]
struct Refunded {
    quantity: u64,
}

pub fn is_wanted(headers: &HeaderMap) -> bool {
    let mut ranges = headers.get_all(ACCEPT).iter().flat_map(|value| value.to_str().unwrap_or_default().split(','));
    ranges.any(|range| {
        let mut parts = range.split(';').map(str::trim);
        parts.next().is_some_and(|kind| kind.eq_ignore_ascii_case("text/csv"))
            && !parts.any(|part| part.strip_prefix("q=").is_some_and(|weight| weight.parse() == Ok(0.0)))
    })
}

/// Encodes pages of orders. The header is sent with the first page, which exists even if no order matches.
pub fn pages(
    orders: impl Stream<Item = Result<Vec<ByteRecord>, LogError>>,
) -> impl Stream<Item = Result<Vec<u8>, LogError>> {
    orders.enumerate().map(|(page, orders)| {
        let start = if page == 0 { HEADER.into() } else { Vec::new() };
        let mut csv = csv::WriterBuilder::new().terminator(csv::Terminator::CRLF).from_writer(start);
        for order in &orders? {
            csv.write_byte_record(order).expect("writing to memory cannot fail");
        }
        Ok(csv.into_inner().expect("writing to memory cannot fail"))
    })
}

pub fn record(order: &Order) -> sqlx::Result<ByteRecord> {
    let row = row(order).map_err(|error| sqlx::Error::Decode(error.into()))?;
    Ok(row.iter().map(|cell| cell.as_bytes()).collect())
}

fn row(order: &Order) -> serde_json::Result<[Cow<'_, str>; 21]> {
    let lines: Vec<Line> = serde_json::from_str(order.lines.get())?;
    let rejected: Vec<Rejected> = serde_json::from_str(order.rejected_payments.get())?;
    let mut refunds: Vec<Refund> = serde_json::from_str(order.refunds.get())?;
    refunds.retain(|refund| refund.payment_ref.is_none());
    let items = Vec::from_iter(lines.iter().map(|line| format!("{} x {}", line.item, line.quantity)));
    let titles = Vec::from_iter(lines.iter().map(|line| &*line.title));
    Ok([
        order.id.to_string().into(),
        text(&order.activity).into(),
        text(&order.buyer).into(),
        order.status.as_str().into(),
        text(&items.join(" | ")).into(),
        text(&titles.join(" | ")).into(),
        lines.iter().map(|line| line.quantity).sum::<u64>().to_string().into(),
        order.total.to_string().into(),
        order.currency.as_str().into(),
        Time::from(order.created_at).to_string().into(),
        Time::from(order.expires_at).to_string().into(),
        text(order.payment_ref.as_deref().unwrap_or_default()).into(),
        rejected.len().to_string().into(),
        order.seq.to_string().into(),
        refunds.iter().flat_map(|refund| &refund.lines).map(|line| line.quantity).sum::<u64>().to_string().into(),
        refunds.iter().map(|refund| refund.amount).sum::<u64>().to_string().into(),
        rejected.iter().filter(|payment| !payment.repaid).count().to_string().into(),
        order.discount.to_string().into(),
        order.received.to_string().into(),
        text(order.phase.as_deref().unwrap_or_default()).into(),
        text(order.metadata.as_ref().map_or("", |metadata| metadata.get())).into(),
    ])
}

/// Escapes text with an apostrophe or a tab, so that a spreadsheet keeps it as text. The escaping is reversible: a
/// leading apostrophe is itself escaped, and users' text has no tabs.
fn text(text: &str) -> String {
    let mut cell = String::with_capacity(text.len() + 1);
    // Where the list separator is a semicolon, Excel starts a new cell after each.
    for part in text.split_inclusive(';') {
        let start = part.trim_start_matches(|c: char| c.is_whitespace() || c == '"');
        if start.starts_with(FORMULA_SIGNS) || start.starts_with('\'') {
            cell.push('\'');
        }
        cell.push_str(part);
    }
    if !cell.starts_with('\'') && may_be_converted(text.trim_start()) {
        cell.insert(0, '\t');
    }
    cell
}

/// Whether a spreadsheet might take `text` for a value, and show it differently.
fn may_be_converted(text: &str) -> bool {
    if text.bytes().all(|byte| byte.is_ascii_digit()) {
        return text.len() > PLAIN_DIGITS || text.starts_with('0');
    }
    let word = text.split(|c: char| !c.is_alphabetic()).next().unwrap_or_default().to_ascii_lowercase();
    let month = word.get(..3).and_then(|abbreviation| abbreviation.parse::<Month>().ok());
    let is_month = month.is_some_and(|month| month.name().to_ascii_lowercase().starts_with(&word));
    word.is_empty() || (is_month && word.len() < text.len()) || word == "true" || word == "false"
}
