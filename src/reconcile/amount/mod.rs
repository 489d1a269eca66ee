//! Parses amounts of money, as spreadsheets write them, into exact minor units. Nothing is rounded, and text that could
//! mean two different numbers is an error.

use anyhow::{Context, Result, bail, ensure};
use iso_currency::Currency;

/// A count of minor units, wide enough that no file's sum overflows.
pub type Amount = i128;

/// An amount with more digits is more than any order can cost.
const MAX_DIGITS: usize = 18;
const MARKS: [char; 2] = ['.', ','];
/// These characters only ever separate thousands.
const GAPS: [char; 6] = [' ', '\u{a0}', '\u{202f}', '\u{2009}', '\'', '’'];
const MINUS_SIGNS: [char; 3] = ['-', '−', '–'];
/// Signs in common use, beside the one for each currency that `iso_currency` knows.
const OTHER_SIGNS: [(&str, &[&str]); 8] = [
    ("CHF", &["Fr", "SFr"]),
    ("CNY", &["￥", "元", "RMB", "人民币"]),
    ("INR", &["Rs"]),
    ("JPY", &["￥", "円"]),
    ("KRW", &["￦", "원"]),
    ("KWD", &["KD"]),
    ("RUB", &["руб"]),
    ("TRY", &["TL"]),
];

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Unit {
    /// 899.00
    Major,
    /// 89900
    Minor,
}

#[derive(Clone)]
pub struct Money {
    pub code: String,
    decimals: usize,
    symbol: String,
}

impl Money {
    pub fn new(code: String, decimals: Option<u8>) -> Result<Self> {
        let currency = Currency::from_code(&code);
        let decimals = decimals.map(usize::from).or_else(|| currency?.exponent().map(usize::from));
        let decimals = decimals.with_context(|| format!("ISO 4217 has no minor unit for {code}; give --decimals"))?;
        Ok(Self { decimals, symbol: currency.map(|currency| currency.symbol().symbol).unwrap_or_default(), code })
    }

    /// Returns a currency with the same decimals and another code.
    pub fn renamed(&self, code: &str) -> Self {
        Self { code: code.to_owned(), decimals: self.decimals, symbol: String::new() }
    }

    /// Returns the number of minor units in one major unit.
    pub fn scale(&self) -> Amount {
        Amount::pow(10, self.decimals as u32)
    }

    pub fn show(&self, amount: Amount) -> String {
        let sign = if amount < 0 { "-" } else { "" };
        let whole = amount.abs() / self.scale();
        let part = amount.abs() % self.scale();
        match self.decimals {
            0 => format!("{sign}{whole} {}", self.code),
            decimals => format!("{sign}{whole}.{part:0decimals$} {}", self.code),
        }
    }

    /// Whether `text` is empty, or can stand for this currency: `USD`, `$`, `US$`, but not `HK$`.
    pub fn is_named_by(&self, text: &str) -> bool {
        let sign = self.symbol.trim_start_matches(|c: char| c.is_ascii_alphabetic());
        let others = OTHER_SIGNS.iter().filter(|(code, _)| *code == self.code).flat_map(|(_, signs)| signs.iter());
        let is_text = |name: &&str| name.trim_end_matches('.').eq_ignore_ascii_case(text.trim_end_matches('.'));
        text.is_empty()
            || [self.code.as_str(), self.symbol.as_str()].into_iter().chain(others.copied()).any(|name| is_text(&name))
            || (!sign.is_empty() && text.strip_suffix(sign).is_some_and(|country| self.code.starts_with(country)))
    }
}

/// How one file writes its amounts.
#[derive(Clone, Copy)]
pub struct Notation<'a> {
    pub money: &'a Money,
    pub unit: Unit,
    pub decimal_mark: Option<char>,
}

impl Notation<'_> {
    /// Takes the decimal mark from those amounts that can be read in only one way, if they all agree.
    pub fn learn(mut self, amounts: impl Iterator<Item = impl AsRef<str>>) -> Self {
        let mut shown = amounts.filter_map(|text| match MARKS.map(|mark| digits(number_in(text.as_ref())?.1, mark)) {
            [Some(_), None] => Some('.'),
            [None, Some(_)] => Some(','),
            _ => None,
        });
        self.decimal_mark = self.decimal_mark.or_else(|| shown.next().filter(|&first| shown.all(|mark| mark == first)));
        self
    }

    pub fn read(self, text: &str) -> Result<Amount> {
        ensure!(!text.is_empty(), "it has no amount");
        let not_a_number = || format!("{text:?} is not an amount, such as 1234.50 or 1.234,50");
        let (before, number, after) = number_in(text).with_context(not_a_number)?;
        let negative = self.is_negative(before, after).with_context(|| format!("{text:?} is not an amount"))?;

        let decimals = if matches!(self.unit, Unit::Major) { self.money.decimals } else { 0 };
        if number.contains(['E', 'e']) {
            let amount = scientific(number, decimals).with_context(|| {
                format!(
                    "{text:?} has an exponent, and may have lost digits; format the column as numbers and save again"
                )
            })?;
            return Ok(if negative { -amount } else { amount });
        }
        let (whole, fraction) = match (self.decimal_mark, MARKS.map(|mark| digits(number, mark))) {
            (_, [None, None]) => bail!(not_a_number()),
            (Some(mark), _) => {
                digits(number, mark).with_context(|| format!("{text:?} does not have {mark} as its decimal mark"))?
            }
            (None, [Some(only), None] | [None, Some(only)]) => only,
            (None, [Some(one), Some(other)]) => {
                // Where there are no decimals, a mark before three digits can only be a thousands separator.
                ensure!(
                    one == other || decimals == 0,
                    "{text:?} could have thousands or decimals; say which with --decimal-mark . or --decimal-mark ,"
                );
                if one.1.is_empty() { one } else { other }
            }
        };
        let fraction = fraction.trim_end_matches('0');
        if fraction.len() > decimals {
            match self.unit {
                Unit::Major => bail!("{text:?} has more decimals than the {decimals} of {}", self.money.code),
                Unit::Minor => bail!("{text:?} is not a whole number of minor units; leave out --amounts minor"),
            }
        }
        let minor = format!("{whole}{fraction:0<decimals$}");
        ensure!(minor.trim_start_matches('0').len() <= MAX_DIGITS, "{text:?} is too large for an amount");
        let amount: Amount = if minor.is_empty() { 0 } else { minor.parse()? };
        Ok(if negative { -amount } else { amount })
    }

    /// Checks the text around the number, which may be a currency sign, a minus sign or an accountant's brackets.
    fn is_negative(self, before: &str, after: &str) -> Result<bool> {
        let is_sign = |c: char| MINUS_SIGNS.contains(&c) || "+()".contains(c);
        for word in [before, after].iter().flat_map(|side| side.split(|c: char| is_sign(c) || c.is_whitespace())) {
            ensure!(
                self.money.is_named_by(word),
                "the sale is in {}, and {word:?} is not a sign for that",
                self.money.code
            );
        }
        match Vec::from_iter(before.chars().chain(after.chars()).filter(|&c| is_sign(c)))[..] {
            [] | ['+'] => Ok(false),
            ['(', ')'] => Ok(true),
            [sign] if MINUS_SIGNS.contains(&sign) => Ok(true),
            _ => bail!("its sign is unclear"),
        }
    }
}

/// Converts a number such as `5.000E+01` to minor units, but only if it shows every digit down to the minor unit.
/// `5.00E+01` is refused, because it could have been 50.04.
fn scientific(number: &str, decimals: usize) -> Option<Amount> {
    let (mantissa, exponent) = number.split_once(['E', 'e'])?;
    let (whole, fraction) = mantissa.split_once(MARKS).filter(|(whole, _)| whole.len() == 1)?;
    let shown = fraction.len() as i64 - i64::from(exponent.parse::<i8>().ok()?);
    let spare = Amount::checked_pow(10, u32::try_from(shown - decimals as i64).ok()?)?;
    let digits: Amount = format!("{whole}{fraction}").parse().ok()?;
    (digits % spare == 0).then_some(digits / spare).filter(|amount| *amount < Amount::pow(10, MAX_DIGITS as u32))
}

/// Splits `text` into what comes before the number, the number, and what comes after it.
fn number_in(text: &str) -> Option<(&str, &str, &str)> {
    let mut start = text.find(|c: char| c.is_ascii_digit())?;
    let end = text.rfind(|c: char| c.is_ascii_digit())? + 1;
    // The point in `.50` belongs to the number, but the point in `Rs.50` does not.
    if text[..start].strip_suffix(MARKS).is_some_and(|before| !before.ends_with(char::is_alphabetic)) {
        start -= 1;
    }
    Some((&text[..start], &text[start..end], &text[end..]))
}

/// The digits before and after `mark`, if the number is well formed with that as its decimal mark.
fn digits(number: &str, mark: char) -> Option<(String, &str)> {
    let (whole, fraction) = number.split_once(mark).unwrap_or((number, ""));
    let groups = Vec::from_iter(whole.split(|c| MARKS.contains(&c) || GAPS.contains(&c)));
    let is_grouped_well = match groups[..] {
        // India groups in twos above the thousands.
        [first, ref middle @ .., last] => {
            (1..=3).contains(&first.len())
                && !first.starts_with('0')
                && middle.iter().all(|group| (2..=3).contains(&group.len()))
                && last.len() == 3
        }
        _ => true,
    };
    let has_one_separator = !(whole.contains(MARKS) && whole.contains(GAPS));
    let whole = groups.concat();
    let is_digits = whole.bytes().chain(fraction.bytes()).all(|byte| byte.is_ascii_digit());
    (is_grouped_well && has_one_separator && is_digits).then_some((whole, fraction))
}

#[cfg(test)]
mod tests;
