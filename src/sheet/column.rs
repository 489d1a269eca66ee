//! Reads one column of ids or codes, and checks that a spreadsheet has not altered them.

use anyhow::{Result, ensure};

use super::cell::Cell;
use super::{Sheet, Table};

pub struct Row {
    pub number: usize,
    pub cell: Cell,
}

impl Sheet {
    /// The table whose header has one of these names. That is an error if the user has said that there is `no_header`.
    pub fn headed(&self, names: &[&str], no_header: bool) -> Result<Option<Table<'_>>> {
        let table = self.table(|record| record.indexes(names).next().is_some())?;
        ensure!(table.is_none() || !no_header, "{} has a header; leave out --no-header", self.name);
        Ok(table)
    }

    /// Fails if a spreadsheet has added a total to the rows, or has treated one of them as a number.
    pub fn check_unaltered(&self, rows: &[Row]) -> Result<()> {
        if let Some(last) = rows.last().filter(|last| last.cell.says_total()) {
            return Err(self.fault(last.number, "it looks like a total; delete it, or write ' before it if it is none"));
        }
        // One long id may end in a zero by chance. If all of them do, a spreadsheet has rounded them.
        let mut long = rows.iter().filter(|row| row.cell.digits_at_risk().is_some());
        let digits = String::from_iter(rows.iter().filter_map(|row| row.cell.digits_at_risk()));
        let are_rounded = digits.len() >= 3 && digits.bytes().all(|digit| digit == b'0');
        let altered = if are_rounded { long.next() } else { rows.iter().find(|row| row.cell.is_mangled()) };
        altered.map_or(Ok(()), |row| Err(self.fault(row.number, self.mangled(&row.cell))))
    }
}

impl Table<'_> {
    /// The cells of the column that has one of these names, or of a list's only column.
    pub fn column(&self, names: &[&str]) -> Result<Vec<Row>> {
        let index = self.index(names)?.unwrap_or(0);
        // A header of one word may be a title, with the real header further down.
        let could_be_title = self.header.filled().count() == 1;
        let rows = self.rows().map(|record| {
            let record = record?;
            if could_be_title && record.indexes(names).next().is_some() {
                return Err(self.second_header(&record));
            }
            Ok(Row { number: record.number, cell: self.cell(&record, index) })
        });
        rows.collect()
    }
}
