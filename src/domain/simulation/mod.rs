//! Runs the real segment and journal steps in a seeded random order, and holds the log and every answer to a model.
//! A seed decides everything: `SIM_SEED=7` replays one and prints its steps, and `SIM_SEEDS=100000` tries more.
//!
//! A new command needs a row in `crowd::MOVES` and an arm in `answers`; a new event, an arm in `Model::apply`.
//! Name what must then be seen to happen in `tally::EXPECTED`.

mod answers;
mod crowd;
mod dice;
mod model;
mod node;
mod scenario;
mod tally;
mod world;

use std::panic::{AssertUnwindSafe, catch_unwind};

use super::Event;
use tally::Tally;
use world::World;

const SEEDS: u64 = 600;

fn setting(name: &str) -> Option<u64> {
    let value = std::env::var(name).ok()?;
    Some(value.parse().unwrap_or_else(|_| panic!("{name} must be a whole number, not {value:?}")))
}

/// Returns the log.
fn simulate(seed: u64, trace: bool, tally: &mut Tally) -> Vec<Event> {
    catch_unwind(AssertUnwindSafe(|| World::new(seed, trace, tally).run()))
        .unwrap_or_else(|_| panic!("seed {seed} failed; replay it with SIM_SEED={seed} cargo test --lib simulation"))
}

#[test]
fn the_promises_hold_in_any_order_of_steps() {
    let mut tally = Tally::default();
    if let Some(seed) = setting("SIM_SEED") {
        simulate(seed, true, &mut tally);
        return;
    }
    let seeds = setting("SIM_SEEDS").unwrap_or(SEEDS);
    for seed in 0..seeds {
        simulate(seed, false, &mut tally);
    }
    println!("{tally:#?}");
    if seeds >= SEEDS {
        tally.assert_complete();
    }
}

#[test]
fn a_seed_replays_exactly() {
    let run = |seed| {
        let mut tally = Tally::default();
        (simulate(seed, false, &mut tally), tally)
    };
    assert_eq!(run(1), run(1));
    assert_ne!(run(1), run(2));
}
