//! Imports unit codes and access codes, and finds the order that has a unit code. An import needs no idempotency key,
//! since a code that is there already adds nothing.

use tokio::sync::OwnedSemaphorePermit as Permit;

use super::Secrets;
use crate::actors::ActivityHandle;
use crate::db::now;
use crate::domain::{
    Answer, Attribution, Change, ChangeRequest, CodeSource, Command, Invalid, ItemId, PhaseId, Refusal, Reservation,
    Seq, Target, Text,
};
use crate::failure::Failure;

/// The most access codes in one event.
const CHUNK: usize = 5_000;

/// A unit's code, and the order that was given it.
pub struct Issued {
    pub code: Text,
    pub item: ItemId,
    pub is_void: bool,
    pub order: Box<Reservation>,
    pub seq: Seq,
}

/// Returns how many units it has added, now or for later phases.
pub async fn import(
    handle: &ActivityHandle,
    item: &ItemId,
    phase: Option<&PhaseId>,
    codes: &[Text],
    why: Attribution,
) -> Result<usize, Failure> {
    let status = handle.snapshot().await?;
    let terms = &status.rules.terms;
    let invalid = |invalid: Invalid| Failure::Refused(invalid.into());
    if terms.items[terms.known_item("item", item).map_err(invalid)?].codes != Some(CodeSource::Imported) {
        return Err(invalid(Invalid::new("item", format!("{item} does not have \"codes\": \"imported\""))));
    }
    if let Some(phase) = phase.filter(|phase| terms.phase(phase).is_none()) {
        return Err(invalid(Invalid::new("phase", format!("this activity has no phase {phase}"))));
    }
    if status.rules.is_closed(now()) {
        return Err(Failure::Refused(Refusal::Closed));
    }
    let totals = handle.codes.import(item, phase, codes).await?;
    add(handle, totals.into_iter().map(|(phase, total)| Change::AddCodes { item: item.clone(), phase, total }), why)
        .await
}

/// Returns how many of the codes were new.
pub async fn import_access_codes(
    handle: &ActivityHandle,
    secrets: &Secrets,
    codes: &[Text],
    uses: u32,
    tier: &Text,
    why: Attribution,
) -> Result<usize, Failure> {
    let change = |codes: &[Text]| {
        let hashes = codes.iter().map(|code| secrets.access_code(&handle.taken.stream.activity, code)).collect();
        Change::AddAccessCodes { hashes, uses, tier: tier.clone() }
    };
    add(handle, codes.chunks(CHUNK).map(change), why).await
}

async fn add(
    handle: &ActivityHandle,
    changes: impl Iterator<Item = Change>,
    why: Attribution,
) -> Result<usize, Failure> {
    let mut added = 0;
    for change in changes {
        let (applied, _) = handle.change(ChangeRequest { change, why: why.clone(), key: None }).await?;
        added += applied.map_err(Failure::Refused)?.count;
    }
    Ok(added)
}

/// `None` if no order has this code.
pub async fn find(handle: &ActivityHandle, code: &Text, permit: Permit) -> Result<Option<Issued>, Failure> {
    let terms = handle.snapshot().await?.rules.terms.clone();
    let Some((item, number, code)) = handle.codes.find(&terms, code).await? else { return Ok(None) };
    let Some(id) = handle.code_holder(item.clone(), number).await? else { return Ok(None) };
    let read = Command::Read { target: Target { id, buyer: None } };
    let (Ok(Answer::Reservation(order)), seq) = handle.call(id.shard(), read, permit).await? else { return Ok(None) };
    let numbers = order.hold.lines.iter().find(|line| line.item == item).and_then(|line| order.codes_of(line));
    let is_genuine = |numbers: &std::ops::Range<u64>| {
        numbers.contains(&number) && handle.codes.code(&terms, &item, number, id) == code
    };
    let first_void = numbers.filter(|(numbers, _)| is_genuine(numbers)).map(|(_, first_void)| first_void);
    Ok(first_void.map(|first_void| Issued { code, item, is_void: number >= first_void, order, seq }))
}
