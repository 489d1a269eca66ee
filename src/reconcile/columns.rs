//! Finds a payment file's header, and gives each column its role. A column that could change what a row means is
//! either interpreted, or left out by a flag.

use std::collections::{HashMap, HashSet};

use anyhow::{Context, Result, bail, ensure};
use clap::builder::NonEmptyStringValueParser;
use iso_currency::Currency;

use super::guess::{self, Guess, Sample};
use super::layouts::{Layout, PLAIN, PROVIDERS};
use super::meaning::{COMMON, Explanation, Meaning, Vocabulary, WENT_WRONG, folded, look_up};
use crate::sheet::cell::Cell;
use crate::sheet::{Record, Sheet, Table};

/// Every column that looks like a status is read on every row, so the number of columns needs a limit.
const MAX_COLUMNS: usize = 1_000;

#[derive(clap::Args)]
pub struct ColumnFlags {
    /// The header of the column of payment refs [default: the provider's, or `payment_ref`]
    #[arg(long, env = "DOORBUSTER_REF_COLUMN", value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    ref_column: Option<String>,

    /// The header of the column of amounts [default: the provider's, or `amount`]
    #[arg(long, env = "DOORBUSTER_AMOUNT_COLUMN", value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    amount_column: Option<String>,

    /// The header of a column of refunded amounts
    #[arg(long, env = "DOORBUSTER_REFUND_COLUMN", value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    refund_column: Option<String>,

    /// What a value in a status or direction column means: paid, refund, reversed or ignored; may be repeated
    #[arg(long, env = "DOORBUSTER_MEANING", value_name = "COLUMN:VALUE=MEANING", value_parser = Explanation::parse)]
    meaning: Vec<Explanation>,

    /// A column to ignore even if it looks like a status, a refund or a currency; may be repeated
    #[arg(long, env = "DOORBUSTER_IGNORE_COLUMN", value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    ignore_column: Vec<String>,
}

impl ColumnFlags {
    fn layout_of(&self, header: &Record) -> Option<&'static Layout> {
        let has_refs = header.has(self.ref_column.as_deref().unwrap_or(PLAIN.refs[0]));
        let is_plain = has_refs && header.has(self.amount_column.as_deref().unwrap_or(PLAIN.amounts[0]));
        // No provider has a column named `payment_ref`, so a file that has one is the user's own.
        if is_plain && header.has(PLAIN.refs[0]) {
            return Some(&PLAIN);
        }
        let provider = PROVIDERS.iter().find(|layout| layout.known_by.iter().all(|name| header.has(name)));
        provider.or(is_plain.then_some(&PLAIN))
    }
}

/// A column that says whether a row moved money, and which way.
pub struct StatusColumn {
    pub index: usize,
    /// A more specific status column. This one is read only on rows where that one is empty.
    pub outranked_by: Option<usize>,
    vocabulary: Vocabulary,
    /// The meaning of each folded value: first those from `--meaning`, then a cache of vocabulary lookups.
    meanings: HashMap<String, Option<Meaning>>,
}

impl StatusColumn {
    fn new(index: usize, vocabulary: Vocabulary) -> Self {
        Self { index, outranked_by: None, vocabulary, meanings: HashMap::new() }
    }

    pub fn can_say_failed(&self) -> bool {
        self.vocabulary.iter().any(|(meaning, _)| *meaning == Meaning::Ignored)
    }

    pub fn meaning(&mut self, value: &str) -> Option<Meaning> {
        *self.meanings.entry(folded(value)).or_insert_with(|| look_up(self.vocabulary, value))
    }
}

/// The indexes of a table's columns, by role. [`Layout`] says what each role is.
pub struct Columns<'a> {
    pub table: Table<'a>,
    pub layout: &'static Layout,
    pub refs: Vec<usize>,
    pub parent_refs: Vec<usize>,
    pub amounts: Vec<usize>,
    pub debits: Vec<usize>,
    pub currencies: Vec<usize>,
    /// Columns of currencies that the layout does not name. Each must agree with the row's currency.
    pub more_currencies: Vec<usize>,
    pub ignored: Vec<usize>,
    /// In a plain table, the columns that neither a header nor a value gave any role.
    pub unread: Vec<usize>,
}

pub fn find<'a>(sheet: &'a Sheet, flags: &ColumnFlags) -> Result<(Columns<'a>, Vec<StatusColumn>)> {
    let table = sheet.table(|header| flags.layout_of(header).is_some())?.with_context(|| {
        format!(
            "{} has neither the header of a provider's file nor one with both {:?} and {:?}; name the columns with \
             --ref-column and --amount-column",
            sheet.name,
            flags.ref_column.as_deref().unwrap_or(PLAIN.refs[0]),
            flags.amount_column.as_deref().unwrap_or(PLAIN.amounts[0])
        )
    })?;
    let width = table.header.fields.len();
    ensure!(width <= MAX_COLUMNS, "{} has {width} columns, and the limit is {MAX_COLUMNS}; delete some", sheet.name);
    let mut columns = Columns::named(table, flags)?;

    let index_of = |name| anyhow::Ok(columns.table.index(&[name])?.filter(|index| !columns.ignored.contains(index)));
    let mut statuses = Vec::new();
    for &(name, vocabulary) in columns.layout.statuses {
        statuses.extend(index_of(name)?.map(|index| StatusColumn::new(index, vocabulary)));
    }
    for &(name, status) in columns.layout.details {
        let outranked_by = index_of(status)?;
        statuses
            .extend(index_of(name)?.map(|index| StatusColumn { outranked_by, ..StatusColumn::new(index, WENT_WRONG) }));
    }
    columns.guess_the_rest(&mut statuses)?;
    for Explanation { column: name, value, meaning } in &flags.meaning {
        let index = required(&columns.table, name, "--meaning")?;
        let found = statuses.iter().position(|status| status.index == index).unwrap_or_else(|| {
            statuses.push(StatusColumn::new(index, COMMON));
            statuses.len() - 1
        });
        statuses[found].meanings.insert(value.clone(), Some(*meaning));
        columns.unread.retain(|unread| *unread != index);
    }
    Ok((columns, statuses))
}

fn required(table: &Table, name: &str, flag: &str) -> Result<usize> {
    table.index(&[name])?.with_context(|| format!("{} has no column {name:?}, which {flag} names", table.sheet.name))
}

impl<'a> Columns<'a> {
    /// Finds the columns that the layout and the flags name.
    fn named(table: Table<'a>, flags: &ColumnFlags) -> Result<Self> {
        let layout = flags.layout_of(&table.header).expect("the header was found by its layout");
        let ignored = flags.ignore_column.iter().map(|name| required(&table, name, "--ignore-column"));
        let ignored = ignored.collect::<Result<Vec<_>>>()?;
        let present = |names: &[&str]| -> Result<Vec<usize>> {
            let indexes = names.iter().filter_map(|name| table.index(&[name]).transpose());
            indexes.filter(|index| !matches!(index, Ok(index) if ignored.contains(index))).collect()
        };
        let chosen = |name: &Option<String>, flag, names| match name {
            Some(name) => Ok(vec![required(&table, name, flag)?]),
            None => present(names),
        };
        let refs = chosen(&flags.ref_column, "--ref-column", layout.refs)?;
        let amounts = chosen(&flags.amount_column, "--amount-column", layout.amounts)?;
        let mut debits = chosen(&flags.refund_column, "--refund-column", layout.debits)?;
        debits.retain(|index| !amounts.contains(index));
        for (indexes, names, flag) in
            [(&refs, layout.refs, "--ref-column"), (&amounts, layout.amounts, "--amount-column")]
        {
            ensure!(
                !indexes.is_empty(),
                "{} looks like {}, but has none of the columns {names:?}; download it with one, or give {flag}",
                table.sheet.name,
                layout.name
            );
        }
        let parent_refs = present(layout.parent_refs)?;
        let currencies = present(layout.currencies)?;
        Ok(Self {
            table,
            layout,
            refs,
            parent_refs,
            amounts,
            debits,
            currencies,
            more_currencies: Vec::new(),
            ignored,
            unread: Vec::new(),
        })
    }

    fn guess_the_rest(&mut self, statuses: &mut Vec<StatusColumn>) -> Result<()> {
        let layout = self.layout;
        let roles = [&self.refs, &self.amounts, &self.debits, &self.currencies, &self.ignored];
        let mut taken = HashSet::<usize>::from_iter(roles.into_iter().flatten().copied());
        taken.extend(statuses.iter().map(|status| status.index));
        taken.extend(self.table.header.indexes(layout.unrelated));

        let mut other_currencies = Vec::new();
        let samples = self.samples()?;
        for (index, sample) in samples.iter().enumerate().filter(|(index, it)| it.filled > 0 && !taken.contains(index))
        {
            let guess =
                guess::by_header(self.table.column_name(index), self.table.column_name(self.amounts[0]), sample);
            // A provider's other columns are known to be free text, where a buyer may write "refund".
            let is_plain = !layout.is_a_providers();
            match if is_plain { guess::by_values(guess, sample) } else { guess } {
                Guess::Currency => self.more_currencies.push(index),
                Guess::OtherCurrency => other_currencies.push(index),
                Guess::Status(vocabulary) => statuses.push(StatusColumn::new(index, vocabulary)),
                Guess::Unknown | Guess::Unrelated | Guess::RefundDetail => {
                    self.unread.extend(is_plain.then_some(index))
                }
            }
        }
        if self.currencies.is_empty() && self.more_currencies.is_empty() {
            self.more_currencies = other_currencies;
        }
        Ok(())
    }

    fn samples(&self) -> Result<Vec<Sample>> {
        let mut samples = vec![Sample::default(); self.table.header.fields.len()];
        for record in self.table.rows() {
            let record = record?;
            if self.is_comment(&record) {
                continue;
            }
            for (index, sample) in samples.iter_mut().enumerate().take(record.fields.len()) {
                sample.add(&self.cell(&record, index).text);
            }
        }
        Ok(samples)
    }

    pub fn cell(&self, record: &Record, index: usize) -> Cell {
        let field = record.fields.get(index).unwrap_or_default().trim_start();
        match self.layout.text_mark.and_then(|mark| field.strip_prefix(mark)) {
            Some(text) => Cell::read(&format!("'{}", text.trim()), true),
            None => self.table.cell(record, index),
        }
    }

    /// Returns the text of the first of these columns that is not empty.
    pub fn first(&self, record: &Record, indexes: &[usize]) -> String {
        let mut texts = indexes.iter().map(|&index| self.cell(record, index).text.trim().to_owned());
        texts.find(|text| !text.is_empty()).unwrap_or_default()
    }

    pub fn is_comment(&self, record: &Record) -> bool {
        let starts = |mark| record.filled().next().is_some_and(|text| text.starts_with(mark));
        // A row whose id has become `#N/A` fills more cells than a comment with a comma in it.
        self.layout.comment_mark.is_some_and(starts) && record.filled().count() < self.layout.known_by.len()
    }

    /// Lists every currency name that applies to a row, each with the header of the column that it came from.
    pub fn currencies_of(&self, record: &Record) -> Vec<(String, &str)> {
        let named = |&index: &usize| {
            let text = self.first(record, &[index]);
            (!text.is_empty()).then(|| (text, self.table.column_name(index)))
        };
        let fixed = || Some((self.layout.currency?.to_owned(), self.table.column_name(self.amounts[0])));
        let mut names = Vec::from_iter(self.currencies.iter().find_map(named).or_else(fixed));
        names.extend(self.more_currencies.iter().filter_map(named));
        // A header such as `Amount (USD)` gives the currency of every row.
        let header = self.table.column_name(self.amounts[0]);
        let code = header.split(|c: char| !c.is_alphabetic()).find(|word| Currency::from_code(word).is_some());
        names.extend(code.map(|code| (code.to_owned(), header)));
        names
    }

    pub fn not_understood<T>(&self, index: usize, value: &str) -> Result<T> {
        let name = self.table.column_name(index);
        let is_amount = value.contains(|c: char| c.is_ascii_digit());
        let refunds = if is_amount { format!("--refund-column {name:?} if it has refunds, ") } else { String::new() };
        bail!(
            "it is unclear what {value:?} in column {name:?} means for the money; give {refunds}--meaning {:?} (or \
             refund, reversed or ignored), or --ignore-column {name:?}",
            format!("{name}:{value}=paid")
        )
    }
}
