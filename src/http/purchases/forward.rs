//! Both ends of forwarding purchases. The node that the client called has verified the caller and charged the rate
//! limits, and the owner decides and renders. Only the first node forwards, so a purchase never goes round in a loop.

use std::sync::Arc;

use serde_json::value::to_raw_value;
use tokio::sync::OwnedSemaphorePermit;

use super::{Tally, render_all, render_denial, results};
use crate::admission::Rejection;
use crate::admission::permits::Lane;
use crate::cluster::forwarding::Undelivered;
use crate::domain::ActivityId;
use crate::http::forward::{Retries, owner_did_not_answer};
use crate::http::reply::Rendered;
use crate::http::{App, Problem};
use crate::service::reserve::{Denial, Outcome, Purchase, RateLimits};

/// A batch whose purchases are answered a few at a time.
struct Progress {
    /// `None` for each purchase that is still pending.
    replies: Vec<Option<Rendered>>,
    pending: Vec<Purchase>,
}

impl Progress {
    /// Takes a denial, or `None`, for each pending purchase.
    fn deny(&mut self, denials: impl Iterator<Item = Option<Denial>>, tally: &Tally) {
        let tally = tally.stopped();
        let replies = self.pending.iter().zip(denials).map(|(it, denial)| Some(render_denial(denial?, &tally.of(it))));
        self.answer(Vec::from_iter(replies));
    }

    /// Takes a reply, or `None`, for each pending purchase.
    fn answer(&mut self, replies: impl IntoIterator<Item = Option<Rendered>>) {
        let places = self.replies.iter_mut().filter(|reply| reply.is_none());
        let mut answered = places.zip(replies).map(|(place, reply)| {
            *place = reply;
            place.is_some()
        });
        self.pending.retain(|_| answered.next() != Some(true));
    }
}

impl App {
    /// Gets replies from the activity's owner. Ownership may move meanwhile, even to this node, so between attempts the
    /// purchases go through the service again.
    pub(super) async fn forward_purchases(
        &self,
        activity: &ActivityId,
        purchases: Vec<Purchase>,
        outcome: Outcome,
        tally: &Tally<'_>,
    ) -> Vec<Rendered> {
        let mut progress = Progress { replies: vec![None; purchases.len()], pending: purchases };
        let problem = self.answer_pending(activity, &mut progress, outcome, tally).await.err();
        let problem = || problem.clone().unwrap_or_else(owner_did_not_answer);
        progress.answer(Vec::from_iter(progress.pending.iter().map(|it| Some(tally.of(it).problem(problem())))));
        progress.replies.into_iter().flatten().collect()
    }

    /// An error is the reply to all that are still pending.
    async fn answer_pending(
        &self,
        activity: &ActivityId,
        progress: &mut Progress,
        mut outcome: Outcome,
        tally: &Tally<'_>,
    ) -> Result<(), Problem> {
        let mut retries = Retries::start();
        let mut permit = None;
        loop {
            let limits = match outcome {
                Outcome::Handled(handle, results) => {
                    progress.answer(render_all(&handle, &progress.pending, results, tally).into_iter().map(Some));
                    return Ok(());
                }
                Outcome::Forward(verdicts, limits) => {
                    progress.deny(verdicts.into_iter().map(Result::err), tally);
                    limits
                }
            };
            if progress.pending.is_empty() {
                return Ok(());
            }
            let permit = match &permit {
                Some(permit) => permit,
                None => permit.insert(self.admit_for_forwarding(progress, tally).await?),
            };
            if let Some(remote) = self.node.ownership.remote(activity).filter(|_| limits == RateLimits::Charged) {
                let json = progress.pending.iter().map(|it| to_raw_value(it).expect("a purchase is plain data"));
                match remote.forward(json.collect(), Arc::clone(permit)).await {
                    Ok(replies) => {
                        progress.answer(replies.iter().map(|reply| results::from_node(reply)));
                        return Ok(());
                    }
                    Err(Undelivered::Unknown) => return Err(owner_did_not_answer()),
                    Err(Undelivered::NothingDone) => remote.doubt(),
                }
            }
            retries.pause().await?;
            outcome = self.sales().reserve(activity, &progress.pending, limits).await?;
        }
    }

    /// Takes a permit for each pending purchase, and refuses those that the lane is too small for.
    async fn admit_for_forwarding(
        &self,
        progress: &mut Progress,
        tally: &Tally<'_>,
    ) -> Result<Arc<OwnedSemaphorePermit>, Rejection> {
        let wanted = progress.pending.len();
        let permit = self.server.permits.take_for_purchases(Lane::Forwarding, wanted).await?;
        let refuse = || Denial::Rejected(Rejection::LaneFull);
        progress.deny((0..wanted).map(|number| (number >= permit.num_permits()).then(refuse)), tally);
        Ok(Arc::new(permit))
    }

    /// Answers the purchases that another node has sent. Returns `None`, having done nothing, if this is not the owner.
    pub(in crate::http) async fn answer_forwarded(
        &self,
        activity: &ActivityId,
        purchases: &[Purchase],
    ) -> Option<Vec<Rendered>> {
        let tally = Tally::start(self, Some(activity));
        let sales = self.sales();
        let mut outcome = sales.reserve(activity, purchases, RateLimits::Charged).await;
        if let Ok(Outcome::Forward(..)) = outcome {
            // The sender may know of a handover that this node has not heard of yet.
            self.node.ownership.remote(activity).inspect(|remote| remote.doubt());
            outcome = sales.reserve(activity, purchases, RateLimits::Charged).await;
        }
        match outcome.map_err(Problem::from) {
            Ok(Outcome::Handled(handle, results)) => Some(render_all(&handle, purchases, results, &tally)),
            Ok(Outcome::Forward(..)) => None,
            Err(problem) => Some(purchases.iter().map(|it| tally.of(it).problem(problem.clone())).collect()),
        }
    }
}
