//! An activity's log as a node shows it to anyone. Nothing that the node says is believed without its signature.

use anyhow::{Context, Result, bail, ensure};
use reqwest::{Method, Url};

use super::Verdict;
use crate::api::Client;
use crate::api::proofs::Consistency;
use crate::domain::{ActivityId, Seq};
use crate::proofs::{Checkpoint, TreeHash, VerifierKey, is_consistent};

pub struct PublicLog {
    client: Client,
    pub checkpoint: Checkpoint,
}

impl PublicLog {
    /// Fetches the activity's checkpoint from `url`, which is a node's, or that of anything under the activity. Returns
    /// `None`, and adds the failure to the verdict, if the checkpoint does not verify.
    pub async fn fetch(
        mut url: Url,
        activity: &ActivityId,
        key: &VerifierKey,
        verdict: &mut Verdict,
    ) -> Result<Option<Self>> {
        if let Some((node, rest)) = url.path().to_owned().split_once("/v1/activities/") {
            if rest.split('/').next() != Some(activity) {
                bail!("{url} is of another activity than {activity}");
            }
            url.set_path(node);
        }
        url.set_query(None);
        let client = Client::new(url, None)?;
        let note = async {
            anyhow::Ok(client.send(client.activity(Method::GET, activity, "checkpoint")).await?.text().await?)
        };
        let note = note.await.context("cannot fetch the shop's checkpoint")?;
        let opened = Checkpoint::open(&note, key).and_then(|checkpoint| {
            ensure!(checkpoint.origin.activity == *activity, "the checkpoint is of another activity");
            Ok(checkpoint)
        });
        let checkpoint = verdict.require(opened.context("the shop's log cannot be compared"));
        Ok(checkpoint.map(|checkpoint| Self { client, checkpoint }))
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
