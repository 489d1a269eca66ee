//! The audit's own model of a sale. It takes any event, however wrong, and says what is wrong with it.
//! Counts are signed and wide, so that a forged quantity shows as a fault and cannot overflow.

use compact_str::CompactString;
use hashbrown::{DefaultHashBuilder, HashMap, HashSet};
use indexmap::IndexMap;
use smallvec::SmallVec;

use crate::domain::{ItemId, Seq, Text, Time};
use crate::events::schema::stored::*;

pub type Name = CompactString;
pub type Ordered<K, V> = IndexMap<K, V, DefaultHashBuilder>;

#[derive(Default)]
pub struct Ledger {
    pub terms: Option<Settings>,
    pub created_at: i64,
    /// The seq of the event that holds the terms in force.
    pub terms_seq: Seq,
    /// `running`, `paused` or `closed`.
    pub mode: &'static str,
    pub schedule: phases::Schedule,
    /// The seq of the halt in force, and whether it keeps holds from expiring, which one of format 1 did not.
    pub halt: Option<(Seq, bool)>,
    /// The time at which the last halt ended, and the time to which that extended the open holds.
    renewal: (i64, i64),
    pub items: Ordered<Name, Item>,
    quotas: Vec<quotas::Quota>,
    access_codes: codes::AccessCodes,
    /// By the activity in which they were made: the purchases that are carried over.
    carried: HashMap<Name, carry_over::Carried>,
    /// The reservations, oldest first.
    pub orders: Ordered<Uuid, Order>,
    /// The details of the orders that have any.
    details: HashMap<usize, details::Details>,
    /// The buyers, with the units that each has taken, by item.
    pub buyers: Ordered<Name, SmallVec<[(u32, u64); 1]>>,
    /// Every title that an item has had.
    pub titles: Vec<Name>,
    pub payments: Ordered<(Uuid, Name), Payment>,
    pub refunds: Ordered<(Uuid, Name), Refund>,
    money: payments::Money,
    /// Whether the event in hand is of a version that is no longer written, and so was decided under format 1's rules.
    is_old_event: bool,
    /// Whether any event has been of a version after the first.
    is_upgraded: bool,
    /// The units refunded, by order and item.
    refunded: HashMap<(usize, u32), u64>,
    /// The reservation that the very next event must confirm.
    unconfirmed: Option<Uuid>,
    /// The idempotency keys of admins' changes.
    change_keys: HashSet<Name>,
    pub queue: queue::Queue,
    pub beacon: Option<StoredBeacon>,
    open_holds: i128,
    blocked: HashSet<Name>,
    /// The identities of the orders that have any, and the units taken under each.
    identities: HashMap<usize, Vec<(Name, Hex16)>>,
    shared: HashMap<(Name, Hex16), i128>,
    proofs: HashSet<Hex16>,
    /// Hashes of each idempotency key with its buyer or, for a change, with its reservation.
    keys: HashSet<u64>,
    hasher: DefaultHashBuilder,
    faults: Vec<String>,
}

pub struct Settings {
    pub title: Name,
    pub currency: Name,
    pub currency_decimals: Option<u8>,
    normalize_identities: bool,
    pub opens_at: i64,
    pub closes_at: Option<i64>,
    pub listed: bool,
    limit_per_buyer: Option<u64>,
    limit_per_identity: Vec<(Name, u64)>,
    hold_seconds: u32,
    grace_seconds: u32,
    instant: bool,
    /// The commitment, and whether a public source is named.
    draw: Option<(Hex32, bool)>,
    waiting_list: bool,
    max_open_holds: Option<u32>,
    max_per_order: Option<u64>,
    pub quotas: Vec<StoredQuota>,
    tiers: Option<Vec<Text>>,
    carry_over: Vec<Name>,
}

#[derive(Default)]
pub struct Item {
    pub title: u32,
    pub price: u64,
    limit_per_buyer: Option<u64>,
    is_off_sale: bool,
    codes: codes::UnitCodes,
    /// The positions of the quotas that it is in.
    quotas: Vec<usize>,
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
    pub paid_at: Option<i64>,
    grace_seconds: u32,
}

/// `item` and `title` are positions in the ledger's lists.
#[derive(Clone, Copy)]
pub struct Line {
    pub item: u32,
    pub title: u32,
    pub quantity: u64,
    pub price: u64,
}

#[derive(Default)]
pub struct Payment {
    pub seq: Seq,
    pub at: i64,
    pub amount: Option<u64>,
    pub received: u64,
    pub discount: Option<u64>,
    pub is_part: bool,
    pub currency: Option<Name>,
    pub rejection: Option<Name>,
    is_repaid: bool,
}

pub struct Refund {
    pub seq: Seq,
    pub at: i64,
    pub amount: u64,
    pub restock: bool,
    pub payment_ref: Option<Name>,
    pub lines: serde_json::Value,
}

/// Notes a fault unless the condition holds.
macro_rules! require {
    ($ledger:ident, $holds:expr, $($fault:tt)*) => {
        if !$holds {
            $ledger.faults.push(format!($($fault)*));
        }
    };
}

mod beacon;
mod carry_over;
mod codes;
mod details;
mod orders;
mod payments;
mod phases;
mod queue;
mod quotas;
mod sales;
#[cfg(test)]
mod tests;

impl Item {
    pub fn available(&self) -> i128 {
        self.stock - self.held - self.sold
    }
}

impl Ledger {
    /// Returns what is wrong with the event.
    pub fn apply(&mut self, seq: Seq, at: i64, version: i16, data: Data) -> Vec<String> {
        self.is_old_event = data.is_superseded();
        require!(self, !(self.is_old_event && self.is_upgraded), "it is of an older version than an event before it");
        self.is_upgraded |= version > 1;
        if let Err(fault) = self.enter(seq, at, &data.upgraded()) {
            self.faults.push(fault);
        }
        std::mem::take(&mut self.faults)
    }

    /// Enters one event. An error is a fault so serious that the event cannot be entered.
    fn enter(&mut self, seq: Seq, at: i64, data: &Data) -> Result<(), String> {
        if let Some(id) = self.unconfirmed.take() {
            let follows = matches!(data, Data::Confirmed(next) if next.event.confirmed.hold.reservation == id);
            require!(self, follows, "reservation {id} should have been confirmed here");
        }
        self.check_parts_follow(data);
        self.check_details(data);
        match data {
            Data::Created(_) if self.terms.is_some() => return Err("the activity is created twice".into()),
            Data::Created(CreatedV2 { created, settings }) => {
                self.created_at = at;
                self.mode = "running";
                self.set_beacon(at, &created.terms, settings.beacon.as_ref());
                self.set_terms(seq, &created.terms, settings);
            }
            _ if self.terms.is_none() => return Err("the activity has not been created".into()),
            Data::Edited(EditedV2 { edited, settings, idempotency }) => {
                self.use_key(idempotency.as_ref());
                self.set_beacon(at, &edited.terms, settings.beacon.as_ref());
                self.set_terms(seq, &edited.terms, settings);
            }
            Data::Blocked(BlocksV2 { blocks, idempotency }) => {
                self.use_key(idempotency.as_ref());
                self.blocked.extend(blocks.buyers.iter().copied().map(Name::from));
            }
            Data::Unblocked(BlocksV2 { blocks, idempotency }) => {
                self.use_key(idempotency.as_ref());
                blocks.buyers.iter().for_each(|&buyer| _ = self.blocked.remove(buyer));
            }
            Data::Paused(switched) => self.switch("paused", switched),
            Data::Resumed(switched) => self.switch("running", switched),
            Data::Closed(switched) => self.switch("closed", switched),
            Data::ChangeRequested(requested) => self.use_key(Some(&requested.idempotency)),
            Data::HoldsReleased(HoldsReleasedV2 { key, .. }) => {
                require!(self, self.change_keys.contains(*key), "no request had the key {key:?}");
            }
            Data::Erased(_) => {}
            Data::HaltedV1(_) if self.mode == "closed" => {}
            Data::HaltedV1(_) | Data::Halted(_) => {
                self.halt = Some((seq, !self.is_old_event));
                self.mode = if self.mode == "paused" { "running" } else { self.mode };
            }
            Data::StockAdjusted(adjusted) => self.adjust(adjusted)?,
            Data::PhaseBegan(began) => self.begin_phase(at, began)?,
            Data::CodesAdded(added) => self.add_codes(added)?,
            Data::AccessCodesAdded(added) => self.add_access_codes(added),
            Data::CarriedOver(carried) => self.carry_over(seq, carried),
            Data::Reserved(reserved) => self.reserve(seq, at, &reserved.event, &reserved.details)?,
            Data::Changed(changed) => self.change(seq, at, &changed.event)?,
            Data::PartPaid(part) => self.pay_part(seq, at, &part.event)?,
            Data::Confirmed(confirmed) => self.confirm(seq, at, &confirmed.event, &confirmed.details)?,
            Data::Expired(expired) => self.expire(seq, at, &expired.event.hold)?,
            Data::Released(released) => self.release(seq, &released.event.hold)?,
            Data::Extended(extended) => self.extend(seq, &extended.event)?,
            Data::Reinstated(reinstated) => self.reinstate(seq, &reinstated.event)?,
            Data::PaymentRejected(rejected) => self.reject(seq, at, &rejected.event)?,
            Data::Entered(entered) => self.enter_queue(seq, &entered.event, &entered.details)?,
            Data::Withdrawn(withdrawn) => self.withdraw(seq, at, withdrawn)?,
            Data::Sealed(sealed) => self.seal(seq, at, sealed)?,
            Data::Drawn(drawn) => self.draw(drawn)?,
            Data::Refunded(refunded) => self.refund(seq, at, &refunded.event)?,
            _ => return Err("the audit does not know this version of the event".into()),
        }
        Ok(())
    }

    fn set_terms(&mut self, seq: Seq, terms: &TermsV1, optional: &OptionalSettings) {
        self.terms_seq = seq;
        let known_items = self.items.len();
        for given in &terms.items {
            let fresh = || Item { stock: given.stock.into(), ..Item::default() };
            let item = self.items.entry(given.id.into()).or_insert_with(fresh);
            item.title = self.titles.len() as u32;
            item.price = given.price;
            item.limit_per_buyer = given.limit_per_buyer;
            require!(self, item.stock == given.stock.into(), "an edit gives {} another stock", given.id);
            self.titles.push(given.title.into());
        }
        require!(self, self.items.len() == terms.items.len(), "the terms leave an item out, or name one twice");
        self.set_quotas(&optional.quotas);
        self.set_phases(optional);
        for position in 0..self.items.len() {
            let (id, item) = self.items.get_index_mut(position).expect("the position is in range");
            let given = optional.item_settings.get(&ItemId::stored(id));
            item.is_off_sale = given.is_some_and(|given| given.off_sale);
            self.set_code_source(position, given.and_then(|given| given.codes), position >= known_items);
        }
        let draw = terms.draw.as_ref().map(|draw| (draw.commitment, draw.randomness_source.is_some()));
        let is_kept = self.queue.entries.is_empty() || self.settings().draw == draw;
        require!(self, is_kept, "the draw's terms change after it has entries");
        let hashes_alike =
            self.terms.as_ref().is_none_or(|old| old.normalize_identities == optional.normalize_identities);
        require!(self, hashes_alike, "an edit changes how identities are hashed");
        self.terms = Some(Settings {
            title: terms.title.into(),
            currency: terms.currency.into(),
            currency_decimals: optional.currency_decimals,
            normalize_identities: optional.normalize_identities,
            opens_at: terms.opens_at.0,
            closes_at: terms.closes_at.map(|time| time.0),
            limit_per_buyer: terms.limit_per_buyer,
            listed: terms.listed,
            limit_per_identity: terms.limit_per_identity.iter().map(|it| (it.kind.into(), it.limit)).collect(),
            hold_seconds: terms.hold_seconds,
            grace_seconds: terms.grace_seconds,
            instant: terms.checkout == "instant",
            draw,
            waiting_list: terms.waiting_list,
            max_open_holds: terms.max_open_holds,
            max_per_order: optional.max_per_order,
            quotas: optional.quotas.clone(),
            tiers: terms.tiers.as_ref().map(|tiers| tiers.iter().copied().map(Text::stored).collect()),
            carry_over: optional.carry_over.iter().map(|from| Name::new(&**from)).collect(),
        });
    }

    fn use_key(&mut self, keyed: Option<&KeyedV2>) {
        if let Some(KeyedV2 { key, .. }) = keyed {
            require!(self, self.change_keys.insert((*key).into()), "the change with the key {key:?} is made twice");
        }
    }

    fn switch(&mut self, mode: &'static str, switched: &SwitchedV2) {
        self.use_key(switched.idempotency.as_ref());
        let before = self.mode;
        if before != "closed" {
            self.mode = mode;
        }
        if let Some(RenewalV2 { decided_at, holds_until }) = switched.ends_halt
            && self.halt.take().is_some()
        {
            let full_time = Time(decided_at.0).plus_seconds(self.settings().hold_seconds).0;
            let is_right = mode == "running" && holds_until.0 == full_time;
            require!(self, is_right || self.is_old_event, "a halt ends, but not by a resume that renews the holds");
            self.renewal = (decided_at.0, holds_until.0);
            return;
        }
        require!(self, mode != "running" || self.halt.is_none(), "a resume does not name the halt");
        require!(self, before != "closed" && before != mode, "the activity goes from {before} to {mode}");
    }

    fn adjust(&mut self, &StockAdjustedV1 { item: id, change, key, .. }: &StockAdjustedV1) -> Result<(), String> {
        let position = self.item_position(id)?;
        let item = &mut self.items[position];
        item.stock += i128::from(change);
        if item.codes.are_imported() {
            require!(self, change < 0, "units of {id} are added with no codes");
            // The units that are withdrawn take the next codes with them.
            item.codes.next -= i128::from(change.min(0));
        }
        require!(self, change > 0 || item.available() >= 0, "units of {id} are withdrawn that were not available");
        require!(self, self.change_keys.insert(key.into()), "the stock adjustment {key:?} is made twice");
        Ok(())
    }

    fn item_position(&self, id: &str) -> Result<usize, String> {
        self.items.get_index_of(id).ok_or_else(|| format!("there is no item {id}"))
    }

    fn settings(&self) -> &Settings {
        self.terms.as_ref().expect("only `created` is entered without terms")
    }
}
