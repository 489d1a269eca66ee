//! Changes to a whole activity. The journal decides them while no slice is out, so each takes effect at one seq.
//! One that is already in force makes no event, which is what makes a retry safe.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::{Activity, BuyerId, Event, Invalid, Refusal, State, Terms, Text, Time, Units};

#[derive(Clone, Debug)]
pub enum Change {
    /// Replaces the terms, if they are still `from`. `stock` is of every item, but only a new item's counts.
    Edit {
        from: Arc<Terms>,
        to: Arc<Terms>,
        stock: Vec<Units>,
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
            _ if rules.state(now) == State::Closed => Err(Refusal::Closed),
            Change::Edit { from, .. } if from != rules.terms => Err(Refusal::EditedMeanwhile),
            Change::Edit { to, stock, .. } => self.edit(to, stock, why, now).map(Some),
        }
    }

    fn edit(&self, terms: Arc<Terms>, mut stock: Vec<Units>, why: Why, now: Time) -> Result<Event, Refusal> {
        let old = &self.snapshot().rules.terms;
        if (now >= old.opens_at || self.has_sold()) && terms.currency != old.currency {
            return Err(Invalid::new("currency", "is fixed once the activity has opened").into());
        }
        stock.iter_mut().zip(&self.snapshot().counts).for_each(|(stock, counts)| *stock = counts.stock);
        Ok(Event::Edited { terms, stock, why })
    }
}
