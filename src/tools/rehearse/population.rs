//! Generates the crowd's buyers from the flags that describe it. The same flags and seed give the same buyers, and
//! every arrival time is fixed before the first call.

use std::net::Ipv4Addr;
use std::ops::RangeInclusive;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::value_parser;
use rand::distr::weighted::WeightedIndex;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde::Serialize;

use super::settings::{Item, Settings};

/// How many calls an honest buyer who retries makes at most.
const TRIES: u32 = 5;
/// How long people take to react to the opening, while the bots are already calling.
const REACTION_SECONDS: f64 = 0.2;

#[derive(Clone, clap::Args, Serialize)]
#[command(next_help_heading = "The crowd")]
pub struct Shape {
    /// How many accounts come, bots included (1 to 1000000)
    #[arg(long, env = "DOORBUSTER_BUYERS", value_name = "N", default_value_t = 5_000)]
    #[arg(value_parser = value_parser!(u32).range(1..=1_000_000))]
    pub buyers: u32,

    /// The time over which the buyers arrive, all phases together (0 to 3600)
    #[arg(long, env = "DOORBUSTER_ARRIVAL_SECONDS", value_name = "SECONDS", default_value_t = 10.0)]
    #[arg(value_parser = number(0.0..=3600.0))]
    arrival_seconds: f64,

    /// How many times the rate of arrivals halves in that time; 0 is an even flow (0 to 50)
    #[arg(long, env = "DOORBUSTER_SHARPNESS", value_name = "N", default_value_t = 4.0)]
    #[arg(value_parser = number(0.0..=50.0))]
    sharpness: f64,

    /// The share of honest winners who pay; of the others, half cancel and half walk away (0 to 100)
    #[arg(long, env = "DOORBUSTER_PAY_PERCENT", value_name = "PERCENT", default_value_t = 80.0)]
    #[arg(value_parser = number(0.0..=100.0))]
    pay_percent: f64,

    /// The share of honest buyers who retry after a 429 or 503, as Retry-After says (0 to 100)
    #[arg(long, env = "DOORBUSTER_RETRY_PERCENT", value_name = "PERCENT", default_value_t = 50.0)]
    #[arg(value_parser = number(0.0..=100.0))]
    retry_percent: f64,

    /// The share of accounts that bots run (0 to 100)
    #[arg(long, env = "DOORBUSTER_BOT_PERCENT", value_name = "PERCENT", default_value_t = 2.0)]
    #[arg(value_parser = number(0.0..=100.0))]
    bot_percent: f64,

    /// How many accounts a bot runs from one address, device and identity (1 to 1000000)
    #[arg(long, env = "DOORBUSTER_ACCOUNTS_PER_BOT", value_name = "N", default_value_t = 10)]
    #[arg(value_parser = value_parser!(u32).range(1..=1_000_000))]
    accounts_per_bot: u32,

    /// How many calls each of those accounts makes at most (1 to 100)
    #[arg(long, env = "DOORBUSTER_BOT_CALLS", value_name = "N", default_value_t = 20)]
    #[arg(value_parser = value_parser!(u32).range(1..=100))]
    bot_calls: u32,

    /// How many honest buyers share an address (1 to 1000000)
    #[arg(long, env = "DOORBUSTER_BUYERS_PER_ADDRESS", value_name = "N", default_value_t = 5)]
    #[arg(value_parser = value_parser!(u32).range(1..=1_000_000))]
    buyers_per_address: u32,

    /// In a phase with tiers, the share of honest buyers who get theirs from an access code (0 to 100)
    #[arg(long, env = "DOORBUSTER_ACCESS_CODE_PERCENT", value_name = "PERCENT", default_value_t = 10.0)]
    #[arg(value_parser = number(0.0..=100.0))]
    access_code_percent: f64,

    /// The random seed; the same seed gives the same crowd
    #[arg(long, env = "DOORBUSTER_SEED", value_name = "N", default_value_t = 1)]
    seed: u64,
}

fn number(range: RangeInclusive<f64>) -> impl Fn(&str) -> Result<f64> + Clone {
    move |text| {
        let number = text.parse().ok().filter(|number| range.contains(number));
        number.with_context(|| format!("expected a number from {} to {}", range.start(), range.end()))
    }
}

/// What a buyer does with a hold.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Intent {
    Pay,
    Cancel,
    WalkAway,
}

/// One account, which asks for one item.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Buyer {
    /// The account's index in the population.
    pub number: u32,
    pub is_bot: bool,
    /// Accounts with the same owner have the same device and identities.
    pub owner: u32,
    pub address: Ipv4Addr,
    /// The index of the phase in which the buyer comes, or 0 if there are none. A bot comes in every phase.
    pub round: usize,
    /// When the buyer arrives, counted from the start of their round.
    pub arrives: Duration,
    /// The index of the item that the buyer wants.
    pub item: usize,
    pub quantity: u64,
    pub has_access_code: bool,
    pub most_calls: u32,
    pub intent: Intent,
}

impl Buyer {
    /// An honest buyer who retries and pays, and shares nothing with another.
    pub fn ordinary(number: u32) -> Self {
        Self {
            number,
            is_bot: false,
            owner: number,
            address: address(number),
            round: 0,
            arrives: Duration::ZERO,
            item: 0,
            quantity: 1,
            has_access_code: false,
            most_calls: TRIES,
            intent: Intent::Pay,
        }
    }

    /// The tiers that a round admits are dealt out evenly.
    pub fn tier<'a>(&self, settings: &'a Settings) -> Option<&'a str> {
        let tiers = settings.tiers_in(self.round);
        Some(tiers[(self.number as usize / settings.rounds()).checked_rem(tiers.len())?])
    }

    pub fn access_code(&self) -> Option<String> {
        self.has_access_code.then(|| format!("rehearsal-{}", self.number))
    }

    pub fn name(&self) -> String {
        format!("{}-{}", if self.is_bot { "bot" } else { "buyer" }, self.number)
    }

    pub fn named<'a>(name: &str, population: &'a [Self]) -> Option<&'a Self> {
        population.get(name.split_once('-')?.1.parse::<usize>().ok()?)
    }
}

/// Makes up a client address. It is only sent in a call's body, and nothing connects to it.
fn address(number: u32) -> Ipv4Addr {
    Ipv4Addr::from_bits(Ipv4Addr::new(10, 0, 0, 0).to_bits() + number)
}

/// What buyers come for in a round. An item is wanted in proportion to what could be sold of it by then, and one of
/// which nothing could is still asked for now and then.
fn demand(settings: &Settings, round: usize) -> Result<WeightedIndex<u64>> {
    let weight = |item: &Item| {
        let stock = if item.is_on_sale() { settings.stock_after(item, round + 1) } else { 0 };
        settings.quotas_of(item).map(|quota| quota.size).fold(stock, u64::min).max(1)
    };
    Ok(WeightedIndex::new(settings.items.iter().map(weight))?)
}

impl Shape {
    /// Generates the buyers, with the bots first. The honest ones are shared evenly among the rounds, and so is the
    /// time.
    pub fn population(&self, settings: &Settings) -> Result<Vec<Buyer>> {
        let mut rng = StdRng::seed_from_u64(self.seed);
        let rounds = settings.rounds();
        let demands = (0..rounds).map(|round| demand(settings, round)).collect::<Result<Vec<_>>>()?;
        let bots = (f64::from(self.buyers) * self.bot_percent / 100.0).round() as u32;
        let round_seconds = self.arrival_seconds / rounds as f64;
        let reaction = REACTION_SECONDS.min(round_seconds / 10.0);
        let buyer = |number: u32| {
            let round = number.saturating_sub(bots) as usize % rounds;
            let ordinary = Buyer { round, item: rng.sample(&demands[round]), ..Buyer::ordinary(number) };
            if number < bots {
                let owner = number / self.accounts_per_bot;
                let arrives = Duration::from_secs_f64(reaction * rng.random::<f64>());
                let address = address(owner);
                let most_calls = self.bot_calls;
                return Buyer { is_bot: true, owner, address, arrives, most_calls, ..ordinary };
            }
            let seconds = reaction + (round_seconds - reaction) * self.time_of(rng.random());
            let largest = settings.largest_order(&settings.items[ordinary.item], round);
            let has_tiers = settings.phases.get(round).is_some_and(|phase| phase.tiers.is_some());
            Buyer {
                address: address(bots + (number - bots) / self.buyers_per_address),
                arrives: Duration::from_secs_f64(seconds.max(0.0)),
                most_calls: if rng.random_bool(self.retry_percent / 100.0) { TRIES } else { 1 },
                intent: match (rng.random_bool(self.pay_percent / 100.0), rng.random()) {
                    (true, _) => Intent::Pay,
                    (false, true) => Intent::Cancel,
                    (false, false) => Intent::WalkAway,
                },
                quantity: if largest > 1 { rng.random_range(1..=largest) } else { 1 },
                has_access_code: has_tiers && rng.random_bool(self.access_code_percent / 100.0),
                ..ordinary
            }
        };
        Ok((0..self.buyers).map(buyer).collect())
    }

    /// Lists who comes in a round, by their time of arrival. Each bot picks its item again, from what is on offer then.
    pub fn arrivals(&self, population: &[Buyer], settings: &Settings, round: usize) -> Result<Vec<Buyer>> {
        let mut rng = StdRng::seed_from_u64(self.seed.wrapping_add(round as u64));
        let demand = demand(settings, round)?;
        let mut arrivals = Vec::from_iter(population.iter().filter(|it| it.is_bot || it.round == round).copied());
        for bot in arrivals.iter_mut().filter(|buyer| buyer.is_bot) {
            let item = if round == bot.round { bot.item } else { rng.sample(&demand) };
            *bot = Buyer { round, item, quantity: settings.largest_order(&settings.items[item], round), ..*bot };
        }
        arrivals.sort_by_key(|buyer| buyer.arrives);
        Ok(arrivals)
    }

    /// Returns the fraction of the arrival time by which the fraction `part` of the honest buyers has arrived.
    fn time_of(&self, part: f64) -> f64 {
        let fall = 1.0 - (-self.sharpness).exp2();
        if fall < 1e-6 { part } else { -(1.0 - part * fall).log2() / self.sharpness }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use clap::{Args, Command, FromArgMatches};

    use super::*;

    fn population(flags: &str) -> Vec<Buyer> {
        let given = Shape::augment_args(Command::new("").no_binary_name(true)).get_matches_from(flags.split(' '));
        let items = [300, 100].map(|stock| Item { id: stock.to_string(), stock, ..Item::default() });
        let settings = Settings { items: items.to_vec(), ..Settings::default() };
        Shape::from_arg_matches(&given).unwrap().population(&settings).unwrap()
    }

    fn percent(population: &[Buyer], is: impl Fn(&Buyer) -> bool) -> usize {
        (population.iter().filter(|buyer| is(buyer)).count() * 100 + population.len() / 2) / population.len()
    }

    #[test]
    fn a_seed_fixes_the_crowd() {
        assert_eq!(population("--seed 7"), population("--seed 7"));
        assert_ne!(population("--seed 7"), population("--seed 8"));
    }

    #[test]
    fn the_crowd_has_the_shape_that_was_asked_for() {
        let is_early = |buyer: &Buyer| buyer.arrives.as_secs_f64() < 100.0;
        let sharp =
            population("--buyers 100000 --bot-percent 0 --arrival-seconds 1000 --sharpness 10 --retry-percent 30");
        assert_eq!(percent(&sharp, is_early), 50);
        assert_eq!(percent(&sharp, |buyer| buyer.arrives.as_secs_f64() <= 1000.0), 100);
        assert_eq!(percent(&sharp, |buyer| buyer.most_calls > 1), 30);
        assert_eq!(percent(&sharp, |buyer| buyer.intent == Intent::Pay), 80);
        assert_eq!(percent(&sharp, |buyer| buyer.item == 0), 75);
        assert_eq!(
            percent(&population("--buyers 100000 --bot-percent 0 --arrival-seconds 1000 --sharpness 0"), is_early),
            10
        );
    }

    #[test]
    fn bots_come_first_from_few_addresses_of_their_own() {
        let population = population("--buyers 1000 --bot-percent 10 --accounts-per-bot 25 --buyers-per-address 9");
        let (bots, honest) = population.split_at(100);
        let addresses = |buyers: &[Buyer]| buyers.iter().map(|buyer| buyer.address).collect::<HashSet<_>>().len();
        assert_eq!([bots, honest, &population].map(addresses), [4, 100, 104]);
        assert!(bots.iter().all(|bot| bot.is_bot && honest.iter().all(|buyer| bot.arrives < buyer.arrives)));
    }
}
