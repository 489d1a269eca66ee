//! Adds up a payment file's rows by payment. A row is left out only for a reason that is reported, or if it is a total
//! and the rows above add up to it.

use std::collections::HashSet;

use anyhow::{Context, Result, bail, ensure};
use indexmap::IndexMap;

use super::amount::{Amount, Money, Notation, Unit};
use super::columns::{Columns, StatusColumn};
use super::footer::Footer;
use super::layouts::Lists;
use super::meaning::Meaning;
use super::records::{Expect, Ledger, PaymentKey};
use super::totals::Totals;
use crate::domain::Text;
use crate::sheet::Record;
use crate::sheet::cell::{Cell, as_number, mangled};

/// The file's rows for one payment.
#[derive(Default)]
pub struct Paid {
    pub rows: Vec<usize>,
    pub charges: usize,
    pub charged: Amount,
    pub returned: Amount,
    /// The sum of the payments whose status says that they were fully refunded.
    pub marked_returned: Amount,
    /// Whether a payment's status says that it was partly refunded.
    pub is_marked_partly_returned: bool,
}

pub struct Statement {
    pub payments: IndexMap<PaymentKey, Paid>,
    /// The currencies by code: those of the orders, and any other that a row uses.
    pub currencies: IndexMap<String, Money>,
    pub lists: Lists,
    /// The number of rows that were compared.
    pub rows: usize,
    pub rows_without_currency: usize,
    pub has_statuses: bool,
    /// How many rows were left out, by the reason.
    pub left_out: IndexMap<String, usize>,
}

#[derive(Clone, Copy, clap::Args)]
pub struct Options {
    /// The unit of the file's amounts
    #[arg(long, env = "DOORBUSTER_AMOUNTS", value_name = "UNIT", default_value = "major")]
    pub amounts: Unit,

    /// The decimal mark, `.` or `,` [default: inferred from the file's amounts]
    #[arg(long, env = "DOORBUSTER_DECIMAL_MARK", value_name = "MARK", value_parser = decimal_mark)]
    decimal_mark: Option<char>,

    /// How many decimals the currency has [default: as the activity says, or as in ISO 4217]
    #[arg(long, env = "DOORBUSTER_DECIMALS", value_name = "N", value_parser = clap::value_parser!(u8).range(0..=8))]
    pub decimals: Option<u8>,

    /// What an order's payment should amount to
    #[arg(long, env = "DOORBUSTER_EXPECT", value_name = "FIELD", default_value = "received")]
    pub expect: Expect,

    /// The file also has sales that these activities did not make: leave out the rows that no order has
    #[arg(long, env = "DOORBUSTER_OTHER_SALES", value_parser = clap::builder::BoolishValueParser::new())]
    other_sales: bool,
}

fn decimal_mark(text: &str) -> Result<char> {
    text.parse().ok().filter(|mark| matches!(mark, '.' | ',')).context("expected . or ,")
}

pub fn read(
    columns: &Columns,
    statuses: Vec<StatusColumn>,
    ledger: &Ledger,
    mut options: Options,
) -> Result<Statement> {
    let records = columns.table.rows().map_while(Result::ok).filter(|record| !columns.is_comment(record));
    let amounts = records.flat_map(|record| [&columns.amounts, &columns.debits].map(|it| columns.first(&record, it)));
    let notation = Notation { money: &ledger.currencies[0], unit: options.amounts, decimal_mark: options.decimal_mark };
    options.decimal_mark = notation.learn(amounts).decimal_mark;

    let statement = Statement {
        payments: IndexMap::new(),
        currencies: ledger.currencies.clone(),
        lists: columns.layout.lists,
        rows: 0,
        rows_without_currency: 0,
        has_statuses: columns.layout.is_a_providers() || statuses.iter().any(StatusColumn::can_say_failed),
        left_out: IndexMap::new(),
    };
    let mangled_refs = ledger.references().filter_map(as_number).collect();
    let mut reader = Reader { columns, statuses, ledger, options, mangled_refs, totals: Totals::default(), statement };
    let mut footer = Footer::default();
    let sheet = columns.table.sheet;
    for record in columns.table.rows() {
        let record = record?;
        if !footer.takes(columns, &record) {
            reader.read(&record).map_err(|cause| sheet.fault(record.number, format_args!("{cause:#}")))?;
        }
    }
    footer.check(&sheet.name)?;

    let mut statement = reader.statement;
    for paid in statement.payments.values_mut() {
        paid.returned = paid.returned.max(paid.marked_returned);
    }
    // A file that has a refund column, or any refund, is assumed to list all refunds.
    let has_refunds = !columns.debits.is_empty() || statement.payments.values().any(|paid| paid.returned > 0);
    if has_refunds && statement.lists == Lists::Payments {
        statement.lists = Lists::Everything;
    }
    Ok(statement)
}

struct Reader<'a> {
    columns: &'a Columns<'a>,
    statuses: Vec<StatusColumn>,
    ledger: &'a Ledger<'a>,
    options: Options,
    /// What a spreadsheet would make of the refs that the orders have.
    mangled_refs: HashSet<String>,
    totals: Totals,
    statement: Statement,
}

/// One row's value in a status column.
struct Status {
    index: usize,
    value: String,
    meaning: Option<Meaning>,
}

fn saying(statuses: &[Status], meaning: Option<Meaning>) -> Option<&Status> {
    statuses.iter().find(|status| status.meaning == meaning)
}

impl Reader<'_> {
    fn read(&mut self, record: &Record) -> Result<()> {
        let columns = self.columns;
        let ledger = self.ledger;
        let is_read = |column: &&mut StatusColumn| columns.first(record, column.outranked_by.as_slice()).is_empty();
        let statuses = Vec::from_iter(self.statuses.iter_mut().filter(is_read).map(|column| {
            let value = columns.first(record, &[column.index]);
            Status { index: column.index, meaning: column.meaning(&value), value }
        }));
        let says = |meaning| saying(&statuses, Some(meaning));
        let refs = columns.refs.iter().map(|&index| columns.cell(record, index));
        let refs = Vec::from_iter(refs.filter(|cell| !cell.text.is_empty()));
        let is_known = refs.iter().any(|cell| ledger.knows(&cell.text));

        let transfer = says(Meaning::Transfer);
        if let Some(Status { index, value, .. }) = says(Meaning::Ignored).or(transfer.filter(|_| !is_known)) {
            self.leave_out(record, format!("with {value:?} in {:?}", columns.table.column_name(*index)));
            return Ok(());
        }
        if !is_known && refs.first().is_none_or(Cell::says_total) {
            return self.check_total(record, !refs.is_empty());
        }
        if !is_known {
            self.check_unknown_ref(&refs[0])?;
        }
        if !is_known && self.options.other_sales {
            self.leave_out(record, "under refs that no order has (--other-sales)".to_owned());
            return Ok(());
        }
        if let Some(Status { index, value, .. }) = saying(&statuses, None) {
            return columns.not_understood(*index, value);
        }

        let payment = refs.iter().find_map(|cell| ledger.payment_named(&cell.text));
        let payment = payment.or_else(|| refs.iter().find_map(|cell| ledger.payment_refunded_by(&cell.text)));
        let money = self.currency(record, payment)?;
        let (amount, debit) = self.amounts(record, &money)?;
        if !is_known && (amount < 0 || debit > 0) && says(Meaning::Sale).is_some() {
            self.leave_out(record, "of the shop's own purchases".to_owned());
            return Ok(());
        }
        let (charged, returned) = self.movement(amount, debit, &statuses)?;

        let parent = Some(columns.first(record, &columns.parent_refs)).filter(|it| returned > 0 && !it.is_empty());
        let reference = payment.map(|key| key.reference.clone()).or(parent).unwrap_or_else(|| refs[0].text.clone());
        self.statement.rows += 1;
        self.totals.add(amount, true);
        let key = PaymentKey { reference, currency: money.code };
        let refunds_key = ledger.pool_of(&key).unwrap_or(&key).clone();
        let paid = self.paid(key, record);
        // A transfer changes what the shop is left with, but is no proof that the buyer paid.
        let is_charge = charged > 0 && transfer.is_none();
        paid.charges += usize::from(is_charge);
        paid.charged += charged;
        if returned > 0 {
            self.paid(refunds_key, record).returned += returned;
        } else if is_charge && says(Meaning::RefundedLater).is_some() {
            self.paid(refunds_key, record).marked_returned += charged;
        } else if is_charge && says(Meaning::PartlyRefundedLater).is_some() {
            self.paid(refunds_key, record).is_marked_partly_returned = true;
        }
        Ok(())
    }

    fn paid(&mut self, key: PaymentKey, record: &Record) -> &mut Paid {
        let paid = self.statement.payments.entry(key).or_default();
        if paid.rows.last() != Some(&record.number) {
            paid.rows.push(record.number);
        }
        paid
    }

    fn leave_out(&mut self, record: &Record, reason: String) {
        *self.statement.left_out.entry(reason).or_default() += 1;
        // The row's amount matters only to a total. If it cannot be read, that total will fail to add up.
        let amount = self.amounts(record, &self.ledger.currencies[0]).map_or(0, |(amount, _)| amount);
        self.totals.add(amount, false);
    }

    fn check_unknown_ref(&self, reference: &Cell) -> Result<()> {
        ensure!(!self.mangled_refs.contains(reference.id()?), mangled(&reference.text));
        if let Err(cause) = reference.text.parse::<Text>() {
            bail!("the payment ref {cause}");
        }
        Ok(())
    }

    /// The currency that the row names, or else that of its payment.
    fn currency(&mut self, record: &Record, payment: Option<&PaymentKey>) -> Result<Money> {
        let currencies = &mut self.statement.currencies;
        let expected = payment.map_or(&currencies[0], |key| &currencies[&key.currency]).clone();
        let names = self.columns.currencies_of(record);
        let Some((name, column)) = names.first() else {
            self.statement.rows_without_currency += 1;
            return Ok(expected);
        };
        let known = currencies.get(&name.to_uppercase());
        let known =
            known.or_else(|| std::iter::once(&expected).chain(currencies.values()).find(|it| it.is_named_by(name)));
        // A provider's file covers the whole account, so another currency in it is a finding and not an error.
        let is_providers = self.columns.layout.is_a_providers();
        let money = known.cloned().or_else(|| Money::new(name.to_uppercase(), None).ok().filter(|_| is_providers));
        let doubt = |code: &str, name: &str, column: &str| {
            format!(
                "{code}, not {name:?} as column {column:?} says; if that column is not the currency of the amounts, \
                 give --ignore-column {column:?}"
            )
        };
        let money = money.with_context(|| format!("the sale is in {}", doubt(&expected.code, name, column)))?;
        if let Some((name, column)) = names.iter().find(|(name, _)| !money.is_named_by(name)) {
            bail!("the row is in {}", doubt(&money.code, name, column));
        }
        Ok(currencies.entry(money.code.clone()).or_insert(money).clone())
    }

    /// Returns the row's signed amount, and the absolute value of its debit.
    fn amounts(&self, record: &Record, money: &Money) -> Result<(Amount, Amount)> {
        let notation = Notation { money, unit: self.options.amounts, decimal_mark: self.options.decimal_mark };
        let amount = self.columns.first(record, &self.columns.amounts);
        let debit = self.columns.first(record, &self.columns.debits);
        let debit = if debit.is_empty() { 0 } else { notation.read(&debit)?.abs() };
        Ok((if amount.is_empty() && debit > 0 { 0 } else { notation.read(&amount)? }, debit))
    }

    /// Returns how much money came in and how much went out.
    fn movement(&self, amount: Amount, debit: Amount, statuses: &[Status]) -> Result<(Amount, Amount)> {
        // A refund may be shown both as a negative amount and as a debit.
        ensure!(amount >= 0 || debit == 0 || debit == -amount, "it has two different amounts that went out");
        let out = debit.max(-amount);
        let says = |meaning| saying(statuses, Some(meaning));
        let is_unsigned_refund = says(Meaning::Refund).is_some() && self.columns.debits.is_empty();
        if says(Meaning::Reversed).is_some() && amount > 0 {
            return Ok((amount, amount));
        }
        if is_unsigned_refund {
            return Ok((0, amount.abs()));
        }
        match says(Meaning::Refund).or(says(Meaning::Refunded)) {
            Some(status) if out == 0 => self.columns.not_understood(status.index, &status.value),
            // The amount beside a refund's debit is that of its payment, which has a row of its own.
            Some(status) if status.meaning == Some(Meaning::Refund) => Ok((0, out)),
            _ => Ok((amount.max(0), out)),
        }
    }

    fn check_total(&mut self, record: &Record, is_labelled: bool) -> Result<()> {
        let columns = self.columns;
        if [&columns.amounts, &columns.debits].iter().all(|indexes| columns.first(record, indexes).is_empty()) {
            return Ok(());
        }
        let money = &self.ledger.currencies[0];
        let (amount, debit) = self.amounts(record, money)?;
        let sum = self.totals.so_far();
        // An unlabelled total must cover two rows, or a payment that lost its ref could pass for the total of one.
        if self.totals.close(amount, if is_labelled { 0 } else { 2 }) && (is_labelled || amount != 0 || debit == 0) {
            return Ok(());
        }
        let amount = money.show(if amount == 0 { -debit } else { amount });
        ensure!(is_labelled, "it has {amount} and no payment ref; fill in the ref, or delete the row");
        bail!(
            "the total is {amount}, but the rows above add up to {}; restore what is missing, or delete this row",
            money.show(sum)
        )
    }
}
