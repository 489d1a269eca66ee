//! Rate limits on reserving. Paying is never limited.

use std::time::Instant;

use super::buckets::Buckets;
use super::problem::{Code, Problem};
use crate::domain::{BuyerId, RateLimits};

#[derive(Default)]
pub struct Limits {
    buckets: Buckets,
}

impl Limits {
    pub fn charge(&self, stream: i64, limits: &RateLimits, buyer: &BuyerId) -> Result<(), Problem> {
        let Some(rate) = limits.buyer else { return Ok(()) };
        self.buckets.take((stream, buyer), rate, Instant::now()).map_err(|wait| {
            let problem = Problem::new(Code::RateLimited, "the buyer rate limit is used up");
            problem.with("limit", "buyer").retry_after(wait)
        })
    }
}
