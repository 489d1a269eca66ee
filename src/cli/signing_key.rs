//! `doorbuster signing-key`: makes the key that signs checkpoints. It never replaces one, since receipts that buyers
//! hold can be compared with later checkpoints only while the key stays the same.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde_json::json;
use tempfile::NamedTempFile;

use crate::proofs::{SigningKey, VerifierKey};
use crate::tools::output::Output;

#[derive(clap::Args)]
pub struct Args {
    /// The name that checkpoints are signed with, such as your shop's domain
    name: String,

    /// The new file for the secret key; the verifier key is printed
    #[arg(long, short, value_name = "FILE")]
    output: PathBuf,
}

pub fn run(args: Args, output: Output) -> Result<()> {
    let verifier = make(&args.name, &args.output)?;
    output.print(&json!({"verifier_key": verifier.as_str()}), &verifier)
}

/// Writes a new key to a new file that only the user can read.
pub fn make(name: &str, path: &Path) -> Result<VerifierKey> {
    let secret = SigningKey::generate(name)?;
    let write = || -> Result<()> {
        let folder = path.parent().filter(|folder| *folder != "").unwrap_or(Path::new("."));
        let mut draft = NamedTempFile::new_in(folder)?;
        writeln!(draft, "{secret}")?;
        draft.as_file().sync_all()?;
        draft.persist_noclobber(path).map_err(|refused| refused.error)?;
        Ok(File::open(folder)?.sync_all()?)
    };
    write().with_context(|| format!("cannot write a new key to {}", path.display()))?;
    Ok(secret.parse::<SigningKey>()?.verifier)
}
