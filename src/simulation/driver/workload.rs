//! Makes up the calls of buyers and the shop. Like real clients, the crowd knows only the public terms and what it has
//! sent and been told, and it retries whether or not it has had an answer.

use std::sync::Arc;

use super::admin;
use super::call::{Input, unsigned};
use super::clock::ticks_after;
use super::dice::Dice;
use super::scenario::IDENTITY_KINDS;
use crate::domain::queue::QueueCommand;
use crate::domain::{
    Answer, BuyerId, ChangeRequest, CodeHash, Command, CommandResult, Details, EntryId, Event, Hold, Identity, ItemId,
    MAX_HOLD_SECONDS, OrderLine, Payment, Proof, RefundRequest, Request, RequestedLine, ReservationId, SwapRequest,
    Target, Terms, Text, Time, Units,
};
use crate::simulation::KEY;

/// `None` if the move can't be made yet.
type Move = fn(&Crowd, &mut Turn) -> Option<Input>;

/// The moves, each with its usual weight.
const MOVES: &[(u64, Move)] = &[
    (60, Crowd::buy),
    (20, Crowd::retry),
    (35, Crowd::confirm),
    (8, Crowd::pay_late),
    (15, Crowd::change),
    (3, find_code),
    (8, Crowd::release),
    (8, Crowd::extend),
    (15, Crowd::refund),
    (8, Crowd::give_a_payment_back),
    (4, |crowd, turn| Some(Input::Command(Command::Read { target: crowd.target(turn)?.0 }))),
    (3, |crowd, turn| Some(Input::Command(Command::List { buyer: crowd.buyer(turn), skip: 0, limit: usize::MAX }))),
    (10, |_, _| Some(Input::Command(Command::Sweep))),
    (5, Crowd::withdraw),
    (3, Crowd::read_entry),
    (2, Crowd::list_entries),
    (2, Crowd::read_record),
    (4, admin::supply),
    (1, admin::toggle_waiting_list),
    (2, admin::toggle_challenge),
    (3, admin::change_admission),
    (2, admin::release_many),
    (2, admin::begin_or_end_release),
    (1, admin::cut_or_raise_prices),
    (4, admin::edit),
    (2, admin::resize_quotas),
    (2, admin::replan),
    (6, admin::import_codes),
    (8, admin::import_access_codes),
    (2, admin::switch),
    (2, admin::adjust),
    (2, admin::block_or_unblock),
];

/// What a move is made from.
pub struct Turn<'a> {
    pub dice: &'a mut Dice,
    /// The terms as the view has them, so they may be out of date when the call arrives.
    pub terms: &'a Arc<Terms>,
    pub now: Time,
}

pub struct Crowd {
    moves: Vec<(u64, Move)>,
    buyers: u64,
    largest_quantity: Units,
    /// How many access codes there are to try, if any.
    access_codes: Option<u64>,
    sent: Vec<Input>,
    holds: Vec<Hold>,
    entries: Vec<(EntryId, BuyerId)>,
}

impl Crowd {
    /// Each crowd leaves some moves out: some faults show only while nothing else disturbs them.
    pub fn new(dice: &mut Dice) -> Self {
        let mut moves: Vec<_> = MOVES.iter().map(|&(weight, make)| (weight * dice.roll(0..=3), make)).collect();
        moves.push((30, Self::buy));
        Self {
            moves,
            buyers: dice.maybe(3, 1..=5).unwrap_or_else(|| dice.roll(10..=80)),
            largest_quantity: if dice.one_in(4) { 20 } else { dice.roll(1..=5) },
            access_codes: dice.maybe(3, 2..=5),
            sent: Vec::new(),
            holds: Vec::new(),
            entries: Vec::new(),
        }
    }

    pub fn speak(&mut self, turn: &mut Turn) -> Option<Input> {
        let mut input = turn.dice.weighted(&self.moves)?(self, turn)?;
        if let Input::Change(request @ ChangeRequest { key: None, .. }) = &mut input {
            admin::add_key(request, turn.dice);
        }
        self.sent.push(input.clone());
        Some(input)
    }

    /// The requests of a batch often share a buyer, or a buyer and a key, and some ask for more than there can be.
    pub fn batch(&mut self, turn: &mut Turn) -> Vec<Request> {
        let mut requests: Vec<Request> = Vec::new();
        for _ in 0..turn.dice.roll(2..=6) {
            let mut request = self.request(turn);
            if let Some(earlier) = turn.dice.pick(&requests).filter(|_| !turn.dice.one_in(3)) {
                let wants = if turn.dice.one_in(3) { earlier.wants.clone() } else { request.wants };
                let key = if turn.dice.one_in(2) { earlier.key.clone() } else { request.key };
                request = Request { id: turn.id_for(&earlier.buyer), wants, key, ..earlier.clone() };
            }
            if let Some(quantity) = turn.dice.maybe(6, 20..=90) {
                request.wants[0].quantity = quantity;
            }
            self.sent.push(Input::Command(Command::Reserve(request.clone())));
            requests.push(request);
        }
        requests
    }

    pub fn hear(&mut self, outcome: &CommandResult) {
        if let Ok(Answer::Made(reservation) | Answer::Reservation(reservation)) = outcome {
            match self.holds.iter_mut().find(|hold| hold.id == reservation.hold.id) {
                Some(known) => *known = reservation.hold.clone(),
                None => self.holds.push(reservation.hold.clone()),
            }
        }
        if let Ok(Answer::Entered(entry) | Answer::Entry(entry)) = outcome
            && self.entries.iter().all(|(id, _)| *id != entry.id)
        {
            self.entries.push((entry.id, entry.buyer.clone()));
        }
    }

    /// A webhook tells the shop of a turn, at the earliest as it is stored.
    pub fn hear_of(&mut self, stored: &Event) {
        if let Event::Reserved { hold, turn: Some(_), .. } = stored {
            self.holds.push(hold.clone());
        }
    }

    pub fn knows(&self, id: ReservationId) -> bool {
        self.holds.iter().any(|hold| hold.id == id)
    }

    pub fn buyer(&self, turn: &mut Turn) -> BuyerId {
        BuyerId::stored(&turn.dice.name("buyer", self.buyers))
    }

    pub fn access_code(&self, dice: &mut Dice) -> Option<CodeHash> {
        Some([dice.roll(1..=self.access_codes?) as u8; 16])
    }

    /// Mostly asks in the way that the terms call for: by a reservation or by an entry.
    fn buy(&self, turn: &mut Turn) -> Option<Input> {
        let request = self.request(turn);
        let enters = match turn.terms.takes_entries() {
            true => !turn.dice.one_in(if turn.terms.draw.is_some() { 8 } else { 3 }),
            false => turn.dice.one_in(if self.entries.is_empty() { 50 } else { 6 }),
        };
        Some(turn.reserve_or_enter(request, enters))
    }

    fn basket(&self, turn: &mut Turn) -> Vec<RequestedLine> {
        let mut wants: Vec<_> = (0..turn.dice.roll(1..=2)).map(|_| self.requested(turn)).collect();
        wants.dedup_by(|second, first| second.item == first.item);
        wants
    }

    fn request(&self, turn: &mut Turn) -> Request {
        let wants = self.basket(turn);
        let buyer = self.buyer(turn);
        let id = turn.id_for(&buyer);
        let dice = &mut *turn.dice;
        let identity = |kind: &&str| {
            let hash = [dice.roll(1..=8) as u8; 16];
            (!dice.one_in(15)).then(|| Identity { kind: Text::stored(kind), hash })
        };
        let identities = IDENTITY_KINDS.iter().filter_map(identity).collect();
        let proof = match dice.roll(1..=8) {
            1 => Proof::Missing,
            2 | 3 => Proof::Waived,
            _ => Proof::Solved(nonce(&buyer, dice.roll(1..=10) as u8)),
        };
        let key = (!dice.one_in(4)).then(|| dice.name("key", 30));
        let tier = (!dice.one_in(10)).then(|| dice.name("tier", 3));
        let access_code = self.access_code(dice).filter(|_| dice.one_in(2));
        let metadata = dice.one_in(10).then(|| (Text::stored("cart"), dice.name("cart", 9))).into_iter().collect();
        let details = Details { access_code, metadata, ..Details::default() }.into();
        Request { id, buyer, wants: wants.into(), key, by: unsigned().by, tier, identities, proof, details }
    }

    fn requested(&self, turn: &mut Turn) -> RequestedLine {
        let item = turn.item(100);
        let price = turn.terms.items.get(&item).map_or(0, |item| item.price) + u64::from(turn.dice.one_in(10));
        RequestedLine {
            item,
            quantity: turn.dice.roll(1..=self.largest_quantity),
            price: turn.dice.one_in(4).then_some(price),
        }
    }

    fn retry(&self, turn: &mut Turn) -> Option<Input> {
        let input = turn.lately(&self.sent)?.clone();
        Some(turn.again(input))
    }

    fn confirm(&self, turn: &mut Turn) -> Option<Input> {
        let (target, hold) = self.target(turn)?;
        let dice = &mut *turn.dice;
        let total = hold.total();
        let payment = Payment {
            payment_ref: payment_ref(hold, dice),
            amount: *dice.pick(&[
                None,
                None,
                Some(total),
                Some(total + 7),
                Some(total / 2),
                Some(total / 3),
                Some(1),
            ])?,
            discount: dice.maybe(5, 0..=total + total / 4),
            currency: dice.one_in(15).then(|| Text::stored("SEK")),
            shared: dice.one_in(4),
            by: unsigned().by,
        };
        Some(Input::Command(Command::Confirm { target, payment }))
    }

    /// Pays in full for one of the older holds, and by preference for one that was made with an access code.
    fn pay_late(&self, turn: &mut Turn) -> Option<Input> {
        let with_code = Vec::from_iter(self.holds.iter().filter(|hold| hold.details.access_code.is_some()));
        let older = &self.holds[..self.holds.len().div_ceil(2)];
        let hold = turn.dice.pick(&with_code).copied().or_else(|| turn.dice.pick(older))?;
        let payment = Payment {
            payment_ref: payment_ref(hold, turn.dice),
            amount: Some(hold.total()),
            discount: None,
            currency: None,
            shared: false,
            by: unsigned().by,
        };
        Some(Input::Command(Command::Confirm { target: Target { id: hold.id, buyer: None }, payment }))
    }

    /// Asks for any other basket, or for as many or more units of one item, or for the same items in other numbers.
    fn change(&self, turn: &mut Turn) -> Option<Input> {
        let (target, hold) = self.target(turn)?;
        let resized = |line: &OrderLine, dice: &mut Dice| RequestedLine {
            item: line.item.clone(),
            quantity: (line.quantity + dice.roll(0..=2) - 1).max(1),
            price: dice.one_in(4).then_some(line.price),
        };
        let wants = match turn.dice.roll(1..=3) {
            1 => self.basket(turn).into(),
            2 if turn.dice.one_in(3) => [RequestedLine { quantity: hold.units() + 6, ..self.requested(turn) }].into(),
            2 => [RequestedLine { quantity: hold.units(), ..self.requested(turn) }].into(),
            _ => hold.lines.iter().map(|line| resized(line, turn.dice)).collect(),
        };
        let key = (!turn.dice.one_in(3)).then(|| turn.dice.name("key", 4));
        let request = SwapRequest { wants, key, by: unsigned().by, tier: Some(turn.dice.name("tier", 3)) };
        Some(Input::Command(Command::Change { target, request: Box::new(request) }))
    }

    fn release(&self, turn: &mut Turn) -> Option<Input> {
        Some(Input::Command(Command::Release { target: self.target(turn)?.0, why: unsigned() }))
    }

    fn extend(&self, turn: &mut Turn) -> Option<Input> {
        let (target, _) = self.target(turn)?;
        let longest_seconds = if target.buyer.is_some() { turn.terms.longest_hold_seconds() } else { MAX_HOLD_SECONDS };
        let until = ticks_after(turn.now, turn.dice.roll(0..=40) as i64);
        Some(Input::Command(Command::Extend { target, until, longest_seconds, by: unsigned().by }))
    }

    fn refund(&self, turn: &mut Turn) -> Option<Input> {
        let (target, hold) = self.target(turn)?;
        let dice = &mut *turn.dice;
        let part = |line: &OrderLine| {
            Some(RequestedLine { item: line.item.clone(), quantity: dice.maybe(2, 1..=line.quantity)?, price: None })
        };
        let some_or_none = hold.lines.iter().rev().filter_map(part).collect();
        let request = RefundRequest {
            refund_ref: dice.name("refund", 3),
            lines: (!dice.one_in(3)).then_some(some_or_none),
            restock: (!dice.one_in(8)).then(|| !dice.one_in(3)),
            amount: dice.one_in(2).then(|| dice.maybe(2, 1..=2).unwrap_or(hold.total() * 2 / 3)),
            payment_ref: dice.one_in(3).then(|| payment_ref(hold, dice)),
            why: unsigned(),
        };
        Some(Input::Command(Command::Refund { target, request: Box::new(request) }))
    }

    fn give_a_payment_back(&self, turn: &mut Turn) -> Option<Input> {
        let (target, payment_ref) = self.sent.iter().rev().find_map(|input| match input {
            Input::Command(Command::Confirm { target, payment }) => Some((target.clone(), payment.payment_ref.clone())),
            _ => None,
        })?;
        let refund_ref = turn.dice.name("refund", 3);
        let payment_ref = Some(payment_ref);
        let request =
            RefundRequest { refund_ref, lines: None, restock: Some(true), amount: None, payment_ref, why: unsigned() };
        Some(Input::Command(Command::Refund { target, request: Box::new(request) }))
    }

    fn withdraw(&self, turn: &mut Turn) -> Option<Input> {
        let (id, buyer) = self.entry(turn)?;
        Some(Input::Queue(QueueCommand::Withdraw { id, buyer, why: unsigned() }))
    }

    fn read_entry(&self, turn: &mut Turn) -> Option<Input> {
        let (id, buyer) = self.entry(turn)?;
        Some(Input::Queue(QueueCommand::Read { id, buyer }))
    }

    fn list_entries(&self, turn: &mut Turn) -> Option<Input> {
        let (_, buyer) = turn.lately(&self.entries)?;
        Some(Input::Queue(QueueCommand::List { buyer: buyer.clone(), skip: 0, limit: usize::MAX }))
    }

    fn read_record(&self, turn: &mut Turn) -> Option<Input> {
        let skip = turn.dice.maybe(2, 0..=10).unwrap_or(0) as usize;
        let limit = turn.dice.roll(1..=40) as usize;
        turn.terms.draw.is_some().then_some(Input::Queue(QueueCommand::Record { skip, limit }))
    }

    /// An entry, and the buyer who asks about it, if it is not the shop. Now and then it is not to be found.
    fn entry(&self, turn: &mut Turn) -> Option<(EntryId, Option<BuyerId>)> {
        let (id, buyer) = turn.lately(&self.entries)?;
        Some(match turn.dice.roll(1..=30) {
            1 => (turn.entry_id(), None),
            2 => (*id, Some(self.buyer(turn))),
            3..=15 => (*id, Some(buyer.clone())),
            _ => (*id, None),
        })
    }

    /// Picks a reservation. Now and then it is one that does not exist, or is another buyer's.
    fn target(&self, turn: &mut Turn) -> Option<(Target, &Hold)> {
        let hold = turn.lately(&self.holds)?;
        let target = match turn.dice.roll(1..=30) {
            1 => Target { id: turn.id_for(&hold.buyer), buyer: None },
            2 => Target { id: hold.id, buyer: Some(self.buyer(turn)) },
            3..=15 => Target { id: hold.id, buyer: Some(hold.buyer.clone()) },
            _ => Target { id: hold.id, buyer: None },
        };
        Some((target, hold))
    }
}

impl Turn<'_> {
    /// One time in `times`, an item that the activity does not have.
    pub fn item(&mut self, times: u64) -> ItemId {
        let index = self.dice.roll(1..=self.terms.items.len() as u64) as usize - 1;
        let known = self.terms.items.get_index(index).filter(|_| !self.dice.one_in(times));
        known.map_or_else(|| ItemId::stored("unknown"), |(id, _)| id.clone())
    }

    pub fn again(&mut self, mut input: Input) -> Input {
        // The HTTP server draws an id for each attempt, and the order of the lines must not matter.
        if let Input::Command(Command::Enter(id, _)) = &mut input {
            *id = self.entry_id();
        }
        if let Input::Command(Command::Reserve(request) | Command::Enter(_, request)) = &mut input {
            request.id = self.id_for(&request.buyer);
            request.wants.reverse();
        }
        if let Input::Command(Command::Change { request, .. }) = &mut input {
            request.wants.reverse();
        }
        if let Input::Command(Command::ReleaseMany { from, .. }) = &mut input {
            *from = 0;
        }
        input
    }

    /// A request from a new buyer, of good standing, who shares no identity with anyone.
    pub fn latecomer(&mut self, requested: RequestedLine) -> Request {
        let number = self.dice.bits();
        let buyer = BuyerId::stored(&format!("latecomer-{number}"));
        let identity = |kind| Identity { kind: Text::stored(kind), hash: u128::from(number).to_le_bytes() };
        Request {
            id: self.id_for(&buyer),
            buyer,
            wants: [requested].into(),
            key: None,
            by: unsigned().by,
            tier: self.terms.tiers.iter().flatten().next().cloned(),
            identities: IDENTITY_KINDS.map(identity).into(),
            proof: Proof::Waived,
            details: Default::default(),
        }
    }

    pub fn reserve_or_enter(&mut self, request: Request, enters: bool) -> Input {
        Input::Command(if enters { Command::Enter(self.entry_id(), request) } else { Command::Reserve(request) })
    }

    fn entry_id(&mut self) -> EntryId {
        EntryId::new(self.now, (u128::from(self.dice.bits()) << 64) | u128::from(self.dice.bits()))
    }

    fn id_for(&mut self, buyer: &BuyerId) -> ReservationId {
        ReservationId::new(self.now, KEY.shard(buyer), self.dice.bits())
    }

    /// Mostly picks one of the last few, since races are between calls that are close in time.
    fn lately<'a, T>(&mut self, all: &'a [T]) -> Option<&'a T> {
        let from = if self.dice.one_in(3) { 0 } else { all.len().saturating_sub(8) };
        self.dice.pick(&all[from..])
    }
}

fn find_code(_: &Crowd, turn: &mut Turn) -> Option<Input> {
    let item = turn.item(100);
    turn.terms.items.get(&item)?.codes?;
    Some(Input::FindCode(item, turn.dice.roll(0..=12)))
}

/// Mostly picks one of a few refs that are the hold's own, and otherwise one that any hold may use.
fn payment_ref(hold: &Hold, dice: &mut Dice) -> Text {
    if dice.one_in(5) { dice.name("payment", 3) } else { dice.name(&hold.id.to_string(), 3) }
}

/// The HTTP server accepts a challenge only from the buyer that it was made for, so no two buyers share a nonce.
fn nonce(buyer: &BuyerId, number: u8) -> [u8; 16] {
    let mut nonce = [number; 16];
    nonce[..buyer.len()].copy_from_slice(buyer.as_bytes());
    nonce
}
