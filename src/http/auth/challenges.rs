//! ALTCHA proofs of work. Nothing is stored until a proof buys something: a challenge is signed with keys of its
//! buyer and activity. Making one costs one try; checking one costs a few HMACs, and never a derivation.

use altcha::{CreateChallengeOptions, Payload, VerifySolutionOptions};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use hex::FromHex;
use serde::Deserialize;
use utoipa::IntoParams;

use super::{Caller, Role};
use crate::domain::{BuyerId, Proof, Refusal};
use crate::events::now;
use crate::http::extract::{Ids, Query};
use crate::http::limits::Attempt;
use crate::http::reply::{Handled, ok};
use crate::http::{App, State};

const LIFE_SECONDS: u32 = 120;
/// Low, because the node pays for one try with each challenge. The difficulty is in the number of tries.
const ITERATIONS_PER_TRY: u32 = 100;
/// A real proof has about 700 bytes.
const LONGEST_PROOF: usize = 2048;

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct ChallengeQuery {
    /// Required with a key.
    buyer: Option<BuyerId>,
}

/// An ALTCHA challenge for one buyer, good for two minutes and one reservation. For a buyer, a shop or an admin.
#[utoipa::path(
    get, path = "/v1/activities/{activity}/challenge", tag = "reservations", security(("bearer" = [])),
    params(ChallengeQuery), responses((status = 200, description = "What the ALTCHA widget solves", body = Object)),
)]
pub async fn get_challenge(app: State, caller: Caller, ids: Ids, query: Query) -> Handled {
    caller.require(Role::SHOPPERS)?;
    let buyer = caller.subject(query.parse::<ChallengeQuery>()?.buyer)?;
    let snapshot = app.node.ownership.activity_for_crowd(ids.activity()?).await?.snapshot().await?;
    app.server.limits.charge_challenge(&buyer)?;
    let (rules, now) = (&snapshot.rules, now());
    if rules.is_closed(now) {
        return Err(Refusal::Closed.into());
    }
    // A draw takes entries before its opening, and gives speed nothing.
    if now < rules.terms.opens_at && rules.terms.draw.is_none() {
        return Err(Refusal::NotOpen { opens_at: rules.terms.opens_at }.into());
    }
    let [challenge_key, answer_key] = app.node.secrets.challenge_keys(ids.activity()?, &buyer);
    let challenge = altcha::create_challenge(CreateChallengeOptions {
        algorithm: "PBKDF2/SHA-256".into(),
        cost: ITERATIONS_PER_TRY,
        counter: Some(rand::random_range(0..app.server.settings.buyers.challenge_difficulty)),
        // The crate judges it by the machine's wall clock. The activity's owner both makes and judges a challenge.
        expires_at: Some(chrono::Utc::now().timestamp() + i64::from(LIFE_SECONDS)),
        hmac_signature_secret: Some(challenge_key),
        hmac_key_signature_secret: Some(answer_key),
        ..CreateChallengeOptions::default()
    });
    ok(&challenge.expect("the options are fixed, and valid"))
}

/// A wrong proof counts as none, and is refused by the rules: other refusals and a winner's retry come first.
pub fn judge(app: &App, attempt: &Attempt, role: Role, proof: Option<String>) -> Proof {
    match proof {
        _ if role != Role::Buyer => Proof::Waived,
        Some(proof) if proof.len() <= LONGEST_PROOF && attempt.terms.challenge => {
            let keys = app.node.secrets.challenge_keys(attempt.activity, attempt.buyer);
            solved_nonce(&proof, keys).map_or(Proof::Missing, Proof::Solved)
        }
        _ => Proof::Missing,
    }
}

fn solved_nonce(proof: &str, [challenge_key, answer_key]: [String; 2]) -> Option<[u8; 16]> {
    let Payload { challenge, solution } = serde_json::from_slice(&BASE64_STANDARD.decode(proof).ok()?).ok()?;
    // The crate checks the expiry and the signature first. What we sign has a `keySignature`, so it derives nothing.
    let verdict = altcha::verify_solution(VerifySolutionOptions {
        hmac_key_signature_secret: Some(answer_key),
        ..VerifySolutionOptions::new(&challenge, &solution, challenge_key)
    });
    FromHex::from_hex(&challenge.parameters.nonce).ok().filter(|_| verdict.is_ok_and(|verdict| verdict.verified))
}

#[cfg(test)]
mod tests {
    use crate::http::auth::challenges::*;

    #[test]
    fn a_proof_ends_with_its_challenge() {
        let is_accepted = |seconds_left: i64| {
            let options = CreateChallengeOptions {
                cost: 1,
                counter: Some(3),
                expires_at: Some(chrono::Utc::now().timestamp() + seconds_left),
                hmac_signature_secret: Some("one".into()),
                hmac_key_signature_secret: Some("two".into()),
                ..CreateChallengeOptions::default()
            };
            let challenge = altcha::create_challenge(options).unwrap();
            let solution = altcha::solve_challenge(altcha::SolveChallengeOptions::new(&challenge)).unwrap().unwrap();
            let proof = BASE64_STANDARD.encode(serde_json::to_vec(&Payload { challenge, solution }).unwrap());
            solved_nonce(&proof, ["one".into(), "two".into()]).is_some()
        };

        assert!(is_accepted(600));
        assert!(!is_accepted(-1));
    }
}
