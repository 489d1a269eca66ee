//! Plain SQL dumps. A stack can start from one, so that its node finds what an earlier release left.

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

impl Database {
    /// Those of `texts` that are anywhere in a dump, as text or among the bytes of a `bytea`.
    pub async fn dump_has<'a>(&self, texts: &[&'a str]) -> Vec<&'a str> {
        let mut pg_dump = tokio::process::Command::new(bin_folder().join("pg_dump"));
        let dumped = pg_dump.arg(self.url_through(self.port())).output().await.expect("Postgres has its pg_dump");
        assert!(dumped.status.success(), "{}", String::from_utf8_lossy(&dumped.stderr));
        let dump = String::from_utf8(dumped.stdout).unwrap();
        texts.iter().copied().filter(|&text| dump.contains(text) || dump.contains(&hex::encode(text))).collect()
    }
}
