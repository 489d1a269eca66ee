//! Judges a request that was never logged, to say afterwards what stood in a buyer's way. It uses the same rules as the
//! engine, and assumes whatever the log cannot know in the buyer's favour.

use super::rules::RequestKind;
use super::{
    BuyerId, Identity, ItemId, Proof, PublicStatus, Refusal, Request, RequestedLine, ReservationId, Text, Time,
    UnitsByItem,
};

/// Whom a question is about, and what else the asker knows.
pub struct Inquiry {
    pub buyer: BuyerId,
    /// `None`: any item would have done.
    pub item: Option<ItemId>,
    pub tier: Option<Text>,
}

impl Inquiry {
    /// What a request for one unit would have been refused with. `status` must have been folded from the log, since it
    /// needs the blocked buyers. Of several items, the one that comes furthest in the checks decides.
    pub fn refusal(&self, status: &PublicStatus, taken: &UnitsByItem, now: Time) -> Option<Refusal> {
        let terms = &status.rules.terms;
        let identity = |kind: &Text| Identity { kind: kind.clone(), hash: [0; 16] };
        let mut request = Request {
            id: ReservationId(uuid::Uuid::nil()),
            buyer: self.buyer.clone(),
            wants: Default::default(),
            key: None,
            by: Text::stored("buyer"),
            tier: self.tier.clone().or_else(|| admitted_tiers(status, now)?.into_iter().next()),
            identities: terms.limit_per_identity.keys().map(identity).collect(),
            proof: Proof::Waived,
            details: Default::default(),
        };
        let kind = if terms.draw.is_some() { RequestKind::Entry } else { RequestKind::Race };
        let mut refusals = Vec::new();
        for item in terms.items.keys().filter(|&item| self.item.as_ref().is_none_or(|wanted| wanted == item)) {
            request.wants = [RequestedLine { item: item.clone(), quantity: 1, price: None }].into();
            let judged = status.rules.judge(&request, taken, kind, false, now);
            let in_stock = || if kind == RequestKind::Race { status.check_stock(&request.wants, &[]) } else { Ok(()) };
            refusals.push(judged.and_then(|()| in_stock()).err()?);
        }
        let progress = |refusal: &Refusal| match refusal {
            Refusal::Short { shortage, .. } => 2 + u8::from(*shortage != super::Shortage::SoldOut),
            Refusal::LimitReached { .. } => 1,
            _ => 0,
        };
        refusals.into_iter().max_by_key(progress)
    }
}

/// The tiers that both the activity and its current phase admit. `None` if they admit anyone.
pub fn admitted_tiers(status: &PublicStatus, now: Time) -> Option<Vec<Text>> {
    let terms = &status.rules.terms;
    let phase = terms.phase_at(now);
    let mut tiers = terms.tiers.clone().or_else(|| phase?.tiers.clone())?;
    tiers.retain(|tier| phase.is_none_or(|phase| phase.admits(Some(tier))));
    Some(tiers)
}
