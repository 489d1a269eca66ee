//! Reads one cell of a spreadsheet. It strips the marks that force a value to be text, and refuses an id that a
//! spreadsheet has altered by treating it as a number.

use anyhow::{Result, ensure};

/// Excel keeps this many digits of a number, and turns the rest into zeros.
const KEPT_DIGITS: usize = 15;
const ERRORS: [&str; 7] = ["#N/A", "#REF!", "#VALUE!", "#NAME?", "#NUM!", "#NULL!", "#DIV/0!"];
const TOTALS: [&str; 10] =
    ["total", "totals", "subtotal", "grand total", "sum", "summe", "gesamt", "合计", "总计", "合計"];

pub const MANGLED_CODE: &str = "it looks like a code that a spreadsheet has turned into a number, such as 1.2E+11 or \
    1,234, or has rounded; import the original again with that column as text, or give --as-is if it is right";

pub struct Cell {
    pub text: String,
    /// Whether the value was marked as text, in which case a spreadsheet has not altered it.
    marked: bool,
}

impl Cell {
    /// Undoes the marks of `http::order_csv`, and Excel's `="007"`.
    pub fn read(field: &str, trim: bool) -> Self {
        let mut text = if trim { field.trim() } else { field.strip_prefix('\t').unwrap_or(field) };
        if trim && field.starts_with(' ') {
            // After a space, a CSV reader takes quotes for text.
            text = text.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap_or(text);
        }
        if let Some(text) = text.strip_prefix("=\"").and_then(|rest| rest.strip_suffix('"')) {
            return Self { text: text.to_owned(), marked: true };
        }
        let parts = text.split_inclusive(';').map(|part| part.strip_prefix('\'').unwrap_or(part));
        Self { text: parts.collect(), marked: field.starts_with('\t') || text.starts_with('\'') }
    }

    /// Returns the text as an id. Fails if it looks like an id that a spreadsheet has reformatted as a number.
    pub fn id(&self) -> Result<&str> {
        ensure!(!self.is_mangled(), mangled(&self.text));
        Ok(&self.text)
    }

    pub fn is_mangled(&self) -> bool {
        let text = self.text.as_str();
        let is_error = ERRORS.contains(&text) || (text.len() > 2 && text.bytes().all(|byte| byte == b'#'));
        !self.marked && (is_error || has_exponent(text) || is_formatted(text))
    }

    /// Whether the text is what a spreadsheet would save for a whole number.
    pub fn is_plain_number(&self) -> bool {
        !self.marked && is_digits(&self.text) && !self.text.starts_with('0')
    }

    /// Whether the text is the label of a total, and has no mark that says it is meant as a value.
    pub fn says_total(&self) -> bool {
        !self.marked && TOTALS.iter().any(|word| word.eq_ignore_ascii_case(self.text.trim_end_matches(':')))
    }

    /// For a number too long for a spreadsheet, the digits that one would have turned into zeros.
    pub fn digits_at_risk(&self) -> Option<&str> {
        self.text.get(KEPT_DIGITS..).filter(|rest| !self.marked && !rest.is_empty() && is_digits(&self.text))
    }
}

/// What a spreadsheet would save in place of this id, if it would drop leading zeros or the last digits.
pub fn as_number(id: &str) -> Option<String> {
    let digits = Some(id.trim_start_matches('0')).filter(|digits| is_digits(digits))?;
    Some(format!("{digits:0<width$.KEPT_DIGITS$}", width = digits.len())).filter(|saved| saved != id)
}

pub fn mangled(text: &str) -> String {
    format!(
        "{text:?} looks like an id that a spreadsheet has changed; import the original again with that column as \
         text, or write ' before it if it is right"
    )
}

fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// Matches `1.38E+10`, `1,38E10` or `1E+10`, but not `138e10`, which may be hexadecimal.
fn has_exponent(text: &str) -> bool {
    let Some((mantissa, exponent)) = text.split_once(['E', 'e']) else { return false };
    let unsigned = exponent.strip_prefix('+');
    is_digits(unsigned.unwrap_or(exponent))
        && match mantissa.split_once(['.', ',']) {
            Some((whole, fraction)) => is_digits(whole) && is_digits(fraction),
            None => is_digits(mantissa) && unsigned.is_some(),
        }
}

/// Matches a formatted number such as `1001.0` or `13,800,000,000`.
fn is_formatted(text: &str) -> bool {
    let is_grouped = |number: &str| {
        let mut groups = number.split([',', '.', ' ', '\'', '’', '\u{a0}', '\u{202f}']);
        groups.next().is_some_and(|first| is_digits(first) && first.len() <= 3 && first != number)
            && groups.all(|group| is_digits(group) && group.len() == 3)
    };
    let whole = text.trim_end_matches('0').strip_suffix(['.', ',']).filter(|_| text.ends_with('0'));
    is_grouped(text) || whole.is_some_and(|whole| is_digits(whole) || is_grouped(whole))
}
