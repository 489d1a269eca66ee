//! `doorbuster env`: prints the private stack's settings as lines for a shell to evaluate.
//! Every value is quoted, so that none can run as a command.

use anyhow::{Context, Result};
use serde_json::{Map, Value};

use super::data_dir::DataDir;
use crate::embedded::Keys;
use crate::tools::output::Output;

pub fn run(data_dir: &DataDir, output: Output) -> Result<()> {
    let folder = data_dir.folder()?;
    let path = folder.path().to_str().context("the data folder's path is not UTF-8")?;
    let (url, redis_url, keys) = match folder.running_node()? {
        Some(node) => (Some(node.url), node.redis_url, node.keys),
        None => (None, Some(folder.redis_url()), Keys::in_force(&folder)?),
    };
    if url.is_none() {
        tracing::warn!("no node is running in {path}, so there is no DOORBUSTER_URL");
    }
    let list = |keys: &[String]| (!keys.is_empty()).then(|| keys.join(","));
    let settings = [
        ("DOORBUSTER_URL", url),
        ("DOORBUSTER_KEY", keys.admin_credential().map(str::to_owned)),
        ("DOORBUSTER_DATA_DIR", Some(path.to_owned())),
        ("DOORBUSTER_DATABASE_URL", Some(folder.database_url())),
        ("DOORBUSTER_REDIS_URL", redis_url),
        ("DOORBUSTER_ADMIN_KEY", list(&keys.admin_key)),
        ("DOORBUSTER_SHOP_KEY", list(&keys.shop_key)),
        ("DOORBUSTER_AUDITOR_KEY", list(&keys.auditor_key)),
        ("DOORBUSTER_BUYER_SECRET", list(&keys.buyer_secret)),
    ];
    let set = || settings.iter().filter_map(|(name, value)| Some((*name, value.as_deref()?)));
    let json: Map<String, Value> = set().map(|(name, value)| (name.to_owned(), value.into())).collect();
    let lines: Vec<_> =
        set().map(|(name, value)| format!("export {name}='{}'", value.replace('\'', r"'\''"))).collect();
    output.print(&json, lines.join("\n"))
}
