//! `doorbuster completions`: a script that completes commands and flags in a shell.

use anyhow::Result;
use clap::CommandFactory;
use clap_complete::Shell;
use serde_json::json;

use super::Cli;
use crate::tools::output::Output;

#[derive(clap::Args)]
pub struct Args {
    /// The shell to complete in
    shell: Shell,
}

pub fn run(args: &Args, output: Output) -> Result<()> {
    // The generator panics if its output is closed.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Cli::command(), "doorbuster", &mut script);
    let script = String::from_utf8(script)?;
    output.print(&json!({"script": script}), script.trim_end())
}
