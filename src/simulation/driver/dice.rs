//! The simulation's only source of chance. The generator is a named algorithm and the sampling is done here,
//! so a seed means the same on every platform and with every version of `rand`.

use std::ops::RangeInclusive;

use rand::rngs::Xoshiro256PlusPlus;
use rand::{Rng, SeedableRng};

use crate::domain::Text;

pub struct Dice(Xoshiro256PlusPlus);

impl Dice {
    pub fn new(seed: u64) -> Self {
        Self(Xoshiro256PlusPlus::seed_from_u64(seed))
    }

    pub fn bits(&mut self) -> u64 {
        self.0.next_u64()
    }

    pub fn roll(&mut self, range: RangeInclusive<u64>) -> u64 {
        range.start() + self.bits() % (range.end() - range.start() + 1)
    }

    pub fn one_in(&mut self, times: u64) -> bool {
        self.roll(1..=times) == 1
    }

    /// A value from the range, one time in so many.
    pub fn maybe(&mut self, times: u64, range: RangeInclusive<u64>) -> Option<u64> {
        self.one_in(times).then(|| self.roll(range))
    }

    /// One of `stem-1` to `stem-{among}`. With few to pick from, names collide, as retries and reuse need.
    pub fn name(&mut self, stem: &str, among: u64) -> Text {
        Text::stored(&format!("{stem}-{}", self.roll(1..=among)))
    }

    pub fn pick<'a, T>(&mut self, choices: &'a [T]) -> Option<&'a T> {
        let last = choices.len().checked_sub(1)?;
        Some(&choices[self.roll(0..=last as u64) as usize])
    }

    /// Picks in proportion to the weights. `None` if they are all zero.
    pub fn weighted<T: Copy>(&mut self, choices: &[(u64, T)]) -> Option<T> {
        let total: u64 = choices.iter().map(|(weight, _)| weight).sum();
        let mark = self.bits().checked_rem(total)?;
        let mut passed = 0;
        choices.iter().find_map(|&(weight, choice)| {
            passed += weight;
            (mark < passed).then_some(choice)
        })
    }
}
