//! Says what became of a buyer's reservation or entry: the one from the time that was asked about, or else the one
//! that came furthest.

use hashbrown::HashSet;
use indexmap::IndexMap;

use super::{MOST_EVENTS, answer};
use crate::api::log::Explanation;
use crate::domain::queue::{DropReason, Stage, draw};
use crate::domain::{
    EntryId, Event, Hold, Inquiry, ItemId, PublicStatus, RejectionCause, ReservationId, Shortage, Time,
};

pub struct Story<'a> {
    inquiry: &'a Inquiry,
    /// `None` if no time was asked about.
    period: Option<[Time; 2]>,
    entry: Option<Entry>,
    /// Set once that entry has been withdrawn.
    withdrawal: Option<Explanation>,
    /// The buyer's first reservations, oldest first.
    orders: IndexMap<ReservationId, Order>,
    /// Everyone's entries that wait for a draw, from which the buyer's rank is worked out.
    undrawn: HashSet<EntryId>,
}

struct Order {
    /// Whether it is what the question is about: it was made at that time, or for their entry.
    is_asked_about: bool,
    has_the_item: bool,
    fate: Explanation,
}

struct Entry {
    id: EntryId,
    items: Vec<ItemId>,
    rank: Option<u32>,
    /// How many entries the draw ranked.
    drawn: Option<usize>,
    is_served: bool,
}

impl<'a> Story<'a> {
    pub fn new(inquiry: &'a Inquiry, period: Option<[Time; 2]>) -> Self {
        Self { inquiry, period, entry: None, withdrawal: None, orders: IndexMap::new(), undrawn: HashSet::new() }
    }

    pub fn apply(&mut self, event: &Event, at: Time, status: &PublicStatus) {
        self.follow_draw(event, status);
        if event.buyer() != Some(&self.inquiry.buyer) {
            return;
        }
        let wants = |item: &ItemId| self.inquiry.item.as_ref().is_none_or(|wanted| wanted == item);
        let is_then = |at: Time| self.period.is_none_or(|[start, end]| (start..=end).contains(&at));
        let is_the_entry = |id: EntryId| self.entry.as_ref().is_some_and(|entry| entry.id == id);
        match event {
            // Nobody gets anything from a draw or a line at the moment of asking, so an entry of any time is the answer.
            Event::Entered(entered) if entered.wants.iter().any(|line| wants(&line.item)) => {
                let is_later = self.period.is_some_and(|[_, end]| entered.decided_at > end);
                if !is_later || self.entry.is_none() {
                    let items = entered.wants.iter().map(|line| line.item.clone()).collect();
                    self.entry =
                        Some(Entry { id: entered.id, items, rank: entered.rank, drawn: None, is_served: false });
                    self.withdrawal = None;
                }
            }
            Event::Withdrawn { id, why, .. } if is_the_entry(*id) => {
                let sentence = match DropReason::of(why) {
                    Some(reason) => format!("Their entry was dropped when its turn came, because {}.", dropped(reason)),
                    None => format!("Their entry was withdrawn by {}.", who(&why.by)),
                };
                self.withdrawal = Some(answer("entry_withdrawn", sentence, Some(at)));
            }
            Event::Reserved { hold, turn, decided_at, .. } if self.orders.len() < MOST_EVENTS => {
                let is_asked_about = match turn {
                    Some(turn) => is_the_entry(turn.entry),
                    None => is_then(*decided_at) || is_then(at),
                };
                let has_the_item = hold.lines.iter().any(|line| wants(&line.item));
                let order = fate(event, hold, at).map(|fate| (hold.id, Order { is_asked_about, has_the_item, fate }));
                self.orders.extend(order);
                if let Some(entry) = self.entry.as_mut().filter(|_| turn.is_some() && is_asked_about) {
                    entry.is_served = true;
                }
            }
            _ => {
                let Some((hold, order)) = event.hold().and_then(|it| Some((it, self.orders.get_mut(&it.id)?))) else {
                    return;
                };
                if let Event::Changed { decided_at, .. } = event {
                    order.has_the_item = hold.lines.iter().any(|line| wants(&line.item));
                    order.is_asked_about |= is_then(*decided_at);
                }
                if let Some(fate) = fate(event, hold, at) {
                    order.fate = fate;
                }
            }
        }
    }

    /// The fate of the reservation with the item that came furthest, and of those the last.
    fn best(&self, is_wanted: impl Fn(&Order) -> bool) -> Option<&Explanation> {
        let orders = self.orders.values().filter(|order| order.has_the_item && is_wanted(order));
        orders.map(|order| &order.fate).max_by_key(|fate| ["held", "bought"].iter().position(|code| *code == fate.code))
    }

    /// What became of a reservation that they made at any time. A buyer's own idea of the time is seldom exact.
    pub fn at_any_time(&self) -> Option<&Explanation> {
        self.best(|_| true)
    }

    fn follow_draw(&mut self, event: &Event, status: &PublicStatus) {
        match event {
            Event::Entered(entered) if entered.rank.is_none() => drop(self.undrawn.insert(entered.id)),
            Event::Withdrawn { id, .. } if status.queue.stage == Stage::Entering => drop(self.undrawn.remove(id)),
            Event::Drawn { seed, .. } => {
                let ids = Vec::from_iter(std::mem::take(&mut self.undrawn));
                if let Some(entry) = self.entry.as_mut().filter(|entry| entry.rank.is_none()) {
                    entry.rank = draw::shuffle(seed, &ids, |id| id)
                        .zip(1..)
                        .find_map(|(id, rank)| (id == entry.id).then_some(rank));
                    entry.drawn = Some(ids.len());
                }
            }
            _ => {}
        }
    }

    /// `None` if the buyer has no reservation or entry that the question is about. `status` is the latest.
    pub fn explain(&self, status: &PublicStatus, now: Time) -> Option<Explanation> {
        let order = self.best(|order| order.is_asked_about);
        let is_settled = |fate: &&Explanation| ["held", "bought"].contains(&&*fate.code);
        let is_served = self.entry.as_ref().is_none_or(|entry| entry.is_served);
        if let Some(known) = order.filter(|fate| is_served || is_settled(fate)).or(self.withdrawal.as_ref()) {
            return Some(known.clone());
        }
        let &Entry { ref items, rank, drawn, .. } = self.entry.as_ref().filter(|entry| !entry.is_served)?;
        let is_closed = status.rules.is_closed(now);
        let Some(rank) = rank else {
            let rest = if is_closed { "the sale closed before it was made" } else { "it has not been made yet" };
            return Some(answer("not_drawn_yet", format!("They entered the draw, and {rest}."), None));
        };
        let reached_by = |item| status.queue.reached.get(status.rules.terms.items.get_index_of(item)?).copied();
        let reached = items.iter().map(|item| reached_by(item).unwrap_or(0)).min().unwrap_or(0);
        let (code, place) = match drawn {
            Some(count) => ("not_drawn", format!("The draw ranked them {rank} of {count}")),
            None => ("in_line", format!("They joined the line at rank {rank}")),
        };
        let progress = match reached {
            0 => "no unit of what they wanted has gone to the line".to_owned(),
            _ if reached < rank => format!("the units of what they wanted went to ranks up to {reached}"),
            _ => "there were never enough units free for all that they asked for".to_owned(),
        };
        let terms = &status.rules.terms;
        let is_sold_out =
            |item| terms.items.get_index_of(item).and_then(|it| status.shortage(it)) == Some(Shortage::SoldOut);
        let rest = match is_closed {
            _ if items.iter().any(is_sold_out) => "; it has sold out",
            true => "; the sale has closed",
            false => "; they are still waiting",
        };
        Some(answer(code, format!("{place}, and {progress}{rest}."), None))
    }
}

/// What an event says of its reservation, if it changes the answer.
fn fate(event: &Event, Hold { id, .. }: &Hold, at: Time) -> Option<Explanation> {
    let (code, sentence) = match event {
        Event::Reserved { .. } => ("held", format!("They did get one: the hold {id} is waiting for their payment.")),
        Event::Confirmed { .. } => ("bought", format!("They did get one: the order {id} is confirmed.")),
        Event::Expired { .. } => ("expired", "They had a hold, but it ran out before it was paid for.".to_owned()),
        Event::Released { why, .. } => {
            let reason = why.reason.as_ref().map_or_else(String::new, |reason| format!(" ({reason})"));
            ("released", format!("They had a hold, but it was released by {}{reason}.", who(&why.by)))
        }
        Event::PaymentRejected { cause: RejectionCause::Expired, .. } => (
            "paid_late",
            "They had a hold, but it ran out before they had paid in full, so their payment bought nothing.".to_owned(),
        ),
        Event::Refunded { ends_order: true, .. } => {
            ("refunded", format!("They got one, but the order {id} was refunded."))
        }
        _ => return None,
    };
    Some(answer(code, sentence, Some(at)))
}

fn who(by: &str) -> &str {
    match by {
        "buyer" => "the buyer",
        "shop" => "the shop",
        "admin" => "an admin",
        name => name,
    }
}

fn dropped(reason: DropReason) -> &'static str {
    match reason {
        DropReason::Blocked => "an admin had blocked them",
        DropReason::ChallengeRequired => "the sale had come to need a challenge that they had not solved",
        DropReason::PriceChanged => "the price had risen",
        DropReason::LimitReached => "it would have passed a purchase limit",
        DropReason::NotEligible => "the sale was not open to their tier or identity",
    }
}
