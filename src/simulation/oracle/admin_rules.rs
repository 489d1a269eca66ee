//! What the manual says an admin's change to the whole activity does.

use std::collections::BTreeSet;

use super::model::Sale;
use super::rules::{NO_EFFECT, Ruling, invalid, refuse_if};
use crate::domain::queue::Stage;
use crate::domain::{
    Attribution, Change, ChangeRequest, CodeSource, Event, Item, Keyed, Mode, Phase, Refusal, Renewal, Shortage, Terms,
    Text, Time, Units,
};

pub fn change_once(sale: &Sale, ChangeRequest { change: what, why, key }: ChangeRequest, now: Time) -> Ruling {
    let Some(key) = key else { return change(sale, what, why, None, now) };
    refuse_if(sale.adjustments.contains_key(&key.key), Refusal::KeyReused)?;
    if let Some((digest, answer)) = sale.change_keys.get(&key.key) {
        refuse_if(*digest != key.digest, Refusal::KeyReused)?;
        return match (what, answer.released) {
            (Change::EndRelease(count), None) => Ok(vec![Event::HoldsReleased { key: key.key, count, by: why.by }]),
            _ => NO_EFFECT,
        };
    }
    let action = Text::stored(match what {
        Change::Switch(Mode::Running) | Change::EndHalt(_) => "resume",
        Change::Switch(Mode::Closed) => "close",
        Change::Switch(_) => "pause",
        Change::Block(_) => "block",
        Change::Unblock(_) => "unblock",
        Change::BeginRelease | Change::EndRelease(_) => "release_holds",
        _ => "edit",
    });
    let keyed = Keyed { key, decided_at: now };
    let events = change(sale, what, why.clone(), Some(keyed.clone()), now)?;
    Ok(if events.is_empty() { vec![Event::ChangeRequested { action, why, keyed }] } else { events })
}

fn change(sale: &Sale, change: Change, why: Attribution, keyed: Option<Keyed>, now: Time) -> Ruling {
    let unless_closed = refuse_if(sale.is_closed(now), Refusal::Closed);
    let event = match change {
        Change::Block(buyers) => {
            let buyers = Vec::from_iter(&BTreeSet::from_iter(buyers) - &sale.blocked);
            (!buyers.is_empty()).then_some(Event::Blocked { buyers, why, keyed })
        }
        Change::Unblock(buyers) => {
            let buyers = Vec::from_iter(&BTreeSet::from_iter(buyers) & &sale.blocked);
            (!buyers.is_empty()).then_some(Event::Unblocked { buyers, why, keyed })
        }
        Change::EndHalt(seq) => {
            refuse_if(sale.halt.is_some_and(|halt| halt != seq), Refusal::Halted)?;
            let renewal = Renewal { decided_at: now, holds_until: now.plus_seconds(sale.terms.hold_seconds) };
            sale.halt.map(|_| Event::Switched { mode: Mode::Running, why, keyed, ends_halt: Some(renewal) })
        }
        Change::Switch(mode) => {
            refuse_if(mode == Mode::Running && sale.halt.is_some(), Refusal::Halted)?;
            // Closing is final, so it must be logged even after `closes_at`: a clock can go back.
            if mode != Mode::Closed {
                unless_closed?;
            }
            (mode != sale.mode).then_some(Event::Switched { mode, why, keyed, ends_halt: None })
        }
        Change::Adjust { item, change, key } if sale.adjustments.contains_key(&key) => {
            refuse_if(sale.adjustments[&key] != (item, change), Refusal::KeyReused)?;
            None
        }
        Change::Adjust { item, change, key } => {
            refuse_if(sale.change_keys.contains_key(&key), Refusal::KeyReused)?;
            unless_closed?;
            let stock = sale.stock_of(&item).filter(|_| change != 0).ok_or_else(|| vec![invalid()])?;
            let short = Refusal::Short { item: item.clone(), shortage: Shortage::NotEnough, quota: None };
            refuse_if(change > 0 && sale.terms.items[&item].codes == Some(CodeSource::Imported), invalid())?;
            refuse_if(stock.available + change < 0, short)?;
            Some(Event::StockAdjusted { item, change, key, why })
        }
        Change::AddCodes { item, phase, total } => {
            unless_closed?;
            let logged = sale.codes.imported(&item, &phase);
            let is_known = phase.as_ref().is_none_or(|id| sale.terms.phases.iter().any(|phase| phase.id == *id));
            (is_known && total > logged).then(|| Event::CodesAdded { item, count: total - logged, phase, why })
        }
        Change::AddAccessCodes { hashes, uses, tier } => {
            unless_closed?;
            let mut hashes = Vec::from_iter(BTreeSet::from_iter(hashes));
            hashes.retain(|hash| !sale.codes.access.contains_key(hash));
            (!hashes.is_empty()).then_some(Event::AccessCodesAdded { hashes, uses, tier, why })
        }
        Change::Edit { to, .. } if to == sale.terms => None,
        Change::InvalidEdit(_) => return Err(vec![invalid()]),
        Change::BeginRelease => {
            refuse_if(keyed.is_none() && sale.mode != Mode::Paused && !sale.is_closed(now), invalid())?;
            None
        }
        Change::EndRelease(_) => None,
        Change::Edit { from, to, stock, .. } => {
            unless_closed?;
            refuse_if(from != sale.terms, Refusal::EditedMeanwhile)?;
            let has_opened = from.opens_at <= now || !sale.orders.is_empty();
            refuse_if(has_opened && (to.currency != from.currency || to.instant != from.instant), invalid())?;
            refuse_if(breaks_the_draws_word(sale, &to, now) || breaks_the_offer(sale, &to), invalid())?;
            let old = sale.stock.iter().map(|item| (item.available + item.held + item.sold) as Units);
            let stock = old.chain(stock.into_iter().skip(sale.stock.len())).collect();
            Some(Event::Edited { terms: to, stock, why, keyed })
        }
    };
    Ok(Vec::from_iter(event))
}

/// Whether there is a draw, and its source, are fixed by the opening or the first entry; the opening, by the seal.
fn breaks_the_draws_word(sale: &Sale, to: &Terms, now: Time) -> bool {
    let from = &sale.terms;
    let is_sealed = sale.queue.stage != Stage::Entering;
    let has_begun = from.opens_at <= now || is_sealed || !sale.orders.is_empty() || !sale.queue.entrants.is_empty();
    let is_too_late = has_begun || (to.draw.is_some() && to.opens_at <= now);
    (to.draw != from.draw && is_too_late) || (to.opens_at != from.opens_at && is_sealed)
}

/// A quota cannot be smaller than its use. A phase is fixed once it has begun, and must stay once it has codes. All of
/// an item's units have codes, or none has.
fn breaks_the_offer(sale: &Sale, to: &Terms) -> bool {
    let items = &sale.terms.items;
    let is_recoded = |(old, new): (&Item, &Item)| {
        let is_fixed = !sale.orders.is_empty() || [old, new].iter().any(|it| it.codes == Some(CodeSource::Imported));
        old.codes != new.codes && is_fixed
    };
    let strands_codes = |phase: &Phase| {
        let has_codes = items.keys().any(|item| sale.codes.imported(item, &Some(phase.id.clone())) > 0);
        has_codes && to.phases.iter().all(|kept| kept.id != phase.id)
    };
    to.quotas.iter().any(|quota| sale.places(quota).available < 0)
        || items.values().zip(to.items.values()).any(is_recoded)
        || !to.phases.starts_with(sale.begun())
        || sale.terms.phases.iter().any(strands_codes)
}
