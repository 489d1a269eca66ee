//! Chooses the node that a command calls. The admin key from the data folder is sent only to the node that is running
//! in that folder.

use std::time::Duration;

use anyhow::{Context, Result};
use reqwest::Url;

use super::data_dir::DataDir;
use crate::api::{Client, READ_TIMEOUT, http_url};

const LONG_READ_TIMEOUT: Duration = Duration::from_secs(3600);

/// The flags that say which node to call, and with which key.
#[derive(clap::Args)]
pub struct Target {
    /// The node to call [default: the one running in the data folder]
    #[arg(long, env = "DOORBUSTER_URL", global = true, value_parser = http_url)]
    url: Option<Url>,

    /// The API key to send [default: for the data folder's node, its admin key]
    #[arg(long, env = "DOORBUSTER_KEY", global = true, hide_env_values = true)]
    key: Option<String>,

    #[command(flatten)]
    data_dir: DataDir,
}

impl Target {
    pub fn client(self) -> Result<Client> {
        self.client_with_timeout(READ_TIMEOUT)
    }

    /// Returns a client for requests that the node answers only after it has read a whole log.
    pub fn long_timeout_client(self) -> Result<Client> {
        self.client_with_timeout(LONG_READ_TIMEOUT)
    }

    fn client_with_timeout(self, timeout: Duration) -> Result<Client> {
        if let Some(url) = self.url {
            let local_key = || {
                let node = self.data_dir.folder().ok()?.running_node().ok()??;
                node.keys.admin_credential().filter(|_| node.url.parse().as_ref() == Ok(&url)).map(str::to_owned)
            };
            let key = self.key.or_else(local_key);
            return Client::with_timeout(url, key.as_deref(), timeout);
        }
        let folder = self.data_dir.folder()?;
        let node = folder.running_node()?.with_context(|| {
            let path = folder.path().display();
            format!("no node is running in {path}: start one with `doorbuster serve`, or give --url and --key")
        })?;
        Client::with_timeout(node.url.parse()?, self.key.as_deref().or(node.keys.admin_credential()), timeout)
    }
}
