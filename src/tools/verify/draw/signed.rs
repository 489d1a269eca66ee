//! Ties a draw's record to the signed log, through the receipts of the events that promised, sealed and made it.

use anyhow::{Context, Result, bail, ensure};
use reqwest::Method;

use super::{Source, describe_status, randomness};
use crate::api::draw::{DrawEvent, DrawEvents, DrawRecord};
use crate::domain::queue::draw::Draw;
use crate::domain::{Event, Seq, Time};
use crate::proofs::{Checkpoint, VerifierKey};
use crate::tools::verify::input::Input;
use crate::tools::verify::public_log::PublicLog;
use crate::tools::verify::{Outcome, Verdict, receipt};

/// The creation, one edit, the moves, the seal and the draw.
const MOST_EVENTS: usize = 104;

/// One of the draw's events. Its seq and time are only the node's word unless `event` is there.
struct Step {
    seq: Seq,
    at: Time,
    /// `None` if the node gave no receipt.
    event: Option<Event>,
}

pub struct Signed {
    log: PublicLog,
    /// The events that set the terms, oldest first. There is at least one.
    promises: Vec<Step>,
    sealed: Step,
    drawn: Step,
}

impl Signed {
    /// Returns `None`, and says why in the verdict, unless the shop's latest checkpoint covers every receipt.
    pub async fn fetch(
        source: &Source,
        saved: Option<&Input>,
        key: &VerifierKey,
        verdict: &mut Verdict,
    ) -> Result<Option<Self>> {
        let Source { client, activity } = source;
        let listed = client.json(client.request(Method::GET, &["v1", "activities", activity, "draw", "events"])).await;
        let DrawEvents { events } = listed.context("cannot fetch the draw's events")?;
        ensure!(events.len() <= MOST_EVENTS, "the node lists more events than a draw can have");
        if events.iter().all(|event| event.receipt.is_none()) {
            let unsigned = "The shop has signed nothing of this draw, so it could show others another record. \
                            Its node has no signing key, or the sale hides its stock until it closes.";
            verdict.problem(Outcome::Incomplete, unsigned);
            return Ok(None);
        }
        // A saved file that does not verify is reported when it is compared.
        let saved = match saved {
            Some(Input::Receipt(text)) => receipt::open(text, key).ok().map(|own| own.checkpoint),
            Some(Input::Checkpoint(note)) => Checkpoint::open(note, key).ok(),
            _ => None,
        };
        let needed = events.iter().map(|event| event.seq).chain(saved.map(|saved| saved.size)).max().unwrap_or(0);
        let Some(log) = PublicLog::fetch(client.url().clone(), activity, needed, key, verdict).await? else {
            return Ok(None);
        };
        let mut steps = Vec::new();
        for DrawEvent { seq, at, receipt, .. } in events {
            let Some(text) = receipt else {
                steps.push(Step { seq, at, event: None });
                continue;
            };
            let Some(proved) = verdict.require(receipt::open(&text, key)) else { return Ok(None) };
            let seq = proved.record.seq;
            if proved.checkpoint.origin.activity != *activity || !log.begins_with(seq, proved.own_root).await? {
                verdict
                    .problem(Outcome::Failed, format_args!("The draw's event {seq} is not in this sale's signed log."));
                return Ok(None);
            }
            steps.push(Step { seq, at: proved.record.at, event: Some(proved.record.event()?) });
        }
        Ok(verdict.require(Self::new(log, steps)))
    }

    fn new(log: PublicLog, mut steps: Vec<Step>) -> Result<Self> {
        ensure!(steps.is_sorted_by(|earlier, later| earlier.seq < later.seq), "the draw's events are out of order");
        match (steps.pop(), steps.pop()) {
            (Some(drawn), Some(sealed)) if !steps.is_empty() => Ok(Self { log, promises: steps, sealed, drawn }),
            _ => bail!("the node does not list the events of the draw's promise, its seal and its result"),
        }
    }

    pub fn check(&self, record: &DrawRecord, promise: &Draw, key: &VerifierKey, verdict: &mut Verdict) {
        if verdict.require(self.check_result(record).and_then(|()| self.check_promises(record, promise))).is_none() {
            return;
        }
        let name = key.name();
        verdict.proves(format_args!(
            "The holder of the key {name} signed these entries, this secret and this randomness."
        ));
        let mut relied_on = self.promises.iter().rev().take(record.moves.len() + 1);
        match self.promises.last().filter(|_| relied_on.all(|step| step.event.is_some())) {
            Some(Step { at, .. }) => {
                verdict.proves(format_args!("It signed the promise of this very draw, dated {at}."))
            }
            None => verdict.problem(
                Outcome::Incomplete,
                "The shop gave no receipt for what it promised, so it may have picked the randomness afterwards.",
            ),
        }
        let Some(beacon) = &promise.beacon else { return };
        if let Some(doubt) = randomness::doubt_of_times(beacon, self.sealed.at, self.drawn.at) {
            return verdict.problem(Outcome::Incomplete, doubt);
        }
        verdict.proves(format_args!(
            "By the shop's clock the entries were sealed at {}, before the round.",
            self.sealed.at
        ));
        verdict.does_not_prove(format_args!(
            "That the shop's clock was true. A checkpoint that you saved between the seal and {} shows that this \
             seal was there by then, if you add it as --against.",
            beacon.due_at()
        ));
    }

    fn check_result(&self, record: &DrawRecord) -> Result<()> {
        let is_as_sealed = matches!(self.sealed.event, Some(Event::Sealed { entries, digest })
            if entries as usize == record.count && record.digest == Some(hex::encode(digest)));
        ensure!(
            is_as_sealed,
            "the record's entries are not those that the signed log sealed: one was dropped, added or changed"
        );
        let is_as_drawn = matches!(&self.drawn.event, Some(Event::Drawn { secret, randomness, .. })
            if record.secret == Some(hex::encode(secret)) && record.randomness == *randomness);
        ensure!(is_as_drawn, "the record's secret or randomness is not that of the signed log");
        ensure!(self.sealed.at >= record.opens_at, "the entries were sealed before the opening");
        Ok(())
    }

    /// The promises end with one for each move. Before those come the creation, and at most one edit.
    fn check_promises(&self, record: &DrawRecord, promise: &Draw) -> Result<()> {
        const HIDDEN: &str = "the record's moves of the opening are not those of the signed log";
        let first = self.promises.len().checked_sub(record.moves.len() + 1).filter(|&earlier| earlier <= 1);
        let relied_on = &self.promises[first.context(HIDDEN)?..];
        let openings = record.moves.iter().map(|moved| moved.from).chain([record.opens_at]);
        ensure!(record.moves.iter().map(|moved| moved.to).eq(openings.clone().skip(1)), HIDDEN);

        for (index, (step, opens_at)) in relied_on.iter().zip(openings).enumerate() {
            let terms = match &step.event {
                Some(Event::Created { terms, .. } | Event::Edited { terms, .. }) => terms,
                Some(_) => bail!("the draw's event {} is no promise", step.seq),
                None => continue,
            };
            let next = relied_on.get(index + 1);
            let is_kept = |draw: &Draw| if next.is_some() { draw.is_like(promise) } else { draw == promise };
            ensure!(
                terms.draw.as_ref().is_some_and(is_kept),
                "the signed log promised another round, beacon or secret than the draw used"
            );
            ensure!(terms.opens_at == opens_at, HIDDEN);
            let is_unknown = terms.beacon().is_none_or(|beacon| next.unwrap_or(step).at < beacon.due_at());
            ensure!(is_unknown, "the shop picked or gave up a round of the beacon when that round was already public");
        }
        Ok(())
    }

    /// Compares the draw with what the user saved earlier.
    pub async fn compare(
        &self,
        saved: Option<Input>,
        record: &DrawRecord,
        key: &VerifierKey,
        verdict: &mut Verdict,
    ) -> Result<()> {
        match saved {
            Some(Input::Receipt(text)) => {
                let Some(own) = verdict.require(receipt::open(&text, key)) else { return Ok(()) };
                self.expect_activity(&own.checkpoint)?;
                let Event::Entered(entered) = own.record.event()? else { bail!("the receipt is not that of an entry") };
                receipt::judge(
                    &own,
                    &receipt::compare(&own, &self.log).await?,
                    "The log that the shop signs now",
                    verdict,
                );
                if let Some(place) = verdict.require(self.find_entry(entered.id.0, own.record.seq, record)) {
                    verdict.section("Your entry", [place]);
                }
            }
            Some(Input::Checkpoint(note)) => {
                let Some(saved) = verdict.require(Checkpoint::open(&note, key)) else { return Ok(()) };
                self.expect_activity(&saved)?;
                if !self.log.begins_with(saved.size, saved.root).await? {
                    let origin = &self.log.checkpoint.origin;
                    let outcome =
                        if *origin != saved.origin && origin.seq > 1 { Outcome::Lost } else { Outcome::Failed };
                    verdict.problem(
                        outcome,
                        "The log that the shop signs now does not begin with that of your checkpoint.",
                    );
                } else if saved.size >= self.sealed.seq {
                    verdict
                        .proves("This promise and this seal were already in the log when you saved your checkpoint.");
                } else {
                    verdict.does_not_prove("Anything from your checkpoint about the seal, which came after it.");
                }
            }
            _ => verdict
                .does_not_prove("That your own entry is among them. To check that, add --against and its receipt."),
        }
        Ok(())
    }

    fn expect_activity(&self, saved: &Checkpoint) -> Result<()> {
        let activity = &self.log.checkpoint.origin.activity;
        ensure!(saved.origin.activity == *activity, "--against is of another activity than {activity}");
        Ok(())
    }

    /// Says where the entry that was logged at `seq` stands.
    fn find_entry(&self, id: uuid::Uuid, seq: Seq, record: &DrawRecord) -> Result<String> {
        if seq > self.sealed.seq {
            return Ok(format!("Entry {id} came after the seal, so it stands behind all that were drawn."));
        }
        let changes_since = self.promises.iter().filter(|step| step.seq > seq).count();
        ensure!(
            changes_since <= record.moves.len(),
            "the shop changed the draw after your entry, and the record hides that"
        );
        let entry = record.entries.iter().find(|entry| entry.id == id).with_context(|| {
            format!("your entry {id} was accepted, but is not in the draw. Unless you withdrew it, the shop dropped it")
        })?;
        Ok(format!(
            "Entry {id} is in the draw, and drew rank {} of {}. The shop reports that {}.",
            entry.rank.unwrap_or_default(),
            record.count,
            describe_status(entry)
        ))
    }
}
