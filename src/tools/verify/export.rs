//! Checks an export: that it is one chain and keeps the sale's rules, as the audit does, and that the shop signed it.

use std::io::BufRead;

use anyhow::{Result, bail, ensure};

use super::draw::ExportedDraw;
use super::input::Input;
use super::public_log::{PublicLog, unless_refused};
use super::receipt::{self, Comparison};
use super::{Outcome, Verdict};
use crate::audit::{self, Finding, Noted, Source};
use crate::domain::{ActivityId, Seq};
use crate::events::Hash;
use crate::proofs::{Checkpoint, Frontier, Origin, TreeHash, VerifiedReceipt, VerifierKey};

/// One fault often causes many more.
const MOST_SHOWN: usize = 10;

pub struct Export {
    audit: audit::Verdict,
    /// `None` if no line could be read.
    activity: Option<ActivityId>,
    hashes: Vec<Hash>,
    halts: Vec<Seq>,
    draw: ExportedDraw,
}

impl Export {
    pub fn read(file: impl BufRead) -> Result<Self> {
        let mut activity = None;
        let mut hashes = Vec::new();
        let mut halts = Vec::new();
        let mut draw = ExportedDraw::default();
        let audit = audit::check_export(file, Noted::default(), |of, record| {
            activity.get_or_insert_with(|| of.clone());
            hashes.push(record.hash);
            halts.extend((record.kind == "halted").then_some(record.seq));
            draw.follow(record);
        })?;
        Ok(Self { audit, activity, hashes, halts, draw })
    }

    /// Adds the audit's findings to the verdict. Returns whether the events are at least one unbroken chain.
    pub fn require_sound(&self, verdict: &mut Verdict) -> bool {
        for Finding { place, seq, difference } in self.audit.findings.iter().take(MOST_SHOWN) {
            let fault = if *place == Source::Chain { "was changed, left out or damaged" } else { "breaks a rule" };
            verdict.problem(Outcome::Failed, format_args!("Event {seq} of the export {fault}: {difference}."));
        }
        if let Some(more @ 1..) = self.audit.findings.len().checked_sub(MOST_SHOWN) {
            verdict.problem(Outcome::Failed, format_args!("`doorbuster audit --file` lists {more} more problems."));
        }
        self.audit.findings.iter().all(|finding| finding.place != Source::Chain)
    }

    pub fn compare(&self, receipt: &VerifiedReceipt) -> Result<Comparison> {
        let signed = &receipt.checkpoint;
        self.expect_activity(signed)?;
        Ok(Comparison {
            size: self.size(),
            is_new_origin: self.has_halted_since(&signed.origin),
            has_all: self.root_at(signed.size) == Some(signed.root),
            has_event: self.hashes.get(receipt.record.seq as usize - 1) == Some(&receipt.record.hash),
        })
    }

    fn size(&self) -> Seq {
        self.hashes.len() as Seq
    }

    fn root_at(&self, size: Seq) -> Option<TreeHash> {
        self.hashes.get(..size as usize).map(Frontier::root_of)
    }

    fn expect_activity(&self, signed: &Checkpoint) -> Result<()> {
        let activity = &signed.origin.activity;
        ensure!(self.activity.as_ref() == Some(activity), "the export is of another activity than {activity}");
        Ok(())
    }

    /// Whether the export has a halt that the history of `origin` does not begin with, or come after.
    fn has_halted_since(&self, origin: &Origin) -> bool {
        let start =
            self.hashes.get(origin.seq as usize - 1).map(|hash| Origin::new(&origin.activity, origin.seq, hash));
        self.halts.last().is_some_and(|&halt| halt > origin.seq || start.as_ref() != Some(origin))
    }
}

pub async fn verify(export: Export, against: Option<Input>, key: &VerifierKey) -> Result<Verdict> {
    let mut verdict = Verdict::about("the export");
    let is_sound = export.require_sound(&mut verdict);
    let Some(activity) = export.activity.as_ref().filter(|_| is_sound) else { return Ok(verdict) };
    let signed = match against {
        None => {
            let advice = "An export has no signature, so anyone could have written this one. \
                          Add --against and the shop's address, or a checkpoint or a receipt of this sale.";
            verdict.problem(Outcome::Incomplete, advice);
            None
        }
        Some(Input::Checkpoint(note)) => verdict.require(Checkpoint::open(&note, key)),
        Some(Input::Receipt(text)) => verdict.require(receipt::open(&text, key)).map(|receipt| receipt.checkpoint),
        Some(Input::Url(url)) => match PublicLog::fetch(url, activity, export.size(), key, &mut verdict).await? {
            Some(log) if log.checkpoint.size > export.size() => {
                compare_with_longer(&export, &log, key, &mut verdict).await?;
                None
            }
            log => log.map(|log| log.checkpoint),
        },
        Some(Input::Export(_)) => bail!("an export is compared with a URL, a checkpoint or a receipt"),
    };
    if let Some(signed) = signed {
        export.expect_activity(&signed)?;
        compare_with_checkpoint(&export, &signed, key, &mut verdict);
    }
    describe(&export, activity, &mut verdict);
    Ok(verdict)
}

fn compare_with_checkpoint(export: &Export, signed: &Checkpoint, key: &VerifierKey, verdict: &mut Verdict) {
    let size = signed.size;
    verdict.fact("origin", signed.origin.to_string());
    if export.root_at(size) == Some(signed.root) {
        verdict.proves(format_args!("The holder of the key {} signed exactly its first {size} events.", key.name()));
        if export.audit.ok && export.draw.is_sealed_and_undrawn_at(size) {
            verdict.proves("The draw's promise and its entries were already fixed in those events.");
        }
        if size < export.size() {
            let advice =
                format_args!("The events after number {size} are not signed. Check them with a later checkpoint.");
            verdict.problem(Outcome::Incomplete, advice);
        }
    } else if export.has_halted_since(&signed.origin) {
        let lost = format_args!(
            "The export lacks some of the {size} events that the shop signed. It has a halt, which says that the shop \
             lost data. An honest failure and a deliberate one look the same."
        );
        verdict.problem(Outcome::Lost, lost);
    } else if size > export.size() {
        let short = format_args!(
            "The shop signed {size} events, and the export has only {}: it is cut off, or older than the checkpoint.",
            export.size()
        );
        verdict.problem(Outcome::Failed, short);
    } else {
        let rewritten = format_args!(
            "The export does not have the {size} events that the shop signed: one of the two was rewritten."
        );
        verdict.problem(Outcome::Failed, rewritten);
    }
}

async fn compare_with_longer(export: &Export, log: &PublicLog, key: &VerifierKey, verdict: &mut Verdict) -> Result<()> {
    let size = export.size();
    verdict.fact("origin", log.checkpoint.origin.to_string());
    let compared = log.begins_with(size, Frontier::root_of(&export.hashes)).await;
    let advice = "The signed log is longer than the export, so ask the shop for a whole one.";
    let Some(is_its_start) = unless_refused(compared, advice, verdict)? else { return Ok(()) };
    if is_its_start {
        verdict.proves(format_args!("The holder of the key {} signed a log that begins with it.", key.name()));
        let more =
            format_args!("The signed log has {} events, and the export only the first {size}.", log.checkpoint.size);
        verdict.problem(Outcome::Incomplete, more);
    } else {
        verdict.problem(Outcome::Failed, "The log that the shop signs now does not begin with the export's events.");
    }
    Ok(())
}

fn describe(export: &Export, activity: &ActivityId, verdict: &mut Verdict) {
    verdict.proves(format_args!("Its {} events of the sale \"{activity}\" form one unbroken chain.", export.size()));
    if export.audit.ok {
        verdict.proves("No unit was sold twice, and the sale kept its prices, its limits and the order of its line.");
    }
    verdict.does_not_prove("Who else asked. Refusals are not logged, so someone who was turned away leaves no trace.");
    verdict.does_not_prove("That different buyers are different people, or that none of them is the shop itself.");
    export.draw.describe(export.audit.ok, verdict);
    for halt in &export.halts {
        verdict.does_not_prove(format_args!("That nothing was lost before event {halt}, where the sale halted."));
    }
    verdict.fact("activity", activity);
    verdict.fact("events", export.size());
    verdict.fact("hash", &export.audit.hash);
}
