//! Carries an admin's changes to the sequencer, and a release of many holds to every segment.

use std::sync::Arc;

use futures_util::future::try_join_all;

use crate::actors::{ActivityHandle, Unavailable};
use crate::cluster::Ownership;
use crate::domain::{ActivityId, Applied, Attribution, Change, ChangeRequest, Holds, PublicStatus, Time};
use crate::failure::Failure;

pub struct Changes {
    pub ownership: Arc<Ownership>,
}

impl Changes {
    /// Returns what the change did, and the activity at some moment after that.
    pub async fn change(
        &self,
        activity: &ActivityId,
        request: ChangeRequest,
    ) -> Result<(Applied, Arc<PublicStatus>), Failure> {
        let live = self.ownership.activity(activity).await?;
        Ok((apply(&live, request).await?, live.latest()))
    }

    /// Makes a change, and then releases those of the `holds` that were made before it. A retry with its key finishes
    /// a release that was cut short, and releases no newer hold.
    pub async fn change_and_release(
        &self,
        activity: &ActivityId,
        request: ChangeRequest,
        holds: Holds,
    ) -> Result<(Applied, Arc<PublicStatus>), Failure> {
        let live = self.ownership.activity(activity).await?;
        let why = request.why.clone();
        let key = request.key.clone();
        let mut applied = apply(&live, request).await?;
        if applied.released.is_none() {
            let released = release(&live, holds, applied.decided_at, &why).await?;
            applied.released = Some(released);
            if key.is_some() {
                applied = apply(&live, ChangeRequest { change: Change::EndRelease(released), why, key }).await?;
            }
        }
        Ok((applied, live.latest()))
    }
}

async fn apply(live: &ActivityHandle, request: ChangeRequest) -> Result<Applied, Failure> {
    live.change(request).await?.0.map_err(Failure::Refused)
}

/// Releases one batch at a time, so that buyers are served in between.
async fn release(live: &ActivityHandle, holds: Holds, until: Time, why: &Attribution) -> Result<u64, Failure> {
    let holds = Arc::new(holds);
    let in_segment = async |segment| {
        // Some may be released already, so a handover now is no reason to start over elsewhere.
        let cut_short = |_| Failure::from(Unavailable("the release was cut short; send it again".into()));
        live.release_holds(segment, &holds, until, why).await.map_err(cut_short)
    };
    Ok(try_join_all((0..live.segment_count()).map(in_segment)).await?.into_iter().sum())
}
