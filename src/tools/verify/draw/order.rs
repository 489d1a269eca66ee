//! Makes a draw again from its record, and compares the result with the ranks and the turns that the record claims.

use anyhow::{Context, Result, ensure};
use hashbrown::HashMap;
use hex::FromHex;

use crate::api::draw::{DrawEntry, DrawRecord};
use crate::domain::EntryId;
use crate::domain::queue::draw::{self, Draw, Hash};
use crate::tools::verify::{Outcome, Verdict};

/// Returns the entries in the order of their ranks.
pub fn check<'a>(record: &'a DrawRecord, promise: &Draw) -> Result<Vec<&'a DrawEntry>> {
    let digest = draw::digest(record.entries.iter().map(|entry| EntryId(entry.id)));
    ensure!(
        record.entries.len() == record.count && record.digest == Some(hex::encode(digest)),
        "the record's entries are not those that were sealed: one was dropped, added or changed"
    );
    let secret = record.secret.as_ref().and_then(|secret| Hash::from_hex(secret).ok());
    let secret = secret.filter(|secret| draw::commitment(secret) == promise.commitment);
    let secret = secret.context("the draw's secret is not the one that was promised")?;
    ensure!(
        record.randomness.is_some() == (promise.beacon.is_some() || promise.source.is_some()),
        "the draw's public randomness is missing, or was never promised"
    );

    let seed = draw::seed(&secret, &digest, record.randomness.as_deref());
    let entries = Vec::from_iter(&record.entries);
    let ranked = Vec::from_iter(draw::shuffle(&seed, &entries, |entry| EntryId(entry.id)));
    for (rank, entry) in (1..).zip(&ranked) {
        ensure!(entry.rank == Some(rank), "entry {} drew rank {rank}, and the record gives it another", entry.id);
    }
    Ok(ranked)
}

pub fn is_unserved(entry: &DrawEntry) -> bool {
    !matches!(entry.status.as_str(), "served" | "withdrawn")
}

/// Describes the first entry that was served before one which ranks ahead of it and wants the same.
pub fn passed_over(ranked: &[&DrawEntry], is_unserved: impl Fn(&DrawEntry) -> bool) -> Option<String> {
    let mut first_unserved = HashMap::new();
    for (rank, entry) in (1..).zip(ranked) {
        if entry.status == "served"
            && let Some(ahead) = first_unserved.get(&entry.lines)
        {
            return Some(format!("Rank {rank} was served before rank {ahead}, which wants the same."));
        }
        if is_unserved(entry) {
            first_unserved.entry(&entry.lines).or_insert(rank);
        }
    }
    None
}

/// Whether the entry lost its place or its hold, and the record does not say that its buyer gave it up.
pub fn is_removed(entry: &DrawEntry) -> bool {
    let has_ended = entry.status == "withdrawn" || entry.outcome.as_deref() == Some("forfeited");
    has_ended && entry.ended_by.as_deref() != Some("buyer")
}

pub fn check_removals(record: &DrawRecord, ranked: &[&DrawEntry], verdict: &mut Verdict) {
    let removed = Vec::from_iter(ranked.iter().filter(|entry| is_removed(entry)).filter_map(|entry| entry.rank));
    let last_drawn = ranked.iter().rfind(|entry| entry.status == "served").and_then(|entry| entry.rank);
    judge_removals(&removed, if record.served_late { u32::MAX } else { last_drawn.unwrap_or(0) }, verdict);
}

/// A shop that knows the order can choose the winner by removing those ahead. `removed` has their ranks, in order.
pub fn judge_removals(removed: &[u32], last_served: u32, verdict: &mut Verdict) {
    let ahead = removed.partition_point(|&rank| rank < last_served);
    let count = format!(
        "After the seal, {} of the entries lost their place or their hold, and not by their buyer's own act.",
        removed.len()
    );
    if ahead > 0 {
        let problem = format_args!(
            "{count} Of those, {ahead} ranked ahead of an entry that was served, starting with rank {}. \
             The shop could have chosen the winners that way.",
            removed[0]
        );
        verdict.problem(Outcome::Incomplete, problem);
    } else if !removed.is_empty() {
        verdict.section("Removed entries", [format!("{count} None ranked ahead of an entry that was served.")]);
    }
    verdict.fact("removed_ranks", removed);
    verdict.does_not_prove(
        "That those who withdrew, did not pay or were refunded chose to. \
         The shop issues the buyers' tokens, and takes their payments.",
    );
}
