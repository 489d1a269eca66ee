//! Guesses the role of a column that no layout names. Either its header or its values may show that it affects the
//! money, and a column in doubt stops the command instead of being skipped.

use std::collections::HashMap;
use std::sync::LazyLock;

use iso_currency::Currency;

use super::meaning::{COMMON, DIRECTION, Meaning, REFUND_DETAIL, SUCCESSES, Vocabulary, WENT_WELL, WENT_WRONG, folded};

const CURRENCY_WORDS: &str =
    "currency ccy cur curr währung waehrung devise moneda moeda valuta waluta валюта 币种 货币 幣別 通貨 통화";
const DIRECTION_PAIRS: [(&str, &str); 9] = [
    ("debit", "credit"),
    ("débit", "crédit"),
    ("dbt", "cdt"),
    ("dr", "cr"),
    ("d", "c"),
    ("out", "in"),
    ("soll", "haben"),
    ("s", "h"),
    ("借", "贷"),
];
const STATUS_WORDS: &str = "status state result outcome statut état etat résultat zustand ergebnis estado resultado \
                            stato esito статус 状态 狀態 结果 ステータス 상태";
const TYPE_WORDS: &str = "type kind typ tipo direction sign vorzeichen dc drcr crdr impact 类型 方向 收支 收/支";
const WENT_WELL_WORDS: &str = "captured paid success successful settled";
const WENT_WRONG_WORDS: &str = "refund refunds refunded returned debit chargeback dispute disputed failed failure \
                                error bounced declined canceled cancelled voided reversed 退款 支出";
/// A header with one of these words is not about whether money moved, even if it also says `status`.
const OTHER_SUBJECT_WORDS: &str =
    "reason fee address province shipping delivery fulfillment cvc cvv avs metadata size note notes memo comment 原因";
/// A header with one of these words is unrelated unless it also says `status`: `Card Type` is about the card, but `Card
/// Status` may be about the payment.
const DETAIL_WORDS: &str = "id ref reference date time at on by to card buyer customer method source 号 时间 日期";
/// A header with one of these words is about the provider's own sums, and not about what the buyer paid.
const OTHER_AMOUNT_WORDS: &str = "net converted settlement payout balance fee fees";
/// Values that suggest a problem but do not say what became of the money. A row with one stops the command.
const TROUBLE_WORDS: [&str; 8] = ["error", "failure", "fail", "bounced", "returned", "void", "disputed", "storno"];

static COMMON_WORDS: LazyLock<HashMap<String, Meaning>> = LazyLock::new(|| by_word(COMMON));
static DIRECTION_WORDS: LazyLock<HashMap<String, Meaning>> = LazyLock::new(|| by_word(DIRECTION));

fn by_word(vocabulary: Vocabulary) -> HashMap<String, Meaning> {
    vocabulary.iter().flat_map(|(meaning, words)| words.iter().map(|word| (folded(word), *meaning))).collect()
}

#[derive(Clone, Copy)]
pub enum Guess {
    Currency,
    /// The currency of another amount than the one that is read.
    OtherCurrency,
    Status(Vocabulary),
    /// A detail of a refund, such as its date or its id.
    RefundDetail,
    Unrelated,
    /// The header says nothing, so only the values can show the column's role.
    Unknown,
}

pub fn by_header(header: &str, amount_header: &str, sample: &Sample) -> Guess {
    let header = Words::of(header);
    let amount_header = Words::of(amount_header);
    let mut other_amounts = OTHER_AMOUNT_WORDS.split(' ');
    let is_of_another_amount = other_amounts.any(|word| header.has_any(word) && !amount_header.has_any(word));
    if header.has_any(CURRENCY_WORDS) {
        return if is_of_another_amount { Guess::OtherCurrency } else { Guess::Currency };
    }
    let is_of_another_subject = header.has_any(OTHER_SUBJECT_WORDS);
    let is_detail = is_of_another_subject || header.has_any(DETAIL_WORDS);
    let may_be_of_the_payment = !is_of_another_subject || header.has_any("payment transaction");
    // `Status at provider` and `Status changed at` differ only in their values.
    let is_timestamp = is_detail && sample.dates == sample.filled;
    if DIRECTION_PAIRS.iter().any(|(out, back)| header.has_any(out) && header.has_any(back)) {
        Guess::Status(DIRECTION)
    } else if header.has_any(WENT_WRONG_WORDS) {
        if is_detail || is_of_another_amount { Guess::RefundDetail } else { Guess::Status(WENT_WRONG) }
    } else if header.has_any(STATUS_WORDS) && may_be_of_the_payment && !is_timestamp {
        Guess::Status(COMMON)
    } else if is_detail {
        Guess::Unrelated
    } else if header.has_any(TYPE_WORDS) {
        Guess::Status(COMMON)
    } else if is_of_another_amount {
        Guess::Unrelated
    } else if header.has_any(WENT_WELL_WORDS) && !header.has_any("amount total") {
        Guess::Status(WENT_WELL)
    } else {
        Guess::Unknown
    }
}

/// Refines a guess from the header by looking at the values. If they look relevant but their meaning is unclear, the
/// column gets a vocabulary that stops the command at them.
pub fn by_values(guess: Guess, sample: &Sample) -> Guess {
    // One letter or dash among other text tells nothing, but a column that is mostly these does.
    let has_debits = sample.outgoing > 0 && (sample.incoming + sample.outgoing) * 2 >= sample.filled;
    let has_both_directions = has_debits && sample.incoming > 0;
    // `Bob` is more likely a name than Bolivia's currency, so a code must be in capitals or fill the column.
    let has_currencies = sample.has_capital_code || (sample.currencies > 0 && sample.currencies == sample.words);
    match guess {
        Guess::RefundDetail => Guess::Status(REFUND_DETAIL),
        Guess::Unknown if has_currencies => Guess::Currency,
        Guess::Unknown if sample.has_trouble || sample.has_success => Guess::Status(COMMON),
        Guess::Unknown if has_both_directions => Guess::Status(DIRECTION),
        Guess::Unknown if has_debits => Guess::Status(WENT_WRONG),
        Guess::Unrelated if sample.has_trouble || has_both_directions => Guess::Status(WENT_WRONG),
        guess => guess,
    }
}

/// What the values of one column look like.
#[derive(Clone, Default)]
pub struct Sample {
    pub filled: usize,
    /// The number of values that are words, not counting placeholders such as `-` and `n/a`.
    words: usize,
    currencies: usize,
    dates: usize,
    incoming: usize,
    outgoing: usize,
    has_capital_code: bool,
    /// Whether any is a word such as `paid` or `ok`, beside which another value may mean the opposite.
    has_success: bool,
    /// Whether any is a word such as `failed` or `refund`.
    has_trouble: bool,
}

impl Sample {
    pub fn add(&mut self, text: &str) {
        let value = folded(text);
        if value.is_empty() {
            return;
        }
        let is_currency =
            Currency::from_code(&value.to_uppercase()).is_some() || ["$", "€", "£", "¥"].contains(&&*value);
        let direction = DIRECTION_WORDS.get(&value);
        let is_doubt = COMMON_WORDS.get(&value).is_some_and(|meaning| *meaning != Meaning::Paid);
        self.filled += 1;
        self.words += usize::from(is_currency || (value.contains(char::is_alphabetic) && value != "n/a"));
        self.currencies += usize::from(is_currency);
        // A spreadsheet's number for a day has five digits, and a status code has fewer.
        self.dates += usize::from(value.matches(|c: char| c.is_ascii_digit()).count() >= 5);
        self.incoming += usize::from(direction == Some(&Meaning::Paid));
        self.outgoing += usize::from(direction == Some(&Meaning::Refund));
        self.has_capital_code |= Currency::from_code(text.trim()).is_some();
        self.has_success |= SUCCESSES.contains(&&*value);
        self.has_trouble |= (is_doubt && value.len() > 3) || TROUBLE_WORDS.contains(&&*value);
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
}
