//! Opens the file that a user named, where `-` means standard input. Every error names the file.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use anyhow::{Context, Result};

use crate::sheet::Sheet;

/// Reads the file with `parse`. Returns the file's name for messages, and what `parse` made of it.
pub fn read<T>(path: &Path, parse: impl FnOnce(Box<dyn Read>) -> Result<T>) -> Result<(String, T)> {
    let name = if path == "-" { "standard input".to_owned() } else { path.display().to_string() };
    let parsed = open(path).and_then(parse).with_context(|| format!("cannot read {name}"))?;
    Ok((name, parsed))
}

pub fn open(path: &Path) -> Result<Box<dyn Read>> {
    Ok(if path == "-" { Box::new(io::stdin()) } else { Box::new(File::open(path)?) })
}

pub fn sheet(path: &Path) -> Result<Sheet> {
    let (name, file) = read(path, Ok)?;
    Sheet::read(name, file)
}
