//! Recognizes the comments and the footer of a provider's file. If the footer counts more rows than the file has, the
//! file is incomplete and is refused.

use anyhow::{Result, ensure};

use super::columns::Columns;
use crate::sheet::Record;

#[derive(Default)]
pub struct Footer {
    counted: usize,
    /// The column in which the previous line had a label. The current line has that label's count.
    label_index: Option<usize>,
    rows: usize,
}

impl Footer {
    /// Returns whether the record is a comment or a part of the footer. Any other record is counted as a row.
    pub fn takes(&mut self, columns: &Columns, record: &Record) -> bool {
        let labels = columns.layout.row_counts;
        if let Some(index) = self.label_index.take() {
            self.count(&columns.cell(record, index).text);
        } else if columns.is_comment(record) {
            let first = record.filled().next().unwrap_or_default();
            self.count(labels.iter().find_map(|label| first.strip_prefix(label)).unwrap_or_default());
        } else {
            // A buyer's text cannot be mistaken for a label, because the provider puts its text mark before it.
            self.label_index = record.fields.iter().position(|field| labels.contains(&field.trim()));
            self.rows += usize::from(self.label_index.is_none());
            return self.label_index.is_some();
        }
        true
    }

    fn count(&mut self, text: &str) {
        let first_number = text.split(|c: char| !c.is_ascii_digit()).find(|digits| !digits.is_empty());
        self.counted = self.counted.saturating_add(first_number.and_then(|digits| digits.parse().ok()).unwrap_or(0));
    }

    pub fn check(&self, file: &str) -> Result<()> {
        let Self { counted, rows, .. } = *self;
        ensure!(
            counted <= rows,
            "the footer of {file} counts {counted} rows, but it has {rows}; restore what is missing, or delete the footer"
        );
        Ok(())
    }
}
