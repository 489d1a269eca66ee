//! Checks the engine against the manual: each call must seem to have had the sale to itself, at one moment while it was
//! open. For a call that logs events, that moment is where the log has them. For any other call, some seq and some
//! reading of the clock must justify the answer (P2, for a shortage). No answer may depend on an event that is not
//! stored (P3). What the queue does by itself must be due where the log has it, and the queue may leave nothing undone
//! that is due.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};

use super::model::{self, Sale, Stock};
use super::order::{Order, units_of};
use super::queue_model::Entrant;
use super::queue_rules;
use super::rules::{self, Ruling};
use crate::domain::queue::{Entry, QueueCommand};
use crate::domain::{
    ActivityId, Answer, ChangeRequest, Command, CommandResult, Event, Holds, Payment, PublicStatus, Purchases, Refusal,
    RejectionCause, Reservation, Seq, Status, Time,
};
use crate::simulation::driver::call::{self, Call, CallId, Input};
use crate::simulation::driver::clock::Clock;

/// How long a sweep puts off a hold whose buyer has a request pending at the sequencer.
const SWEEP_DELAY_MICROS: i64 = 1_000;

/// The sale after each stored event.
pub struct History(Vec<Sale>);

impl History {
    pub fn new(created: &Event) -> Self {
        Self(vec![Sale::new(created)])
    }

    /// For an event that a load appends.
    pub fn append(&mut self, event: &Event) -> Result<()> {
        self.0.push(self.latest().after(event)?);
        Ok(())
    }

    pub fn latest(&self) -> &Sale {
        self.at(self.seq())
    }

    fn seq(&self) -> Seq {
        self.0.len() as Seq
    }

    fn at(&self, seq: Seq) -> &Sale {
        &self.0[seq as usize - 1]
    }

    /// Takes in one decision's events, which are committed at the time `at`, and credits them to their call.
    /// The sequencer's clock showed the times `within` while that commit was gathered.
    pub fn record(
        &mut self,
        events: &[Event],
        at: Time,
        within: &[Time],
        calls: &mut BTreeMap<CallId, Call>,
        clock: &Clock,
    ) -> Result<()> {
        let seq = self.seq();
        for event in events {
            self.0.push(self.latest().after(event)?);
        }
        let before = self.at(seq);
        let order = events[0].hold().and_then(|hold| before.order(hold.id).filter(|order| order.hold == *hold));
        let ends_whole = |order: &Order| rules::end_unpaid(order, events[0].clone()) == events;
        if let [Event::Expired { .. }, ..] = events {
            ensure!(order.is_some_and(|order| before.is_overdue(order, at)), "a hold expires early");
            ensure!(order.is_some_and(ends_whole), "a part payment is not owed back");
            return Ok(());
        }
        if let [Event::Extended { expires_at, by, .. }] = events
            && **by == *"resume"
        {
            ensure!(order.and_then(|order| before.renewal_for(order)) == Some(*expires_at), "no halt owes it that");
            return Ok(());
        }
        if let [began @ Event::PhaseBegan { .. }] = events {
            let is_due = within.iter().any(|&now| before.beginning(now).as_ref() == Some(began));
            ensure!(is_due, "a phase begins early, or not as its terms say");
            return Ok(());
        }
        // A part payment keeps the signature of the call that reported it.
        let signed = events.iter().find(|event| matches!(event, Event::Refunded { .. })).unwrap_or(&events[0]);
        let Some(call_id) = call::cause(signed) else {
            let is_due = within.iter().any(|&now| queue_rules::is_due(before, events, now));
            let next_up = || Vec::from_iter(within.last().and_then(|&now| queue_rules::next_up(before, now)));
            ensure!(is_due, "nobody asked for it, and the queue does not owe it; next up is {:?}", next_up());
            return Ok(());
        };
        let call = calls.get_mut(&call_id).context("P3: no open call asked for it")?;
        if let Input::Command(Command::ReleaseMany { holds, until, .. }) = &call.input {
            let is_meant = order.is_some_and(|order| is_among(order, holds, *until) && ends_whole(order));
            ensure!(is_meant && matches!(events[0], Event::Released { .. }), "it is not what was asked for: {call:?}");
        } else {
            ensure!(call.effects.is_empty(), "P4: one call takes effect twice: {call:?}");
            let rulings = || rulings_in(before, call, clock);
            let is_right = rulings().any(|ruling| ruling.is_ok_and(|due| due == events));
            ensure!(is_right, "the manual says {:?}\nto {call:?}", Vec::from_iter(rulings()));
        }
        call.effects.extend_from_slice(events);
        for sibling_id in call.siblings.clone() {
            let sibling = calls.get_mut(&sibling_id).filter(|sibling| sibling.effects.is_empty());
            if sibling_id > call_id {
                let later = sibling.with_context(|| format!("call {sibling_id} of the same batch has overtaken it"))?;
                later.window = self.seq()..=*later.window.end();
            } else if let Some(earlier) = sibling {
                earlier.window = *earlier.window.start()..=seq.min(*earlier.window.end());
            }
        }
        Ok(())
    }

    pub fn agrees_with(&self, status_now: &PublicStatus) -> Result<()> {
        let sale = self.latest();
        let rules = &status_now.rules;
        let stock = Vec::from_iter(status_now.counts.iter().map(|item| {
            let held = item.held as i64;
            let sold = item.sold as i64;
            Stock { available: item.stock as i64 - held - sold, held, sold }
        }));
        ensure!(status_now.seq == self.seq(), "P3: the engine is at seq {}, the log at {}", status_now.seq, self.seq());
        ensure!(stock == sale.stock, "P1: the engine counts {stock:?}, the log {:?}", sale.stock);
        let blocks_agree =
            rules.blocked.len() == sale.blocked.len() && sale.blocked.iter().all(|it| rules.blocked.contains(it));
        ensure!(
            blocks_agree && (&rules.terms, rules.mode, rules.halt) == (&sale.terms, sale.mode, sale.halt),
            "the rules are not the log's"
        );
        for (index, item) in sale.terms.items.keys().enumerate() {
            let due = sale.obtainable(item);
            ensure!(status_now.obtainable(index) as i64 == due, "{due} of {item} are obtainable");
        }
        sale.queue.agrees_with(&status_now.queue, &sale.terms)
    }

    /// `loaded` is every entry, as a node has it after a replay at `now`.
    pub fn has_entries(&self, loaded: &[Entry], now: Time) -> Result<()> {
        let sale = self.latest();
        let due = Vec::from_iter(sale.queue.entrants.iter().map(|entrant| sale.shown(entrant, sale.is_closed(now))));
        ensure!(loaded == due, "P6: the engine has the entries {loaded:?}, the log {due:?}");
        Ok(())
    }

    /// Checks what a later activity would carry over from this one, whose log this is.
    pub fn hands_on(&self, log: &[Event]) -> Result<()> {
        let sale = self.latest();
        let mut purchases = Purchases::default();
        log.iter().for_each(|event| purchases.apply(event));
        let [Event::CarriedOver(told)] = &purchases.into_events(&ActivityId::stored("sale"))[..] else {
            bail!("so few purchases make one event")
        };
        let mut buyers = BTreeMap::new();
        let mut identities = BTreeMap::new();
        for order in &sale.orders {
            for line in order.live_lines() {
                *buyers.entry((&order.hold.buyer, &line.item)).or_default() += line.quantity;
                for identity in &order.identities {
                    *identities.entry((&order.hold.buyer, &identity.kind, identity.hash)).or_default() += line.quantity;
                }
            }
        }
        let told_buyers = told.buyers.iter().map(|(buyer, item, units)| ((buyer, item), *units));
        let told_identities = told.identities.iter().map(|(buyer, it, units)| ((buyer, &it.kind, it.hash), *units));
        ensure!(told_buyers.eq(buyers) && told_identities.eq(identities), "the log does not have {told:?}");
        Ok(())
    }

    pub fn owes_no_turn(&self, now: Time) -> Result<()> {
        owes_no_turn(self.latest(), now)
    }

    /// `seq` is the one that came with the answer.
    pub fn bears_out(&self, call: &Call, outcome: &CommandResult, seq: Seq, clock: &Clock) -> Result<()> {
        ensure!(seq <= self.seq(), "P3: the answer rests on events that are not stored");
        ensure!(seq >= call.sent_seq, "the answer is older than the request");
        let sale = self.at(seq);
        match (&call.input, outcome) {
            (Input::Command(Command::List { buyer, .. }), Ok(Answer::Reservations { page: told, has_more: false })) => {
                self.lists(told, sale.orders_of(buyer), call)
            }
            (Input::Command(Command::Sweep), Ok(Answer::Swept { next })) => {
                let soon = Time(clock.peak().0 + SWEEP_DELAY_MICROS);
                let is_watched = |order: &Order| next.is_some_and(|next| next <= order.deadline().max(soon));
                let is_halted = self.at(call.sent_seq).halt.is_some();
                ensure!(
                    is_halted || self.still_held(call, seq).all(is_watched),
                    "P4: the next sweep is too late for a hold"
                );
                Ok(())
            }
            (Input::Command(Command::ReleaseMany { holds, until, .. }), Ok(Answer::Released { count, more_from })) => {
                // A hold that gained the item by a change may have been looked at before that.
                let was_always_among = |order: &Order| match &**holds {
                    Holds::WithItem(item) => order.versions.iter().all(|(_, lines)| units_of(lines, item) > 0),
                    _ => true,
                };
                let mut left = self.still_held(call, seq);
                let has_missed = left.any(|order| is_among(order, holds, *until) && was_always_among(order));
                ensure!(more_from.is_some() || !has_missed, "a hold was missed");
                let released = call.effects.iter().filter(|event| matches!(event, Event::Released { .. })).count();
                ensure!(*count == released, "P3: the log has {released} releases");
                Ok(())
            }
            (input, Ok(answer)) => {
                if call.effects.is_empty() {
                    let is_idle = |ruling: Ruling| ruling.is_ok_and(|events| events.is_empty());
                    ensure!(self.rulings(call, seq, clock).any(is_idle), "P3: a yes, and the log has nothing for it");
                }
                match input {
                    Input::FindCode(item, number) => {
                        let due = Answer::CodeHolder(sale.codes.holder(item, *number));
                        ensure!(*answer == due, "P3: the log has {due:?}");
                        Ok(())
                    }
                    Input::Change(request) => tells_of_its_change(answer, request, call, sale),
                    Input::Queue(_) | Input::Command(Command::Enter(..)) => {
                        tells_of_the_queue(answer, call, sale, clock)
                    }
                    Input::Command(_) => tells_of_its_order(answer, call, sale),
                }
            }
            (input, Err(refusal)) => {
                ensure!(call.effects.is_empty(), "P4: a refused call took effect");
                let mut bare = refusal.clone();
                match (&mut bare, input) {
                    (Refusal::Invalid(_), _) => bare = rules::invalid(),
                    (Refusal::LimitReached { reservations, .. }, Input::Command(Command::Reserve(request))) => {
                        let live = sale.orders_of(&request.buyer).filter(|order| order.is_live());
                        self.lists(&std::mem::take(reservations), live, call)?;
                    }
                    (Refusal::LimitReached { reservations, .. }, Input::Command(Command::Change { .. })) => {
                        let buyer = &rules::subject(sale, input).context("P3: the log has no such hold")?.hold.buyer;
                        let live = sale.orders_of(buyer).filter(|order| order.is_live());
                        self.lists(&std::mem::take(reservations), live, call)?;
                    }
                    _ => {}
                }
                let promise = if let Refusal::Short { .. } = refusal { "P2: " } else { "" };
                let was_true =
                    self.rulings(call, seq, clock).any(|ruling| ruling.is_err_and(|due| due.contains(&bare)));
                ensure!(was_true, "{promise}the refusal was not due at any moment of the call");
                Ok(())
            }
        }
    }

    /// A segment hears of a turn after the sequencer, so one that came while the call was open may be missing.
    fn lists<'a>(&self, told: &[Reservation], orders: impl Iterator<Item = &'a Order>, call: &Call) -> Result<()> {
        let is_new_turn = |order: &Order| order.is_a_turn && self.at(call.sent_seq).order(order.hold.id).is_none();
        let is_told = |order: &Order| told.iter().any(|told| told.hold.id == order.hold.id);
        let orders = Vec::from_iter(orders.filter(|order| is_told(order) || !is_new_turn(order)));
        ensure!(told.len() == orders.len(), "the log has {} reservations to list", orders.len());
        told.iter().zip(orders).try_for_each(|(told, order)| shows(told, order))
    }

    /// What the manual says at each moment at which the call may have been decided, the latest first.
    fn rulings(&self, call: &Call, seq: Seq, clock: &Clock) -> impl Iterator<Item = Ruling> {
        (*call.window.start()..=seq.min(*call.window.end()))
            .rev()
            .flat_map(move |seq| rulings_in(self.at(seq), call, clock))
    }

    /// The holds of the call's segment that were there before it, and still are at `seq`.
    fn still_held(&self, call: &Call, seq: Seq) -> impl Iterator<Item = &Order> {
        let (segment, segments) = call.segment;
        let older = self.at(seq).orders.iter().take(self.at(call.sent_seq).orders.len()).map(|order| &**order);
        older.filter(move |order| order.status == Status::Held && order.hold.id.shard().segment(segments) == segment)
    }
}

/// What the manual says in this sale at each time that the clock showed during the call.
fn rulings_in(sale: &Sale, call: &Call, clock: &Clock) -> impl Iterator<Item = Ruling> {
    let times = clock.since(call.sent_mark);
    let earliest = times.iter().copied().fold(clock.now(), Time::min);
    times.iter().map(move |&now| rules::rule(sale, &call.input, earliest, now))
}

/// Takes the first decision off a commit. Most are one event; an instant checkout, a reinstatement and the refund
/// of a part payment are two, and the end of a hold has one more for each part payment.
pub fn next_decision<'a>(events: &mut &'a [Event], before: &Sale) -> Option<&'a [Event]> {
    let length = match *events {
        [Event::Reinstated { .. }, ..] | [_, Event::Confirmed { payment: None, .. }, ..] => 2,
        [Event::PaymentRejected { cause: RejectionCause::Refunded, .. }, ..] => 2,
        [Event::Expired { hold } | Event::Released { hold, .. }, ..] => {
            1 + before.order(hold.id).map_or(0, |order| order.parts.len())
        }
        _ => 1,
    };
    events.split_off(..length.min(events.len())).filter(|decision| !decision.is_empty())
}

fn is_among(order: &Order, holds: &Holds, until: Time) -> bool {
    order.created_at <= until
        && match holds {
            Holds::All => true,
            Holds::WithItem(item) => order.kept.iter().any(|line| line.item == *item),
            Holds::OfBuyers(buyers) => buyers.contains(&order.hold.buyer),
        }
}

fn tells_of_its_change(answer: &Answer, request: &ChangeRequest, call: &Call, sale: &Sale) -> Result<()> {
    let Answer::Applied(told) = answer else { bail!("it is the wrong kind of answer for a change") };
    if let Some(key) = &request.key {
        let (_, first) = sale.change_keys.get(&key.key).context("P4: the log does not have the key")?;
        ensure!(told == first, "P4: the first answer was {first:?}");
    } else {
        let count = call.effects.first().map_or(0, model::count_of);
        ensure!((told.count, told.released) == (count, None), "P3: the log counts {count}");
    }
    Ok(())
}

fn tells_of_its_order(answer: &Answer, call: &Call, sale: &Sale) -> Result<()> {
    let made = match call.effects.first() {
        Some(Event::Reserved { hold, .. }) => sale.order(hold.id),
        _ => None,
    };
    let order = made.or_else(|| rules::subject(sale, &call.input)).context("P3: the log has no such reservation")?;
    let (is_short, bought_nothing) = match &call.input {
        Input::Command(Command::Confirm { payment: Payment { payment_ref, .. }, .. }) => {
            (order.status == Status::Held && order.has_part(payment_ref), !order.was_bought_by(payment_ref))
        }
        _ => (false, false),
    };
    match (answer, made.is_some(), is_short, bought_nothing) {
        (Answer::Made(told), true, ..)
        | (Answer::Underpaid(told), _, true, _)
        | (Answer::RefundRequired(told), _, false, true)
        | (Answer::Reservation(told), false, false, false) => shows(told, order),
        _ => bail!("P4: it is the wrong kind of answer for {order:?}"),
    }
}

fn tells_of_the_queue(answer: &Answer, call: &Call, sale: &Sale, clock: &Clock) -> Result<()> {
    let queue = &sale.queue;
    let due = |is_closed| {
        let shown = |entrant: &Entrant| sale.shown(entrant, is_closed);
        Some(match &call.input {
            Input::Command(Command::Enter(_, request)) if call.effects.is_empty() => {
                Answer::Entry(shown(queue_rules::earlier(sale, request)?).into())
            }
            Input::Command(Command::Enter(id, _)) => Answer::Entered(shown(queue.find(*id, &None)?).into()),
            Input::Queue(QueueCommand::Withdraw { id, buyer, .. } | QueueCommand::Read { id, buyer }) => {
                Answer::Entry(shown(queue.find(*id, buyer)?).into())
            }
            Input::Queue(QueueCommand::List { buyer, skip, limit }) => {
                Answer::Entries(queue.of(buyer).skip(*skip).take(*limit).map(shown).collect())
            }
            Input::Queue(QueueCommand::Record { skip, limit }) => {
                Answer::Draw(queue.record(*skip, *limit, is_closed, &sale.orders).into())
            }
            Input::Queue(QueueCommand::Supply { .. }) => {
                Answer::Draw(queue.record(0, 0, is_closed, &sale.orders).into())
            }
            _ => return None,
        })
    };
    let is_right = clock.since(call.sent_mark).iter().any(|&now| due(sale.is_closed(now)).as_ref() == Some(answer));
    ensure!(is_right, "P3: the log has {:?}", due(sale.is_closed(clock.now())));
    match &call.effects[..] {
        // An entry that can be served is served at once.
        [Event::Entered(entered)] => owes_no_turn(sale, entered.decided_at),
        _ => Ok(()),
    }
}

fn owes_no_turn(sale: &Sale, now: Time) -> Result<()> {
    let next_up = queue_rules::next_up(sale, now);
    ensure!(next_up.is_none(), "an entry that could be served is left waiting: {next_up:?}");
    Ok(())
}

fn shows(told: &Reservation, order: &Order) -> Result<()> {
    let is_same = (&told.hold, &told.key, told.status) == (&order.hold, &order.key, order.status)
        && (told.created_at, told.expires_at) == (order.created_at, order.expires_at)
        && told.payment() == order.payment.as_ref()
        && (told.part_payments(), told.received(), told.due()) == (&order.parts, order.received(), order.due())
        && told.rejected_payments() == order.rejected
        && told.refunds() == order.refunds;
    ensure!(is_same, "P3: the log has {order:?}");
    for line in &order.hold.lines {
        let first = order.hold.details.codes.iter().find(|codes| codes.item == line.item).map(|codes| codes.first);
        let due = first.map(|first| (first..first + line.quantity, first + units_of(&order.kept, &line.item)));
        ensure!(told.codes_of(line) == due, "the codes of {line:?}, and the first void one, are {due:?}");
    }
    Ok(())
}
