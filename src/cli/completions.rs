//! `doorbuster completions`: prints a shell script that completes commands and flags. The script is generated from the
//! argument parser, so the two always agree.

use anyhow::Result;
use clap::CommandFactory;
use clap_complete::Shell;
use serde_json::json;

use super::Cli;
use crate::tools::output::Output;

pub fn run(shell: Shell, output: Output) -> Result<()> {
    // The script is buffered first, because the generator panics if its output is closed.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "doorbuster", &mut script);
    let script = String::from_utf8(script)?;
    output.print(&json!({"script": script}), script.trim_end())
}
