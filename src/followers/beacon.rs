//! Fetches the round that a sealed draw waits for. A relay is not trusted: only the signature of that round, under the
//! key in the draw's terms, can make the draw. So the fetcher needs no state, and tries until the draw is made.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use http_body_util::{BodyExt, Limited};
use reqwest::{Client, Url};
use serde::Deserialize;

use super::LOOK_EVERY;
use super::lag::Share;
use crate::actors::ActivityHandle;
use crate::db::now;
use crate::domain::queue::Stage;
use crate::domain::queue::beacon::{Beacon, BeaconPolicy, Chain};
use crate::domain::{PublicStatus, Text};
use crate::metrics::METRICS;

/// The `by` of a draw that the node made with a round that it fetched.
const BY_THE_BEACON: &str = "beacon";
/// The only scheme that is verified: that of quicknet.
const SCHEME: &str = "bls-unchained-g1-rfc9380";

const FETCH_TIMEOUT: Duration = Duration::from_secs(5);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
/// A real reply has about 200 bytes.
const LARGEST_REPLY: usize = 4_096;

#[derive(Clone, clap::Args)]
#[group(id = "drand")]
pub struct DrandSettings {
    /// URL of a drand relay, such as https://api.drand.sh. New draws then use its beacon. Several are tried in turn
    #[arg(long, env = "DOORBUSTER_DRAND_URL", value_name = "URL", value_delimiter = ',', hide_env_values = true)]
    #[arg(value_parser = crate::api::http_url)]
    pub drand_url: Vec<Url>,

    /// A file with the `/info` of the drand chain for new draws [default: quicknet]
    #[arg(long, env = "DOORBUSTER_DRAND_CHAIN", value_name = "FILE", value_parser = read_chain)]
    pub drand_chain: Option<Chain>,

    /// The least time from a draw's opening to its round
    #[arg(long, env = "DOORBUSTER_DRAND_DELAY_SECONDS", value_name = "SECONDS", default_value_t = 30)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=604_800))]
    pub drand_delay_seconds: u32,
}

impl DrandSettings {
    pub fn policy(&self) -> BeaconPolicy {
        BeaconPolicy {
            chain: self.drand_chain.clone().unwrap_or_else(Chain::quicknet),
            delay_seconds: self.drand_delay_seconds,
            is_default: !self.drand_url.is_empty(),
        }
    }
}

fn read_chain(path: &str) -> Result<Chain, String> {
    /// The aliases are the names in version 2 of drand's API.
    #[derive(Deserialize)]
    struct Info {
        #[serde(alias = "chain_hash")]
        hash: String,
        public_key: String,
        genesis_time: u32,
        period: u32,
        #[serde(alias = "schemeID")]
        scheme: String,
    }

    let text = std::fs::read_to_string(path).map_err(|error| format!("cannot read it as UTF-8 text: {error}"))?;
    let info: Info = serde_json::from_str(text.trim_start_matches('\u{feff}'))
        .map_err(|error| format!("it is not the JSON of a chain's /info: {error}"))?;
    if info.scheme != SCHEME {
        return Err(format!("the chain's scheme must be {SCHEME}"));
    }
    let chain = Chain::parse(&info.hash, &info.public_key, info.genesis_time, info.period)?;
    if !chain.has_valid_key() {
        return Err("the beacon's public key is not a point of BLS12-381's G2".into());
    }
    Ok(chain)
}

/// The round that the activity's sealed entries wait for, if they do.
pub(super) fn awaited(status: &PublicStatus) -> Option<&Beacon> {
    status.rules.terms.beacon().filter(|_| status.queue.stage == Stage::Sealed)
}

pub struct Relays(Vec<(Url, Client)>);

impl Relays {
    pub fn new(settings: &DrandSettings) -> Result<Self> {
        let relay = |url: &Url| {
            let client = Client::builder().timeout(FETCH_TIMEOUT).redirect(reqwest::redirect::Policy::none());
            let client = client.user_agent(concat!("doorbuster/", env!("CARGO_PKG_VERSION")));
            // Plain HTTP is for a relay of one's own. It needs no root certificates, and the machine may have none.
            let client = if url.scheme() == "http" { client.no_proxy().tls_certs_only([]) } else { client };
            Ok((url.clone(), client.build().context("--drand-url")?))
        };
        settings.drand_url.iter().map(relay).collect::<Result<_>>().map(Self)
    }

    /// Returns once the activity's draw has been made with its round, by this task or by an admin.
    pub(super) async fn draw_when_due(&self, handle: &ActivityHandle) {
        let activity = &handle.taken.stream.activity;
        let beacon = until_due(handle).await;
        let waiting = Share::new(&METRICS.draws_awaiting_beacon);
        waiting.set(1);
        let mut pause = LOOK_EVERY;
        let mut has_warned = false;
        while awaited(&handle.latest()).is_some() {
            let Err(error) = self.draw(handle, &beacon).await else { return };
            // A relay often has a round only a moment after its time, which is not worth a warning.
            if !has_warned && pause > LOOK_EVERY * 4 {
                has_warned = true;
                tracing::warn!("the draw of {activity} waits for round {} of its beacon: {error:#}", beacon.round);
            }
            tokio::time::sleep(pause).await;
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }

    async fn draw(&self, handle: &ActivityHandle, beacon: &Beacon) -> Result<()> {
        let mut failure = anyhow::anyhow!("this node has no --drand-url, so an admin must post the round's signature");
        for (url, client) in &self.0 {
            match fetch(client, url, beacon).await {
                Ok(signature) => {
                    let reply = handle.supply(Text::stored(&signature), Text::stored(BY_THE_BEACON)).await;
                    ensure!(reply.is_ok_and(|(made, _)| made.is_ok()), "the activity is halted, or is reloading");
                    return Ok(());
                }
                Err(error) => failure = error.context(url.origin().ascii_serialization()),
            }
        }
        Err(failure)
    }
}

async fn until_due(handle: &ActivityHandle) -> Beacon {
    let mut changes = handle.changes();
    loop {
        let beacon = awaited(&changes.borrow_and_update()).cloned();
        match beacon {
            Some(beacon) if beacon.due_at() <= now() => return beacon,
            // The wait is in short steps, since the clock may be set meanwhile.
            Some(beacon) => tokio::time::sleep(beacon.due_at().since(now()).min(LOOK_EVERY)).await,
            None => {
                tokio::time::sleep(LOOK_EVERY).await;
                let _ = changes.changed().await;
            }
        }
    }
}

/// Returns the round's signature, once it is verified.
async fn fetch(client: &Client, relay: &Url, beacon: &Beacon) -> Result<String> {
    #[derive(Deserialize)]
    struct Round {
        signature: String,
    }

    let mut url = relay.clone();
    let path = [hex::encode(beacon.chain.hash), "public".into(), beacon.round.to_string()];
    url.path_segments_mut().expect("an HTTP URL has a path").pop_if_empty().extend(path);
    // The URL may hold a credential, and errors go to the log.
    let response = client.get(url).send().await.map_err(reqwest::Error::without_url)?;
    ensure!(response.status().is_success(), "it answered {}", response.status());
    let body = Limited::new(reqwest::Body::from(response).map_err(reqwest::Error::without_url), LARGEST_REPLY);
    let body = body.collect().await.map_err(anyhow::Error::from_boxed)?.to_bytes();
    let Round { signature } = serde_json::from_slice(&body).context("the reply is not a round")?;
    ensure!(beacon.verifies(&signature), "its signature is not that of the round");
    Ok(signature)
}
