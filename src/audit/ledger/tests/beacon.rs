//! Draws whose beacon was abused. The chain has quicknet's key and a genesis at 0, so round 123 comes at second 366.

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::forged::Forged;
use crate::domain::Time;
use crate::domain::queue::beacon::{Beacon, Chain};
use crate::domain::queue::draw::{Draw, commitment};
use crate::events::schema::stored::*;

/// Published by drand's League of Entropy.
const ROUND_123: &str =
    "b75c69d0b72a5d906e854e808ba7e2accb1542ac355ae486d591aa9d43765482e26cd02df835d3546d23c4b13e0dfc92";
const SECRET: [u8; 32] = [7; 32];

fn with_round(round: u64) -> Value {
    json!({"beacon": StoredBeacon::from(&Beacon { chain: Chain { genesis_time: 0, ..Chain::quicknet() }, round })})
}

/// A draw that opens at second 300.
fn promised(round: u64) -> Forged {
    Forged::under(with_round(round), |terms| {
        terms.opens_at = Time(0).plus_seconds(300);
        terms.draw = Some(Draw { commitment: commitment(&SECRET), source: None, beacon: None });
    })
}

/// Seals no entries, and draws with a seed that follows from `randomness`.
fn draw(log: Forged, randomness: &str) -> Forged {
    let digest = Hex(Sha256::digest([]).into());
    let seed =
        Hex(Sha256::digest([&b"doorbuster.draw.v1"[..], &SECRET, &digest.0, randomness.as_bytes()].concat()).into());
    let drawn = DrawnV1 { secret: Hex(SECRET), randomness: Some(randomness), seed, by: "admin" };
    log.at_second(400).log(Data::Sealed(SealedV1 { entries: 0, digest })).log(Data::Drawn(drawn))
}

#[test]
fn only_the_signature_of_the_promised_round_makes_the_draw() {
    draw(promised(123), ROUND_123).passes();

    draw(promised(124), ROUND_123).fails("not the signature of round 124");
    draw(promised(123), &ROUND_123.to_uppercase()).fails("not the signature of round 123");
    draw(promised(123), "I typed this myself").fails("not the signature of round 123");
}

#[test]
fn nothing_may_change_once_the_round_is_public() {
    let entered = || promised(123).enter_draw("ann", &[("a", 1, 100)]);
    draw(entered().at_second(299).withdraw("ann"), ROUND_123).passes();

    entered().at_second(366).withdraw("ann").fails("after round 123 was public");
    entered().edit(with_round(124)).fails("beacon changes after it has entries");
    entered().edit(json!({})).fails("beacon changes after it has entries");
    promised(123).at_second(366).edit(with_round(200)).fails("after round 123 was public");
    promised(101).fails("is public before the entries are sealed");
}
