//! A sale's report, with the fields that a client reads.

use serde::Deserialize;
use serde_json::Number;

use crate::domain::{Seq, Time};

#[derive(Deserialize)]
pub struct Report {
    pub activity: String,
    pub seq: Seq,
    pub currency: String,
    pub holds: u64,
    pub paid: u64,
    pub expired: u64,
    pub released: u64,
    pub rejected_payments: u64,
    #[serde(flatten)]
    pub figures: Figures,
    pub beacon: Option<String>,
    pub items: Vec<Item>,
    pub per_second: Vec<Second>,
}

/// The figures that are reported for the whole sale and for each item. Amounts of money may need more than 64 bits.
#[derive(Deserialize)]
pub struct Figures {
    pub stock: u64,
    pub available: u64,
    pub held: u64,
    pub sold: u64,
    pub revenue: Number,
    pub received: Number,
    pub conversion: Option<f64>,
    pub all_taken: Option<Moment>,
    pub sold_out: Option<Moment>,
    pub funnel: Funnel,
}

#[derive(Deserialize)]
pub struct Funnel {
    pub tried: u64,
    pub held: u64,
    pub paid: u64,
}

#[derive(Clone, Copy, Deserialize)]
pub struct Moment {
    pub after_seconds: f64,
}

#[derive(Deserialize)]
pub struct Item {
    pub id: String,
    pub title: String,
    #[serde(flatten)]
    pub figures: Figures,
}

#[derive(Deserialize)]
pub struct Second {
    pub at: Time,
    pub holds: u64,
}
