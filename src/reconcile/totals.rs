//! Keeps the running sums that a total or subtotal row must match.

use super::amount::Amount;

#[derive(Clone, Copy, Default)]
struct Sum {
    rows: usize,
    amount: Amount,
}

/// The sums that a total may match. Each pair holds the sum from the top of the file, then the sum since the last
/// total.
#[derive(Default)]
pub struct Totals {
    all: [Sum; 2],
    compared: [Sum; 2],
}

impl Totals {
    pub fn so_far(&self) -> Amount {
        self.all[0].amount
    }

    pub fn add(&mut self, amount: Amount, is_compared: bool) {
        for sum in self.all.iter_mut().chain(self.compared.iter_mut().filter(|_| is_compared)) {
            *sum = Sum { rows: sum.rows + 1, amount: sum.amount + amount };
        }
    }

    /// Whether `total` is one of the sums. A new section starts after it.
    pub fn close(&mut self, total: Amount, fewest_rows: usize) -> bool {
        let fits = self.all.iter().chain(&self.compared).any(|sum| sum.amount == total && sum.rows >= fewest_rows);
        self.all[1] = Sum::default();
        self.compared[1] = Sum::default();
        fits
    }
}
