//! Reads a table from a CSV file or a workbook, as people and spreadsheets save them. No row under the header is
//! skipped unless it is empty: what could be read in two ways is an error that names its row.

pub mod cell;
pub mod column;
mod pages;

use std::io::Read;

use anyhow::{Context, Result, anyhow, bail, ensure};

use self::cell::Cell;
use self::pages::Page;

/// How many rows are searched for a header.
const TOP_ROWS: usize = 100;
const SEPARATORS: [u8; 4] = *b",;\t|";
/// Stands for the separator in a file of one column, whose rows are read whole.
const NO_SEPARATOR: u8 = 0x1f;
/// A sentinel row that is added to each page. The csv crate lets an unclosed quote swallow the rest of a file, which is
/// detected because it swallows this row too.
const END: &str = "\u{1e}";
/// How a file from `doorbuster orders` starts.
const OWN_HEADER: &str = "id,activity,buyer,status,";

pub struct Sheet {
    pub name: String,
    /// There is at least one page, and no page is empty.
    pages: Vec<Page>,
    /// Whether the cells are codes, which no message may quote.
    holds_codes: bool,
}

/// A row that is not empty.
pub struct Record {
    /// The row's number as a spreadsheet shows it.
    pub number: usize,
    starts_quoted: bool,
    pub fields: csv::StringRecord,
}

impl Record {
    /// The cells that are not empty.
    pub fn filled(&self) -> impl Iterator<Item = &str> {
        self.fields.iter().map(str::trim).filter(|field| !field.is_empty())
    }

    /// The columns that have one of these names, if this row is the header.
    pub fn indexes<'a>(&'a self, names: &'a [&str]) -> impl Iterator<Item = usize> + 'a {
        let is_named = |field: &str| names.iter().any(|name| folded(name).eq(folded(field)));
        self.fields.iter().enumerate().filter(move |(_, field)| is_named(field)).map(|(index, _)| index)
    }

    pub fn has(&self, name: &str) -> bool {
        self.indexes(&[name]).next().is_some()
    }
}

/// Normalizes a column's name, so that `Buyer ID` equals `buyer_id`, and `金额（元）` equals `金额(元)`.
fn folded(name: &str) -> impl Iterator<Item = char> {
    name.chars().filter(|c| !c.is_whitespace() && !"_-\"`()（）".contains(*c)).flat_map(char::to_lowercase)
}

impl Sheet {
    /// Messages call the file by `name`.
    pub fn read(name: String, file: impl Read) -> Result<Self> {
        let mut pages = pages::read(file).with_context(|| format!("cannot read {name}"))?;
        pages.retain(|page| !page.text.trim().is_empty());
        ensure!(!pages.is_empty(), "{name} is empty");
        for page in &mut pages {
            page.text.extend(["\n", END]);
        }
        Ok(Self { name, pages, holds_codes: false })
    }

    pub fn of_codes(self) -> Self {
        Self { holds_codes: true, ..self }
    }

    /// The message for a cell that a spreadsheet has altered.
    fn mangled(&self, cell: &Cell) -> String {
        if self.holds_codes { cell::MANGLED_CODE.to_owned() } else { cell::mangled(&cell.text) }
    }

    /// The table under the first row near the top that `is_header` accepts, if there is such a row.
    pub fn table(&self, is_header: impl Fn(&Record) -> bool) -> Result<Option<Table<'_>>> {
        let mut tables = self.pages.iter().filter_map(|page| {
            let candidates = page.separator.as_ref().map_or(&SEPARATORS[..], std::slice::from_ref);
            let headers = candidates.iter().filter_map(|&separator| {
                let mut top = self.records(page, separator).map_while(Result::ok).take(TOP_ROWS);
                Some((separator, top.find(&is_header)?))
            });
            let (separator, header) =
                headers.min_by_key(|(_, header)| (header.number, usize::MAX - header.fields.len()))?;
            let is_one_column = header.fields.len() == 1 && page.separator.is_none();
            Some(Table { sheet: self, page, separator: if is_one_column { NO_SEPARATOR } else { separator }, header })
        });
        let table = tables.next();
        ensure!(tables.next().is_none(), "{} has several tables to read; save one as a file of its own", self.name);
        Ok(table)
    }

    /// Reads a file that has one column and no header as a table.
    pub fn list(&self) -> Result<Table<'_>> {
        let [page] = &self.pages[..] else { bail!("{} has several sheets; save one as a file of its own", self.name) };
        let header = Record { number: 0, starts_quoted: false, fields: [END].into_iter().collect() };
        Ok(Table { sheet: self, page, separator: page.separator.unwrap_or(NO_SEPARATOR), header })
    }

    pub fn fault(&self, row: usize, cause: impl std::fmt::Display) -> anyhow::Error {
        anyhow!("{}, row {row}: {cause}", self.name)
    }

    fn records<'a>(&'a self, page: &'a Page, separator: u8) -> impl Iterator<Item = Result<Record>> + 'a {
        let mut reader = csv::ReaderBuilder::new();
        let reader = reader.delimiter(separator).has_headers(false).flexible(true).from_reader(page.text.as_bytes());
        let mut number = 0;
        let is_blank = |field: &str| field.chars().all(|c| c.is_whitespace() || c == ',' || c == ';');
        reader.into_records().filter_map(move |fields| {
            let fields = match fields {
                Ok(fields) => fields,
                Err(error) => return Some(Err(self.fault(number + 1, error))),
            };
            // The reader passes over empty lines without counting them as records.
            let rest = &page.text.as_bytes()[fields.position().map_or(0, csv::Position::byte) as usize..];
            let empty_lines = rest.iter().take_while(|&&byte| byte == b'\n').count();
            number += empty_lines + 1;
            match fields.iter().next_back() {
                Some(END) => None,
                Some(last) if last.ends_with(END) => Some(Err(self.fault(number, "a double quote is never closed"))),
                _ if fields.iter().all(is_blank) => None,
                // A table that was copied from a chat comes between code fences.
                Some(only) if fields.len() == 1 && only.starts_with("```") => None,
                _ => Some(Ok(Record { number, starts_quoted: rest.get(empty_lines) == Some(&b'"'), fields })),
            }
        })
    }
}

pub struct Table<'a> {
    pub sheet: &'a Sheet,
    page: &'a Page,
    separator: u8,
    pub header: Record,
}

impl Table<'_> {
    /// Returns the index of the column that has any of these names. Several such columns are an error.
    pub fn index(&self, names: &[&str]) -> Result<Option<usize>> {
        let mut indexes = self.header.indexes(names);
        let index = indexes.next();
        if indexes.next().is_some() {
            let cause = format!("the header has several columns for {:?}", names[0]);
            return Err(self.sheet.fault(self.header.number, cause));
        }
        Ok(index)
    }

    pub fn column_name(&self, index: usize) -> &str {
        self.header.fields[index].trim().trim_matches(['"', '`'])
    }

    /// The rows under the header.
    pub fn rows(&self) -> impl Iterator<Item = Result<Record>> {
        let records = self.sheet.records(self.page, self.separator);
        let below = records.filter(|record| !matches!(record, Ok(record) if record.number <= self.header.number));
        below.map(|record| {
            let record = record?;
            if record.fields == self.header.fields {
                return Err(self.second_header(&record));
            }
            self.check_width(&record).map_err(|cause| self.sheet.fault(record.number, cause))?;
            Ok(record)
        })
    }

    pub fn second_header(&self, record: &Record) -> anyhow::Error {
        let cause = format!("this row and row {} both look like the header; keep one", self.header.number);
        self.sheet.fault(record.number, cause)
    }

    pub fn cell(&self, record: &Record, index: usize) -> Cell {
        // Spaces around a value are trimmed, except in a file from `doorbuster orders`, where they are part of it.
        Cell::read(record.fields.get(index).unwrap_or_default(), !self.page.text.starts_with(OWN_HEADER))
    }

    fn check_width(&self, record: &Record) -> Result<()> {
        let width = self.header.fields.len();
        let mut too_wide = record.fields.iter().skip(width).any(|field| !field.trim().is_empty());
        if width == 1 && !record.starts_quoted && record.fields[0].trim().contains([',', ';', '\t']) {
            // The comma in `1,38E+10` is not a separator, so the error about an altered id is the more helpful one.
            let cell = self.cell(record, 0);
            ensure!(!cell.is_mangled(), self.sheet.mangled(&cell));
            too_wide = true;
        }
        ensure!(
            !too_wide,
            "it has more cells than the file has columns; give each column a name in the header, and put a value \
             that holds a separator in double quotes"
        );
        Ok(())
    }
}
