//! Reads unit codes or access codes from a table or a plain list. Codes are secrets, so a message names a row and never
//! quotes it. An imported code cannot be taken back, so a line that may be something else is an error.

use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use clap::builder::NonEmptyStringValueParser;
use indexmap::IndexSet;

use crate::domain::Text;
use crate::sheet::column::Row;
use crate::sheet::{Sheet, Table};

/// The headers under which codes are found without `--column`.
const HEADERS: [&str; 10] = [
    "code",
    "codes",
    "access code",
    "coupon code",
    "discount code",
    "promo code",
    "ticket code",
    "voucher code",
    "券码",
    "兑换码",
];
/// Numbers up to this length are more likely counted from 1 than padded with zeros.
const SHORT_NUMBER: usize = 5;

#[derive(clap::Args)]
pub struct CodeFile {
    /// A list with a code on each line, a CSV or .xlsx file with a column of codes, or `-` for standard input
    file: PathBuf,

    /// The header of the column of codes [default: `code`, `coupon code` and the like]
    #[arg(long, value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    column: Option<String>,

    /// The file is a plain list, even if its first line does not look like the others
    #[arg(long, conflicts_with = "column")]
    no_header: bool,

    /// Accept codes that look like numbers which a spreadsheet has changed
    #[arg(long)]
    as_is: bool,
}

pub struct Listed {
    /// In the file's order, each once.
    pub codes: Vec<Text>,
    /// How many rows repeat an earlier one.
    pub repeated: usize,
}

impl CodeFile {
    pub fn read(&self) -> Result<Listed> {
        let sheet = super::input::sheet(&self.file)?.of_codes();
        let rows = self.rows(&sheet)?;
        ensure!(!rows.is_empty(), "{} lists no codes", sheet.name);
        if !self.as_is {
            sheet.check_unaltered(&rows)?;
            check_leading_zeros(&sheet, &rows)?;
        }
        let count = rows.len();
        let codes = rows.into_iter().map(|Row { number, cell }| {
            cell.text.trim().parse().map_err(|cause| sheet.fault(number, format_args!("the code {cause}")))
        });
        let codes = Vec::from_iter(codes.collect::<Result<IndexSet<Text>>>()?);
        Ok(Listed { repeated: count - codes.len(), codes })
    }

    fn rows(&self, sheet: &Sheet) -> Result<Vec<Row>> {
        let names = self.column.as_deref().map_or(HEADERS.to_vec(), |name| vec![name]);
        if let Some(table) = sheet.headed(&names, self.no_header)? {
            check_nothing_is_above(&table)?;
            return table.column(&names);
        }
        ensure!(self.column.is_none(), "{} has no column headed {:?}", sheet.name, names[0]);
        let list = sheet.list()?;
        let starts_with_a_code =
            list.rows().next().is_some_and(|first| first.is_ok_and(|it| may_be_a_code(&list.cell(&it, 0).text)));
        if self.no_header || starts_with_a_code {
            let rows = list.column(&names)?;
            if self.no_header || first_is_like_the_rest(&rows) {
                return Ok(rows);
            }
        }
        bail!(
            "{} has no column headed \"code\", and its first line may not be a code; name the column of codes with \
             --column, or give --no-header if every line is a code",
            sheet.name
        )
    }
}

/// A header has no digit, and a title has a space.
fn may_be_a_code(text: &str) -> bool {
    text.contains(|c: char| c.is_ascii_digit()) && !text.contains(char::is_whitespace)
}

/// Whether another row is as long as the first, and the first has no kind of character that the others lack.
fn first_is_like_the_rest(rows: &[Row]) -> bool {
    let [first, rest @ ..] = rows else { return false };
    let kind = |c: char| match c {
        'a'..='z' => 'a',
        'A'..='Z' => 'A',
        '0'..='9' => '0',
        other => other,
    };
    let is_usual = |c: char| rest.iter().any(|row| row.cell.text.chars().any(|other| kind(other) == kind(c)));
    let first = &first.cell.text;
    rest.is_empty() || (rest.iter().any(|row| row.cell.text.len() == first.len()) && first.chars().all(is_usual))
}

/// What is above a header is taken for a title. In two lists that were joined, it is codes.
fn check_nothing_is_above(table: &Table) -> Result<()> {
    let Ok(list) = table.sheet.list() else { return Ok(()) };
    let mut above = list.rows().map_while(Result::ok).take_while(|record| record.number < table.header.number);
    match above.find(|record| may_be_a_code(&list.cell(record, 0).text)) {
        Some(record) if table.header.filled().count() == 1 => {
            Err(table.sheet.fault(record.number, "it may be a code, but is above the header; move it or delete it"))
        }
        _ => Ok(()),
    }
}

/// A spreadsheet drops the zeros at the start of a number. Codes of digits then differ in length, and none starts with 0.
fn check_leading_zeros(sheet: &Sheet, rows: &[Row]) -> Result<()> {
    let longest = rows.iter().map(|row| row.cell.text.len()).max().unwrap_or(0);
    let are_numbers = longest > SHORT_NUMBER && rows.iter().all(|row| row.cell.is_plain_number());
    let cause = "the code has fewer digits than others, so a spreadsheet may have dropped its leading zeros; import \
                 the original again with that column as text, or give --as-is if it is right";
    let short = rows.iter().find(|row| are_numbers && row.cell.text.len() < longest);
    short.map_or(Ok(()), |row| Err(sheet.fault(row.number, cause)))
}
