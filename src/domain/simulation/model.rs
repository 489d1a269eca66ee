//! What the committed log says, at every seq, worked out with none of the engine's rules.
//! It refuses an event that oversells (P1), repeats an effect (P4) or passes a limit (P5).

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};

use crate::domain::{BuyerId, Event, Hold, ItemId, Rejection, ReservationId, Seq, Snapshot, Status};
use crate::domain::{Terms, Text, Time, Units};

/// Where one item's units are. Units only move between the three, so they always add up to the stock.
#[derive(Clone, Copy, Debug, Default)]
pub struct Stock {
    pub available: Units,
    pub held: Units,
    pub sold: Units,
}

/// A reservation's story.
pub struct Record {
    pub hold: Hold,
    pub key: Option<Text>,
    pub expires_at: Time,
    /// Each status, with the seq that it began at.
    statuses: Vec<(Seq, Status)>,
    /// Whether each payment ref bought the goods.
    pub payments: BTreeMap<Text, bool>,
}

impl Record {
    /// `None` before it was made.
    pub fn status_at(&self, seq: Seq) -> Option<Status> {
        self.statuses.iter().rfind(|(since, _)| *since <= seq).map(|(_, status)| *status)
    }

    pub fn is_live_at(&self, seq: Seq) -> bool {
        matches!(self.status_at(seq), Some(Status::Held | Status::Confirmed))
    }
}

pub struct Model {
    pub terms: Arc<Terms>,
    /// Each item's stock after each event.
    history: Vec<Vec<Stock>>,
    records: BTreeMap<ReservationId, Record>,
    by_buyer: BTreeMap<BuyerId, Vec<ReservationId>>,
}

impl Model {
    pub fn new(created: &Event) -> Self {
        let Event::Created { terms, stock, .. } = created else { panic!("a log starts with its creation") };
        let stock = stock.iter().map(|&available| Stock { available, ..Stock::default() }).collect();
        Self { terms: terms.clone(), history: vec![stock], records: BTreeMap::new(), by_buyer: BTreeMap::new() }
    }

    pub fn seq(&self) -> Seq {
        self.history.len() as Seq
    }

    pub fn stock(&self) -> &[Stock] {
        &self.history[self.history.len() - 1]
    }

    pub fn stock_at(&self, seq: Seq, item: &ItemId) -> Stock {
        self.history[seq as usize - 1][self.index(item)]
    }

    pub fn record(&self, id: ReservationId) -> Option<&Record> {
        self.records.get(&id)
    }

    /// The reservations that a buyer had made by `seq`, oldest first.
    pub fn records_of(&self, buyer: &BuyerId, seq: Seq) -> impl Iterator<Item = &Record> {
        let all = self.by_buyer.get(buyer).into_iter().flatten().map(|id| &self.records[id]);
        all.filter(move |record| record.status_at(seq).is_some())
    }

    /// The units that count against a buyer's limit for one item, or for all.
    pub fn taken(&self, buyer: &BuyerId, item: Option<&ItemId>, seq: Seq) -> Units {
        let live = self.records_of(buyer, seq).filter(|record| record.is_live_at(seq));
        let lines = live.flat_map(|record| &record.hold.lines);
        lines.filter(|line| item.is_none_or(|item| *item == line.item)).map(|line| line.quantity).sum()
    }

    pub fn limit(&self, item: Option<&ItemId>) -> Option<Units> {
        item.map_or(self.terms.limit_per_buyer, |item| self.terms.items[item].limit_per_buyer)
    }

    pub fn is_closed(&self, now: Time) -> bool {
        self.terms.closes_at.is_some_and(|closes_at| closes_at <= now)
    }

    pub fn assert_agrees_with(&self, snapshot: &Snapshot) {
        let engine: Vec<_> = snapshot.counts.iter().map(|item| (item.available(), item.held, item.sold)).collect();
        let model: Vec<_> = self.stock().iter().map(|item| (item.available, item.held, item.sold)).collect();
        assert_eq!((snapshot.seq, engine), (self.seq(), model), "P1: the engine's counts are not the log's");
    }

    /// `at` is the time of the event's commit.
    pub fn apply(&mut self, event: &Event, at: Time) -> Result<()> {
        self.history.push(self.stock().to_vec());
        match event {
            Event::Created { .. } => bail!("the activity is created twice"),
            Event::Reserved { hold, key, decided_at, expires_at, .. } => {
                ensure!(self.terms.opens_at <= *decided_at && !self.is_closed(*decided_at), "sold outside the window");
                ensure!(*expires_at == decided_at.plus_seconds(self.terms.hold_seconds), "the deadline is wrong");
                self.reserve(hold, key, *expires_at)
            }
            Event::Confirmed { hold, payment: Some(payment) } => {
                self.end(hold, Status::Confirmed)?;
                self.pay(hold, &payment.payment_ref, true)
            }
            Event::Expired { hold } => {
                ensure!(self.story(hold)?.expires_at <= at, "a hold expires early");
                self.end(hold, Status::Expired)
            }
            Event::Released { hold, .. } => self.end(hold, Status::Released),
            Event::PaymentRejected { hold, payment, cause } => {
                let implied = match cause {
                    Rejection::Expired => Status::Expired,
                    Rejection::Released => Status::Released,
                    Rejection::AlreadyPaid => Status::Confirmed,
                };
                ensure!(self.story(hold)?.status_at(Seq::MAX) == Some(implied), "the rejection's cause is untrue");
                self.pay(hold, &payment.payment_ref, false)
            }
            _ => bail!("nobody asked for it"),
        }
    }

    fn reserve(&mut self, hold: &Hold, key: &Option<Text>, expires_at: Time) -> Result<()> {
        let seq = self.seq();
        let is_repeat = key.is_some() && self.records_of(&hold.buyer, seq).any(|earlier| earlier.key == *key);
        ensure!(!is_repeat, "P4: one key makes two reservations");
        let statuses = vec![(seq, Status::Held)];
        let record = Record { hold: hold.clone(), key: key.clone(), expires_at, statuses, payments: BTreeMap::new() };
        ensure!(self.records.insert(hold.id, record).is_none(), "P4: a reservation is made twice");
        self.by_buyer.entry(hold.buyer.clone()).or_default().push(hold.id);

        for line in &hold.lines {
            ensure!(line.price == self.terms.items[&line.item].price, "the price is wrong");
            let stock = self.stock_mut(&line.item);
            stock.available = stock.available.checked_sub(line.quantity).context("P1: oversold")?;
            stock.held += line.quantity;
            for scope in [None, Some(&line.item)] {
                let taken = self.taken(&hold.buyer, scope, seq);
                ensure!(self.limit(scope).is_none_or(|limit| taken <= limit), "P5: the buyer has {taken} units");
            }
        }
        Ok(())
    }

    fn end(&mut self, hold: &Hold, status: Status) -> Result<()> {
        let seq = self.seq();
        let record = self.story(hold)?;
        ensure!(record.status_at(seq) == Some(Status::Held), "P4: a hold ends twice");
        record.statuses.push((seq, status));
        for line in &hold.lines {
            let stock = self.stock_mut(&line.item);
            stock.held -= line.quantity;
            match status {
                Status::Confirmed => stock.sold += line.quantity,
                _ => stock.available += line.quantity,
            }
        }
        Ok(())
    }

    fn pay(&mut self, hold: &Hold, payment_ref: &Text, accepted: bool) -> Result<()> {
        let earlier = self.story(hold)?.payments.insert(payment_ref.clone(), accepted);
        ensure!(earlier.is_none(), "P4: a payment is logged twice");
        Ok(())
    }

    fn story(&mut self, hold: &Hold) -> Result<&mut Record> {
        self.records.get_mut(&hold.id).filter(|record| record.hold == *hold).context("no such hold was made")
    }

    fn stock_mut(&mut self, item: &ItemId) -> &mut Stock {
        let index = self.index(item);
        &mut self.history.last_mut().expect("there is a first event")[index]
    }

    fn index(&self, item: &ItemId) -> usize {
        self.terms.items.get_index_of(item).expect("the item is in the terms")
    }
}
