//! The command line: its arguments, and what all commands share. Results go to standard output, and everything else
//! goes to standard error. The exit status is 0 for success, 1 for a refusal or a fault found, and 2 if the command
//! could not run.

mod activity;
mod audit;
mod backup;
mod block;
mod codes;
mod completions;
mod data_dir;
mod download;
mod env;
mod erase;
mod events;
mod export;
mod history;
mod logging;
mod orders;
mod reconcile;
mod report;
mod sending;
mod serve;
mod signing_key;
mod target;
mod token;
mod verify;

use std::collections::HashSet;
use std::ffi::OsStr;
use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::builder::BoolishValueParser;
use clap::{CommandFactory, Parser, Subcommand};
use tracing_subscriber::filter::Targets;

use self::logging::LogFormat;
use crate::api::Refused;
use crate::tools::output::{Output, ReaderLeft};
use crate::tools::{demo, rehearse};

/// A flash-sale engine: sells each unit once, and says yes only after Postgres has it.
#[derive(Parser)]
#[command(name = "doorbuster", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,

    /// Print results as JSON
    #[arg(long, env = "DOORBUSTER_JSON", global = true, display_order = 100, value_parser = BoolishValueParser::new())]
    json: bool,

    /// What to log: a level, or levels by module such as `warn,doorbuster::actors=debug`
    #[arg(long, env = "DOORBUSTER_LOG", global = true, display_order = 101, value_name = "FILTER")]
    #[arg(default_value = "warn,doorbuster=info,redis=error", value_parser = log_filter)]
    log: Targets,

    /// How to write the log
    #[arg(long, env = "DOORBUSTER_LOG_FORMAT", global = true, display_order = 102, value_name = "FORMAT")]
    #[arg(default_value = "text")]
    log_format: LogFormat,
}

#[derive(Subcommand)]
enum Command {
    /// Run a node; with no database URL, on a private Postgres and Redis
    Serve(Box<serve::Args>),
    /// Run a whole sale against a simulated crowd, on a throwaway private stack, and audit it
    Demo(demo::Args),
    /// Play a simulated crowd against a throwaway copy of an activity, and report how its settings hold
    Rehearse(rehearse::Args),
    /// Print the private stack's URLs and keys, for `eval "$(doorbuster env)"`
    Env(data_dir::DataDir),
    /// Save the private stack's database to a file, whether or not its node is running
    Backup(backup::Args),
    /// Replace the private stack's database with a backup
    Restore(backup::RestoreArgs),
    /// Sign a buyer's token, for testing
    Token(token::Args),
    /// Make the key that signs checkpoints and receipts
    SigningKey(signing_key::Args),
    /// Create, inspect and change activities
    Activity(activity::Args),
    /// Import unit codes and access codes, and look a code up
    Codes(codes::Args),
    /// Stop the buyers in a CSV file from reserving
    Block(block::Args),
    /// Let the buyers in a CSV file reserve again
    Unblock(block::List),
    /// Erase a person from every activity
    Erase(erase::Args),
    /// Print an activity's events, or follow them live
    Events(events::Args),
    /// Show an activity's state and stock as they were at a time or seq
    Replay(history::ReplayArgs),
    /// Show a buyer's events, and the state and stock around a time
    Timeline(history::TimelineArgs),
    /// Check an activity's log, actors, mirror and projections against each other, or check an export
    Audit(audit::Args),
    /// Check a receipt, an export or a draw with the shop's verifier key, and say what it proves
    Verify(verify::Args),
    /// Rebuild an activity's projections and mirror from its log
    Rebuild(audit::RebuildArgs),
    /// Write an activity's whole log as JSON Lines
    Export(export::Args),
    /// Write an activity's orders as CSV, or as a workbook with `-o FILE.xlsx`
    Orders(orders::Args),
    /// Show a sale in figures: revenue, conversion and time to sell out
    Report(report::Args),
    /// Check a payment provider's file against the orders of some activities
    Reconcile(reconcile::Args),
    /// Print a script that completes commands and flags in a shell
    Completions {
        /// The shell to print the script for
        shell: clap_complete::Shell,
    },
}

/// Runs the command that the process's arguments name, and returns its exit status.
pub fn run() -> ExitCode {
    let cli = Cli::parse();
    logging::start(cli.log, cli.log_format);
    warn_of_unknown_variables();
    match execute(cli.command, Output { json: cli.json }) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) if error.is::<ReaderLeft>() => ExitCode::SUCCESS,
        Err(error) => {
            match cli.log_format {
                LogFormat::Text => drop(writeln!(io::stderr(), "error: {error:#}")),
                LogFormat::Json => tracing::error!("{error:#}"),
            }
            ExitCode::from(if error.is::<Refused>() { 1 } else { 2 })
        }
    }
}

fn execute(command: Command, output: Output) -> Result<()> {
    let runtime = tokio::runtime::Runtime::new().context("cannot start the runtime")?;
    match command {
        Command::Serve(args) => runtime.block_on(serve::run(*args, output)),
        Command::Demo(args) => runtime.block_on(demo::run(args, output)),
        Command::Rehearse(args) => runtime.block_on(rehearse::run(args, output)),
        Command::Completions { shell } => completions::run(shell, output),
        Command::Audit(args) => runtime.block_on(audit::run(args, output)),
        Command::Verify(args) => runtime.block_on(verify::run(args, output)),
        Command::SigningKey(args) => signing_key::run(args, output),
        Command::Rebuild(args) => runtime.block_on(audit::rebuild(args, output)),
        Command::Env(data_dir) => env::run(&data_dir, output),
        Command::Backup(args) => runtime.block_on(backup::backup(args, output)),
        Command::Restore(args) => runtime.block_on(backup::restore(args, output)),
        Command::Token(args) => token::run(args, output),
        Command::Activity(args) => runtime.block_on(activity::run(args, output)),
        Command::Codes(args) => runtime.block_on(codes::run(args, output)),
        Command::Block(args) => runtime.block_on(block::block(args, output)),
        Command::Unblock(args) => runtime.block_on(block::unblock(args, output)),
        Command::Erase(args) => runtime.block_on(erase::run(args, output)),
        Command::Export(args) => runtime.block_on(export::run(args)),
        Command::Orders(args) => runtime.block_on(orders::run(args)),
        Command::Report(args) => runtime.block_on(report::run(args, output)),
        Command::Reconcile(args) => runtime.block_on(reconcile::run(args, output)),
        Command::Events(args) => runtime.block_on(events::run(args, output)),
        Command::Replay(args) => runtime.block_on(history::replay(args, output)),
        Command::Timeline(args) => runtime.block_on(history::timeline(args, output)),
    }
}

/// Parses `--log`. A bare word must be a level: otherwise it would be taken for a module's name, and would silence the
/// whole log.
fn log_filter(text: &str) -> Result<Targets> {
    for word in text.split(',').filter(|directive| !directive.contains('=')) {
        word.parse::<tracing::level_filters::LevelFilter>()?;
    }
    Ok(text.parse()?)
}

/// A misspelt variable would otherwise leave its setting at the default, unnoticed.
fn warn_of_unknown_variables() {
    fn variables(command: &clap::Command) -> HashSet<&OsStr> {
        let own = command.get_arguments().filter_map(clap::Arg::get_env);
        own.chain(command.get_subcommands().flat_map(variables)).collect()
    }
    let grammar = Cli::command();
    let known = variables(&grammar);
    for (name, _) in std::env::vars_os() {
        if name.as_encoded_bytes().starts_with(b"DOORBUSTER_") && !known.contains(name.as_os_str()) {
            tracing::warn!("ignoring the unknown variable {}", name.display());
        }
    }
}
