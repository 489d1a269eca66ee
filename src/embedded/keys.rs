//! The API keys and buyer secret of a private stack. They are generated at random on first use, and are never replaced
//! automatically.

use std::fs;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::folder::{Folder, FolderLock, if_found};

const FILE: &str = "keys.json";

/// Each field is a list, like the setting of the same name. The type has no `Debug`, which keeps keys out of logs.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Keys {
    pub admin_key: Vec<String>,
    pub shop_key: Vec<String>,
    pub auditor_key: Vec<String>,
    pub buyer_secret: Vec<String>,
}

impl Keys {
    /// The keys that the folder's node accepts, or will when it starts.
    pub fn in_force(folder: &Folder) -> Result<Self> {
        if let Some(node) = folder.running_node()? {
            return Ok(node.keys);
        }
        Self::read(folder)?.with_context(|| {
            format!("{} has no keys yet: run `doorbuster serve` first, or give --data-dir", folder.path().display())
        })
    }

    pub fn read_or_make(folder_lock: &FolderLock) -> Result<Self> {
        let folder = folder_lock.folder();
        if let Some(keys) = Self::read(folder)? {
            return Ok(keys);
        }
        let fresh = || vec![hex::encode(rand::random::<[u8; 32]>())];
        let keys = Self { admin_key: fresh(), shop_key: fresh(), auditor_key: fresh(), buyer_secret: fresh() };
        folder.draft(&keys)?.persist(folder.path().join(FILE))?;
        folder.sync()?;
        Ok(keys)
    }

    fn read(folder: &Folder) -> Result<Option<Self>> {
        let path = folder.path().join(FILE);
        let Some(json) = if_found(fs::read(&path)).with_context(|| format!("cannot read {}", path.display()))? else {
            return Ok(None);
        };
        // Serde's own message would quote the offending value, which is a secret.
        serde_json::from_slice(&json).map(Some).map_err(|error| {
            let path = path.display();
            let line = error.line();
            anyhow::anyhow!("{path} is damaged at line {line}: repair it, or delete it to get new keys")
        })
    }

    /// Returns what a client sends to act as the admin: the first admin key, without any `name:` prefix.
    pub fn admin_credential(&self) -> Option<&str> {
        self.admin_key.first().map(|entry| entry.split_once(':').map_or(entry.as_str(), |(_name, key)| key))
    }
}
