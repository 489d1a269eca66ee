//! An activity's log as a node shows it to anyone. Nothing that the node says is believed without its signature.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use reqwest::{Method, Url};

use super::{Outcome, Verdict};
use crate::api::proofs::Consistency;
use crate::api::{Client, Refused};
use crate::domain::{ActivityId, Seq};
use crate::proofs::{Checkpoint, TreeHash, VerifierKey, is_consistent};

const TRIES: usize = 4;
/// A public reply may be cached for this long.
const CACHED_FOR: Duration = Duration::from_secs(1);

/// Finds the node, and the activity if one is named, in the URL of a node, of its `/verify`, or of anything under an
/// activity.
pub fn locate(mut url: Url) -> (Url, Option<String>) {
    let path = url.path().trim_end_matches('/').to_owned();
    let (node, activity) = match path.split_once("/v1/activities/") {
        Some((node, rest)) => (node, rest.split('/').next().map(String::from)),
        None => {
            let named = url.query_pairs().find(|(name, _)| name == "activity");
            (path.strip_suffix("/verify").unwrap_or(&path), named.map(|(_, id)| id.into_owned()))
        }
    };
    url.set_path(node);
    url.set_query(None);
    url.set_fragment(None);
    (url, activity)
}

/// Returns what a comparison with the log gave. A node refuses its proofs after a purge, which leaves the comparison
/// open but undoes nothing else that was proved.
pub fn unless_refused<T>(compared: Result<T>, advice: &str, verdict: &mut Verdict) -> Result<Option<T>> {
    match compared.map_err(anyhow::Error::downcast::<Refused>) {
        Ok(compared) => Ok(Some(compared)),
        Err(Ok(refused)) => {
            let problem = format_args!("The shop gives no proof that links this to its log: {refused}. {advice}");
            verdict.problem(Outcome::Incomplete, problem);
            Ok(None)
        }
        Err(Err(error)) => Err(error),
    }
}

pub struct PublicLog {
    client: Client,
    pub checkpoint: Checkpoint,
}

impl PublicLog {
    /// Fetches the activity's checkpoint from the node at `url`. Returns `None`, and adds the failure to the verdict, if
    /// it does not verify. One with fewer events than are `needed` may be a cache's, so it is fetched again.
    pub async fn fetch(
        url: Url,
        activity: &ActivityId,
        needed: Seq,
        key: &VerifierKey,
        verdict: &mut Verdict,
    ) -> Result<Option<Self>> {
        let (node, named) = locate(url.clone());
        ensure!(named.is_none_or(|named| *named == **activity), "{url} is of another activity than {activity}");
        let client = Client::new(node, None)?;
        let mut checkpoint = Self::latest(&client, activity, key, verdict).await?;
        for _ in 1..TRIES {
            if checkpoint.as_ref().is_none_or(|checkpoint| checkpoint.size >= needed) {
                break;
            }
            tokio::time::sleep(CACHED_FOR).await;
            checkpoint = Self::latest(&client, activity, key, verdict).await?;
        }
        Ok(checkpoint.map(|checkpoint| Self { client, checkpoint }))
    }

    async fn latest(
        client: &Client,
        activity: &ActivityId,
        key: &VerifierKey,
        verdict: &mut Verdict,
    ) -> Result<Option<Checkpoint>> {
        let note = async {
            anyhow::Ok(client.send(client.activity(Method::GET, activity, "checkpoint")).await?.text().await?)
        };
        let note = note.await.context("cannot fetch the shop's checkpoint")?;
        let opened = Checkpoint::open(&note, key).and_then(|checkpoint| {
            ensure!(checkpoint.origin.activity == *activity, "the checkpoint is of another activity");
            Ok(checkpoint)
        });
        Ok(verdict.require(opened.context("the shop's log cannot be compared")))
    }

    /// Whether the signed log begins with the tree that has this size and root.
    pub async fn begins_with(&self, size: Seq, root: TreeHash) -> Result<bool> {
        let signed = &self.checkpoint;
        if size >= signed.size {
            return Ok((size, root) == (signed.size, signed.root));
        }
        let request = self.client.activity(Method::GET, &signed.origin.activity, "consistency");
        let fetched = self.client.json(request.query(&[("from", size), ("to", signed.size)])).await;
        let Consistency { proof, .. } = fetched.context("cannot fetch the proof that links the two")?;
        let proof = proof.iter().map(|hash| TreeHash::parse_hash(hash).ok()).collect::<Option<_>>();
        Ok(proof.is_some_and(|proof| is_consistent((size, root), (signed.size, signed.root), proof)))
    }
}
