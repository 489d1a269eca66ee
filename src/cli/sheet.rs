//! Reads named columns from a CSV as people and spreadsheets save it. No row under the header is skipped unless it
//! is empty: what could be read in two ways is an error that names its row.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};

use super::cell::Cell;

const MAX_MIB: u64 = 64;
/// How far down a header is looked for.
const TOP_ROWS: usize = 100;
const SEPARATORS: [u8; 4] = *b",;\t|";
/// Stands for the separator in a file of one column, whose rows are read whole.
const NO_SEPARATOR: u8 = 0x1f;
/// The csv crate lets a quote that is never closed swallow the rest of a file, and with it this last row.
const END: &str = "\u{1e}";
/// How a file from `doorbuster orders` starts.
const OWN_HEADER: &str = "id,activity,buyer,status,";

pub struct Sheet {
    pub name: String,
    text: String,
    /// From Excel's `sep=` line, which is no row.
    separator: Option<u8>,
}

pub struct Row<const COLUMNS: usize> {
    /// As a spreadsheet shows it.
    pub number: usize,
    pub cells: [Cell; COLUMNS],
}

struct Record {
    number: usize,
    starts_quoted: bool,
    fields: csv::StringRecord,
}

impl Record {
    fn filled(&self) -> usize {
        self.fields.iter().filter(|field| !field.trim().is_empty()).count()
    }

    fn places<'a>(&'a self, names: &'a [&str]) -> impl Iterator<Item = usize> + 'a {
        let is_named = |field: &str| names.iter().any(|name| folded(name).eq(folded(field)));
        self.fields.iter().enumerate().filter(move |(_, field)| is_named(field)).map(|(place, _)| place)
    }

    fn names_all(&self, columns: &[&[&str]]) -> bool {
        columns.iter().all(|names| self.places(names).next().is_some())
    }
}

/// `Buyer ID` and `buyer_id` are one name.
fn folded(name: &str) -> impl Iterator<Item = char> {
    name.chars().filter(|c| !c.is_whitespace() && !"_-\"".contains(*c)).flat_map(char::to_lowercase)
}

impl Sheet {
    /// The path `-` is standard input.
    pub fn open(path: &Path) -> Result<Self> {
        let (name, text) = if path == "-" {
            ("standard input".to_owned(), read_text(io::stdin()))
        } else {
            (path.display().to_string(), File::open(path).map_err(Into::into).and_then(read_text))
        };
        let mut text = text.with_context(|| format!("cannot read {name}"))?;
        ensure!(!text.trim().is_empty(), "{name} is empty");

        let first = text.lines().next().unwrap_or_default();
        let separator = match *first.trim_matches('"').to_ascii_lowercase().as_bytes() {
            [b's', b'e', b'p', b'=', separator, ref rest @ ..] if rest.iter().all(|it| SEPARATORS.contains(it)) => {
                text.drain(..text.len().min(first.len() + 1));
                Some(separator)
            }
            _ => None,
        };
        Ok(Self { name, text: text + "\n" + END, separator })
    }

    /// The rows under the header, or `None` if no row near the top names every column. A column may have several names.
    pub fn table<const N: usize>(&self, columns: [&[&str]; N]) -> Result<Option<Vec<Row<N>>>> {
        let candidates = self.separator.as_ref().map_or(&SEPARATORS[..], std::slice::from_ref);
        let headers = candidates.iter().filter_map(|&separator| {
            let mut top = self.records(separator).map_while(Result::ok).take(TOP_ROWS);
            Some((separator, top.find(|record| record.names_all(&columns))?))
        });
        let best = headers.min_by_key(|(_, header)| (header.number, usize::MAX - header.fields.len()));
        let Some((separator, header)) = best else { return Ok(None) };

        let mut places = [0; N];
        for (place, names) in places.iter_mut().zip(columns) {
            let [only] = header.places(names).collect::<Vec<_>>()[..] else {
                return Err(self.fault(header.number, format!("the header has several columns for {:?}", names[0])));
            };
            *place = only;
        }
        let (width, could_be_title) = (header.fields.len(), header.filled() == 1);
        let records = self.records(if width == 1 { NO_SEPARATOR } else { separator });
        let below = records.filter(|record| !matches!(record, Ok(record) if record.number <= header.number));
        let rows = below.map(|record| {
            let record = record?;
            if record.fields == header.fields || (could_be_title && record.names_all(&columns)) {
                let cause = format!("this row and row {} both look like the header; keep one", header.number);
                return Err(self.fault(record.number, cause));
            }
            self.row(&record, width, places)
        });
        rows.collect::<Result<_>>().map(Some)
    }

    /// Every row of a file that has one column and no header.
    pub fn list(&self) -> Result<Vec<Row<1>>> {
        self.records(NO_SEPARATOR).map(|record| self.row(&record?, 1, [0])).collect()
    }

    pub fn fault(&self, row: usize, cause: impl std::fmt::Display) -> anyhow::Error {
        anyhow!("{}, row {row}: {cause}", self.name)
    }

    fn row<const N: usize>(&self, record: &Record, width: usize, places: [usize; N]) -> Result<Row<N>> {
        let Record { number, starts_quoted, ref fields } = *record;
        // Spaces around a value are a typist's, except in our own file, where they are part of it.
        let cell = |place| Cell::read(fields.get(place).unwrap_or_default(), !self.text.starts_with(OWN_HEADER));
        let mut too_wide = fields.iter().skip(width).any(|field| !field.trim().is_empty());
        if width == 1 && !starts_quoted && fields[0].trim().contains([',', ';', '\t']) {
            // The comma of `1,38E+10` is no separator, and the message about it is the one that helps.
            cell(0).id().map_err(|cause| self.fault(number, cause))?;
            too_wide = true;
        }
        if too_wide {
            let cause = "it has more cells than the file has columns; give each column a name in the header, and put \
                         a value that holds a separator in double quotes";
            return Err(self.fault(number, cause));
        }
        Ok(Row { number, cells: places.map(cell) })
    }

    /// The rows that are not empty.
    fn records(&self, separator: u8) -> impl Iterator<Item = Result<Record>> {
        let mut reader = csv::ReaderBuilder::new();
        let reader = reader.delimiter(separator).has_headers(false).flexible(true).from_reader(self.text.as_bytes());
        let mut number = 0;
        let is_blank = |field: &str| field.chars().all(|c| c.is_whitespace() || c == ',' || c == ';');
        reader.into_records().filter_map(move |fields| {
            let fields = match fields {
                Ok(fields) => fields,
                Err(error) => return Some(Err(self.fault(number + 1, error))),
            };
            // The reader passes over empty lines without counting them as records.
            let rest = &self.text.as_bytes()[fields.position().map_or(0, csv::Position::byte) as usize..];
            let empty_lines = rest.iter().take_while(|&&byte| byte == b'\n').count();
            number += empty_lines + 1;
            match fields.iter().next_back() {
                Some(END) => None,
                Some(last) if last.ends_with(END) => Some(Err(self.fault(number, "a double quote is never closed"))),
                _ if fields.iter().all(is_blank) => None,
                _ => Some(Ok(Record { number, starts_quoted: rest.get(empty_lines) == Some(&b'"'), fields })),
            }
        })
    }
}

fn read_text(source: impl Read) -> Result<String> {
    let mut bytes = Vec::new();
    let length = source.take((MAX_MIB << 20) + 1).read_to_end(&mut bytes)?;
    ensure!(length as u64 <= MAX_MIB << 20, "it is larger than {MAX_MIB} MiB; split it");
    let (text, encoding, malformed) = encoding_rs::UTF_8.decode(&bytes);
    if malformed || text.contains(['\0', '\u{1e}', '\u{1f}']) {
        bail!("it is not {} text; save it as \"CSV UTF-8\"", encoding.name());
    }
    Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
}
