//! The lines of a provider's file that are no rows. Where they count the rows, they show whether any are missing.

use anyhow::{Result, ensure};

use super::columns::Columns;
use crate::tools::sheet::Record;

#[derive(Default)]
pub struct Footer {
    counted: usize,
    /// The column of the label on the line before, whose count is on the next line.
    label_place: Option<usize>,
    rows: usize,
}

impl Footer {
    /// Whether the record is a comment or a part of the footer. Any other is counted as a row.
    pub fn takes(&mut self, columns: &Columns, record: &Record) -> bool {
        let labels = columns.layout.row_counts;
        if let Some(place) = self.label_place.take() {
            self.count(&columns.cell(record, place).text);
        } else if columns.is_comment(record) {
            let first = record.filled().next().unwrap_or_default();
            self.count(labels.iter().find_map(|label| first.strip_prefix(label)).unwrap_or_default());
        } else {
            // A buyer's text that happens to be a label has the provider's mark before it.
            self.label_place = record.fields.iter().position(|field| labels.contains(&field.trim()));
            self.rows += usize::from(self.label_place.is_none());
            return self.label_place.is_some();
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
