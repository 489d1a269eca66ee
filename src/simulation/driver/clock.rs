//! The node's clock, which may jump either way. It keeps every reading, since a decision may depend on any reading that
//! was shown while its call was open.

use super::dice::Dice;
use crate::domain::Time;

pub const START: Time = Time(1_800_000_000_000_000);
/// The clock moves in whole ticks, so that it often lands exactly on a deadline or an edge of the window.
const TICK_MICROS: i64 = 250_000;
const LONGEST_JUMP_TICKS: u64 = 24;

pub fn ticks_after(time: Time, ticks: i64) -> Time {
    Time(time.0 + ticks * TICK_MICROS)
}

pub struct Clock {
    readings: Vec<Time>,
}

impl Clock {
    pub fn new() -> Self {
        Self { readings: vec![START] }
    }

    pub fn now(&self) -> Time {
        self.readings[self.mark()]
    }

    /// Names the present reading, for [`Self::since`].
    pub fn mark(&self) -> usize {
        self.readings.len() - 1
    }

    pub fn since(&self, mark: usize) -> &[Time] {
        &self.readings[mark..]
    }

    /// The latest time that it has ever shown.
    pub fn peak(&self) -> Time {
        self.readings.iter().copied().fold(START, Time::max)
    }

    pub fn set(&mut self, time: Time) {
        self.readings.push(time);
    }

    pub fn tick(&mut self) {
        self.set(ticks_after(self.now(), 1));
    }

    /// `direction` is 1 or -1.
    pub fn jump(&mut self, direction: i64, dice: &mut Dice) {
        self.set(ticks_after(self.now(), direction * dice.roll(1..=LONGEST_JUMP_TICKS) as i64));
    }
}
