//! A payment provider's file, as payments and refunds. A row with an amount is passed over only if it is a total,
//! and the rows above it add up to it.

use std::collections::HashSet;

use anyhow::{Context, Result, bail, ensure};

use super::amount::{Amount, Money, Notation};
use super::books::Books;
use crate::cli::cell::{Cell, as_number, mangled};
use crate::cli::sheet::{Row, Sheet};
use crate::domain::Text;

pub struct Entry<'a> {
    pub row: usize,
    pub reference: &'a str,
    /// Negative for money that went back.
    pub amount: Amount,
}

/// Each row's ref, amount and currency. The last is empty if the file has no such column.
pub fn rows(sheet: &Sheet, reference: &str, amount: &str) -> Result<Vec<Row<3>>> {
    if let Some(rows) = sheet.table([&[reference], &[amount], &["currency"]])? {
        return Ok(rows);
    }
    let rows = sheet.table([&[reference], &[amount]])?.with_context(|| {
        format!(
            "{} has no header with both {reference:?} and {amount:?}; name the columns with --ref-column and \
             --amount-column",
            sheet.name
        )
    })?;
    let widened = |Row { number, cells: [reference, amount] }: Row<2>| Row {
        number,
        cells: [reference, amount, Cell::read("", true)],
    };
    Ok(rows.into_iter().map(widened).collect())
}

pub fn entries<'a>(sheet: &Sheet, rows: &'a [Row<3>], notation: Notation, books: &Books) -> Result<Vec<Entry<'a>>> {
    let mut reader = Reader {
        notation: notation.learn(rows.iter().map(|row| row.cells[1].text.trim())),
        books,
        mangled_refs: books.references().filter_map(as_number).collect(),
        whole: Sum::default(),
        section: Sum::default(),
    };
    let read = |row: &'a Row<3>| reader.read(row).map_err(|cause| sheet.fault(row.number, format_args!("{cause:#}")));
    rows.iter().map(read).filter_map(Result::transpose).collect()
}

#[derive(Clone, Copy, Default)]
struct Sum {
    rows: usize,
    amount: Amount,
}

struct Reader<'a> {
    notation: Notation<'a>,
    books: &'a Books<'a>,
    /// What a spreadsheet would make of the refs that the orders have.
    mangled_refs: HashSet<String>,
    whole: Sum,
    /// Since the last total.
    section: Sum,
}

impl Reader<'_> {
    fn read<'a>(
        &mut self,
        Row { number, cells: [reference, amount, currency] }: &'a Row<3>,
    ) -> Result<Option<Entry<'a>>> {
        let (text, money) = (reference.text.as_str(), self.notation.money);
        let is_known = self.books.knows(text);
        let names_no_payment = !is_known && (text.is_empty() || reference.says_total());
        if names_no_payment && amount.text.trim().is_empty() {
            return Ok(None);
        }
        ensure!(money.goes_by(&currency.text), "the sale is in {}, not {:?}", money.code, currency.text);
        let amount = self.notation.read(amount.text.trim())?;
        if names_no_payment {
            return self.check_total(text, amount, money).map(|()| None);
        }
        if !is_known {
            ensure!(!self.mangled_refs.contains(reference.id()?), mangled(text));
            if let Err(cause) = text.parse::<Text>() {
                bail!("the payment ref {cause}");
            }
        }
        for sum in [&mut self.whole, &mut self.section] {
            *sum = Sum { rows: sum.rows + 1, amount: sum.amount + amount };
        }
        Ok(Some(Entry { row: *number, reference: text, amount }))
    }

    fn check_total(&mut self, label: &str, amount: Amount, money: &Money) -> Result<()> {
        // In a sale of one price, the sum of a single row is also what a payment that lost its ref looks like.
        let fewest_rows = if label.is_empty() { 2 } else { 0 };
        let sums = [self.whole, std::mem::take(&mut self.section)];
        if sums.iter().any(|sum| sum.amount == amount && sum.rows >= fewest_rows) {
            return Ok(());
        }
        let (amount, sum) = (money.show(amount), money.show(self.whole.amount));
        ensure!(!label.is_empty(), "it has {amount} and no payment ref; fill in the ref, or delete the row");
        bail!("the total is {amount}, but the rows above add up to {sum}; restore what is missing, or delete this row")
    }
}
