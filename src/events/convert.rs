//! Between the domain's events and their stored forms, so that the two can change apart.
//! The newest version of a type is written; every version is read.

use super::stored::*;
use crate::domain::line::Turn;
use crate::domain::{BuyerId, Event, Hold, ItemId, Line, Payment, Rejection, ReservationId};
use crate::domain::{Identity, Phase, Refund, Text, Time, Why};

impl<'a> From<&'a Event> for Data<'a> {
    fn from(event: &'a Event) -> Self {
        match event {
            Event::Created { terms, stock, by } => Self::Created(CreatedV1 { terms: TermsV1::new(terms, stock), by }),
            Event::Edited { terms, stock, why } => {
                Self::Edited(EditedV1 { terms: TermsV1::new(terms, stock), why: why.into() })
            }
            Event::Switched { phase: Phase::Paused | Phase::Halted, why } => Self::Paused(why.into()),
            Event::Switched { phase: Phase::Running, why } => Self::Resumed(why.into()),
            Event::Switched { phase: Phase::Closed, why } => Self::Closed(why.into()),
            Event::Halted { acknowledged, era } => {
                let reason = "the database has lost events that were acknowledged";
                Self::Halted(HaltedV1 { acknowledged_seq: *acknowledged, era: *era, reason })
            }
            Event::StockAdjusted { item, change, key, why } => {
                Self::StockAdjusted(StockAdjustedV1 { item, change: *change, key, why: why.into() })
            }
            Event::Blocked { buyers, why } => Self::Blocked(BlocksV1::new(buyers, why)),
            Event::Unblocked { buyers, why } => Self::Unblocked(BlocksV1::new(buyers, why)),
            Event::Reserved { hold, key, decided_at, expires_at, grace_seconds, by, identities, proof, turn } => {
                Self::Reserved(ReservedV1 {
                    hold: hold.into(),
                    decided_at: Micros(decided_at.0),
                    expires_at: Micros(expires_at.0),
                    grace_seconds: *grace_seconds,
                    key: key.as_deref(),
                    by,
                    identities: identities.iter().map(Into::into).collect(),
                    proof: proof.map(Hex),
                    entry: turn.map(|Turn { entry, rank }| TurnV1 { id: entry.into(), rank }),
                })
            }
            Event::Confirmed { hold, payment } => Self::Confirmed(ConfirmedV1 {
                hold: hold.into(),
                payment_ref: payment.as_ref().map(|payment| &*payment.payment_ref),
                amount: payment.as_ref().and_then(|payment| payment.amount),
                by: payment.as_ref().map(|payment| &*payment.by),
            }),
            Event::Extended { hold, expires_at, by } => {
                Self::Extended(ExtendedV1 { hold: hold.into(), expires_at: Micros(expires_at.0), by })
            }
            Event::Reinstated { hold, decided_at, by } => {
                Self::Reinstated(ReinstatedV1 { hold: hold.into(), decided_at: Micros(decided_at.0), by })
            }
            Event::Refunded { hold, refund, ends_order, why } => Self::Refunded(RefundedV1 {
                hold: hold.into(),
                refund_ref: &refund.refund_ref,
                amount: refund.amount,
                restock: refund.restock,
                payment_ref: refund.repays.as_deref(),
                ends_order: *ends_order,
                why: why.into(),
            }),
            Event::Entered(entered) => Self::Entered(entered.into()),
            Event::Withdrawn { id, buyer, why } => {
                Self::Withdrawn(WithdrawnV1 { entry: (*id).into(), buyer, why: why.into() })
            }
            Event::Sealed { entries, digest } => Self::Sealed(SealedV1 { entries: *entries, digest: Hex(*digest) }),
            Event::Drawn { secret, randomness, seed, by } => {
                Self::Drawn(DrawnV1 { secret: Hex(*secret), randomness: randomness.as_deref(), seed: Hex(*seed), by })
            }
            Event::Expired { hold } => Self::Expired(ExpiredV1 { hold: hold.into() }),
            Event::Released { hold, why } => Self::Released(ReleasedV1 { hold: hold.into(), why: why.into() }),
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
            Data::Edited(EditedV1 { terms, why }) => {
                let (terms, stock) = terms.split()?;
                Self::Edited { terms, stock, why: why.into() }
            }
            Data::Paused(why) => Self::Switched { phase: Phase::Paused, why: why.into() },
            Data::Resumed(why) => Self::Switched { phase: Phase::Running, why: why.into() },
            Data::Closed(why) => Self::Switched { phase: Phase::Closed, why: why.into() },
            Data::Halted(HaltedV1 { acknowledged_seq, era, .. }) => {
                Self::Halted { acknowledged: acknowledged_seq, era }
            }
            Data::StockAdjusted(StockAdjustedV1 { item, change, key, why }) => {
                Self::StockAdjusted { item: ItemId::stored(item), change, key: Text::stored(key), why: why.into() }
            }
            Data::Blocked(blocks) => Self::Blocked { buyers: blocks.buyers(), why: blocks.why.into() },
            Data::Unblocked(blocks) => Self::Unblocked { buyers: blocks.buyers(), why: blocks.why.into() },
            Data::Reserved(ReservedV1 {
                hold,
                decided_at,
                expires_at,
                grace_seconds,
                key,
                by,
                identities,
                proof,
                entry,
            }) => Self::Reserved {
                hold: hold.into(),
                key: key.map(Text::stored),
                decided_at: Time(decided_at.0),
                expires_at: Time(expires_at.0),
                grace_seconds,
                by: Text::stored(by),
                identities: identities.into_iter().map(Into::into).collect(),
                proof: proof.map(|nonce| nonce.0),
                turn: entry.map(|TurnV1 { id, rank }| Turn { entry: id.into(), rank }),
            },
            Data::Confirmed(ConfirmedV1 { hold, payment_ref, amount, by }) => {
                let payment = payment_ref.zip(by).map(|(payment_ref, by)| PaymentV1 { payment_ref, amount, by }.into());
                Self::Confirmed { hold: hold.into(), payment }
            }
            Data::Extended(ExtendedV1 { hold, expires_at, by }) => {
                Self::Extended { hold: hold.into(), expires_at: Time(expires_at.0), by: Text::stored(by) }
            }
            Data::Reinstated(ReinstatedV1 { hold, decided_at, by }) => {
                Self::Reinstated { hold: hold.into(), decided_at: Time(decided_at.0), by: Text::stored(by) }
            }
            Data::Refunded(RefundedV1 { hold, refund_ref, amount, restock, payment_ref, ends_order, why }) => {
                let (refund_ref, repays) = (Text::stored(refund_ref), payment_ref.map(Text::stored));
                let refund = Refund { refund_ref, amount, restock, repays };
                Self::Refunded { hold: hold.into(), refund, ends_order, why: why.into() }
            }
            Data::Entered(entered) => Self::Entered(entered.into()),
            Data::Withdrawn(WithdrawnV1 { entry, buyer, why }) => {
                Self::Withdrawn { id: entry.into(), buyer: BuyerId::stored(buyer), why: why.into() }
            }
            Data::Sealed(SealedV1 { entries, digest }) => Self::Sealed { entries, digest: digest.0 },
            Data::Drawn(DrawnV1 { secret, randomness, seed, by }) => Self::Drawn {
                secret: secret.0,
                randomness: randomness.map(Text::stored),
                seed: seed.0,
                by: Text::stored(by),
            },
            Data::Expired(ExpiredV1 { hold }) => Self::Expired { hold: hold.into() },
            Data::Released(ReleasedV1 { hold, why }) => Self::Released { hold: hold.into(), why: why.into() },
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

impl<'a> From<&'a Why> for WhyV1<'a> {
    fn from(Why { by, reason }: &'a Why) -> Self {
        Self { by, reason: reason.as_deref() }
    }
}

impl From<WhyV1<'_>> for Why {
    fn from(WhyV1 { by, reason }: WhyV1<'_>) -> Self {
        Self { by: Text::stored(by), reason: reason.map(Text::stored) }
    }
}

impl<'a> BlocksV1<'a> {
    fn new(buyers: &'a [BuyerId], why: &'a Why) -> Self {
        Self { buyers: buyers.iter().map(|buyer| &**buyer).collect(), why: why.into() }
    }

    fn buyers(&self) -> Vec<BuyerId> {
        self.buyers.iter().copied().map(BuyerId::stored).collect()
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

impl<'a> From<&'a Identity> for IdentityV1<'a> {
    fn from(Identity { kind, hash }: &'a Identity) -> Self {
        Self { kind, hash: Hex(*hash) }
    }
}

impl From<IdentityV1<'_>> for Identity {
    fn from(IdentityV1 { kind, hash }: IdentityV1<'_>) -> Self {
        Self { kind: Text::stored(kind), hash: hash.0 }
    }
}
