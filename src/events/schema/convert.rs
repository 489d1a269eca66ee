//! Converts between the domain's events and their stored forms, so that each can change without the other. Only the
//! newest version of a type is written, and every version can be read.

use super::stored::*;
use crate::domain::queue::Turn;
use crate::domain::{
    ActivityId, BuyerId, CarriedOver, Event, Hold, ItemId, OrderLine, Payment, PhaseId, RejectionCause,
};
use crate::domain::{Attribution, ChangeKey, Halt, Identity, Keyed, Mode, Refund, Renewal, Seq, Text, Time};

impl<'a> From<&'a Event> for Data<'a> {
    fn from(event: &'a Event) -> Self {
        match event {
            Event::Created { terms, stock, by } => Self::Created(CreatedV2 {
                created: CreatedV1 { terms: TermsV1::new(terms, stock), by },
                settings: OptionalSettings::of(terms),
            }),
            Event::Edited { terms, stock, why, keyed } => Self::Edited(EditedV2 {
                edited: EditedV1 { terms: TermsV1::new(terms, stock), why: why.into() },
                settings: OptionalSettings::of(terms),
                idempotency: keyed.as_ref().map(Into::into),
            }),
            Event::Switched { mode, why, keyed, ends_halt } => {
                let ends_halt = ends_halt
                    .map(|it| RenewalV2 { decided_at: Micros(it.decided_at.0), holds_until: Micros(it.holds_until.0) });
                let switched = SwitchedV2 { why: why.into(), idempotency: keyed.as_ref().map(Into::into), ends_halt };
                match mode {
                    Mode::Paused => Self::Paused(switched),
                    Mode::Running => Self::Resumed(switched),
                    Mode::Closed => Self::Closed(switched),
                }
            }
            Event::ChangeRequested { action, why, keyed } => {
                Self::ChangeRequested(ChangeRequestedV2 { action, why: why.into(), idempotency: keyed.into() })
            }
            Event::HoldsReleased { key, count, by } => Self::HoldsReleased(HoldsReleasedV2 { key, count: *count, by }),
            Event::Halted(Halt { acknowledged, era, reason, intact }) => {
                let halted = HaltedV1 { acknowledged_seq: *acknowledged, era: *era, reason };
                Self::Halted(HaltedV2 { halted, intact_seq: intact.unwrap_or(0) })
            }
            Event::StockAdjusted { item, change, key, why } => {
                Self::StockAdjusted(StockAdjustedV1 { item, change: *change, key, why: why.into() })
            }
            Event::PhaseBegan { phase, add_stock, prices } => Self::PhaseBegan(PhaseBeganV2 {
                phase,
                add_stock: add_stock.iter().map(|(item, units)| ItemUnitsV2 { item, units: *units }).collect(),
                prices: prices.iter().map(|(item, price)| ItemPriceV2 { item, price: *price }).collect(),
            }),
            Event::CodesAdded { item, count, phase, why } => {
                Self::CodesAdded(CodesAddedV2 { item, count: *count, phase: phase.as_deref(), why: why.into() })
            }
            Event::AccessCodesAdded { hashes, uses, tier, why } => {
                let hashes = hashes.iter().copied().map(Hex).collect();
                Self::AccessCodesAdded(AccessCodesAddedV2 { hashes, uses: *uses, tier, why: why.into() })
            }
            Event::CarriedOver(CarriedOver { from, is_normalized, buyers, identities }) => {
                let buyers = buyers.iter().map(|(buyer, item, units)| CarriedBuyerV2 { buyer, item, units: *units });
                let identities = identities.iter().map(|(buyer, it, units)| CarriedIdentityV2 {
                    buyer,
                    identity: it.into(),
                    units: *units,
                });
                Self::CarriedOver(CarriedOverV2 {
                    from,
                    normalized: *is_normalized,
                    buyers: buyers.collect(),
                    identities: identities.collect(),
                })
            }
            Event::Changed { hold, from, key, decided_at, by } => {
                let from = from.iter().map(Into::into).collect();
                let decided_at = Micros(decided_at.0);
                let changed = ChangedV2 { hold: hold.into(), from, key: key.as_deref(), decided_at, by };
                Self::Changed(Detailed::new(&hold.details, changed))
            }
            Event::Blocked { buyers, why, keyed } => Self::Blocked(BlocksV2::new(buyers, why, keyed.as_ref())),
            Event::Unblocked { buyers, why, keyed } => Self::Unblocked(BlocksV2::new(buyers, why, keyed.as_ref())),
            Event::Reserved {
                hold,
                key,
                decided_at,
                expires_at,
                grace_seconds,
                by,
                identities,
                traits,
                proof,
                turn,
            } => Self::Reserved(
                Detailed::new(
                    &hold.details,
                    ReservedV1 {
                        hold: hold.into(),
                        decided_at: Micros(decided_at.0),
                        expires_at: Micros(expires_at.0),
                        grace_seconds: *grace_seconds,
                        key: key.as_deref(),
                        by,
                        identities: identities.iter().map(Into::into).collect(),
                        proof: proof.map(Hex),
                        entry: turn.map(|Turn { entry, rank }| TurnV1 { id: entry.into(), rank }),
                    },
                )
                .with_traits(traits),
            ),
            Event::PartPaid { hold, payment, paid, due } => Self::PartPaid(Detailed::new(
                &hold.details,
                PartPaidV2 {
                    hold: hold.into(),
                    payment: payment.into(),
                    discount: payment.discount,
                    shared: payment.shared,
                    paid: *paid,
                    due: *due,
                },
            )),
            Event::Confirmed { hold, payment, received } => Self::Confirmed(Detailed::new(
                &hold.details,
                ConfirmedV2 {
                    confirmed: ConfirmedV1 {
                        hold: hold.into(),
                        payment_ref: payment.as_ref().map(|payment| &*payment.payment_ref),
                        amount: payment.as_ref().and_then(|payment| payment.amount),
                        by: payment.as_ref().map(|payment| &*payment.by),
                    },
                    discount: payment.as_ref().and_then(|payment| payment.discount),
                    shared: payment.as_ref().is_some_and(|payment| payment.shared),
                    received: *received,
                },
            )),
            Event::Extended { hold, expires_at, by } => Self::Extended(Detailed::new(
                &hold.details,
                ExtendedV1 { hold: hold.into(), expires_at: Micros(expires_at.0), by },
            )),
            Event::Reinstated { hold, decided_at, by } => Self::Reinstated(Detailed::new(
                &hold.details,
                ReinstatedV1 { hold: hold.into(), decided_at: Micros(decided_at.0), by },
            )),
            Event::Refunded { hold, refund, ends_order, why } => Self::Refunded(Detailed::new(
                &hold.details,
                RefundedV1 {
                    hold: hold.into(),
                    refund_ref: &refund.refund_ref,
                    amount: refund.amount,
                    restock: refund.restock,
                    payment_ref: refund.repays.as_deref(),
                    ends_order: *ends_order,
                    why: why.into(),
                },
            )),
            Event::Entered(entered) => {
                Self::Entered(Detailed::new(&entered.details, entered.into()).with_traits(&entered.traits))
            }
            Event::Withdrawn { id, buyer, why } => {
                Self::Withdrawn(WithdrawnV1 { entry: (*id).into(), buyer, why: why.into() })
            }
            Event::Sealed { entries, digest } => Self::Sealed(SealedV1 { entries: *entries, digest: Hex(*digest) }),
            Event::Drawn { secret, randomness, seed, by } => {
                Self::Drawn(DrawnV1 { secret: Hex(*secret), randomness: randomness.as_deref(), seed: Hex(*seed), by })
            }
            Event::Erased { pseudonym, people, by } => {
                Self::Erased(ErasedV2 { pseudonym: pseudonym.as_deref(), people: *people, by })
            }
            Event::Expired { hold } => Self::Expired(Detailed::new(&hold.details, ExpiredV1 { hold: hold.into() })),
            Event::Released { hold, why } => {
                Self::Released(Detailed::new(&hold.details, ReleasedV1 { hold: hold.into(), why: why.into() }))
            }
            Event::PaymentRejected { hold, payment, cause } => Self::PaymentRejected(Detailed::new(
                &hold.details,
                PaymentRejectedV2 {
                    rejected: PaymentRejectedV1 { hold: hold.into(), payment: payment.into(), cause: cause.name() },
                    discount: payment.discount,
                    shared: payment.shared,
                    currency: payment.currency.as_deref(),
                },
            )),
        }
    }
}

impl TryFrom<Data<'_>> for Event {
    type Error = String;

    fn try_from(data: Data<'_>) -> Result<Self, String> {
        Ok(match data {
            Data::Created(CreatedV2 { created: CreatedV1 { terms, by }, settings }) => {
                let (terms, stock) = terms.split(settings)?;
                Self::Created { terms, stock, by: Text::stored(by) }
            }
            Data::Edited(EditedV2 { edited: EditedV1 { terms, why }, settings, idempotency }) => {
                let (terms, stock) = terms.split(settings)?;
                Self::Edited { terms, stock, why: why.into(), keyed: idempotency.map(Into::into) }
            }
            Data::Paused(switched) => switched.to(Mode::Paused),
            Data::Resumed(switched) => switched.to(Mode::Running),
            Data::Closed(switched) => switched.to(Mode::Closed),
            Data::ChangeRequested(ChangeRequestedV2 { action, why, idempotency }) => {
                Self::ChangeRequested { action: Text::stored(action), why: why.into(), keyed: idempotency.into() }
            }
            Data::HoldsReleased(HoldsReleasedV2 { key, count, by }) => {
                Self::HoldsReleased { key: Text::stored(key), count, by: Text::stored(by) }
            }
            Data::HaltedV1(halted) => halted.to(None),
            Data::Halted(HaltedV2 { halted, intact_seq }) => halted.to(Some(intact_seq)),
            Data::StockAdjusted(StockAdjustedV1 { item, change, key, why }) => {
                Self::StockAdjusted { item: ItemId::stored(item), change, key: Text::stored(key), why: why.into() }
            }
            Data::PhaseBegan(PhaseBeganV2 { phase, add_stock, prices }) => Self::PhaseBegan {
                phase: PhaseId::stored(phase),
                add_stock: add_stock.iter().map(|it| (ItemId::stored(it.item), it.units)).collect(),
                prices: prices.iter().map(|it| (ItemId::stored(it.item), it.price)).collect(),
            },
            Data::CodesAdded(CodesAddedV2 { item, count, phase, why }) => Self::CodesAdded {
                item: ItemId::stored(item),
                count,
                phase: phase.map(PhaseId::stored),
                why: why.into(),
            },
            Data::AccessCodesAdded(AccessCodesAddedV2 { hashes, uses, tier, why }) => {
                let hashes = hashes.into_iter().map(|hash| hash.0).collect();
                Self::AccessCodesAdded { hashes, uses, tier: Text::stored(tier), why: why.into() }
            }
            Data::CarriedOver(CarriedOverV2 { from, normalized, buyers, identities }) => {
                Self::CarriedOver(CarriedOver {
                    from: ActivityId::stored(from),
                    is_normalized: normalized,
                    buyers: buyers
                        .iter()
                        .map(|it| (BuyerId::stored(it.buyer), ItemId::stored(it.item), it.units))
                        .collect(),
                    identities: identities
                        .into_iter()
                        .map(|it| (BuyerId::stored(it.buyer), it.identity.into(), it.units))
                        .collect(),
                })
            }
            Data::Changed(Detailed { event: ChangedV2 { hold, from, key, decided_at, by }, details }) => {
                Self::Changed {
                    hold: hold.with(details),
                    from: from.iter().map(Into::into).collect(),
                    key: key.map(Text::stored),
                    decided_at: Time(decided_at.0),
                    by: Text::stored(by),
                }
            }
            Data::Blocked(BlocksV2 { blocks, idempotency }) => {
                Self::Blocked { buyers: blocks.buyers(), why: blocks.why.into(), keyed: idempotency.map(Into::into) }
            }
            Data::Unblocked(BlocksV2 { blocks, idempotency }) => {
                Self::Unblocked { buyers: blocks.buyers(), why: blocks.why.into(), keyed: idempotency.map(Into::into) }
            }
            Data::Reserved(Detailed { event: reserved, mut details }) => Self::Reserved {
                traits: std::mem::take(&mut details.traits),
                hold: reserved.hold.with(details),
                key: reserved.key.map(Text::stored),
                decided_at: Time(reserved.decided_at.0),
                expires_at: Time(reserved.expires_at.0),
                grace_seconds: reserved.grace_seconds,
                by: Text::stored(reserved.by),
                identities: reserved.identities.into_iter().map(Into::into).collect(),
                proof: reserved.proof.map(|nonce| nonce.0),
                turn: reserved.entry.map(|TurnV1 { id, rank }| Turn { entry: id.into(), rank }),
            },
            Data::PartPaid(Detailed { event: PartPaidV2 { hold, payment, discount, shared, paid, due }, details }) => {
                Self::PartPaid {
                    hold: hold.with(details),
                    payment: Payment { discount, shared, ..payment.into() },
                    paid,
                    due,
                }
            }
            Data::Confirmed(Detailed { event: ConfirmedV2 { confirmed, discount, shared, received }, details }) => {
                let ConfirmedV1 { hold, payment_ref, amount, by } = confirmed;
                let payment = payment_ref.zip(by).map(|(payment_ref, by)| PaymentV1 { payment_ref, amount, by });
                let payment = payment.map(|payment| Payment { discount, shared, ..payment.into() });
                Self::Confirmed { hold: hold.with(details), payment, received }
            }
            Data::Extended(Detailed { event: ExtendedV1 { hold, expires_at, by }, details }) => {
                Self::Extended { hold: hold.with(details), expires_at: Time(expires_at.0), by: Text::stored(by) }
            }
            Data::Reinstated(Detailed { event: ReinstatedV1 { hold, decided_at, by }, details }) => {
                Self::Reinstated { hold: hold.with(details), decided_at: Time(decided_at.0), by: Text::stored(by) }
            }
            Data::Refunded(Detailed {
                event: RefundedV1 { hold, refund_ref, amount, restock, payment_ref, ends_order, why },
                details,
            }) => {
                let refund_ref = Text::stored(refund_ref);
                let repays = payment_ref.map(Text::stored);
                let refund = Refund { refund_ref, amount, restock, repays };
                Self::Refunded { hold: hold.with(details), refund, ends_order, why: why.into() }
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
            Data::Erased(ErasedV2 { pseudonym, people, by }) => {
                Self::Erased { pseudonym: pseudonym.map(BuyerId::stored), people, by: Text::stored(by) }
            }
            Data::Expired(Detailed { event: ExpiredV1 { hold }, details }) => {
                Self::Expired { hold: hold.with(details) }
            }
            Data::Released(Detailed { event: ReleasedV1 { hold, why }, details }) => {
                Self::Released { hold: hold.with(details), why: why.into() }
            }
            Data::PaymentRejected(Detailed {
                event: PaymentRejectedV2 { rejected, discount, shared, currency },
                details,
            }) => {
                let PaymentRejectedV1 { hold, payment, cause } = rejected;
                let payment = Payment { discount, shared, currency: currency.map(Text::stored), ..payment.into() };
                let known = cause.parse::<RejectionCause>().ok();
                let cause = known.ok_or_else(|| format!("this release does not know the cause {cause:?}"))?;
                Self::PaymentRejected { hold: hold.with(details), payment, cause }
            }
            superseded => {
                assert!(superseded.is_superseded(), "the newest version of every type is converted above");
                superseded.upgraded().try_into()?
            }
        })
    }
}

impl<'a> From<&'a Hold> for HoldV1<'a> {
    fn from(hold: &'a Hold) -> Self {
        let lines = hold.lines.iter().map(Into::into).collect();
        Self { reservation: Uuid(hold.id.0.into_bytes()), buyer: &hold.buyer, lines }
    }
}

impl<'a> From<&'a OrderLine> for LineV1<'a> {
    fn from(OrderLine { item, quantity, price }: &'a OrderLine) -> Self {
        Self { item, quantity: *quantity, price: *price }
    }
}

impl From<&LineV1<'_>> for OrderLine {
    fn from(&LineV1 { item, quantity, price }: &LineV1<'_>) -> Self {
        Self { item: ItemId::stored(item), quantity, price }
    }
}

impl<'a> From<&'a Attribution> for WhyV1<'a> {
    fn from(Attribution { by, reason }: &'a Attribution) -> Self {
        Self { by, reason: reason.as_deref() }
    }
}

impl From<WhyV1<'_>> for Attribution {
    fn from(WhyV1 { by, reason }: WhyV1<'_>) -> Self {
        Self { by: Text::stored(by), reason: reason.map(Text::stored) }
    }
}

impl<'a> From<&'a Keyed> for KeyedV2<'a> {
    fn from(Keyed { key: ChangeKey { key, digest }, decided_at }: &'a Keyed) -> Self {
        Self { key, digest: Hex(*digest), decided_at: Micros(decided_at.0) }
    }
}

impl From<KeyedV2<'_>> for Keyed {
    fn from(KeyedV2 { key, digest, decided_at }: KeyedV2<'_>) -> Self {
        Self { key: ChangeKey { key: Text::stored(key), digest: digest.0 }, decided_at: Time(decided_at.0) }
    }
}

impl SwitchedV2<'_> {
    fn to(self, mode: Mode) -> Event {
        let ends_halt =
            self.ends_halt.map(|it| Renewal { decided_at: Time(it.decided_at.0), holds_until: Time(it.holds_until.0) });
        Event::Switched { mode, why: self.why.into(), keyed: self.idempotency.map(Into::into), ends_halt }
    }
}

impl HaltedV1<'_> {
    fn to(self, intact: Option<Seq>) -> Event {
        let reason = Text::stored(self.reason);
        Event::Halted(Halt { acknowledged: self.acknowledged_seq, era: self.era, reason, intact })
    }
}

impl<'a> BlocksV2<'a> {
    fn new(buyers: &'a [BuyerId], why: &'a Attribution, keyed: Option<&'a Keyed>) -> Self {
        let blocks = BlocksV1 { buyers: buyers.iter().map(|buyer| &**buyer).collect(), why: why.into() };
        Self { blocks, idempotency: keyed.map(Into::into) }
    }
}

impl BlocksV1<'_> {
    fn buyers(&self) -> Vec<BuyerId> {
        self.buyers.iter().copied().map(BuyerId::stored).collect()
    }
}

impl<'a> From<&'a Payment> for PaymentV1<'a> {
    fn from(Payment { payment_ref, amount, by, .. }: &'a Payment) -> Self {
        Self { payment_ref, amount: *amount, by }
    }
}

impl From<PaymentV1<'_>> for Payment {
    fn from(PaymentV1 { payment_ref, amount, by }: PaymentV1<'_>) -> Self {
        let payment_ref = Text::stored(payment_ref);
        Self { payment_ref, amount, discount: None, currency: None, shared: false, by: Text::stored(by) }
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
