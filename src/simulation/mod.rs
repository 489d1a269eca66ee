//! Runs the real segment and sequencer steps in a seeded random order, with faults, and holds the log and every answer
//! to a model. A seed decides everything.
//!
//! In `driver`, `scenario` and `offer` draw the terms, and `workload` and `admin` make up the calls. `node` has the
//! production steps and their mailboxes, and `scheduler` picks who moves next and what fails. In `oracle`, `model`
//! folds the log, `rules` says what a lone call would do, `admission` who may buy, and `check` compares. The other
//! files there each have one subject of the model or the rules, such as the queue or the codes.
//!
//! `SIM_SEEDS=20000 SIM_FIRST_SEED=40000` runs a range of seeds. `SIM_SEED=7` replays one and prints its steps.
//!
//! A new command needs a row in `workload::MOVES`, and arms in `call`, `rules` and `check`. A new event needs one in
//! `Sale::after` and in `call::cause`. Name what must then be seen to happen in `coverage::expected`.

mod coverage;
mod driver;
mod oracle;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::LazyLock;

use self::coverage::Tally;
use self::driver::scheduler::World;
use crate::domain::{ActivityId, ActivityKey, Event};

const SEEDS: u64 = 300;

static KEY: LazyLock<ActivityKey> = LazyLock::new(|| ActivityKey::new(&[7; 32], &ActivityId::stored("sale")));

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
    let first = setting("SIM_FIRST_SEED").unwrap_or(0);
    let seeds = setting("SIM_SEEDS").unwrap_or(SEEDS);
    for seed in (first..=u64::MAX).take(seeds as usize) {
        simulate(seed, false, &mut tally);
    }
    println!("{seeds} seeds from {first}:\n{tally}");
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
    for seed in 0..10 {
        assert!(run(seed) == run(seed), "seed {seed} ran in two ways");
    }
    assert!(run(1) != run(2), "the seed decides nothing");
}
