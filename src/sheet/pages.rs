//! Turns a file into pages of separated text: one for a text file, one for each sheet of a workbook, and one for each
//! CSV file in a zip archive. A line of a page is a row of its source, so that messages name the row that a user sees.

use std::io::{Cursor, Read};

use anyhow::{Result, ensure};
use calamine::{DataRef, Reader, Xlsx};
use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use zip::ZipArchive;

use super::SEPARATORS;

const MAX_MIB: usize = 64;
/// A workbook's XML is several times as long as the text in its cells.
const MAX_UNPACKED_MIB: u64 = 512;
/// A spreadsheet shows this many digits of a number. The rest are the noise of binary fractions.
const SHOWN_DIGITS: usize = 15;

pub struct Page {
    pub text: String,
    /// Known for a workbook, and for a file that starts with Excel's `sep=` line.
    pub separator: Option<u8>,
}

pub fn read(source: impl Read) -> Result<Vec<Page>> {
    let bytes = bounded(source)?;
    let Ok(mut archive) = ZipArchive::new(Cursor::new(&bytes[..])) else { return Ok(vec![text_page(&bytes)?]) };
    let mut unpacked = 0_u64;
    for index in 0..archive.len() {
        unpacked = unpacked.saturating_add(archive.by_index_raw(index)?.size());
    }
    ensure!(unpacked <= MAX_UNPACKED_MIB << 20, "it unpacks to more than {MAX_UNPACKED_MIB} MiB; split it");
    if archive.index_for_name("[Content_Types].xml").is_some() { workbook(&bytes) } else { csv_files(archive) }
}

fn bounded(source: impl Read) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    check_size(source.take((MAX_MIB << 20) as u64 + 1).read_to_end(&mut bytes)?)?;
    Ok(bytes)
}

fn check_size(bytes: usize) -> Result<()> {
    ensure!(bytes <= MAX_MIB << 20, "it is larger than {MAX_MIB} MiB; split it");
    Ok(())
}

fn text_page(bytes: &[u8]) -> Result<Page> {
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    detector.feed(bytes, true);
    let (text, _, malformed) = detector.guess(None, Utf8Detection::Allow).decode(bytes);
    ensure!(
        !malformed && !text.contains(['\0', '\u{1e}', '\u{1f}']),
        "it is neither plain text nor an .xlsx workbook; save it as \"CSV UTF-8\""
    );
    let mut text = text.replace("\r\n", "\n").replace('\r', "\n");

    let first = text.lines().next().unwrap_or_default();
    let separator = match *first.trim_matches('"').to_ascii_lowercase().as_bytes() {
        [b's', b'e', b'p', b'=', separator, ref rest @ ..] if rest.iter().all(|it| SEPARATORS.contains(it)) => {
            text.drain(..text.len().min(first.len() + 1));
            Some(separator)
        }
        _ => None,
    };
    Ok(Page { text, separator })
}

/// Alipay's bill comes as an archive, with the rows in one file and their sums in another.
fn csv_files(mut archive: ZipArchive<Cursor<&[u8]>>) -> Result<Vec<Page>> {
    let mut pages = Vec::new();
    let mut size = 0;
    for index in 0..archive.len() {
        let file = archive.by_index(index)?;
        let name = file.name()?.to_lowercase();
        // macOS adds a binary metadata file for each file in the archives that it makes.
        if name.ends_with(".csv") && !name.starts_with("__macosx/") {
            let bytes = bounded(file)?;
            size += bytes.len();
            check_size(size)?;
            pages.push(text_page(&bytes)?);
        }
    }
    ensure!(!pages.is_empty(), "it is neither an .xlsx workbook nor an archive of CSV files; save it as \"CSV UTF-8\"");
    Ok(pages)
}

/// Cells are read one by one, because a whole range takes memory for every empty cell between two distant ones.
fn workbook(bytes: &[u8]) -> Result<Vec<Page>> {
    let mut workbook = Xlsx::new(Cursor::new(bytes))?;
    let sheets = workbook.sheets_metadata().iter().filter(|sheet| sheet.typ == calamine::SheetType::WorkSheet);
    let mut pages = Vec::new();
    let mut size = 0;
    for name in Vec::from_iter(sheets.map(|sheet| sheet.name.clone())) {
        let mut cells = workbook.worksheet_cells_reader(&name)?;
        let mut text = String::new();
        let mut last = (0, 0);
        while let Some(cell) = cells.next_cell()? {
            let (row, column) = cell.get_position();
            let Some(value) = cell_text(cell.get_value()) else { continue };
            ensure!((row, column) >= last, "the cells of sheet {name:?} are out of order; save it again");
            let new_rows = (row - last.0) as usize;
            let new_columns = if new_rows == 0 { column - last.1 } else { column } as usize;
            check_size(size + text.len() + new_rows + new_columns + value.len())?;
            text.extend([
                "\n".repeat(new_rows),
                ",".repeat(new_columns),
                format!("\"{}\"", value.replace('"', "\"\"")),
            ]);
            last = (row, column);
        }
        size += text.len();
        pages.push(Page { text, separator: Some(b',') });
    }
    Ok(pages)
}

fn cell_text(value: &DataRef) -> Option<String> {
    match *value {
        DataRef::Empty => None,
        DataRef::Float(number) => Some(number_text(number)),
        // The serial number of a date must not pass for an amount or an id.
        DataRef::DateTime(_) => Some("#VALUE!".to_owned()),
        _ => Some(calamine::Data::from(value.clone()).to_string()),
    }
}

fn number_text(number: f64) -> String {
    // A number this long has lost digits. Writing it with an exponent gets it refused, as in a CSV file.
    if number.abs() >= 10_f64.powi(SHOWN_DIGITS as i32) {
        return format!("{number:E}").replace('E', "E+");
    }
    let shown = format!("{number:.*e}", SHOWN_DIGITS - 1).parse().unwrap_or(number).to_string();
    // A fourth decimal keeps the point of `1.234` from looking like a thousands separator.
    if shown.split_once('.').is_some_and(|(_, decimals)| decimals.len() == 3) { shown + "0" } else { shown }
}
