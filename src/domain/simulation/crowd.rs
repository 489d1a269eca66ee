//! Makes up the commands. Like real clients, the crowd knows only what it has sent and been told,
//! and it retries whether or not it has had an answer.

use super::dice::Dice;
use crate::domain::{Answer, BuyerId, Command, Hold, ItemId, Outcome, Payment, Request, ReservationId};
use crate::domain::{Proof, Target, Terms, Text, Time, Units, Want, Why};

/// `None` if the move can't be made yet.
type Move = fn(&Crowd, &mut Turn) -> Option<Command>;

/// Each with its usual weight.
const MOVES: &[(u64, Move)] = &[
    (10, Crowd::reserve),
    (3, Crowd::retry),
    (4, Crowd::confirm),
    (2, Crowd::release),
    (1, |crowd, turn| Some(Command::Read { target: crowd.target(turn)? })),
    (1, |crowd, turn| Some(Command::List { buyer: crowd.buyer(turn) })),
    (2, |_, _| Some(Command::Sweep)),
];

/// What a move is made from.
pub struct Turn<'a> {
    pub dice: &'a mut Dice,
    pub terms: &'a Terms,
    pub now: Time,
}

pub struct Crowd {
    moves: Vec<(u64, Move)>,
    buyers: u64,
    largest_quantity: Units,
    sent: Vec<Command>,
    holds: Vec<Hold>,
}

impl Crowd {
    pub fn new(dice: &mut Dice) -> Self {
        Self {
            moves: MOVES.iter().map(|&(weight, make)| (weight * dice.roll(1..=4), make)).collect(),
            buyers: if dice.one_in(3) { dice.roll(1..=5) } else { dice.roll(10..=80) },
            largest_quantity: if dice.one_in(4) { 20 } else { dice.roll(1..=5) },
            sent: Vec::new(),
            holds: Vec::new(),
        }
    }

    pub fn command(&mut self, turn: &mut Turn) -> Option<Command> {
        let command = turn.dice.weighted(&self.moves)?(self, turn)?;
        self.sent.push(command.clone());
        Some(command)
    }

    pub fn hear(&mut self, outcome: &Outcome) {
        if let Ok(Answer::Made(reservation) | Answer::Reservation(reservation)) = outcome
            && !self.holds.contains(&reservation.hold)
        {
            self.holds.push(reservation.hold.clone());
        }
    }

    fn reserve(&self, turn: &mut Turn) -> Option<Command> {
        let mut wants: Vec<Want> = Vec::new();
        for _ in 0..turn.dice.roll(1..=2) {
            let want = self.want(turn)?;
            if wants.iter().all(|earlier| earlier.item != want.item) {
                wants.push(want);
            }
        }
        // There are few keys, so buyers share them, and now and then use one again for another basket.
        let key = (!turn.dice.one_in(4)).then(|| Text::stored(&format!("key-{}", turn.dice.roll(1..=30))));
        let buyer = self.buyer(turn);
        Some(Command::Reserve(Request { key, ..turn.request(buyer, wants) }))
    }

    fn want(&self, turn: &mut Turn) -> Option<Want> {
        let Turn { dice, terms, .. } = turn;
        let (id, item) = terms.items.get_index(dice.roll(1..=terms.items.len() as u64) as usize - 1)?;
        Some(Want {
            item: if dice.one_in(100) { ItemId::stored("unknown") } else { id.clone() },
            quantity: dice.roll(1..=self.largest_quantity),
            price: dice.one_in(4).then(|| item.price + u64::from(dice.one_in(10))),
        })
    }

    fn retry(&self, turn: &mut Turn) -> Option<Command> {
        let mut command = turn.dice.pick(recent(&self.sent))?.clone();
        if let Command::Reserve(request) = &mut command {
            // The door draws an id for each attempt.
            request.id = turn.id_for(&request.buyer);
        }
        Some(command)
    }

    fn confirm(&self, turn: &mut Turn) -> Option<Command> {
        let payment_ref = Text::stored(&format!("payment-{}", turn.dice.roll(1..=2)));
        let payment = Payment { payment_ref, amount: None, by: Text::stored("shop") };
        Some(Command::Confirm { target: self.target(turn)?, payment })
    }

    fn release(&self, turn: &mut Turn) -> Option<Command> {
        Some(Command::Release { target: self.target(turn)?, why: Why { by: Text::stored("buyer"), reason: None } })
    }

    fn buyer(&self, turn: &mut Turn) -> BuyerId {
        BuyerId::stored(&format!("buyer-{}", turn.dice.roll(1..=self.buyers)))
    }

    fn target(&self, turn: &mut Turn) -> Option<Target> {
        let among = if turn.dice.one_in(3) { &self.holds } else { recent(&self.holds) };
        let Hold { id, buyer, .. } = turn.dice.pick(among)?;
        Some(match turn.dice.roll(1..=20) {
            1 => Target { id: turn.id_for(buyer), buyer: None },
            2 => Target { id: *id, buyer: Some(self.buyer(turn)) },
            3..=10 => Target { id: *id, buyer: Some(buyer.clone()) },
            _ => Target { id: *id, buyer: None },
        })
    }
}

impl Turn<'_> {
    pub fn request(&mut self, buyer: BuyerId, wants: Vec<Want>) -> Request {
        Request {
            id: self.id_for(&buyer),
            buyer,
            wants: wants.into(),
            key: None,
            by: Text::stored("buyer"),
            tier: None,
            identities: Vec::new(),
            proof: Proof::Waived,
        }
    }

    fn id_for(&mut self, buyer: &BuyerId) -> ReservationId {
        ReservationId::new(self.now, buyer.home(), self.dice.bits())
    }
}

/// Races are between commands that are close in time.
fn recent<T>(all: &[T]) -> &[T] {
    &all[all.len().saturating_sub(8)..]
}
