//! Changes to a whole activity. The journal decides them while no slice is out, so each takes effect at one seq.
//! One that is already in force makes no event, which is what makes a retry safe.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::line::Stage;
use super::refusal::within;
use super::terms::MAX_STOCK;
use super::{Activity, BuyerId, Event, Invalid, ItemId, Phase, Refusal, Shortage, State, Terms, Text, Time, Units};

#[derive(Clone, Debug)]
pub enum Change {
    /// Replaces the terms, if they are still `from`. `stock` is of every item, but only a new item's counts.
    Edit {
        from: Arc<Terms>,
        to: Arc<Terms>,
        stock: Vec<Units>,
    },
    Switch(Phase),
    /// Adds units, or takes available ones.
    Adjust {
        item: ItemId,
        change: i64,
        key: Text,
    },
    Block(Vec<BuyerId>),
    Unblock(Vec<BuyerId>),
}

/// Who did something, and why. `by` is the name of their key, or else `buyer`, `shop` or `admin`.
#[derive(Clone, Debug, PartialEq)]
pub struct Why {
    pub by: Text,
    pub reason: Option<Text>,
}

impl Activity {
    pub(super) fn change(&self, change: Change, why: Why, now: Time) -> Result<Option<Event>, Refusal> {
        let rules = &self.snapshot().rules;
        let those = |buyers: Vec<BuyerId>, blocked: bool| {
            let distinct: BTreeSet<_> = buyers.into_iter().filter(|it| rules.blocked.contains(it) == blocked).collect();
            Some(Vec::from_iter(distinct)).filter(|buyers| !buyers.is_empty())
        };
        match change {
            Change::Block(buyers) => Ok(those(buyers, false).map(|buyers| Event::Blocked { buyers, why })),
            Change::Unblock(buyers) => Ok(those(buyers, true).map(|buyers| Event::Unblocked { buyers, why })),
            Change::Edit { to, .. } if to == rules.terms => Ok(None),
            Change::Adjust { item, change, key } if self.adjustments.contains_key(&key) => {
                (self.adjustments[&key] == (item, change)).then_some(None).ok_or(Refusal::KeyReused)
            }
            // A close is logged even after `closes_at`, or a clock that went back would open the sale again.
            Change::Switch(phase @ Phase::Closed) if rules.phase != phase => Ok(Some(Event::Switched { phase, why })),
            Change::Switch(Phase::Closed) => Ok(None),
            _ if rules.state(now) == State::Closed => Err(Refusal::Closed),
            Change::Switch(phase) => Ok((phase != rules.phase).then_some(Event::Switched { phase, why })),
            Change::Adjust { item, change, key } => {
                self.check_adjustment(&item, change).map(|()| Some(Event::StockAdjusted { item, change, key, why }))
            }
            Change::Edit { from, .. } if from != rules.terms => Err(Refusal::EditedMeanwhile),
            Change::Edit { to, stock, .. } => self.edit(to, stock, why, now).map(Some),
        }
    }

    fn check_adjustment(&self, item: &ItemId, change: i64) -> Result<(), Refusal> {
        let index = self.snapshot().rules.terms.items.get_index_of(item);
        let index = index.ok_or_else(|| Invalid::new("item", format_args!("this activity has no item {item}")))?;
        let counts = self.snapshot().counts[index];
        within("change", change, -(MAX_STOCK as i64)..=(MAX_STOCK - counts.stock) as i64)?;
        match change {
            0 => Err(Invalid::new("change", "must not be 0").into()),
            ..0 if change.unsigned_abs() > counts.available() => {
                Err(Refusal::Short { item: item.clone(), shortage: Shortage::NotEnough })
            }
            _ => Ok(()),
        }
    }

    /// Those who have entered did so on the terms' word.
    fn check_draw_edit(&self, terms: &Terms, now: Time) -> Result<(), Invalid> {
        let old = &self.snapshot().rules.terms;
        if terms.draw != old.draw {
            if now >= old.opens_at
                || self.has_sold()
                || self.entries.len() > 0
                || self.snapshot().line.stage != Stage::Entering
            {
                let field = if terms.draw.is_some() == old.draw.is_some() { "randomness_source" } else { "admission" };
                return Err(Invalid::new(field, "is fixed once the activity has opened, or has an entry"));
            }
            terms.check_draw_is_ahead(now)?;
        }
        match self.snapshot().line.stage != Stage::Entering && terms.opens_at != old.opens_at {
            true => Err(Invalid::new("opens_at", "is fixed once the draw's entries are sealed")),
            false => Ok(()),
        }
    }

    fn edit(&self, terms: Arc<Terms>, mut stock: Vec<Units>, why: Why, now: Time) -> Result<Event, Refusal> {
        let old = &self.snapshot().rules.terms;
        let fixed = [("currency", terms.currency == old.currency), ("checkout", terms.instant == old.instant)];
        if let Some((field, _)) = fixed.into_iter().find(|(_, is_kept)| !is_kept)
            && (now >= old.opens_at || self.has_sold())
        {
            return Err(Invalid::new(field, "is fixed once the activity has opened").into());
        }
        self.check_draw_edit(&terms, now)?;
        stock.iter_mut().zip(&self.snapshot().counts).for_each(|(stock, counts)| *stock = counts.stock);
        Ok(Event::Edited { terms, stock, why })
    }
}
