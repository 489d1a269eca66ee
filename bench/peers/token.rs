//! Checks a buyer's HS256 token the way Doorbuster does: the key is set up once, and nothing is parsed twice.

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use hmac::{Hmac, Mac};
use serde::Deserialize;
use sha2::Sha256;
use smallvec::SmallVec;

#[derive(Deserialize)]
struct Header<'a> {
    alg: &'a str,
}

#[derive(Deserialize)]
struct Claims {
    sub: String,
    exp: i64,
}

/// The token's buyer, if `secret` signed it and it has not expired.
pub fn verify(secret: &Hmac<Sha256>, token: &str, now_seconds: i64) -> Option<String> {
    let (signed, signature) = token.rsplit_once('.')?;
    secret.clone().chain_update(signed).verify_slice(&decode(signature)?).ok()?;
    let (header, claims) = signed.split_once('.')?;
    let is_hs256 = serde_json::from_slice::<Header>(&decode(header)?).ok()?.alg == "HS256";
    let Claims { sub, exp } = serde_json::from_slice(&decode(claims)?).ok()?;
    (is_hs256 && exp > now_seconds).then_some(sub)
}

fn decode(part: &str) -> Option<SmallVec<[u8; 128]>> {
    let mut bytes = SmallVec::from_elem(0, base64::decoded_len_estimate(part.len()));
    let length = BASE64_URL_SAFE_NO_PAD.decode_slice(part, &mut bytes).ok()?;
    bytes.truncate(length);
    Some(bytes)
}
