//! Says what a value in a status or direction column means for its row. An unknown value has no meaning, and is never
//! assumed to be a payment.

use anyhow::{Context, Result};
use clap::ValueEnum;

use self::Meaning::{Ignored, Paid, Refund, Refunded, Transfer};

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Meaning {
    /// The money moved in the direction that the amount's sign gives.
    Paid,
    /// The money went out, with or without a minus sign.
    Refund,
    /// The payment was made, and all of it was refunded.
    Reversed,
    /// The row is neither a payment nor a refund: it failed, or it is a fee.
    Ignored,
    /// Like `Paid`, but money that went out under a ref that no order has is the shop's own purchase.
    #[value(skip)]
    Sale,
    /// The row is a refund or a refunded payment, so it is understood only if it shows how much went out.
    #[value(skip)]
    Refunded,
    /// The payment was made and fully refunded, whether or not the file has a row for the refund.
    #[value(skip)]
    RefundedLater,
    /// The payment was made, and another row must show how much of it was refunded.
    #[value(skip)]
    PartlyRefundedLater,
    /// A payout, a reserve or a correction. Under an order's ref it moves that order's money by its sign, and under
    /// any other it is left out.
    #[value(skip)]
    Transfer,
}

/// Maps values to meanings. The first match counts, and a `*` at either end of a value matches any text.
pub type Vocabulary = &'static [(Meaning, &'static [&'static str])];

pub fn look_up(vocabulary: Vocabulary, value: &str) -> Option<Meaning> {
    let value = folded(value);
    let matches = |pattern: &&str| {
        let word = folded(pattern.trim_matches('*'));
        match (pattern.starts_with('*'), pattern.ends_with('*')) {
            (false, false) => value == word,
            (false, true) => value.starts_with(&word),
            (true, false) => value.ends_with(&word),
            (true, true) => value.contains(&word),
        }
    };
    vocabulary.iter().find(|(_, patterns)| patterns.iter().any(matches)).map(|(meaning, _)| *meaning)
}

/// Normalizes a value, so that `Partially Refunded` equals `partially_refunded`, and `0` equals `0.00`.
pub fn folded(value: &str) -> String {
    let is_zero = value.starts_with('0') && value.chars().all(|c| "0.,".contains(c));
    if is_zero { "0".to_owned() } else { value.to_lowercase().replace(|c: char| c.is_whitespace() || c == '_', "") }
}

/// The parsed value of one `--meaning` flag.
#[derive(Clone)]
pub struct Explanation {
    pub column: String,
    /// The cell's value, normalized by [`folded`].
    pub value: String,
    pub meaning: Meaning,
}

impl Explanation {
    pub fn parse(text: &str) -> Result<Self> {
        let parts = || {
            let (cell, meaning) = text.rsplit_once('=')?;
            let (column, value) = cell.split_once(':')?;
            let meaning = Meaning::from_str(meaning.trim(), true).ok()?;
            Some(Self { column: column.to_owned(), value: folded(value), meaning })
        };
        parts().context("expected COLUMN:VALUE=MEANING, where MEANING is paid, refund, reversed or ignored")
    }
}

pub const SUCCESSES: &[&str] = &[
    "paid",
    "succeeded",
    "success",
    "successful",
    "completed",
    "complete",
    "captured",
    "settled",
    "ok",
    "成功",
    "支付成功",
];
const INCOMING: &[&str] = &["credit", "crdt", "cr", "c", "in", "+", "haben", "收入", "贷"];
const OUTGOING: &[&str] = &["debit", "dbit", "dr", "d", "out", "-", "−", "soll", "支出", "借"];

/// Words that mean the same wherever they are used.
pub const COMMON: Vocabulary = &[
    (Paid, SUCCESSES),
    (Paid, INCOMING),
    (Paid, &["payment", "charge", "sale", "capture"]),
    (Refund, OUTGOING),
    (Refund, &["refund", "chargeback", "退款"]),
    (Refunded, &["refunded", "partially refunded", "reversed", "已退款"]),
    (Ignored, &["failed", "declined", "denied", "refused", "rejected", "canceled", "cancelled", "expired", "voided"]),
    (Ignored, &["pending", "unpaid", "fee", "失败", "支付失败"]),
    (Transfer, &["payout"]),
];
/// For a column such as `Dr/Cr`. Only there do `H` and `S` stand for the German words for credit and debit.
pub const DIRECTION: Vocabulary = &[(Paid, INCOMING), (Paid, &["h"]), (Refund, OUTGOING), (Refund, &["s"])];
/// For a column such as `Captured`.
pub const WENT_WELL: Vocabulary = &[(Paid, &["true", "yes", "1"]), (Ignored, &["false", "no", "0"])];
/// For a column such as `Refunded` or `Failed`. Only an empty or negative value is understood.
pub const WENT_WRONG: Vocabulary = &[(Paid, &["", "0", "false", "no"])];
/// For a column such as `Refund Date`, which may be filled only on a row that shows how much went out.
pub const REFUND_DETAIL: Vocabulary = &[(Paid, &["", "0"]), (Refunded, &["*"])];
