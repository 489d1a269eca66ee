//! Orders as CSV for a spreadsheet. Users' text is never a formula, and is never turned into a number or a date.

use std::borrow::Cow;

use chrono::Month;
use csv::ByteRecord;
use futures_util::{Stream, StreamExt};

use super::summary::Summary;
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
    Ok(row(order, &Summary::of(order)?).iter().map(|cell| cell.as_bytes()).collect())
}

fn row<'a>(order: &'a Order, summary: &Summary) -> [Cow<'a, str>; 21] {
    [
        order.id.to_string().into(),
        text(&order.activity).into(),
        text(&order.buyer).into(),
        order.status.as_str().into(),
        text(&summary.items).into(),
        text(&summary.titles).into(),
        summary.units.to_string().into(),
        order.total.to_string().into(),
        order.currency.as_str().into(),
        Time::from(order.created_at).to_string().into(),
        Time::from(order.expires_at).to_string().into(),
        text(order.payment_ref.as_deref().unwrap_or_default()).into(),
        summary.rejected_payments.to_string().into(),
        order.seq.to_string().into(),
        summary.units_refunded.to_string().into(),
        summary.refunded.to_string().into(),
        summary.refunds_due.to_string().into(),
        order.discount.to_string().into(),
        order.received.to_string().into(),
        text(order.phase.as_deref().unwrap_or_default()).into(),
        text(order.metadata.as_ref().map_or("", |metadata| metadata.get())).into(),
    ]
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
