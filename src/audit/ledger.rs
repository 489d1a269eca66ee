//! The auditor's own books. They take any event, however wrong, and say what is wrong with it.
//! Counts are signed and wide, so that a forged quantity shows as a fault and cannot overflow.

use std::hash::BuildHasher;

use compact_str::CompactString;
use hashbrown::{DefaultHashBuilder, HashMap, HashSet};
use indexmap::IndexMap;
use smallvec::SmallVec;

use crate::domain::{Seq, Time};
use crate::events::stored::*;

type Name = CompactString;
type Ordered<K, V> = IndexMap<K, V, DefaultHashBuilder>;

#[derive(Default)]
pub struct Ledger {
    pub terms: Option<Settings>,
    pub created_at: i64,
    /// Of the event that holds the terms in force.
    pub terms_seq: Seq,
    pub items: Ordered<Name, Item>,
    /// Oldest first.
    pub orders: Ordered<Uuid, Order>,
    /// With the units that each has taken, by item.
    pub buyers: Ordered<Name, SmallVec<[(u32, u64); 1]>>,
    /// Every title that an item has had.
    pub titles: Vec<Name>,
    pub payments: Ordered<(Uuid, Name), Payment>,
    blocked: HashSet<Name>,
    /// Of the orders that have any, and the units taken under each.
    identities: HashMap<usize, Vec<(Name, Hex16)>>,
    shared: HashMap<(Name, Hex16), i128>,
    proofs: HashSet<Hex16>,
    /// Hashes of buyer and idempotency key.
    keys: HashSet<u64>,
    hasher: DefaultHashBuilder,
    faults: Vec<String>,
}

pub struct Settings {
    pub title: Name,
    pub currency: Name,
    pub opens_at: i64,
    pub closes_at: Option<i64>,
    pub listed: bool,
    limit_per_buyer: Option<u64>,
    limit_per_identity: Vec<(Name, u64)>,
    hold_seconds: u32,
}

#[derive(Default)]
pub struct Item {
    pub title: u32,
    pub price: u64,
    limit_per_buyer: Option<u64>,
    pub stock: i128,
    pub held: i128,
    pub sold: i128,
}

pub struct Order {
    pub buyer: u32,
    pub lines: SmallVec<[Line; 1]>,
    pub status: &'static str,
    pub created_seq: Seq,
    pub seq: Seq,
    pub created_at: i64,
    pub expires_at: i64,
}

/// `item` and `title` are positions in the ledger's lists.
#[derive(Clone, Copy)]
pub struct Line {
    pub item: u32,
    pub title: u32,
    pub quantity: u64,
    pub price: u64,
}

pub struct Payment {
    pub seq: Seq,
    pub at: i64,
    pub amount: Option<u64>,
    pub rejection: Option<Name>,
}

/// Notes a fault unless the condition holds.
macro_rules! require {
    ($ledger:ident, $holds:expr, $($fault:tt)*) => {
        if !$holds {
            $ledger.faults.push(format!($($fault)*));
        }
    };
}

impl Item {
    pub fn available(&self) -> i128 {
        self.stock - self.held - self.sold
    }
}

impl Ledger {
    /// Returns what is wrong with the event.
    pub fn apply(&mut self, seq: Seq, at: i64, data: &Data) -> Vec<String> {
        if let Err(fault) = self.enter(seq, at, data) {
            self.faults.push(fault);
        }
        std::mem::take(&mut self.faults)
    }

    /// An error is a fault that keeps the event out of the books.
    fn enter(&mut self, seq: Seq, at: i64, data: &Data) -> Result<(), String> {
        match data {
            Data::Created(_) if self.terms.is_some() => return Err("the activity is created twice".into()),
            Data::Created(CreatedV1 { terms, .. }) => {
                self.created_at = at;
                self.set_terms(seq, terms);
            }
            _ if self.terms.is_none() => return Err("the activity has not been created".into()),
            Data::Edited(EditedV1 { terms, .. }) => self.set_terms(seq, terms),
            Data::Blocked(BlocksV1 { buyers, .. }) => self.blocked.extend(buyers.iter().copied().map(Name::from)),
            Data::Unblocked(BlocksV1 { buyers, .. }) => buyers.iter().for_each(|&buyer| _ = self.blocked.remove(buyer)),
            Data::Reserved(reserved) => self.reserve(seq, at, reserved)?,
            Data::Confirmed(ConfirmedV1 { hold, payment }) => {
                let order = self.end_hold(seq, hold, "confirmed")?;
                self.shift(order, [0, -1, 1]);
                self.pay(seq, at, hold, payment, None);
            }
            Data::Expired(ExpiredV1 { hold }) => {
                let order = self.end_hold(seq, hold, "expired")?;
                let due = self.orders[order].expires_at;
                require!(self, at >= due, "the hold expired before its time, {}", Time(due));
                self.shift(order, [0, -1, 0]);
            }
            Data::Released(ReleasedV1 { hold, .. }) => {
                let order = self.end_hold(seq, hold, "released")?;
                self.shift(order, [0, -1, 0]);
            }
            Data::PaymentRejected(PaymentRejectedV1 { hold, payment, cause }) => {
                let order = self.find(seq, hold)?;
                require!(self, self.orders[order].status != "held", "a payment for a live hold was rejected");
                self.pay(seq, at, hold, payment, Some(cause));
            }
        }
        Ok(())
    }

    fn set_terms(&mut self, seq: Seq, terms: &TermsV1) {
        self.terms_seq = seq;
        for given in &terms.items {
            let fresh = || Item { stock: given.stock.into(), ..Item::default() };
            let item = self.items.entry(given.id.into()).or_insert_with(fresh);
            (item.title, item.price) = (self.titles.len() as u32, given.price);
            item.limit_per_buyer = given.limit_per_buyer;
            require!(self, item.stock == given.stock.into(), "an edit gives {} another stock", given.id);
            self.titles.push(given.title.into());
        }
        require!(self, self.items.len() == terms.items.len(), "the terms leave an item out, or name one twice");
        self.terms = Some(Settings {
            title: terms.title.into(),
            currency: terms.currency.into(),
            opens_at: terms.opens_at.0,
            closes_at: terms.closes_at.map(|time| time.0),
            limit_per_buyer: terms.limit_per_buyer,
            listed: terms.listed,
            limit_per_identity: terms.limit_per_identity.iter().map(|it| (it.kind.into(), it.limit)).collect(),
            hold_seconds: terms.hold_seconds,
        });
    }

    fn reserve(&mut self, seq: Seq, at: i64, reserved: &ReservedV1) -> Result<(), String> {
        let ReservedV1 { hold, decided_at: Micros(created_at), expires_at: Micros(expires_at), key, .. } = reserved;
        let (created_at, expires_at) = (*created_at, *expires_at);
        let lines = hold.lines.iter().map(|&LineV1 { item, quantity, price }| {
            let (index, _, known) = self.items.get_full(item).ok_or_else(|| format!("there is no item {item}"))?;
            Ok(Line { item: index as u32, title: known.title, quantity, price })
        });
        let lines = lines.collect::<Result<_, String>>()?;
        let indexmap::map::Entry::Vacant(place) = self.orders.entry(hold.reservation) else {
            return Err(format!("reservation {} is made twice", hold.reservation));
        };
        let (order, buyer) = (place.index(), self.buyers.entry(hold.buyer.into()));
        let status = "held";
        place.insert(Order {
            buyer: buyer.index() as u32,
            lines,
            status,
            created_seq: seq,
            seq,
            created_at,
            expires_at,
        });
        buyer.or_default();

        let is_new = key.is_none_or(|key| self.keys.insert(self.hasher.hash_one((hold.buyer, key))));
        require!(self, is_new, "{:?} got a second reservation for one idempotency key", hold.buyer);
        require!(self, created_at <= at, "the hold was decided after it was logged");
        let lasts = self.settings().hold_seconds;
        require!(self, expires_at == Time(created_at).plus_seconds(lasts).0, "the hold does not last {lasts} s");
        require!(self, reserved.proof.is_none_or(|proof| self.proofs.insert(proof)), "a proof of work is used twice");
        if !reserved.identities.is_empty() {
            self.identities.insert(order, reserved.identities.iter().map(|it| (it.kind.into(), it.hash)).collect());
        }
        self.shift(order, [0, 1, 0]);
        self.check_sale(order, created_at);
        Ok(())
    }

    fn settings(&self) -> &Settings {
        self.terms.as_ref().expect("only `created` is entered without terms")
    }

    /// Checks an order that has just taken its units against the terms.
    fn check_sale(&mut self, order: usize, decided_at: i64) {
        let Settings { opens_at, closes_at, limit_per_buyer, .. } = *self.settings();
        let is_open = decided_at >= opens_at && closes_at.is_none_or(|closes_at| decided_at < closes_at);
        require!(self, is_open, "units were sold at {}, outside the window", Time(decided_at));

        let identities = self.identities.get(&order).map_or(&[][..], Vec::as_slice);
        for (kind, limit) in self.terms.iter().flat_map(|terms| &terms.limit_per_identity) {
            let units = identities.iter().find(|(given, _)| given == kind).and_then(|it| self.shared.get(it));
            let held = units.is_some_and(|&units| units <= i128::from(*limit));
            require!(self, held, "the {kind} is missing, or has more units than its limit of {limit}");
        }

        let order = &self.orders[order];
        let (buyer, taken) = self.buyers.get_index(order.buyer as usize).expect("an order has a buyer");
        require!(self, !self.blocked.contains(buyer), "{buyer:?} is blocked");
        let total = taken.iter().map(|(_, units)| u128::from(*units)).sum::<u128>();
        let limit = limit_per_buyer.unwrap_or(u64::MAX);
        require!(self, total <= limit.into(), "{buyer:?} has {total} units, and limit_per_buyer is {limit}");
        for line in &order.lines {
            let (id, item) = self.items.get_index(line.item as usize).expect("a line has an item");
            require!(self, line.price == item.price, "{id} was sold at {}, not {}", line.price, item.price);
            let units = taken.iter().find(|(item, _)| *item == line.item).map_or(0, |(_, units)| *units);
            let limit = item.limit_per_buyer.unwrap_or(u64::MAX);
            require!(self, units <= limit, "{buyer:?} has {units} of {id}, whose limit_per_buyer is {limit}");
        }
    }

    /// The order that an event is about, which must be as the event describes it.
    fn find(&mut self, seq: Seq, hold: &HoldV1) -> Result<usize, String> {
        let id = hold.reservation;
        let (index, _, order) =
            self.orders.get_full_mut(&id).ok_or_else(|| format!("reservation {id} was never made"))?;
        let is_same = |(made, told): (&Line, &LineV1)| {
            let item = self.items.get_index_of(told.item);
            (Some(made.item as usize), made.quantity, made.price) == (item, told.quantity, told.price)
        };
        let same_lines = order.lines.len() == hold.lines.len() && order.lines.iter().zip(&hold.lines).all(is_same);
        let same_buyer = self.buyers.get_index(order.buyer as usize).is_some_and(|(buyer, _)| buyer == hold.buyer);
        require!(self, same_lines && same_buyer, "reservation {id} was made with another buyer or other lines");
        order.seq = seq;
        Ok(index)
    }

    fn end_hold(&mut self, seq: Seq, hold: &HoldV1, ending: &'static str) -> Result<usize, String> {
        let index = self.find(seq, hold)?;
        match std::mem::replace(&mut self.orders[index].status, ending) {
            "held" => Ok(index),
            before => Err(format!("reservation {} ends twice: {before}, then {ending}", hold.reservation)),
        }
    }

    /// Moves an order's units, with these signs for stock, held and sold.
    fn shift(&mut self, order: usize, [stock, held, sold]: [i128; 3]) {
        let Order { buyer, lines, .. } = &self.orders[order];
        let taken = &mut self.buyers[*buyer as usize];
        for line in lines {
            let (id, item) = self.items.get_index_mut(line.item as usize).expect("a line has an item");
            let (quantity, before) = (i128::from(line.quantity), item.available());
            item.stock += stock * quantity;
            item.held += held * quantity;
            item.sold += sold * quantity;
            let (Item { stock, held: now_held, sold: now_sold, .. }, available) = (&*item, item.available());
            let is_sound = available >= before.min(0);
            require!(self, is_sound, "{id} is oversold: stock {stock}, held {now_held}, sold {now_sold}");

            for identity in self.identities.get(&order).into_iter().flatten() {
                *self.shared.entry(identity.clone()).or_default() += (held + sold) * quantity;
            }
            if !taken.iter().any(|(item, _)| *item == line.item) {
                taken.push((line.item, 0));
            }
            for (_, units) in taken.iter_mut().filter(|(item, _)| *item == line.item) {
                *units = (i128::from(*units) + (held + sold) * quantity).try_into().unwrap_or(u64::MAX);
            }
        }
    }

    fn pay(&mut self, seq: Seq, at: i64, hold: &HoldV1, told: &PaymentV1, rejection: Option<&str>) {
        let payment = Payment { seq, at, amount: told.amount, rejection: rejection.map(Name::from) };
        let before = self.payments.insert((hold.reservation, told.payment_ref.into()), payment);
        require!(self, before.is_none(), "the payment {:?} is answered twice", told.payment_ref);
    }
}
