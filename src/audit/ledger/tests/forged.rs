//! Writes a log by hand. Each buyer has at most one reservation and one entry; `ann` and `ann 2` are both Ann's.

use serde_json::{Value, from_value, json};
use sha2::{Digest, Sha256};

use crate::audit::ledger::Ledger;
use crate::domain::{Item, ItemId, Seq, Terms, Time};
use crate::events::schema::stored::*;

/// An item, a quantity and a price.
pub type Lines = [(&'static str, u64, u64)];

pub const WHY: WhyV1 = WhyV1 { by: "admin", reason: None };

pub struct Forged {
    ledger: Ledger,
    terms: Terms,
    seq: Seq,
    now: Time,
    details: OptionalDetails,
    identities: Vec<IdentityV1<'static>>,
    faults: Vec<String>,
}

fn id(name: &str) -> Uuid {
    Uuid(Sha256::digest(name)[..16].try_into().unwrap())
}

fn lines_of(lines: &Lines) -> impl Iterator<Item = LineV1<'static>> {
    lines.iter().map(|&(item, quantity, price)| LineV1 { item, quantity, price })
}

fn hold(name: &'static str, lines: &Lines) -> HoldV1<'static> {
    HoldV1 { reservation: id(name), buyer: name.trim_end_matches(" 2"), lines: lines_of(lines).collect() }
}

impl Forged {
    /// A sale with a waiting list and no limit, of 5 `a`, 5 `b` and no `c`, each at 100.
    pub fn new(settings: Value) -> Self {
        Self::under(settings, |_| {})
    }

    pub fn under(settings: Value, adapt: impl FnOnce(&mut Terms)) -> Self {
        let items = ["a", "b", "c"].map(|id| (ItemId::stored(id), Item::example(id, 100))).into();
        let mut terms = Terms { items, limit_per_buyer: None, waiting_list: true, ..Terms::example() };
        adapt(&mut terms);
        let forged = Self {
            ledger: Ledger::default(),
            terms: terms.clone(),
            seq: 0,
            now: Time(0),
            details: OptionalDetails::default(),
            identities: Vec::new(),
            faults: Vec::new(),
        };
        let created = CreatedV1 { terms: TermsV1::new(&terms, &[5, 5, 0]), by: "admin" };
        forged.log(Data::Created(CreatedV2 { created, settings: from_value(settings).unwrap() }))
    }

    pub fn log(mut self, data: Data) -> Self {
        self.seq += 1;
        self.faults.extend(self.ledger.apply(self.seq, self.now.0, 2, data));
        self
    }

    #[track_caller]
    pub fn passes(self) {
        assert_eq!(self.faults.join("; "), "");
    }

    /// Asserts that there is one fault, and that it has these words.
    #[track_caller]
    pub fn fails(self, words: &str) {
        assert!(matches!(&self.faults[..], [only] if only.contains(words)), "{words:?} is not {:?}", self.faults);
    }

    pub fn at_second(self, second: u32) -> Self {
        Self { now: Time(0).plus_seconds(second), ..self }
    }

    /// Sets the details of the events that follow.
    pub fn with(self, details: Value) -> Self {
        Self { details: from_value(details).unwrap(), ..self }
    }

    pub fn in_phase(self, phase: &str) -> Self {
        self.with(json!({"phase": phase}))
    }

    /// Sets the identities of the reservations that follow.
    pub fn known_by(self, identities: &[(&'static str, u8)]) -> Self {
        let identities = identities.iter().map(|&(kind, byte)| IdentityV1 { kind, hash: Hex([byte; 16]) }).collect();
        Self { identities, ..self }
    }

    fn detailed<T>(self, variant: fn(Detailed<T>) -> Data<'static>, event: T) -> Self {
        let details = self.details.clone();
        self.log(variant(Detailed { event, details }))
    }

    pub fn edit(self, settings: Value) -> Self {
        let terms = self.terms.clone();
        let stock = Vec::from_iter(self.ledger.items.values().map(|item| item.stock as u64));
        let edited = EditedV1 { terms: TermsV1::new(&terms, &stock), why: WHY };
        self.log(Data::Edited(EditedV2 { edited, settings: from_value(settings).unwrap(), idempotency: None }))
    }

    pub fn begin(self, phase: &str, add_stock: &[(&str, u64)], prices: &[(&str, u64)]) -> Self {
        let add_stock = add_stock.iter().map(|&(item, units)| ItemUnitsV2 { item, units }).collect();
        let prices = prices.iter().map(|&(item, price)| ItemPriceV2 { item, price }).collect();
        self.log(Data::PhaseBegan(PhaseBeganV2 { phase, add_stock, prices }))
    }

    pub fn import(self, item: &str, count: u64, phase: Option<&str>) -> Self {
        self.log(Data::CodesAdded(CodesAddedV2 { item, count, phase, why: WHY }))
    }

    pub fn adjust(self, item: &str, change: i64) -> Self {
        self.log(Data::StockAdjusted(StockAdjustedV1 { item, change, key: "k", why: WHY }))
    }

    pub fn reserve(self, name: &'static str, lines: &Lines) -> Self {
        self.make(name, lines, None)
    }

    pub fn serve(self, name: &'static str, rank: u32, lines: &Lines) -> Self {
        self.make(name, lines, Some(TurnV1 { id: id(name), rank }))
    }

    fn make(self, name: &'static str, lines: &Lines, entry: Option<TurnV1>) -> Self {
        let reserved = ReservedV1 {
            hold: hold(name, lines),
            decided_at: Micros(self.now.0),
            expires_at: Micros(self.now.plus_seconds(self.terms.hold_seconds).0),
            grace_seconds: 0,
            key: None,
            by: "buyer",
            identities: self.identities.clone(),
            proof: None,
            entry,
        };
        self.detailed(Data::Reserved, reserved)
    }

    pub fn enter(self, name: &'static str, rank: u32, lines: &Lines) -> Self {
        self.enter_at(name, Some(rank), lines)
    }

    pub fn enter_draw(self, name: &'static str, lines: &Lines) -> Self {
        self.enter_at(name, None, lines)
    }

    fn enter_at(self, name: &'static str, rank: Option<u32>, lines: &Lines) -> Self {
        let entered = EnteredV1 {
            entry: id(name),
            buyer: name,
            lines: lines.iter().map(|&(item, quantity, _)| WantV1 { item, quantity, price: None }).collect(),
            rank,
            decided_at: Micros(self.now.0),
            key: None,
            by: "buyer",
            tier: Some("vip"),
            identities: Vec::new(),
            proof: None,
            proof_waived: false,
        };
        self.detailed(Data::Entered, entered)
    }

    pub fn withdraw(self, name: &str) -> Self {
        self.log(Data::Withdrawn(WithdrawnV1 { entry: id(name), buyer: name, why: WHY }))
    }

    pub fn change(self, name: &'static str, from: &Lines, to: &Lines) -> Self {
        let from = lines_of(from).collect();
        let decided_at = Micros(self.now.0);
        self.detailed(Data::Changed, ChangedV2 { hold: hold(name, to), from, key: Some("k"), decided_at, by: "buyer" })
    }

    pub fn pay_part(self, name: &'static str, lines: &Lines) -> Self {
        let payment = PaymentV1 { payment_ref: "part", amount: Some(1), by: "shop" };
        let hold = hold(name, lines);
        self.detailed(
            Data::PartPaid,
            PartPaidV2 { hold, payment, discount: None, shared: false, paid: 1, due: total(lines) },
        )
    }

    /// The payment names no amount.
    pub fn confirm(self, name: &'static str, lines: &Lines) -> Self {
        let confirmed = ConfirmedV1 { hold: hold(name, lines), payment_ref: Some(name), amount: None, by: None };
        self.detailed(Data::Confirmed, ConfirmedV2 { confirmed, discount: None, shared: false, received: total(lines) })
    }

    pub fn release(self, name: &'static str, lines: &Lines) -> Self {
        self.detailed(Data::Released, ReleasedV1 { hold: hold(name, lines), why: WHY })
    }

    /// Moves the clock past the deadline of every hold so far.
    pub fn expire(mut self, name: &'static str, lines: &Lines) -> Self {
        self.now = self.now.plus_seconds(self.terms.hold_seconds);
        self.detailed(Data::Expired, ExpiredV1 { hold: hold(name, lines) })
    }

    pub fn reinstate(self, name: &'static str, lines: &Lines) -> Self {
        let reinstated = ReinstatedV1 { hold: hold(name, lines), decided_at: Micros(self.now.0), by: "shop" };
        self.detailed(Data::Reinstated, reinstated).confirm(name, lines)
    }

    pub fn refund(self, name: &'static str, lines: &Lines, restock: bool) -> Self {
        let hold = hold(name, lines);
        let refunded =
            RefundedV1 { hold, refund_ref: "re", amount: 0, restock, payment_ref: None, ends_order: true, why: WHY };
        self.detailed(Data::Refunded, refunded)
    }
}

fn total(lines: &Lines) -> u64 {
    lines.iter().map(|(_, quantity, price)| quantity * price).sum()
}
