//! A stack whose database starts as a plain SQL dump, so that its node finds what an earlier release left.

use std::sync::Arc;

use super::postgres::{Database, bin_folder};
use super::stack::Stack;

impl Stack {
    pub async fn from_dump(file: &str) -> Arc<Self> {
        let database = Database::create().await;
        let mut psql = tokio::process::Command::new(bin_folder().join("psql"));
        psql.args(["--no-psqlrc", "--single-transaction", "--set", "ON_ERROR_STOP=1", "--file", file]);
        let loaded = psql.arg(database.url_through(database.port())).output().await.expect("Postgres has its psql");
        assert!(loaded.status.success(), "{}", String::from_utf8_lossy(&loaded.stderr));
        Self::assemble(database, None, &[]).await
    }
}
