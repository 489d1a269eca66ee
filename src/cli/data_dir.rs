//! The `--data-dir` flag. Its default doesn't depend on the working directory, so every shell finds the same node.

use std::path::PathBuf;

use anyhow::{Context, Result};

use crate::embedded::Folder;

#[derive(clap::Args)]
pub struct DataDir {
    /// The folder of the private database and its keys [default: ~/.local/share/doorbuster]
    #[arg(long, env = "DOORBUSTER_DATA_DIR", value_name = "DIR", global = true)]
    data_dir: Option<PathBuf>,
}

impl DataDir {
    pub fn folder(&self) -> Result<Folder> {
        let path = self.data_dir.clone().or_else(default).context("there is no home folder: give --data-dir")?;
        Folder::at(&path)
    }
}

fn default() -> Option<PathBuf> {
    let data_home = std::env::var_os("XDG_DATA_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    Some(data_home.or_else(|| Some(std::env::home_dir()?.join(".local/share")))?.join("doorbuster"))
}
