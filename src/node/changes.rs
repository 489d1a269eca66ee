//! Carries an admin's changes to the journal, and a release of many holds to every segment.

use std::sync::Arc;

use futures_util::future::try_join_all;

use super::{Failure, Node};
use crate::actors::Unavailable;
use crate::domain::{ActivityId, Answer, Change, Command, Holds, Snapshot, Why};
use crate::events::now;

impl Node {
    /// Returns how many things it changed, and the activity at some moment after that.
    pub async fn change(
        &self,
        activity: &ActivityId,
        change: Change,
        why: Why,
    ) -> Result<(usize, Arc<Snapshot>), Failure> {
        let live = self.activity(activity).await?;
        match live.change(change, why).await?.0.map_err(Failure::Refused)? {
            Answer::Changed { count, .. } => Ok((count, live.latest())),
            other => unreachable!("a change was answered {other:?}"),
        }
    }

    /// Releases the holds that there are now, a lot at a time, so that buyers are served in between.
    pub async fn release_holds(&self, activity: &ActivityId, holds: Holds, why: Why) -> Result<usize, Failure> {
        let (live, holds, until) = (self.activity(activity).await?, Arc::new(holds), now());
        let in_segment = async |segment| {
            let (mut released, mut next) = (0, Some(0));
            while let Some(from) = next {
                let command = Command::ReleaseMany { holds: holds.clone(), from, until, why: why.clone() };
                // Some may be released already, so a handover now is no reason to start over elsewhere.
                let cut_short = |_| Unavailable("the release was cut short; send it again".into());
                match live.call_segment(segment, command, None).await.map_err(cut_short)?.0 {
                    Ok(Answer::Changed { count, more_from }) => (released, next) = (released + count, more_from),
                    other => unreachable!("a release of many was answered {other:?}"),
                }
            }
            Ok::<_, Failure>(released)
        };
        Ok(try_join_all((0..live.segment_count()).map(in_segment)).await?.into_iter().sum())
    }
}
