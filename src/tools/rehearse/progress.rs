//! Shows on standard error how far a sale has got: a bar on a terminal, and otherwise lines of the log.

use anyhow::Result;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

pub struct Progress {
    /// Counts the buyers who are done.
    pub bar: ProgressBar,
}

impl Progress {
    pub fn new(buyers: u32) -> Result<Self> {
        let style = ProgressStyle::with_template("{bar:30.green/dim} {human_pos:>6}/{human_len} buyers  {wide_msg}")?;
        Ok(Self { bar: ProgressBar::new(buyers.into()).with_style(style).with_finish(ProgressFinish::AndClear) })
    }

    pub fn announce(&self, scene: &str) {
        if self.bar.is_hidden() { tracing::info!("{scene}") } else { self.bar.set_message(scene.to_owned()) }
    }
}
