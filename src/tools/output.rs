//! Writes a command's result to standard output, as text or JSON. If the reader closes the pipe early, as `head` does,
//! the command ends quietly.

use std::fmt::Display;
use std::io::{self, ErrorKind, Write};

use anyhow::{Context, Result};
use serde::Serialize;

use crate::api::printable;

#[derive(Clone, Copy)]
pub struct Output {
    pub json: bool,
}

#[derive(Debug, thiserror::Error)]
#[error("standard output was closed")]
pub struct ReaderLeft;

impl Output {
    /// Prints whichever form of a result was asked for, and a line break.
    pub fn print(self, json: &impl Serialize, text: impl Display) -> Result<()> {
        let result = if self.json { serde_json::to_string(json)? } else { text.to_string() };
        match writeln!(io::stdout(), "{result}") {
            Err(error) if error.kind() == ErrorKind::BrokenPipe => Err(ReaderLeft.into()),
            written => written.context("cannot write to standard output"),
        }
    }
}

/// Lines up rows of cells in columns.
pub fn table<const COLUMNS: usize>(rows: impl IntoIterator<Item = [String; COLUMNS]>) -> String {
    let rows: Vec<_> = rows.into_iter().map(|row| row.map(|cell| printable(&cell))).collect();
    let widths: [usize; COLUMNS] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0));
    let line = |row: &[String; COLUMNS]| {
        let cells: Vec<_> = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}")).collect();
        cells.join("  ").trim_end().to_owned()
    };
    rows.iter().map(line).collect::<Vec<_>>().join("\n")
}

/// Formats a table with a header. Put titles in the last column, where wide characters cannot shift other columns.
pub fn columns<const N: usize>(header: [&str; N], rows: impl Iterator<Item = [String; N]>) -> String {
    table(std::iter::once(header.map(str::to_owned)).chain(rows))
}

/// Formats an optional value for a table, with a dash if it is absent.
pub fn or_dash(value: Option<impl Display>) -> String {
    value.map_or("-".into(), |value| value.to_string())
}
