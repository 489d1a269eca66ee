//! A drand relay on loopback, for a chain of its own with one round a second. It can be away, or lie.

use std::sync::Arc;

use axum::extract::Path;
use axum::http::StatusCode;
use bls12_381::hash_to_curve::{ExpandMsgXmd, HashToCurve};
use bls12_381::{G1Affine, G1Projective, G2Affine, Scalar};
use parking_lot::Mutex;
use serde_json::json;
use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;
use tokio_util::task::AbortOnDropHandle;

/// From RFC 9380 and the BLS signature draft, for signatures on G1.
const DOMAIN: &[u8] = b"BLS_SIG_BLS12381G1_XMD:SHA-256_SSWU_RO_NUL_";
const PRIVATE_KEY: u64 = 0xD00B;

#[derive(Clone, Copy)]
pub enum Relaying {
    Honestly,
    Nothing,
    /// It answers with the signature of the round before the one that was asked for.
    TheWrongRound,
    /// It has only the round with this path, whose signature is given.
    Only(&'static str, &'static str),
}

pub struct Relay {
    pub url: String,
    chain: NamedTempFile,
    mode: Arc<Mutex<Relaying>>,
    _server: AbortOnDropHandle<()>,
}

impl Relay {
    pub async fn start(mode: Relaying) -> Self {
        let key = G2Affine::from(G2Affine::generator() * Scalar::from(PRIVATE_KEY)).to_compressed();
        let info = json!({
            "hash": "ab".repeat(32), "public_key": hex::encode(key), "genesis_time": 1_700_000_000, "period": 1,
            "schemeID": "bls-unchained-g1-rfc9380",
        });
        let chain = NamedTempFile::new().unwrap();
        std::fs::write(&chain, info.to_string()).unwrap();

        let mode = Arc::new(Mutex::new(mode));
        let shared = mode.clone();
        let answer = move |Path((hash, round)): Path<(String, u64)>| {
            let signature = match *shared.lock() {
                Relaying::Honestly if hash == info["hash"] => Self::sign(round),
                Relaying::TheWrongRound => Self::sign(round - 1),
                Relaying::Only(path, signature) if path == format!("{hash}/public/{round}") => signature.into(),
                _ => return Err(StatusCode::SERVICE_UNAVAILABLE),
            };
            Ok(axum::Json(json!({"round": round, "signature": signature})))
        };
        let routes = axum::Router::new()
            .route("/{hash}/public/{round}", axum::routing::get(move |path| std::future::ready(answer(path))));
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let server = tokio::spawn(async { axum::serve(listener, routes).await.unwrap() });
        Self { url, chain, mode, _server: AbortOnDropHandle::new(server) }
    }

    pub fn sign(round: u64) -> String {
        let message = Sha256::digest(round.to_be_bytes());
        let point = <G1Projective as HashToCurve<ExpandMsgXmd<bls_sha2::Sha256>>>::hash_to_curve(message, DOMAIN);
        hex::encode(G1Affine::from(point * Scalar::from(PRIVATE_KEY)).to_compressed())
    }

    /// The flags of a node whose draws use this chain.
    pub fn flags(&self) -> [&str; 6] {
        ["--drand-url", &self.url, "--drand-chain", self.chain.path().to_str().unwrap(), "--drand-delay-seconds", "2"]
    }

    pub fn set(&self, mode: Relaying) {
        *self.mode.lock() = mode;
    }
}
