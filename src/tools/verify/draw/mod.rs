//! Checks a draw from its public record: that the order follows from it, that the beacon signed the randomness, and
//! that the shop signed the same story. A draw that the shop could have steered is never called verified.

mod exported;
mod order;
mod randomness;
mod signed;

use anyhow::{Context, Result, bail, ensure};
use reqwest::{Method, Url};
use serde_json::json;

pub use self::exported::ExportedDraw;
use self::signed::Signed;
use super::input::Input;
use super::{Outcome, Verdict, public_log};
use crate::api::Client;
use crate::api::draw::{DrawEntry, DrawMove, DrawRecord};
use crate::domain::{ActivityId, Time};
use crate::proofs::VerifierKey;

/// The most entries that a node takes for a draw, and gives in a page.
const MOST_ENTRIES: usize = 5_000_000;
const PAGE_SIZE: usize = 10_000;
/// The text lists this many entries of each kind. The JSON has them all.
const MOST_LISTED: usize = 200;

/// Where a draw's record is.
struct Source {
    client: Client,
    activity: ActivityId,
}

impl Source {
    fn at(url: Url) -> Result<Self> {
        let (node, activity) = public_log::locate(url);
        let activity = activity.context("a draw's URL has the form https://shop.example/v1/activities/ID/draw")?;
        let activity = activity.parse().ok().context("the URL names no activity")?;
        Ok(Self { client: Client::new(node, None)?, activity })
    }

    async fn page(&self, cursor: &str) -> Result<DrawRecord> {
        let request = self.client.activity(Method::GET, &self.activity, "draw");
        let page = self.client.json(request.query(&[("cursor", cursor)]).query(&[("limit", PAGE_SIZE)])).await;
        page.context("cannot fetch the draw's record")
    }

    /// The record, with the entries of all its pages.
    async fn record(&self) -> Result<DrawRecord> {
        let mut record = self.page("0").await?;
        // Without a secret there is no order to check, and the draw might be made between two pages.
        while let Some(cursor) = record.next_cursor.take().filter(|_| record.secret.is_some()) {
            let page = self.page(&cursor).await?;
            ensure!(!page.entries.is_empty() && record.entries.len() < MOST_ENTRIES, "the draw's record has no end");
            record.entries.extend(page.entries);
            record.next_cursor = page.next_cursor;
        }
        Ok(record)
    }
}

pub async fn verify(url: Url, against: Option<Input>, key: &VerifierKey) -> Result<Verdict> {
    if matches!(against, Some(Input::Url(_) | Input::Export(_))) {
        bail!("a draw is compared with the receipt of an entry, or with a checkpoint");
    }
    let source = Source::at(url)?;
    let record = source.record().await?;
    let mut verdict = Verdict::about(format_args!("the draw \"{}\"", source.activity));
    verdict.fact("activity", &source.activity);
    verdict.fact("beacon", &record.beacon);
    verdict.fact("randomness", &record.randomness);
    verdict.fact("moves", &record.moves);
    let Some(promise) = verdict.require(randomness::promise_of(&record)) else { return Ok(verdict) };
    verdict.section("Randomness", randomness::describe(&promise, record.randomness.as_deref()));
    verdict.section("Moves of the opening", record.moves.iter().map(describe_move));
    if let Some(doubt) = randomness::doubt(&promise) {
        verdict.problem(Outcome::Incomplete, doubt);
    }
    if record.secret.is_none() {
        let wait = describe_wait(record.digest.as_deref(), record.count, record.closed, record.opens_at);
        verdict.problem(Outcome::Incomplete, wait);
        return Ok(verdict);
    }

    let Some(ranked) = verdict.require(order::check(&record, &promise)) else { return Ok(verdict) };
    if let Some(problem) = find_passed_over(&source, &ranked).await? {
        verdict.problem(Outcome::Failed, problem);
    }
    order::check_removals(&record, &ranked, &mut verdict);
    randomness::check_signature(&promise, &record, &mut verdict);
    let signed = Signed::fetch(&source, against.as_ref(), key, &mut verdict).await?;
    if let Some(signed) = &signed {
        signed.check(&record, &promise, key, &mut verdict);
        signed.compare(against, &record, key, &mut verdict).await?;
    }
    if verdict.outcome < Outcome::Lost {
        verdict.proves(format_args!(
            "The order of the {} entries follows from them, the promised secret and the randomness. \
             Those who wanted the same were served in that order.",
            record.count
        ));
        list_results(&ranked, &mut verdict);
    }
    verdict.does_not_prove(
        "That the log has no other seal or promise, from which the shop could have picked once it knew the round. \
         An export of the whole log shows that.",
    );
    verdict.does_not_prove("That different entries are different people, or that none of them is the shop itself.");
    verdict.does_not_prove("That nobody was turned away, and that the shop lists every move of the opening.");
    verdict.does_not_prove(
        "Who paid, forfeited or withdrew, and that entries for different items were served in turn. \
         An export of the whole log shows that.",
    );
    Ok(verdict)
}

/// The pages are read one after another while the sale goes on, so an entry may seem to wait behind one that was served
/// later. It has been passed over only if it still waits when the record is read again.
async fn find_passed_over(source: &Source, ranked: &[&DrawEntry]) -> Result<Option<String>> {
    if order::passed_over(ranked, order::is_unserved).is_none() {
        return Ok(None);
    }
    let again = source.record().await?;
    let unserved: hashbrown::HashSet<_> =
        again.entries.iter().filter(|it| order::is_unserved(it)).map(|it| it.id).collect();
    Ok(order::passed_over(ranked, |entry| unserved.contains(&entry.id)))
}

fn describe_move(DrawMove { from, to, entries }: &DrawMove) -> String {
    format!("After {entries} entries had been made, the shop moved the opening from {from} to {to}.")
}

fn describe_wait(digest: Option<&str>, count: usize, is_closed: bool, opens_at: Time) -> String {
    match digest {
        Some(digest) => {
            format!("The draw has not been made yet. Its {count} entries are sealed, with the digest {digest}.")
        }
        None if is_closed => "The shop closed the sale without making the draw.".into(),
        None => format!("The draw has not been made yet. It takes entries until {opens_at}."),
    }
}

/// What the record says became of an entry, to follow "The shop reports that".
fn describe_status(entry: &DrawEntry) -> &'static str {
    match (entry.status.as_str(), entry.outcome.as_deref(), order::is_removed(entry)) {
        ("withdrawn", _, true) => "it was withdrawn, and not by you",
        ("withdrawn", _, false) => "you withdrew it",
        ("served", _, true) => "it won, but its hold was released, and not by you",
        ("served", Some("holding"), _) => "it won, and you have yet to pay",
        ("served", Some("paid"), _) => "it won, and you have paid",
        ("served", Some("refunded"), _) => "it won, and you were refunded",
        ("served", ..) => "it won, but you did not pay in time or gave it up",
        ("waiting", ..) => "its turn has not come yet",
        _ => "its turn did not come",
    }
}

fn list_results(ranked: &[&DrawEntry], verdict: &mut Verdict) {
    let result = |entry: &DrawEntry| match (entry.status.as_str(), entry.outcome.as_deref()) {
        ("served", Some("holding" | "paid")) => "winners",
        ("served", Some("refunded")) => "refunded",
        ("served", _) => "forfeited",
        ("withdrawn", _) => "withdrawn",
        _ => "unserved",
    };
    let headings = [
        ("winners", "Winners"),
        ("forfeited", "Had their turn, but their hold expired or was released"),
        ("refunded", "Won, and were refunded"),
        ("withdrawn", "Withdrawn after the seal"),
    ];
    for (name, heading) in headings {
        let entries = Vec::from_iter(ranked.iter().filter(|entry| result(entry) == name));
        let line = |entry: &&&DrawEntry| {
            let note = match entry.outcome.as_deref() {
                _ if order::is_removed(entry) => ", not by its buyer",
                Some("holding") => ", has yet to pay",
                _ => "",
            };
            format!("rank {}: entry {}{note}", entry.rank.unwrap_or_default(), entry.id)
        };
        let more =
            entries.get(MOST_LISTED).map(|_| format!("and {} more, which --json lists", entries.len() - MOST_LISTED));
        verdict.section(
            format_args!("{heading} ({})", entries.len()),
            entries.iter().take(MOST_LISTED).map(line).chain(more),
        );
        verdict.fact(name, Vec::from_iter(entries.iter().map(|entry| json!({"rank": entry.rank, "id": entry.id}))));
    }
}
