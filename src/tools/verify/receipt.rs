//! Checks a receipt and, given a later view of its log, that the log still has its event. An event that is gone is never
//! passed, even after a halt, because an operator can cause a halt.

use anyhow::{Result, bail};

use super::input::Input;
use super::public_log::{PublicLog, unless_refused};
use super::{Outcome, Verdict};
use crate::domain::{Event, Seq};
use crate::proofs::{Receipt, VerifiedReceipt, VerifierKey};

/// How a later view of the log compares with a receipt.
pub struct Comparison {
    pub size: Seq,
    /// Whether the later view is under another origin, which is how the shop says that it may have lost events.
    pub is_new_origin: bool,
    /// Whether it has all that the receipt's checkpoint was signed over.
    pub has_all: bool,
    /// Whether it has the receipt's event, and all before it.
    pub has_event: bool,
}

pub async fn verify(text: &str, against: Option<Input>, key: &VerifierKey) -> Result<Verdict> {
    let mut verdict = Verdict::about("the receipt");
    let Some(receipt) = verdict.require(open(text, key)) else { return Ok(verdict) };
    describe(&receipt, key, &mut verdict);
    match against {
        None => verdict.does_not_prove(
            "That the shop's log still has this event. To check that, add --against and the shop's address.",
        ),
        Some(Input::Url(url)) => {
            let signed = &receipt.checkpoint;
            let advice = "To check that the log kept this event, ask the shop for an export and give it as --against.";
            if let Some(log) = PublicLog::fetch(url, &signed.origin.activity, signed.size, key, &mut verdict).await?
                && let Some(later) = unless_refused(compare(&receipt, &log).await, advice, &mut verdict)?
            {
                judge(&receipt, &later, "The log that the shop signs now", &mut verdict);
            }
        }
        Some(Input::Export(export)) => {
            if export.require_sound(&mut verdict) {
                judge(&receipt, &export.compare(&receipt)?, "The export", &mut verdict);
            }
        }
        Some(Input::Checkpoint(_) | Input::Receipt(_)) => bail!("a receipt is compared with a URL or an export"),
    }
    verdict.does_not_prove("That the rest of the sale kept its rules. An export of the whole log shows that.");
    Ok(verdict)
}

pub fn open(text: &str, key: &VerifierKey) -> Result<VerifiedReceipt> {
    text.parse::<Receipt>()?.verify(key)
}

fn describe(receipt: &VerifiedReceipt, key: &VerifierKey, verdict: &mut Verdict) {
    let VerifiedReceipt { record, checkpoint, .. } = receipt;
    let activity = &checkpoint.origin.activity;
    verdict.proves(format_args!(
        "The holder of the key {} signed the first {} events of the sale \"{activity}\", and this is number {}.",
        key.name(),
        checkpoint.size,
        record.seq
    ));
    let what = record.event().ok().as_ref().and_then(sentence_for).unwrap_or(format!("`{}` was logged", record.kind));
    verdict.proves(format_args!("It says that {what}, at {} by the shop's clock.", record.at));
    verdict.fact("origin", checkpoint.origin.to_string());
    verdict.fact("size", checkpoint.size);
    verdict.fact("event", record.json(activity).ok());
}

fn sentence_for(event: &Event) -> Option<String> {
    let basket = |lines: Vec<String>| lines.join(", ");
    if let Event::Entered(entered) = event {
        let wants = basket(entered.wants.iter().map(|want| format!("{} × {}", want.quantity, want.item)).collect());
        return Some(format!("entry {} of the buyer \"{}\", for {wants}, was accepted", entered.id.0, entered.buyer));
    }
    let hold = event.hold()?;
    let happened = match event {
        Event::Reserved { .. } => "was made",
        Event::Confirmed { .. } => "was confirmed",
        Event::PartPaid { .. } => "was paid in part",
        Event::Changed { .. } => "was changed to those items",
        Event::Extended { .. } => "was extended",
        Event::Expired { .. } => "expired",
        Event::Released { .. } => "was released",
        Event::PaymentRejected { .. } => "had a payment rejected",
        Event::Refunded { .. } => "had a refund",
        _ => return None,
    };
    let lines = basket(hold.lines.iter().map(|line| format!("{} × {}", line.quantity, line.item)).collect());
    let lines = if lines.is_empty() { lines } else { format!(", for {lines},") };
    Some(format!("reservation {} of the buyer \"{}\"{lines} {happened}", hold.id.0, hold.buyer))
}

pub async fn compare(receipt: &VerifiedReceipt, log: &PublicLog) -> Result<Comparison> {
    let has_all = log.begins_with(receipt.checkpoint.size, receipt.checkpoint.root).await?;
    Ok(Comparison {
        size: log.checkpoint.size,
        // A log that begins with another first event has not halted: it has been replaced.
        is_new_origin: log.checkpoint.origin != receipt.checkpoint.origin && log.checkpoint.origin.seq > 1,
        has_all,
        has_event: has_all || log.begins_with(receipt.record.seq, receipt.own_root).await?,
    })
}

pub fn judge(receipt: &VerifiedReceipt, later: &Comparison, name: &str, verdict: &mut Verdict) {
    let signed = receipt.checkpoint.size;
    let Comparison { size, is_new_origin, has_all, has_event } = *later;
    match (has_all, is_new_origin, has_event) {
        (true, ..) => {
            verdict.proves(format_args!("{name}, with {size} events, still has this event and all before it."))
        }
        (false, true, true) => {
            verdict.proves(format_args!("{name}, with {size} events, still has this event and all before it."));
            verdict.does_not_prove("That it has all later events. Some were lost, and the shop began a new origin.");
        }
        (false, true, false) => verdict.problem(
            Outcome::Lost,
            format_args!(
                "{name} does not have this event. The shop has begun a new origin, which says that it lost data. \
                 An honest failure and a deliberate one look the same. Keep this receipt, and show it to the shop."
            ),
        ),
        (false, false, _) if size < signed => verdict.problem(
            Outcome::Failed,
            format_args!(
                "{name} has only {size} events, and the shop had signed {signed}. \
                 Unless it is older than the receipt, the history was cut short or rewritten."
            ),
        ),
        (false, false, _) => verdict.problem(
            Outcome::Failed,
            format_args!(
                "{name} contradicts the {signed} events that the shop had signed, and no halt explains that: \
                 the history was rewritten. Keep this receipt, which is the evidence."
            ),
        ),
    }
}
