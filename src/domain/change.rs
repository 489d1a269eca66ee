//! Changes to a whole activity. The sequencer decides them while no stock is allocated to a segment, so each takes
//! effect at one seq. A change that is already in force does nothing, and one whose key is known is not decided again.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::model::refusal::within;
use super::model::terms::MAX_STOCK;
use super::queue::draw;
use super::{
    Activity, BuyerId, ChangeKey, CodeHash, CodeSource, Event, Invalid, ItemId, Keyed, Mode, PhaseId, Refusal, Renewal,
    Seq, Shortage, Terms, Text, Time, Units,
};

#[derive(Clone, Debug)]
#[cfg_attr(test, derive(strum::IntoStaticStr), strum(serialize_all = "snake_case"))]
pub enum Change {
    /// Replaces the terms, if they are still `from`. `stock` lists every item, but only the values of new items are
    /// used.
    Edit {
        from: Arc<Terms>,
        to: Arc<Terms>,
        stock: Vec<Units>,
        /// Given if `to` is a draw.
        draw_secret: Option<draw::Hash>,
    },
    /// An edit that is not valid now. It may be the retry of one that was, which only its key can tell.
    InvalidEdit(Invalid),
    Switch(Mode),
    /// Resumes the activity, if it is still halted by the event with this seq.
    EndHalt(Seq),
    /// Adds units, or takes available ones.
    Adjust {
        item: ItemId,
        change: i64,
        key: Text,
    },
    /// Says that `total` codes of the item are stored for this phase, or for none. Those not yet logged become units.
    AddCodes {
        item: ItemId,
        phase: Option<PhaseId>,
        total: Units,
    },
    /// Adds those of the access codes that are new.
    AddAccessCodes {
        hashes: Vec<CodeHash>,
        uses: u32,
        tier: Text,
    },
    Block(Vec<BuyerId>),
    Unblock(Vec<BuyerId>),
    /// Asks for permission to release the holds that there are now. The segments then release them.
    BeginRelease,
    /// Records how many holds the segments have released for the request with this key.
    EndRelease(u64),
}

#[derive(Clone, Debug)]
pub struct ChangeRequest {
    pub change: Change,
    pub why: Attribution,
    pub key: Option<ChangeKey>,
}

/// What a change did, the first time that it was asked for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Applied {
    /// How many buyers it blocked or unblocked, or how many codes it added.
    pub count: usize,
    /// If the change also releases holds, it releases those made up to this time.
    pub decided_at: Time,
    /// How many holds that release ended, once it is complete.
    pub released: Option<u64>,
}

impl Applied {
    pub(super) fn new(event: Option<&Event>, decided_at: Time) -> Self {
        let count = match event {
            Some(Event::Blocked { buyers, .. } | Event::Unblocked { buyers, .. }) => buyers.len(),
            Some(Event::CodesAdded { count, .. }) => *count as usize,
            Some(Event::AccessCodesAdded { hashes, .. }) => hashes.len(),
            _ => 0,
        };
        Self { count, decided_at, released: None }
    }
}

impl Change {
    fn action(&self) -> &'static str {
        match self {
            Self::Edit { .. } | Self::InvalidEdit(_) => "edit",
            Self::Switch(Mode::Running) | Self::EndHalt(_) => "resume",
            Self::Switch(Mode::Paused) => "pause",
            Self::Switch(Mode::Closed) => "close",
            Self::Adjust { .. } => "adjust_stock",
            Self::AddCodes { .. } => "add_codes",
            Self::AddAccessCodes { .. } => "add_access_codes",
            Self::Block(_) => "block",
            Self::Unblock(_) => "unblock",
            Self::BeginRelease | Self::EndRelease(_) => "release_holds",
        }
    }
}

/// Who did something, and why. `by` is the name of their key, or else `buyer`, `shop` or `admin`.
#[derive(Clone, Debug, PartialEq)]
pub struct Attribution {
    pub by: Text,
    pub reason: Option<Text>,
}

impl Activity {
    /// The event to log, if any, and the answer.
    pub(super) fn change(&self, request: ChangeRequest, now: Time) -> Result<(Option<Event>, Applied), Refusal> {
        let ChangeRequest { change, why, key } = request;
        if let Some(key) = &key
            && let Some(applied) = self.change_keys.find(key)?
        {
            return Ok(match change {
                Change::EndRelease(count) if applied.released.is_none() => {
                    let ended = Event::HoldsReleased { key: key.key.clone(), count, by: why.by };
                    (Some(ended), Applied { released: Some(count), ..applied })
                }
                _ => (None, applied),
            });
        }
        let action = Text::stored(change.action());
        let keyed = key.map(|key| Keyed { key, decided_at: now });
        let event = self.decide_change(change, why.clone(), keyed.clone(), now)?;
        let event = event.or(keyed.map(|keyed| Event::ChangeRequested { action, why, keyed }));
        let applied = Applied::new(event.as_ref(), now);
        Ok((event, applied))
    }

    fn decide_change(
        &self,
        change: Change,
        why: Attribution,
        keyed: Option<Keyed>,
        now: Time,
    ) -> Result<Option<Event>, Refusal> {
        let rules = &self.state().rules;
        let those = |buyers: Vec<BuyerId>, blocked: bool| {
            let distinct: BTreeSet<_> = buyers.into_iter().filter(|it| rules.blocked.contains(it) == blocked).collect();
            Some(Vec::from_iter(distinct)).filter(|buyers| !buyers.is_empty())
        };
        match change {
            Change::Block(buyers) => Ok(those(buyers, false).map(|buyers| Event::Blocked { buyers, why, keyed })),
            Change::Unblock(buyers) => Ok(those(buyers, true).map(|buyers| Event::Unblocked { buyers, why, keyed })),
            Change::Edit { to, .. } if to == rules.terms => Ok(None),
            Change::InvalidEdit(invalid) => Err(invalid.into()),
            Change::Adjust { item, change, key } if self.change_keys.has_adjusted(&key, &item, change)? => Ok(None),
            Change::BeginRelease if keyed.is_none() && rules.mode != Mode::Paused && !rules.is_closed(now) => {
                let problem =
                    "is required unless the activity is paused or closed, or a retry would release newer holds";
                Err(Invalid::new("Idempotency-Key", problem).into())
            }
            Change::BeginRelease | Change::EndRelease(_) => Ok(None),
            Change::EndHalt(_) if rules.halt.is_none() => Ok(None),
            Change::EndHalt(seq) if rules.halt == Some(seq) => {
                let renewal = Renewal { decided_at: now, holds_until: now.plus_seconds(rules.terms.hold_seconds) };
                Ok(Some(Event::Switched { mode: Mode::Running, why, keyed, ends_halt: Some(renewal) }))
            }
            Change::EndHalt(_) => Err(Refusal::Halted),
            Change::Switch(Mode::Running) if rules.halt.is_some() => Err(Refusal::Halted),
            // A close is logged even after `closes_at`, or a clock that went back would open the sale again.
            Change::Switch(mode @ Mode::Closed) if rules.mode != mode => {
                Ok(Some(Event::Switched { mode, why, keyed, ends_halt: None }))
            }
            Change::Switch(Mode::Closed) => Ok(None),
            _ if rules.is_closed(now) => Err(Refusal::Closed),
            Change::Switch(mode) => {
                Ok((mode != rules.mode).then_some(Event::Switched { mode, why, keyed, ends_halt: None }))
            }
            Change::Adjust { item, change, key } => {
                self.check_adjustment(&item, change).map(|()| Some(Event::StockAdjusted { item, change, key, why }))
            }
            Change::AddCodes { item, phase, total } => {
                let count = total.saturating_sub(self.unit_codes.imported(&item, phase.as_ref()));
                // A phase may have been removed since its codes were stored. They then add no units.
                let is_known = phase.as_ref().is_none_or(|phase| rules.terms.phase(phase).is_some());
                Ok((count > 0 && is_known).then_some(Event::CodesAdded { item, count, phase, why }))
            }
            Change::AddAccessCodes { hashes, uses, tier } => {
                let new: BTreeSet<_> = hashes.into_iter().filter(|hash| !self.access_codes.has(hash)).collect();
                Ok((!new.is_empty()).then(|| Event::AccessCodesAdded { hashes: Vec::from_iter(new), uses, tier, why }))
            }
            Change::Edit { from, .. } if from != rules.terms => Err(Refusal::EditedMeanwhile),
            Change::Edit { to: terms, mut stock, .. } => {
                self.check_edit(&terms, now)?;
                stock.iter_mut().zip(&self.state().counts).for_each(|(stock, counts)| *stock = counts.stock);
                Ok(Some(Event::Edited { terms, stock, why, keyed }))
            }
        }
    }

    fn check_adjustment(&self, item: &ItemId, change: i64) -> Result<(), Refusal> {
        let terms = &self.state().rules.terms;
        let index = terms.known_item("item", item)?;
        let counts = self.state().counts[index];
        within("change", change, -(MAX_STOCK as i64)..=MAX_STOCK.saturating_sub(counts.stock) as i64)?;
        match change {
            0 => Err(Invalid::new("change", "must not be 0").into()),
            1.. if terms.items[index].codes == Some(CodeSource::Imported) => {
                Err(Invalid::new("change", "must be negative: this item gets its units by importing codes").into())
            }
            ..0 if change.unsigned_abs() > counts.available() => {
                Err(Refusal::Short { item: item.clone(), shortage: Shortage::NotEnough, quota: None })
            }
            _ => Ok(()),
        }
    }
}
