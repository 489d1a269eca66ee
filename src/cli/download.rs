//! Saves a streamed response. A file gets its final name only once it is complete and on disk, so a failure leaves any
//! existing file as it was.

use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use reqwest::Response;

use crate::tools::output::ReaderLeft;

#[derive(clap::Args)]
pub struct Destination {
    /// Write to this file, which appears only when it is complete [default: standard output]
    #[arg(long, short, env = "DOORBUSTER_OUTPUT", value_name = "FILE")]
    output: Option<PathBuf>,
}

impl Destination {
    pub fn has_extension(&self, extension: &str) -> bool {
        self.output.as_ref().and_then(|path| path.extension()).is_some_and(|it| it.eq_ignore_ascii_case(extension))
    }

    pub async fn save(&self, response: Response) -> Result<()> {
        match &self.output {
            Some(path) => replace(path, response).await.with_context(|| format!("{} was not written", path.display())),
            None => copy(response, &mut io::stdout()).await.map_err(|error| match error.downcast_ref::<io::Error>() {
                Some(cause) if cause.kind() == ErrorKind::BrokenPipe => ReaderLeft.into(),
                _ => error,
            }),
        }
    }
}

async fn replace(path: &Path, response: Response) -> Result<()> {
    // The final rename would replace a device or a pipe with a regular file.
    ensure!(!path.exists() || path.is_file(), "it is not a regular file");
    let path = std::path::absolute(path)?;
    let mut file = tempfile::NamedTempFile::with_prefix_in(".partial-", path.parent().unwrap_or(&path))?;
    copy(response, &mut file).await?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    Ok(())
}

async fn copy(mut response: Response, to: &mut impl Write) -> Result<()> {
    while let Some(chunk) = response.chunk().await.context("the transfer was cut off, so the result is incomplete")? {
        to.write_all(&chunk)?;
    }
    Ok(to.flush()?)
}
