//! Takes purchases from their parsed form to their rendered replies, for the single routes, the batch route and other
//! nodes alike. Each reply is counted once, by the node that decides it.

mod forward;
pub mod results;
mod tally;

use std::cell::RefCell;

pub use self::tally::Tally;
use super::reply::Rendered;
use super::routes::entries;
use super::routes::reservations::body::{self, refuse_stranger};
use super::{App, Code, Problem};
use crate::actors::{ActivityHandle, Reply};
use crate::domain::{ActivityId, Answer, Refusal, Time};
use crate::service::reserve::{Denial, Goal, Outcome, Purchase, RateLimits, Sales};

/// Once the replies of a batch have this many bytes, it gets no more that show existing reservations, which may be large.
const FULL: usize = 8 << 20;

struct RenderedShortage {
    refusal: Refusal,
    next_at: Option<Time>,
    code: Code,
    rendered: Rendered,
}

thread_local! {
    /// The last refusal for lack of stock that this thread rendered. In a rush, the next is nearly always the same.
    static LAST_SHORTAGE: RefCell<Option<RenderedShortage>> = const { RefCell::new(None) };
}

impl App {
    pub(super) fn sales(&self) -> Sales<'_> {
        let Self { server, node, .. } = self;
        Sales {
            ownership: &node.ownership,
            secrets: &node.secrets,
            redis: node.redis.as_ref(),
            deployment: &node.deployment,
            limits: &server.limits,
            permits: &server.permits,
        }
    }

    /// Answers a client's purchases, in order, whichever node owns the activity. After an error, nothing was done:
    /// the purchases are counted in the demand, and the error is still to be counted in the metrics.
    pub(super) async fn purchase(
        &self,
        activity: &ActivityId,
        purchases: Vec<Purchase>,
        tally: &Tally<'_>,
    ) -> Result<Vec<Rendered>, Problem> {
        let outcome = self.sales().reserve(activity, &purchases, RateLimits::Due).await.map_err(|failure| {
            let problem = Problem::from(failure);
            purchases.iter().for_each(|purchase| tally.of(purchase).count_demand(problem.code().into()));
            problem
        })?;
        Ok(match outcome {
            Outcome::Handled(handle, results) => render_all(&handle, &purchases, results, tally),
            // Boxed, so that forwarding does not enlarge the future of every request to an owner.
            outcome => Box::pin(self.forward_purchases(activity, purchases, outcome, tally)).await,
        })
    }
}

fn render_all(
    handle: &ActivityHandle,
    purchases: &[Purchase],
    results: Vec<Result<Reply, Denial>>,
    tally: &Tally,
) -> Vec<Rendered> {
    let mut bytes = 0;
    let tally = tally.stopped();
    let render = |(purchase, result): (&Purchase, Result<Reply, Denial>)| {
        let tally = &tally.of(purchase);
        let rendered = match (result, purchase.goal) {
            (Ok((Ok(Answer::Reservation(_)) | Err(Refusal::LimitReached { .. }), _)), _) if bytes > FULL => {
                tally.problem(Problem::new(Code::Overloaded, "the batch's reply is full; nothing was done"))
            }
            (Ok(reply), Goal::Hold) => tally.reply(Goal::Hold, body::render(handle, reply)),
            (Ok(reply), Goal::Entry) => tally.reply(Goal::Entry, entries::render(handle, reply)),
            (Err(denial), _) => render_denial(denial, tally),
        };
        bytes += rendered.body.len();
        rendered
    };
    purchases.iter().zip(results).map(render).collect()
}

fn render_denial(denial: Denial, tally: &Tally) -> Rendered {
    match denial {
        Denial::Refused(refusal @ Refusal::Short { .. }, next_at) => LAST_SHORTAGE.with_borrow_mut(|last| {
            last.take_if(|known| known.refusal != refusal || known.next_at != next_at);
            let known = last.get_or_insert_with(|| {
                let problem = refuse_stranger(refusal.clone(), next_at);
                RenderedShortage { refusal, next_at, code: problem.code(), rendered: problem.render() }
            });
            tally.count_problem(known.code);
            known.rendered.clone()
        }),
        Denial::Refused(refusal, next_at) => tally.problem(refuse_stranger(refusal, next_at)),
        Denial::Rejected(rejection) => tally.problem(rejection.into()),
        Denial::Failed(cause) => tally.problem(cause.into()),
    }
}
