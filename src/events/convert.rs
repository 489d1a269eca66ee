//! Between the domain's events and their stored forms, so that the two can change apart.
//! The newest version of a type is written; every version is read.

use std::sync::Arc;

use super::stored::*;
use crate::domain::{BuyerId, Event, Hold, Item, ItemId, Line, Payment, Rate, RateLimits, Rejection, ReservationId};
use crate::domain::{Terms, Text, Time, Units};

impl<'a> From<&'a Event> for Data<'a> {
    fn from(event: &'a Event) -> Self {
        match event {
            Event::Created { terms, stock, by } => Self::Created(CreatedV1 { terms: TermsV1::new(terms, stock), by }),
            Event::Reserved { hold, key, decided_at, expires_at, by } => Self::Reserved(ReservedV1 {
                hold: hold.into(),
                decided_at: Micros(decided_at.0),
                expires_at: Micros(expires_at.0),
                key: key.as_deref(),
                by,
            }),
            Event::Confirmed { hold, payment } => {
                Self::Confirmed(ConfirmedV1 { hold: hold.into(), payment: payment.into() })
            }
            Event::Expired { hold } => Self::Expired(ExpiredV1 { hold: hold.into() }),
            Event::Released { hold, by, reason } => {
                Self::Released(ReleasedV1 { hold: hold.into(), by, reason: reason.as_deref() })
            }
            Event::PaymentRejected { hold, payment, cause } => Self::PaymentRejected(PaymentRejectedV1 {
                hold: hold.into(),
                payment: payment.into(),
                cause: cause.name(),
            }),
        }
    }
}

impl TryFrom<Data<'_>> for Event {
    type Error = String;

    fn try_from(data: Data<'_>) -> Result<Self, String> {
        Ok(match data {
            Data::Created(CreatedV1 { terms, by }) => {
                let (terms, stock) = terms.split()?;
                Self::Created { terms, stock, by: Text::stored(by) }
            }
            Data::Reserved(ReservedV1 { hold, decided_at, expires_at, key, by }) => Self::Reserved {
                hold: hold.into(),
                key: key.map(Text::stored),
                decided_at: Time(decided_at.0),
                expires_at: Time(expires_at.0),
                by: Text::stored(by),
            },
            Data::Confirmed(ConfirmedV1 { hold, payment }) => {
                Self::Confirmed { hold: hold.into(), payment: payment.into() }
            }
            Data::Expired(ExpiredV1 { hold }) => Self::Expired { hold: hold.into() },
            Data::Released(ReleasedV1 { hold, by, reason }) => {
                Self::Released { hold: hold.into(), by: Text::stored(by), reason: reason.map(Text::stored) }
            }
            Data::PaymentRejected(PaymentRejectedV1 { hold, payment, cause }) => {
                let known = Rejection::ALL.into_iter().find(|rejection| rejection.name() == cause);
                let cause = known.ok_or_else(|| format!("this release does not know the cause {cause:?}"))?;
                Self::PaymentRejected { hold: hold.into(), payment: payment.into(), cause }
            }
        })
    }
}

impl<'a> From<&'a Hold> for HoldV1<'a> {
    fn from(hold: &'a Hold) -> Self {
        let line = |line: &'a Line| LineV1 { item: &line.item, quantity: line.quantity, price: line.price };
        let lines = hold.lines.iter().map(line).collect();
        Self { reservation: Uuid(hold.id.0.into_bytes()), buyer: &hold.buyer, lines }
    }
}

impl From<HoldV1<'_>> for Hold {
    fn from(HoldV1 { reservation, buyer, lines }: HoldV1<'_>) -> Self {
        let line = |LineV1 { item, quantity, price }| Line { item: ItemId::stored(item), quantity, price };
        let id = ReservationId(uuid::Uuid::from_bytes(reservation.0));
        Self { id, buyer: BuyerId::stored(buyer), lines: lines.into_iter().map(line).collect() }
    }
}

impl<'a> From<&'a Payment> for PaymentV1<'a> {
    fn from(Payment { payment_ref, amount, by }: &'a Payment) -> Self {
        Self { payment_ref, amount: *amount, by }
    }
}

impl From<PaymentV1<'_>> for Payment {
    fn from(PaymentV1 { payment_ref, amount, by }: PaymentV1<'_>) -> Self {
        Self { payment_ref: Text::stored(payment_ref), amount, by: Text::stored(by) }
    }
}

impl<'a> TermsV1<'a> {
    fn new(terms: &'a Terms, stock: &[Units]) -> Self {
        let item = |((id, item), &stock): ((&'a ItemId, &'a Item), &Units)| ItemV1 {
            id,
            title: &item.title,
            price: item.price,
            stock,
            limit_per_buyer: item.limit_per_buyer,
        };
        let rate = |Rate { per_second, burst }| RateV1 { per_second, burst };
        Self {
            title: &terms.title,
            opens_at: Micros(terms.opens_at.0),
            closes_at: terms.closes_at.map(|time| Micros(time.0)),
            currency: &terms.currency,
            items: terms.items.iter().zip(stock).map(item).collect(),
            limit_per_buyer: terms.limit_per_buyer,
            hold_seconds: terms.hold_seconds,
            segments: terms.segments,
            rate_limits: RateLimitsV1 { buyer: terms.rate_limits.buyer.map(rate) },
        }
    }

    /// The terms, and each item's stock.
    fn split(self) -> Result<(Arc<Terms>, Vec<Units>), String> {
        let item = |item: &ItemV1<'_>| {
            let ItemV1 { id, title, price, limit_per_buyer, .. } = *item;
            (ItemId::stored(id), Item { title: Text::stored(title), price, limit_per_buyer })
        };
        let rate = |RateV1 { per_second, burst }| Rate { per_second, burst };
        let terms = Terms {
            title: Text::stored(self.title),
            opens_at: Time(self.opens_at.0),
            closes_at: self.closes_at.map(|time| Time(time.0)),
            currency: Text::stored(self.currency),
            items: self.items.iter().map(item).collect(),
            limit_per_buyer: self.limit_per_buyer,
            hold_seconds: self.hold_seconds,
            segments: self.segments,
            rate_limits: RateLimits { buyer: self.rate_limits.buyer.map(rate) },
        };
        if terms.items.len() != self.items.len() {
            return Err("it names an item twice".into());
        }
        Ok((Arc::new(terms), self.items.iter().map(|item| item.stock).collect()))
    }
}
