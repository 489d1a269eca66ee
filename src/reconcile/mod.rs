//! Compares a payment provider's file with the orders of some activities. It only reads, and it reports no findings
//! until it has understood the whole file. The command and the route each fetch the orders in their own way.

mod amount;
mod columns;
mod compare;
mod footer;
mod guess;
mod layouts;
mod meaning;
mod records;
mod statement;
mod totals;
mod verdict;

use anyhow::Result;
use indexmap::IndexSet;

pub use self::amount::Money;
use self::columns::{ColumnFlags, Columns, StatusColumn};
use self::records::Ledger;
pub use self::records::{Activity, Order};
use self::statement::Options;
pub use self::verdict::{Verdict, count};
use crate::domain::Text;
use crate::sheet::Sheet;

#[derive(clap::Args)]
pub struct Flags {
    #[command(flatten)]
    columns: ColumnFlags,

    #[command(flatten)]
    pub options: Options,
}

/// A provider's file whose columns have been found.
pub struct PaymentFile<'a> {
    columns: Columns<'a>,
    statuses: Vec<StatusColumn>,
    options: Options,
}

impl<'a> PaymentFile<'a> {
    pub fn new(sheet: &'a Sheet, flags: &'a Flags) -> Result<Self> {
        let (columns, statuses) = columns::find(sheet, &flags.columns)?;
        Ok(Self { columns, statuses, options: flags.options })
    }

    /// Every distinct ref. A row that cannot be read is reported later, by [`Self::compare`].
    pub fn refs(&self) -> Vec<Text> {
        let Self { columns, .. } = self;
        let mut refs = IndexSet::new();
        for record in columns.table.rows().map_while(Result::ok) {
            refs.extend(
                columns.refs.iter().filter_map(|&index| columns.cell(&record, index).text.parse::<Text>().ok()),
            );
        }
        refs.into_iter().collect()
    }

    pub fn compare<T>(self, activities: &[Activity], report: impl FnOnce(&Verdict) -> T) -> Result<T> {
        let Self { columns, statuses, options } = self;
        let ledger = Ledger::new(activities, options.expect)?;
        let statement = statement::read(&columns, statuses, &ledger, options)?;
        let comparison = compare::compare(&ledger, &statement);
        Ok(report(&Verdict::new(activities, &columns, &statement, &comparison, options.amounts)))
    }
}
