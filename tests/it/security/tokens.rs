//! Buyers bring tokens from the shop, or from an identity provider, whose keys rotate and whose server may be down.

use std::sync::Arc;
use std::time::Instant;

use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::rsa::KeySize;
use aws_lc_rs::signature::{
    ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair, Ed25519KeyPair, KeyPair, RSA_PKCS1_SHA256, RsaKeyPair,
};
use axum::http::{HeaderMap, StatusCode};
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::support::{Reply, Sale, Stack, at_once, tally, until};

const ISSUER: &str = "https://login.example/";

fn base64(bytes: impl AsRef<[u8]>) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(bytes)
}

type Sign = Box<dyn Fn(&[u8]) -> Vec<u8>>;

struct Key {
    jwk: Value,
    header: Value,
    public: Vec<u8>,
    sign: Sign,
}

impl Key {
    fn new(alg: &str, kid: &str) -> Self {
        let (mut jwk, public, sign): (_, _, Sign) = match alg {
            "RS256" => {
                let pair = RsaKeyPair::generate(KeySize::Rsa2048).unwrap();
                let public = pair.public_key().clone();
                let n = base64(public.modulus().big_endian_without_leading_zero());
                let sign = move |message: &[u8]| {
                    let mut signature = vec![0; 256];
                    pair.sign(&RSA_PKCS1_SHA256, &SystemRandom::new(), message, &mut signature).unwrap();
                    signature
                };
                (json!({"kty": "RSA", "n": n, "e": "AQAB"}), public.as_ref().to_vec(), Box::new(sign))
            }
            "ES256" => {
                let pair = EcdsaKeyPair::generate(&ECDSA_P256_SHA256_FIXED_SIGNING).unwrap();
                let point = pair.public_key().as_ref().to_vec();
                let jwk = json!({"kty": "EC", "crv": "P-256", "x": base64(&point[1..33]), "y": base64(&point[33..])});
                (jwk, point, Box::new(move |message| pair.sign(&SystemRandom::new(), message).unwrap().as_ref().into()))
            }
            _ => {
                let pair = Ed25519KeyPair::generate().unwrap();
                let public = pair.public_key().as_ref().to_vec();
                let jwk = json!({"kty": "OKP", "crv": "Ed25519", "x": base64(&public)});
                (jwk, public, Box::new(move |message| pair.sign(message).as_ref().into()))
            }
        };
        jwk["kid"] = kid.into();
        Self { jwk, header: json!({"alg": alg, "kid": kid}), public, sign }
    }

    fn token(&self, changes: Value) -> String {
        token(&self.header, changes, &self.sign)
    }
}

/// Good claims but for `changes`, where `null` removes one.
fn token(header: &Value, changes: Value, sign: impl Fn(&[u8]) -> Vec<u8>) -> String {
    let exp = chrono::Utc::now().timestamp() + 3600;
    let mut claims = json!({"sub": "ann", "exp": exp, "iss": ISSUER, "aud": "sale"}).as_object().unwrap().clone();
    claims.extend(changes.as_object().unwrap().clone());
    claims.retain(|_, value| !value.is_null());
    let signed = format!("{}.{}", base64(header.to_string()), base64(Value::from(claims).to_string()));
    format!("{signed}.{}", base64(sign(signed.as_bytes())))
}

#[derive(Clone, Default)]
struct Provider {
    /// With none, a request is never answered.
    reply: Arc<Mutex<Option<(StatusCode, String)>>>,
    fetches: Arc<Mutex<u64>>,
}

impl Provider {
    fn with(keys: &[&Key]) -> Self {
        let provider = Self::default();
        provider.publish(keys);
        provider
    }

    fn publish(&self, keys: &[&Key]) {
        let foreign = [json!({"kty": "EC", "crv": "secp256k1"}), json!({"kty": "oct", "kid": "oct", "k": base64("k")})];
        let keys: Vec<_> = keys.iter().map(|key| &key.jwk).chain(&foreign).collect();
        *self.reply.lock() = Some((StatusCode::OK, json!({"keys": keys}).to_string()));
    }

    fn fetches(&self) -> u64 {
        *self.fetches.lock()
    }

    async fn sale(&self, flags: &[&str], mut settings: Value) -> Sale {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/keys", listener.local_addr().unwrap());
        let provider = self.clone();
        let answer = move |headers: HeaderMap| async move {
            // As the firewalls before some providers do.
            if !headers.contains_key("user-agent") {
                return (StatusCode::FORBIDDEN, String::new());
            }
            let reply = provider.reply.lock().clone();
            *provider.fetches.lock() += 1;
            match reply {
                Some(reply) => reply,
                None => std::future::pending().await,
            }
        };
        tokio::spawn(axum::serve(listener, axum::Router::new().fallback(answer)).into_future());
        let trust = ["--buyer-jwks-url", &url, "--buyer-issuer", ISSUER, "--buyer-audience", "sale"];
        settings["limit_per_buyer"] = Value::Null;
        settings["rate_limits"] = json!({"buyer": null});
        Stack::with_flags(&[&trust, flags].concat()).await.sale(10_000, settings).await
    }
}

fn reserve(sale: &Sale, token: &str) -> impl IntoFuture<Output = Reply> {
    sale.reserve("unused").by(sale.node.anyone().bearing(token))
}

/// Reserves with an HS256 token that the node's own secret signed.
async fn with_secret(sale: &Sale, changes: Value) -> Reply {
    let key = aws_lc_rs::hmac::Key::new(aws_lc_rs::hmac::HMAC_SHA256, sale.node.keys.buyer_secret.as_bytes());
    let sign = |text: &[u8]| aws_lc_rs::hmac::sign(&key, text).as_ref().into();
    reserve(sale, &token(&json!({"alg": "HS256"}), changes, sign)).await
}

#[track_caller]
fn assert_refused(reply: &Reply, cause: &str) {
    assert!(reply.refused("unauthenticated")["detail"].as_str().unwrap().contains(cause), "{reply}");
}

#[tokio::test]
async fn a_shops_token_that_names_an_audience_must_name_ours() {
    let flags = ["--buyer-audience", "sale"];
    let sale = Stack::with_flags(&flags).await.sale(9, json!({"limit_per_buyer": null})).await;

    for ours in [json!("sale"), json!(["mail", "sale"]), Value::Null] {
        with_secret(&sale, json!({"aud": ours})).await.held();
    }
    for other in [json!("mail"), json!("Sale"), json!(""), json!(["mail"]), json!([]), json!(7), json!({"sale": 1})] {
        assert_refused(&with_secret(&sale, json!({"aud": other})).await, "`aud` does not name");
    }

    let printed = String::from_utf8(sale.node.command(&["token", "bob"]).await.stdout).unwrap();
    assert_eq!(reserve(&sale, printed.trim()).await.held().buyer, "bob");
    sale.audit().await;
}

#[tokio::test]
async fn a_node_with_no_audience_refuses_every_token_that_names_one() {
    let sale = Sale::with_stock(1).await;

    assert_refused(&with_secret(&sale, json!({"aud": "sale"})).await, "--buyer-audience");

    with_secret(&sale, json!({"aud": null})).await.held();
    sale.audit().await;
}

#[tokio::test]
async fn a_time_in_milliseconds_is_refused_rather_than_taken_for_a_token_that_never_expires() {
    let sale = Sale::with_stock(1).await;
    let now = chrono::Utc::now();

    for (claim, time) in [
        ("exp", now.timestamp_millis() + 60_000),
        ("exp", now.timestamp_millis() - 60_000),
        ("nbf", now.timestamp_millis()),
    ] {
        let reply = with_secret(&sale, json!({"aud": null, claim: time})).await;
        assert_refused(&reply, &format!("`{claim}` is in milliseconds"));
    }

    let end_of_9999 = 253_402_300_799_u64;
    with_secret(&sale, json!({"aud": null, "exp": end_of_9999})).await.held();
    sale.audit().await;
}

#[tokio::test]
async fn a_providers_token_counts_only_if_it_is_signed_current_and_meant_for_us() {
    let keys = ["RS256", "ES256", "EdDSA"].map(|alg| Key::new(alg, alg));
    let mut for_encryption = Key::new("ES256", "enc");
    for_encryption.jwk["use"] = "enc".into();
    let sale = Provider::with(&[&keys[0], &keys[1], &keys[2], &for_encryption]).sale(&[], json!({})).await;
    let hs256 = |kid: &Value, secret: &[u8]| {
        let key = aws_lc_rs::hmac::Key::new(aws_lc_rs::hmac::HMAC_SHA256, secret);
        token(&json!({"alg": "HS256", "kid": kid}), json!({}), |text| aws_lc_rs::hmac::sign(&key, text).as_ref().into())
    };

    for key in &keys {
        let (alg, kid) = (&key.header["alg"], &key.header["kid"]);
        assert_eq!(reserve(&sale, &key.token(json!({}))).await.held().buyer, "ann");
        reserve(&sale, &key.token(json!({"aud": ["mail", "sale"]}))).await.held();
        reserve(&sale, &token(&json!({"alg": alg}), json!({}), &key.sign)).await.held();
        for bad in [
            key.token(json!({"exp": chrono::Utc::now().timestamp() - 60})),
            key.token(json!({"exp": null})),
            key.token(json!({"exp": chrono::Utc::now().timestamp_millis()})),
            key.token(json!({"aud": "mail"})),
            key.token(json!({"aud": ["mail"]})),
            key.token(json!({"aud": null})),
            key.token(json!({"iss": "https://other.example/"})),
            key.token(json!({"iss": null})),
            token(&json!({"alg": "none", "kid": kid}), json!({}), |_| Vec::new()),
            token(&json!({"alg": alg, "kid": kid, "crit": ["b64"]}), json!({}), &key.sign),
            token(&key.header, json!({}), &for_encryption.sign),
            hs256(kid, &key.public),
            hs256(kid, key.jwk.to_string().as_bytes()),
        ] {
            reserve(&sale, &bad).await.refused("unauthenticated");
        }
    }
    reserve(&sale, &for_encryption.token(json!({}))).await.refused("unauthenticated");
    reserve(&sale, &hs256(&json!("oct"), b"k")).await.refused("unauthenticated");
    sale.reserve("bob").await.held();
    with_secret(&sale, json!({"aud": "sale"})).await.held();
    assert_refused(&with_secret(&sale, json!({"aud": "mail"})).await, "`aud`");
    sale.audit().await;
}

#[tokio::test]
async fn a_new_key_is_fetched_when_a_token_names_it_and_unknown_keys_cannot_flood_the_issuer() {
    let (old, new) = (Key::new("EdDSA", "old"), Key::new("EdDSA", "new"));
    let (provider, started) = (Provider::with(&[&old]), Instant::now());
    let sale = provider.sale(&[], json!({})).await;
    reserve(&sale, &old.token(json!({}))).await.held();
    provider.publish(&[&new]);

    until("the new key counts", async || {
        let strangers = (0..20).map(|_| Key::new("EdDSA", &rand::random::<u64>().to_string()).token(json!({})));
        let calls = strangers.map(|token| sale.reserve("unused").by(sale.node.anyone().bearing(&token)));
        assert_eq!(tally(&at_once(calls).await), "20 unauthenticated");
        reserve(&sale, &new.token(json!({}))).await.status == 201
    })
    .await;

    reserve(&sale, &old.token(json!({}))).await.refused("unauthenticated");
    assert!((2..=1 + started.elapsed().as_secs() / 5).contains(&provider.fetches()), "{}", provider.fetches());
    sale.audit().await;
}

#[tokio::test]
async fn keys_outlast_an_issuers_faults_and_go_when_it_withdraws_them() {
    let (old, new) = (Key::new("ES256", "old"), Key::new("ES256", "new"));
    let provider = Provider::with(&[&old]);
    let sale = provider.sale(&["--buyer-jwks-refresh-seconds", "1"], json!({})).await;
    reserve(&sale, &old.token(json!({}))).await.held();
    let set = json!({"keys": [new.jwk]}).to_string();

    for fault in [
        Some((StatusCode::INTERNAL_SERVER_ERROR, set.clone())),
        Some((StatusCode::OK, "<html>".into())),
        Some((StatusCode::OK, json!({"keys": []}).to_string())),
        Some((StatusCode::OK, set + &" ".repeat(300_000))),
        None,
    ] {
        *provider.reply.lock() = fault;
        let before = provider.fetches();
        until("the node meets the fault", async || provider.fetches() > before).await;
        reserve(&sale, &new.token(json!({}))).await.refused("unavailable");
        reserve(&sale, &old.token(json!({}))).await.held();
    }

    provider.publish(&[&new]);
    until("the old key is gone", async || reserve(&sale, &old.token(json!({}))).await.status == 401).await;
    reserve(&sale, &new.token(json!({}))).await.held();
    sale.audit().await;
}

#[tokio::test]
async fn with_a_prefix_only_prefixed_claims_count() {
    let key = Key::new("EdDSA", "k");
    let settings = json!({"tiers": ["gold"], "limit_per_identity": {"phone": 1, "device": 1}});
    let sale = Provider::with(&[&key]).sale(&["--buyer-claim-prefix", "shop:"], settings).await;
    let buyer = |sub: &str, phone: &str, device: &str| {
        key.token(json!({
            "sub": sub, "shop:tier": "gold", "shop:device": device, "shop:identities": {"phone": phone, "card": null},
            "tier": {"level": 3}, "identities": [{"provider": "mail"}],
        }))
    };

    let bare = key.token(json!({"tier": "gold", "device": "d0", "identities": {"phone": "0"}}));
    reserve(&sale, &bare).await.refused("not_eligible");
    reserve(&sale, &buyer("ann", "1", "d1")).await.held();
    reserve(&sale, &buyer("bob", "1", "d2")).await.refused("limit_reached");
    reserve(&sale, &buyer("bob", "2", "d1")).await.refused("limit_reached");
    reserve(&sale, &buyer("bob", "2", "d2")).await.held();
    sale.audit().await;
}

#[tokio::test]
async fn a_providers_own_list_of_identities_does_not_spoil_its_token() {
    let key = Key::new("EdDSA", "k");
    let sale = Provider::with(&[&key]).sale(&[], json!({})).await;

    reserve(&sale, &key.token(json!({"identities": [{"provider": "mail", "id": 7}]}))).await.held();

    sale.audit().await;
}

#[tokio::test]
async fn a_node_will_not_trust_a_provider_on_unsafe_terms() {
    let sale = Sale::with_stock(1).await;
    let parties = ["--buyer-issuer", ISSUER, "--buyer-audience", "sale"];

    for (url, parties, cause) in [
        ("ftp://127.0.0.1/keys", &parties[..], "must be https"),
        ("https://127.0.0.1/keys", &parties[..2], "--buyer-audience"),
        ("https://127.0.0.1/keys", &parties[2..], "--buyer-issuer"),
    ] {
        let output = sale
            .node
            .command(&[&["serve", "--listen", "127.0.0.1:0", "--buyer-jwks-url", url], parties].concat())
            .await;
        assert_eq!(output.status.code(), Some(2));
        assert!(String::from_utf8_lossy(&output.stderr).contains(cause), "{output:?}");
    }
    sale.audit().await;
}
