//! Holds an answer to the log as it stands when the answer is given.
//! A success must be stored (P3), a shortage must have been true (P2), and a retry must get the same hold (P4).

use anyhow::{Context, Result, bail, ensure};

use super::model::{Model, Record, Stock};
use crate::domain::{Answer, Command, Outcome, Refusal, Request, Reservation, Seq, Shortage, Status, Target};
use crate::domain::{Scope, Time, Units};

/// A request that waits for its answer.
#[derive(Debug)]
pub struct Call {
    pub command: Command,
    /// The last seq that was committed when it was sent.
    pub sent_seq: Seq,
    pub sent_at: Time,
}

/// `seq` is the one that came with the answer.
pub fn check(model: &Model, call: &Call, outcome: &Outcome, seq: Seq, now: Time) -> Result<()> {
    ensure!(seq <= model.seq(), "P3: the answer rests on events that are not stored");
    ensure!(seq >= call.sent_seq, "the answer is older than the request");
    let check = Check { model, call, seq, now };
    match (&call.command, outcome) {
        (Command::Reserve(request), outcome) => check.reserve(request, outcome),
        (Command::Confirm { target, .. } | Command::Release { target, .. } | Command::Read { target }, outcome) => {
            check.on_reservation(target, outcome)
        }
        (Command::List { buyer }, Ok(Answer::Reservations(listed))) => check.list(listed, model.records_of(buyer, seq)),
        (Command::Sweep, Ok(Answer::Swept { .. })) => Ok(()),
        _ => bail!("the answer does not fit the command"),
    }
}

struct Check<'a> {
    model: &'a Model,
    call: &'a Call,
    seq: Seq,
    now: Time,
}

impl Check<'_> {
    fn reserve(&self, request: &Request, outcome: &Outcome) -> Result<()> {
        let made = self.model.record(request.id);
        if let Ok(Answer::Made(told)) = outcome {
            let made = made.context("P3: the reservation is not in the log")?;
            ensure!(made.hold.buyer == request.buyer && made.key == request.key, "the buyer or key is another's");
            ensure!(has_basket(made, request), "the hold is not what was asked for");
            return self.shows(told, made);
        }
        ensure!(made.is_none(), "P4: a refusal or a repeat took units");

        let mut earlier = self.model.records_of(&request.buyer, self.seq);
        match (earlier.find(|record| record.key.is_some() && record.key == request.key), outcome) {
            (Some(first), Ok(Answer::Reservation(told))) if has_basket(first, request) => self.shows(told, first),
            (Some(first), Err(Refusal::KeyReused)) if !has_basket(first, request) => Ok(()),
            (None, Err(refusal)) => self.refusal(request, refusal),
            _ => bail!("P4: the answer does not follow from the key's first use"),
        }
    }

    fn refusal(&self, request: &Request, refusal: &Refusal) -> Result<()> {
        let (model, terms) = (self.model, &self.model.terms);
        let mut wants = request.wants.iter();
        let is_true = match refusal {
            Refusal::Invalid(_) => wants.any(|want| !terms.items.contains_key(&want.item)),
            Refusal::NotOpen { opens_at } => *opens_at == terms.opens_at && self.call.sent_at < terms.opens_at,
            Refusal::Closed => model.is_closed(self.now),
            Refusal::PriceChanged { item, price } => {
                *price == terms.items[item].price
                    && wants.any(|want| want.item == *item && want.price.is_some_and(|seen| seen != *price))
            }
            Refusal::LimitReached { limit, scope, reservations } => {
                let live = model.records_of(&request.buyer, self.seq).filter(|record| record.is_live_at(self.seq));
                self.list(reservations, live)?;
                let item = if let Scope::Item(item) = scope { Some(item) } else { None };
                let counted = wants.filter(|want| item.is_none_or(|item| *item == want.item));
                let wanted: Units = counted.map(|want| want.quantity).sum();
                model.limit(item) == Some(*limit) && model.taken(&request.buyer, item, self.seq) + wanted > *limit
            }
            Refusal::Short { item, shortage } => {
                let want = wants.find(|want| want.item == *item).context("the item was not asked for")?;
                let was_so = |seq| is_short(model.stock_at(seq, item), want.quantity, *shortage);
                ensure!((self.call.sent_seq..=self.seq).any(was_so), "P2: stock was never that short in the request");
                true
            }
            _ => false,
        };
        ensure!(is_true, "the refusal is untrue");
        Ok(())
    }

    fn on_reservation(&self, target: &Target, outcome: &Outcome) -> Result<()> {
        let is_theirs = |record: &&Record| target.buyer.as_ref().is_none_or(|buyer| *buyer == record.hold.buyer);
        let Some(record) = self.model.record(target.id).filter(is_theirs) else {
            ensure!(*outcome == Err(Refusal::NoSuchReservation), "the caller has no such reservation");
            return Ok(());
        };
        if let Ok(Answer::Reservation(told) | Answer::RefundRequired(told)) = outcome {
            self.shows(told, record)?;
        }
        let status = record.status_at(self.seq).context("P3: the reservation is not in the log")?;
        let is_true = match (&self.call.command, outcome) {
            (Command::Confirm { payment, .. }, Ok(answer @ (Answer::Reservation(_) | Answer::RefundRequired(_)))) => {
                record.payments.get(&payment.payment_ref) == Some(&matches!(answer, Answer::Reservation(_)))
            }
            (Command::Release { .. }, Ok(Answer::Reservation(_))) => !record.is_live_at(self.seq),
            (Command::Release { .. }, Err(Refusal::AlreadyConfirmed)) => status == Status::Confirmed,
            (Command::Read { .. }, Ok(Answer::Reservation(_))) => {
                status != Status::Held || self.call.sent_at < record.expires_at
            }
            _ => false,
        };
        ensure!(is_true, "P3: the log does not bear the answer out");
        Ok(())
    }

    fn list<'r>(&self, listed: &[Reservation], records: impl Iterator<Item = &'r Record>) -> Result<()> {
        let records: Vec<_> = records.collect();
        ensure!(listed.len() == records.len(), "the log has {} reservations to list", records.len());
        listed.iter().zip(records).try_for_each(|(told, record)| self.shows(told, record))
    }

    fn shows(&self, told: &Reservation, record: &Record) -> Result<()> {
        let logged = (&record.hold, &record.key, record.expires_at, record.status_at(self.seq));
        ensure!((&told.hold, &told.key, told.expires_at, Some(told.status)) == logged, "P3: the log has {logged:?}");
        Ok(())
    }
}

fn has_basket(record: &Record, request: &Request) -> bool {
    let mut held: Vec<_> = record.hold.lines.iter().map(|line| (&line.item, line.quantity)).collect();
    let mut wanted: Vec<_> = request.wants.iter().map(|want| (&want.item, want.quantity)).collect();
    held.sort();
    wanted.sort();
    held == wanted
}

fn is_short(Stock { available, held, .. }: Stock, quantity: Units, shortage: Shortage) -> bool {
    match shortage {
        Shortage::NotEnough => 0 < available && available < quantity,
        Shortage::AllHeld => available == 0 && held > 0,
        Shortage::SoldOut => available == 0 && held == 0,
    }
}
