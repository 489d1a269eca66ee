//! Rate limits on reserving, and on a buyer's reads. Narrow limits (buyer, device, address) are charged before wide
//! ones (activity, service), so that a flooding client spends nobody else's tokens. Every decision is made from memory.
//! Payments are never limited.

use std::net::{IpAddr, Ipv6Addr};
use std::sync::Arc;
use std::time::{Duration, Instant};

use sha2::{Digest, Sha256};

use super::Rejection;
use super::buckets::{Key, refill_time};
use super::shared_buckets::{SharedBuckets, Width};
use crate::db::Deployment;
use crate::domain::{ActivityId, BuyerId, Rate, Terms, Text, Time};
use crate::redis::{Redis, Spending};

/// The deepest debt of a shared bucket, in bursts. Nodes never overdraw more, unless Redis's clock has jumped.
const DEEPEST_DEBT: u32 = 4;
const CHALLENGES: Rate = Rate { per_second: 2.0, burst: 20 };
/// How many wrong access codes a buyer, and an address, may try.
const GUESSES_OF_A_BUYER: Rate = Rate { per_second: 0.1, burst: 10 };
const GUESSES_OF_AN_ADDRESS: Rate = Rate { per_second: 1.0, burst: 200 };
/// The storefront makes two reads a second at most, so a buyer may have it open in many tabs.
const READS: Rate = Rate { per_second: 20.0, burst: 100 };

#[derive(Clone, clap::Args)]
#[group(id = "limits")]
pub struct Settings {
    /// The most reservations a second, over all activities and all nodes that share a Redis [default: no limit]
    #[arg(long, env = "DOORBUSTER_RATE_LIMIT", value_name = "PER_SECOND")]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=10_000_000))]
    rate_limit: Option<u32>,

    /// How many reservations --rate-limit allows in one burst [default: one second's worth]
    #[arg(long, env = "DOORBUSTER_RATE_LIMIT_BURST", value_name = "N", requires = "rate_limit")]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=10_000_000))]
    rate_limit_burst: Option<u32>,
}

/// One call to reserve, as the limits see it.
pub struct Attempt<'a> {
    pub activity: &'a ActivityId,
    pub terms: &'a Terms,
    pub buyer: &'a BuyerId,
    pub device: Option<&'a Text>,
    pub ip: Option<IpAddr>,
    pub at: Instant,
}

/// The owner of a bucket. The variant's name is the name of the limit, on the wire and in Redis keys.
#[derive(Clone, Copy, Hash, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
enum Holder<'a> {
    Buyer(&'a ActivityId, &'a BuyerId),
    Device(&'a ActivityId, &'a Text),
    Ip(&'a ActivityId, IpAddr),
    Activity(&'a ActivityId),
    Service,
    Challenge(&'a BuyerId),
}

pub struct Limits {
    service: Option<Rate>,
    buckets: Arc<SharedBuckets>,
}

impl Limits {
    pub fn new(settings: &Settings) -> Self {
        let rate = |limit: u32| Rate { per_second: limit.into(), burst: settings.rate_limit_burst.unwrap_or(limit) };
        Self { service: settings.rate_limit.map(rate), buckets: Arc::default() }
    }

    /// Charges the limits of the buyer, the device and the address, on this node only.
    pub fn charge_narrow(&self, attempt: &Attempt) -> Result<(), Rejection> {
        attempt.narrow().try_for_each(|(holder, rate)| self.take(holder, rate, Duration::ZERO, attempt.at).map(drop))
    }

    /// Charges a request for a challenge, which costs the node one try of the proof of work.
    pub fn charge_challenge(&self, buyer: &BuyerId) -> Result<(), Rejection> {
        self.take(Holder::Challenge(buyer), CHALLENGES, Duration::ZERO, Instant::now()).map(drop)
    }

    /// Charges a buyer's read of reservations or entries. Only the owner answers those, so the bucket is not shared.
    pub fn charge_read(&self, activity: &ActivityId, buyer: &BuyerId) -> Result<(), Rejection> {
        let local = &self.buckets.local;
        let key = local.key(("read", activity, buyer), READS);
        let limited = |wait| Rejection::RateLimited { limit: "read", rate: READS, wait };
        local.take(key, READS, Instant::now()).map_err(limited)
    }

    /// Charges an attempt with an access code as a guess. It is charged before the code is judged, so that many
    /// guesses at once gain nothing. Only the owner judges codes, so the buckets are not shared.
    pub fn charge_guess(&self, attempt: &Attempt) -> Result<(), Rejection> {
        self.guess_buckets(attempt).try_for_each(|(key, rate)| {
            let limited = |wait| Rejection::RateLimited { limit: "access_code", rate, wait };
            self.buckets.local.take(key, rate, attempt.at).map_err(limited)
        })
    }

    /// Takes back the charge for a code that has turned out to exist.
    pub fn forgive_guess(&self, attempt: &Attempt) {
        self.guess_buckets(attempt).for_each(|(key, rate)| self.buckets.local.give_back(key, rate, attempt.at));
    }

    fn guess_buckets(&self, attempt: &Attempt) -> impl Iterator<Item = (Key, Rate)> {
        let bucket = |holder, rate| (self.buckets.local.key(("guess", holder), rate), rate);
        let buyer = bucket(Holder::Buyer(attempt.activity, attempt.buyer), GUESSES_OF_A_BUYER);
        let address = attempt.ip.map(|ip| bucket(Holder::Ip(attempt.activity, subscriber(ip)), GUESSES_OF_AN_ADDRESS));
        std::iter::once(buyer).chain(address)
    }

    /// Charges the activity's and the service's limits, and reports what the attempt has spent to Redis. Call it only
    /// after the precheck has passed, so that a refused buyer spends no shared token and causes no call to Redis.
    pub fn charge_wide(
        &self,
        attempt: &Attempt,
        now: Time,
        redis: Option<&Arc<Redis>>,
        deployment: &Deployment,
    ) -> Result<(), Rejection> {
        let share = |holder: Holder, rate, key, width, shortfall| {
            let Some(redis) = redis else { return };
            let deepest = refill_time(rate, rate.burst) * DEEPEST_DEBT + Duration::from_secs(1);
            let begin =
                || Spending { bucket: holder.redis_key(rate, deployment), cost: Duration::ZERO, shortfall, deepest };
            self.buckets.record(redis, key, width, refill_time(rate, 1), begin);
        };
        for (holder, rate) in attempt.narrow().filter(|_| redis.is_some()) {
            let key = self.buckets.local.key(holder, rate);
            // What a narrow bucket may spend before it is reported to Redis. An ordinary buyer stays within this.
            let allowance = Rate { per_second: rate.per_second / 10.0, burst: rate.burst.div_ceil(2) };
            if !self.buckets.local.take_allowance(key, allowance, attempt.at) {
                share(holder, rate, key, Width::Narrow, Duration::ZERO);
            }
        }

        let Terms { opens_at, rate_limits, .. } = attempt.terms;
        // The activity's bucket starts to fill at the opening. A draw's starts full, since entries come before that.
        let is_draw = attempt.terms.draw.is_some();
        let filled = if is_draw { Duration::MAX } else { now.since(*opens_at) };
        let shortfall = |rate: Rate| refill_time(rate, rate.burst).saturating_sub(filled);
        let activity = rate_limits.activity.filter(|_| is_draw || now >= *opens_at);
        let activity = activity.map(|rate| (Holder::Activity(attempt.activity), rate, shortfall(rate)));
        let service = self.service.map(|rate| (Holder::Service, rate, Duration::ZERO));
        for (holder, rate, shortfall) in activity.into_iter().chain(service) {
            share(holder, rate, self.take(holder, rate, shortfall, attempt.at)?, Width::Wide, shortfall);
        }
        Ok(())
    }

    /// Takes a token from a bucket that is at least `shortfall` from full.
    fn take(&self, holder: Holder, rate: Rate, shortfall: Duration, now: Instant) -> Result<Key, Rejection> {
        let local = &self.buckets.local;
        let key = local.key(holder, rate);
        if !shortfall.is_zero() {
            local.lower(key, shortfall, now);
        }
        local.take(key, rate, now).map_err(|wait| Rejection::RateLimited { limit: holder.into(), rate, wait })?;
        Ok(key)
    }
}

impl Attempt<'_> {
    /// Lists the narrow limits that apply, narrowest first.
    fn narrow(&self) -> impl Iterator<Item = (Holder<'_>, Rate)> {
        let activity = self.activity;
        let limits = &self.terms.rate_limits;
        let buyer = limits.buyer.map(|rate| (Holder::Buyer(activity, self.buyer), rate));
        let device = self.device.zip(limits.device).map(|(device, rate)| (Holder::Device(activity, device), rate));
        let ip = self.ip.zip(limits.ip).map(|(ip, rate)| (Holder::Ip(activity, subscriber(ip)), rate));
        buyer.into_iter().chain(device).chain(ip)
    }
}

impl Holder<'_> {
    fn redis_key(self, Rate { per_second, burst }: Rate, deployment: &Deployment) -> String {
        let name: &str = self.into();
        let limit = format!("rate:{name}:{per_second}:{burst}");
        let narrow = |activity: &ActivityId, who: String| {
            format!("doorbuster:{{{activity}}}:{limit}:{}", hex::encode(&Sha256::digest(who)[..16]))
        };
        let bucket = match self {
            Self::Buyer(activity, buyer) => narrow(activity, buyer.to_string()),
            Self::Device(activity, device) => narrow(activity, device.to_string()),
            Self::Ip(activity, ip) => narrow(activity, ip.to_string()),
            Self::Activity(activity) => format!("doorbuster:{{{activity}}}:{limit}"),
            Self::Service | Self::Challenge(_) => format!("doorbuster:{limit}"),
        };
        format!("{bucket}:{}", deployment.name())
    }
}

/// The key in Redis of a buyer's shared bucket, which has a hash of their id.
pub fn buyer_bucket(activity: &ActivityId, terms: &Terms, buyer: &BuyerId, deployment: &Deployment) -> Option<String> {
    Some(Holder::Buyer(activity, buyer).redis_key(terms.rate_limits.buyer?, deployment))
}

/// Returns the address that identifies one client: an IPv4 address, or an IPv6 /64, since a subscriber may use any
/// address in theirs.
pub fn subscriber(address: IpAddr) -> IpAddr {
    match address.to_canonical() {
        IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
        address => address,
    }
}
