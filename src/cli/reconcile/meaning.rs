//! What a value in a status or direction column says about its row, and how such a column is recognised in any file.

use anyhow::{Context, Result};
use clap::ValueEnum;

use self::Meaning::{Ignored, Paid, Refund, Refunded};

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Meaning {
    /// The money moved, the way that its sign says.
    Paid,
    /// The money went out, with or without a minus sign.
    Refund,
    /// The money came, and all of it went back.
    Reversed,
    /// The row is no payment and no refund: it failed, or it is a fee or a payout.
    Ignored,
    /// Like `Paid`, but money that went out under a ref that no order has is the shop's own purchase.
    #[value(skip)]
    Sale,
    /// The row is a refund or a refunded payment, so it is understood only if it shows how much went out.
    #[value(skip)]
    Refunded,
}

/// The first match counts. A `*` at either end of a value stands for any text.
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

/// `Partially Refunded` and `partially_refunded` are one value, and so are `0` and `0.00`.
pub fn folded(value: &str) -> String {
    let is_zero = value.starts_with('0') && value.chars().all(|c| "0.,".contains(c));
    if is_zero { "0".to_owned() } else { value.to_lowercase().replace(|c: char| c.is_whitespace() || c == '_', "") }
}

/// One `--meaning`.
#[derive(Clone)]
pub struct Explanation {
    pub column: String,
    /// Folded.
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

/// Words that mean the same wherever they are used.
pub const COMMON: Vocabulary = &[
    (Paid, &["paid", "succeeded", "success", "successful", "completed", "complete", "captured", "settled"]),
    (Paid, &["payment", "charge", "sale", "capture", "credit", "cr", "c", "in", "+", "成功", "支付成功", "收入"]),
    (Refund, &["refund", "chargeback", "debit", "dr", "d", "out", "-", "退款", "支出"]),
    (Refunded, &["refunded", "partially refunded", "reversed", "已退款"]),
    (Ignored, &["failed", "declined", "denied", "refused", "rejected", "canceled", "cancelled", "expired", "voided"]),
    (Ignored, &["pending", "unpaid", "fee", "payout", "失败", "支付失败"]),
];
/// For a column such as `Captured`.
const WENT_WELL: Vocabulary = &[(Paid, &["true", "yes", "1"]), (Ignored, &["false", "no", "0"])];
/// For a column such as `Refunded` or `Failed`, which is understood only while it has nothing to tell.
const WENT_WRONG: Vocabulary = &[(Paid, &["", "0", "false", "no"])];
/// For a column such as `Refund Date`, which may be filled only on a row that shows how much went out.
pub const REFUND_DETAIL: Vocabulary = &[(Paid, &["", "0"]), (Refunded, &["*"])];

const CURRENCY_WORDS: &str =
    "currency ccy curr währung waehrung devise moneda moeda valuta waluta валюта 币种 货币 幣別 通貨 통화";
const STATUS_WORDS: &str = "status state result outcome direction type kind dc drcr crdr impact typ tipo statut estado \
                            stato статус 状态 狀態 类型 方向 收支 收/支 ステータス 상태";
const WENT_WELL_WORDS: &str = "captured paid success successful settled";
const WENT_WRONG_WORDS: &str = "refund refunds refunded returned debit chargeback dispute disputed failed declined \
                                canceled cancelled voided reversed 退款 支出";
/// These make a header be about something else than whether the money moved.
const OTHER_SUBJECT_WORDS: &str = "id ref reference date time at on by to reason fee card address province shipping \
                                   delivery fulfillment buyer customer method source metadata 号 时间 日期 原因";
/// These make a header be about the provider's own sums, and not about what the buyer paid.
const OTHER_AMOUNT_WORDS: &str = "net converted settlement payout balance fee fees";

/// What a column that no layout names is taken for.
pub enum Guess {
    Currency,
    /// The currency of another amount than the one that is read.
    OtherCurrency,
    Status(Vocabulary),
    /// Such as the date or the id of a refund.
    RefundDetail,
    Unrelated,
    /// Only its values can tell.
    Unknown,
}

pub fn guess(header: &str, amount_header: &str) -> Guess {
    let header = Words::of(header);
    let amount_header = Words::of(amount_header);
    let mut other_amounts = OTHER_AMOUNT_WORDS.split(' ');
    let is_of_another_amount = other_amounts.any(|word| header.has_any(word) && !amount_header.has_any(word));
    if header.has_any(CURRENCY_WORDS) {
        return if is_of_another_amount { Guess::OtherCurrency } else { Guess::Currency };
    }
    let is_of_another_subject = header.has_any(OTHER_SUBJECT_WORDS);
    if header.has_both("debit", "credit") || header.has_both("d", "c") {
        Guess::Status(COMMON)
    } else if header.has_any(WENT_WRONG_WORDS) {
        if is_of_another_subject || is_of_another_amount { Guess::RefundDetail } else { Guess::Status(WENT_WRONG) }
    } else if is_of_another_subject && !header.has_both("status", "payment transaction") {
        Guess::Unrelated
    } else if header.has_any(STATUS_WORDS) {
        Guess::Status(COMMON)
    } else if is_of_another_amount {
        Guess::Unrelated
    } else if header.has_any(WENT_WELL_WORDS) && !header.has_any("amount total") {
        Guess::Status(WENT_WELL)
    } else {
        Guess::Unknown
    }
}

/// A header in lower case, with a space around each of its words.
struct Words(String);

impl Words {
    fn of(header: &str) -> Self {
        let mut text = String::from(" ");
        let mut after_lower_case = false;
        for c in header.chars() {
            if c.is_uppercase() && after_lower_case {
                text.push(' ');
            }
            after_lower_case = c.is_lowercase();
            text.extend(if c.is_alphanumeric() { c } else { ' ' }.to_lowercase());
        }
        Self(text + " ")
    }

    fn has_any(&self, words: &str) -> bool {
        // Chinese, Japanese and German join their words, so these may be part of a longer one.
        let may_be_joined = |word: &str| !word.is_ascii() || ["status", "currency"].contains(&word);
        let has = |word: &str| {
            self.0.contains(&if may_be_joined(word) { word.replace('/', " ") } else { format!(" {word} ") })
        };
        words.split_whitespace().any(has)
    }

    fn has_both(&self, one: &str, other: &str) -> bool {
        self.has_any(one) && self.has_any(other)
    }
}
