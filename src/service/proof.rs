//! Checks a buyer's ALTCHA proof of work. It costs a few HMACs, and never a key derivation.

use altcha::{Payload, VerifySolutionOptions};
use base64::prelude::{BASE64_STANDARD, Engine};
use hex::FromHex;

use super::Secrets;
use crate::admission::limits::Attempt;
use crate::domain::Proof;

/// A real proof has about 700 bytes.
const LONGEST_PROOF: usize = 2048;

/// Treats a wrong proof as a missing one. The domain's rules refuse it later, so that other refusals take precedence
/// and a retry of a successful purchase still succeeds.
pub fn judge(secrets: &Secrets, attempt: &Attempt, is_buyer: bool, proof: Option<&str>) -> Proof {
    match proof {
        _ if !is_buyer => Proof::Waived,
        Some(proof) if proof.len() <= LONGEST_PROOF && attempt.terms.challenge => {
            let keys = secrets.challenge_keys(attempt.activity, attempt.buyer);
            solved_nonce(proof, keys).map_or(Proof::Missing, Proof::Solved)
        }
        _ => Proof::Missing,
    }
}

fn solved_nonce(proof: &str, [challenge_key, answer_key]: [String; 2]) -> Option<[u8; 16]> {
    let Payload { challenge, solution } = serde_json::from_slice(&BASE64_STANDARD.decode(proof).ok()?).ok()?;
    // The crate checks the expiry and the signature first. Our challenges have a `keySignature`, so it derives no key.
    let verdict = altcha::verify_solution(VerifySolutionOptions {
        hmac_key_signature_secret: Some(answer_key),
        ..VerifySolutionOptions::new(&challenge, &solution, challenge_key)
    });
    FromHex::from_hex(&challenge.parameters.nonce).ok().filter(|_| verdict.is_ok_and(|verdict| verdict.verified))
}

#[cfg(test)]
mod tests {
    use altcha::CreateChallengeOptions;

    use super::*;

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
