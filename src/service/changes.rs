//! Sends an admin's changes to the sequencer, and a bulk release of holds to every segment.

use std::sync::Arc;

use futures_util::future::try_join_all;

use crate::actors::{ActivityHandle, Unavailable};
use crate::cluster::Ownership;
use crate::domain::{ActivityId, Applied, Attribution, Change, ChangeRequest, Holds, PublicStatus, Text, Time};
use crate::failure::Failure;

pub struct Changes {
    pub ownership: Arc<Ownership>,
}

impl Changes {
    /// Returns what the change did, and the activity's status at some moment after the change.
    pub async fn change(
        &self,
        activity: &ActivityId,
        request: ChangeRequest,
    ) -> Result<(Applied, Arc<PublicStatus>), Failure> {
        let mut handle = self.ownership.activity(activity).await?;
        let applied = apply(&handle, without_names(&handle, request)).await?;
        if handle.latest().rules.still_to_carry().next().is_some() {
            // The next load copies the purchases. The answer waits for that, or the admin could purge them first.
            handle.reload();
            handle.ended.cancelled().await;
            handle = self.ownership.activity(activity).await?;
        }
        Ok((applied, handle.latest()))
    }

    /// Makes a change, and then releases those of the `holds` that were made before it. A retry with its key finishes
    /// a release that was cut short, and releases no newer hold.
    pub async fn change_and_release(
        &self,
        activity: &ActivityId,
        request: ChangeRequest,
        holds: Holds,
    ) -> Result<(Applied, Arc<PublicStatus>), Failure> {
        let handle = self.ownership.activity(activity).await?;
        let request = without_names(&handle, request);
        let mut why = request.why.clone();
        if matches!(&request.change, Change::Block(buyers) if buyers.len() > 1) {
            // The reason may name one of the buyers, and would outlast their erasure in the events of the others.
            why.reason = Some(Text::stored("blocked"));
        }
        let key = request.key.clone();
        let mut applied = apply(&handle, request).await?;
        if applied.released.is_none() {
            let released = release(&handle, holds, applied.decided_at, &why).await?;
            applied.released = Some(released);
            if key.is_some() {
                applied = apply(&handle, ChangeRequest { change: Change::EndRelease(released), why, key }).await?;
            }
        }
        Ok((applied, handle.latest()))
    }
}

/// The key of a change to the block list must outlast an erasure, or a retry would act again. So it is logged as a hash.
fn without_names(handle: &ActivityHandle, mut request: ChangeRequest) -> ChangeRequest {
    if matches!(request.change, Change::Block(_) | Change::Unblock(_)) {
        request.key = request.key.map(|key| handle.latest().rules.key.hash_change(&key));
    }
    request
}

async fn apply(handle: &ActivityHandle, request: ChangeRequest) -> Result<Applied, Failure> {
    handle.change(request).await?.0.map_err(Failure::Refused)
}

/// Releases one batch at a time, so that buyers are served in between.
async fn release(handle: &ActivityHandle, holds: Holds, until: Time, why: &Attribution) -> Result<u64, Failure> {
    let holds = Arc::new(holds);
    let in_segment = async |segment| {
        // Some holds may be released already, so after a handover the request must not be forwarded and run again.
        let cut_short = |_| Failure::from(Unavailable("the release was cut short; send it again".into()));
        handle.release_holds(segment, &holds, until, why).await.map_err(cut_short)
    };
    Ok(try_join_all((0..handle.segment_count()).map(in_segment)).await?.into_iter().sum())
}
