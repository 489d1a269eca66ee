//! Says what a draw's randomness is, and what it is worth. The chain is recognised by its key and its times, and never
//! by the name that the node gives it.

use anyhow::{Context, Error, Result};
use hex::FromHex;

use crate::api::draw::{DrawBeacon, DrawRecord};
use crate::domain::Time;
use crate::domain::queue::beacon::{Beacon, Chain};
use crate::domain::queue::draw::Draw;
use crate::tools::verify::{Outcome, Verdict};

/// What the record says that the shop promised.
pub fn promise_of(record: &DrawRecord) -> Result<Draw> {
    let beacon = |DrawBeacon { chain_hash, public_key, genesis_time, period, round, .. }: &DrawBeacon| {
        Chain::parse(chain_hash, public_key, *genesis_time, *period).map(|chain| Beacon { chain, round: *round })
    };
    Ok(Draw {
        commitment: FromHex::from_hex(&record.commitment).ok().context("the draw's commitment is not a hash")?,
        source: record.randomness_source.clone(),
        beacon: record.beacon.as_ref().map(beacon).transpose().map_err(Error::msg)?,
    })
}

fn name(Beacon { chain, round }: &Beacon) -> String {
    match chain.is_quicknet() {
        true => format!("round {round} of drand's quicknet"),
        false => format!("round {round} of the chain {}", hex::encode(chain.hash)),
    }
}

pub fn describe(promise: &Draw, value: Option<&str>) -> Vec<String> {
    let (source, value) = match (&promise.beacon, &promise.source) {
        (Some(beacon), _) => (
            format!("The shop's secret, and {}, which was due at {}.", name(beacon), beacon.due_at()),
            value.map(|value| format!("The round's signature is given as {value}.")),
        ),
        (None, Some(source)) => (
            format!("The shop's secret, and a value that the shop typed in for \"{source}\"."),
            value.map(|value| format!("It typed \"{value}\".")),
        ),
        (None, None) => ("Only the shop's own secret.".into(), None),
    };
    [source].into_iter().chain(value).collect()
}

/// Why the shop could have known the randomness in advance, if it could.
pub fn doubt(promise: &Draw) -> Option<&'static str> {
    match &promise.beacon {
        None => Some("The draw has no verified beacon, so the shop could have steered it."),
        Some(beacon) if beacon.chain.is_quicknet() => None,
        Some(_) => Some(
            "The beacon is not drand's quicknet, but a chain that the shop chose. \
             Whoever runs that chain could have steered the draw.",
        ),
    }
}

pub fn check_signature(promise: &Draw, record: &DrawRecord, verdict: &mut Verdict) {
    let Some(beacon) = &promise.beacon else { return };
    if !record.randomness.as_ref().is_some_and(|signature| beacon.verifies(signature)) {
        verdict.problem(Outcome::Failed, format_args!("The randomness is not the signature of {}.", name(beacon)));
    } else if beacon.due_at() <= record.opens_at {
        verdict.problem(Outcome::Failed, "The beacon's round was public while the draw still took entries.");
    } else {
        verdict.proves(format_args!("The randomness is the signature of {}.", name(beacon)));
    }
}

/// Why the log's own times leave room for steering, if they do.
pub fn doubt_of_times(beacon: &Beacon, sealed_at: Time, drawn_at: Time) -> Option<String> {
    let due_at = beacon.due_at();
    if sealed_at >= due_at {
        return Some(format!(
            "The entries were sealed only at {sealed_at}, when the round was public. An outage or a halt has that \
             effect, but so would choosing the entries to suit the round."
        ));
    }
    (drawn_at < due_at).then(|| {
        format!(
            "The log has the round at {drawn_at}, before it was due. Its times are wrong, or the round was known early."
        )
    })
}
