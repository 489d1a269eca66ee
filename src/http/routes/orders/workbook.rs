//! Orders as an Excel workbook, for finance. Amounts are money, times are in the reader's zone, and ids are text. The
//! rows go through temporary files, so memory does not grow with the orders.

use std::fs::File;
use std::io::Seek;

use chrono::{DateTime, Utc};
use chrono_tz::Tz;
use iso_currency::Currency;
use rust_xlsxwriter::{Format, Workbook, XlsxError};

use super::summary::Summary;
use crate::projections::Order;

/// A sheet has room for this many rows under its header. Further orders go on to another sheet.
const SHEET_ROWS: usize = 1_048_575;
const TIME_FORMAT: &str = "yyyy-mm-dd hh:mm:ss";
const TEXT_FORMAT: &str = "@";

/// Each column's header and width.
const COLUMNS: [(&str, u16); 20] = [
    ("id", 38),
    ("activity", 16),
    ("buyer", 20),
    ("status", 11),
    ("items", 20),
    ("titles", 24),
    ("units", 7),
    ("currency", 9),
    ("total", 13),
    ("discount", 13),
    ("received", 13),
    ("refunded", 13),
    ("units_refunded", 15),
    ("refunds_due", 12),
    ("created_at", 30),
    ("paid_at", 30),
    ("expires_at", 30),
    ("payment_ref", 24),
    ("phase", 12),
    ("metadata", 30),
];

pub enum Cell {
    Text(String),
    Count(u64),
    /// Minor units, and the currency's decimal places.
    Money(i64, u8),
    Time(Option<DateTime<Utc>>),
}

pub type Row = [Cell; COLUMNS.len()];

pub fn row(order: &Order) -> sqlx::Result<Row> {
    let summary = Summary::of(order)?;
    let of_iso = || Currency::from_code(&order.currency)?.exponent();
    let decimals = order.currency_decimals.map(|decimals| decimals as u16).or_else(of_iso).unwrap_or(0);
    let money = |amount: i64| Cell::Money(amount, decimals as u8);
    let text = |text: Option<&str>| Cell::Text(text.unwrap_or_default().to_owned());
    Ok([
        Cell::Text(order.id.to_string()),
        Cell::Text(order.activity.clone()),
        Cell::Text(order.buyer.clone()),
        Cell::Text(order.status.clone()),
        Cell::Text(summary.items),
        Cell::Text(summary.titles),
        Cell::Count(summary.units),
        Cell::Text(order.currency.clone()),
        money(order.total),
        money(order.discount),
        money(order.received),
        money(summary.refunded as i64),
        Cell::Count(summary.units_refunded),
        Cell::Count(summary.refunds_due as u64),
        Cell::Time(Some(order.created_at)),
        Cell::Time(order.paid_at),
        Cell::Time(Some(order.expires_at)),
        text(order.payment_ref.as_deref()),
        text(order.phase.as_deref()),
        text(order.metadata.as_ref().map(|metadata| metadata.get())),
    ])
}

pub struct OrderBook {
    workbook: Workbook,
    zone: Tz,
    rows: usize,
    text: Format,
    time: Format,
    /// By the number of decimal places.
    money: Vec<Format>,
}

impl OrderBook {
    pub fn new(zone: Tz) -> Result<Self, XlsxError> {
        let format = |code: &str| Format::new().set_num_format(code);
        let money = (0..=u8::MAX).map(|decimals| match decimals {
            0 => format("#,##0"),
            _ => format(&format!("#,##0.{}", "0".repeat(decimals.into()))),
        });
        let workbook = Workbook::new();
        let mut book = Self {
            workbook,
            zone,
            rows: 0,
            text: format(TEXT_FORMAT),
            time: format(TIME_FORMAT),
            money: money.collect(),
        };
        book.add_sheet()?;
        Ok(book)
    }

    fn add_sheet(&mut self) -> Result<(), XlsxError> {
        let name = match self.rows / SHEET_ROWS {
            0 => "Orders".to_owned(),
            full => format!("Orders {}", full + 1),
        };
        let sheet = self.workbook.add_worksheet_with_constant_memory()?.set_name(name)?.set_freeze_panes(1, 0)?;
        let bold = Format::new().set_bold();
        for (column, (name, width)) in (0..).zip(COLUMNS) {
            // A spreadsheet's times have no zone, so the header names it.
            let header = if name.ends_with("_at") { format!("{name} ({})", self.zone) } else { name.to_owned() };
            sheet.set_column_width(column, width)?.write_string_with_format(0, column, header, &bold)?;
        }
        Ok(())
    }

    pub fn add(&mut self, cells: Row) -> Result<(), XlsxError> {
        if self.rows > 0 && self.rows.is_multiple_of(SHEET_ROWS) {
            self.add_sheet()?;
        }
        let sheet = self.workbook.worksheet_from_index(self.rows / SHEET_ROWS)?;
        let row = (self.rows % SHEET_ROWS + 1) as u32;
        for (column, cell) in (0..).zip(cells) {
            match cell {
                Cell::Text(text) => sheet.write_string_with_format(row, column, text, &self.text)?,
                Cell::Count(count) => sheet.write_number(row, column, count as f64)?,
                Cell::Money(minor, decimals) => {
                    let major = minor as f64 / 10_f64.powi(decimals.into());
                    sheet.write_number_with_format(row, column, major, &self.money[usize::from(decimals)])?
                }
                Cell::Time(Some(time)) => {
                    let local = time.with_timezone(&self.zone).naive_local();
                    sheet.write_datetime_with_format(row, column, local, &self.time)?
                }
                Cell::Time(None) => continue,
            };
        }
        self.rows += 1;
        Ok(())
    }

    /// Returns the workbook as a file with no name, and its length.
    pub fn finish(mut self) -> Result<(File, u64), XlsxError> {
        let mut file = tempfile::tempfile()?;
        self.workbook.save_to_writer(&mut file)?;
        let length = file.metadata()?.len();
        file.rewind()?;
        Ok((file, length))
    }
}
