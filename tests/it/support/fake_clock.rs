//! A wall clock that a test can move, for a child process. libfaketime leaves the monotonic clock alone.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use tempfile::TempDir;

pub struct FakeClock(TempDir);

impl FakeClock {
    pub fn new() -> Self {
        // Postgres runs as another user.
        let folder = tempfile::Builder::new().permissions(Permissions::from_mode(0o755)).tempdir_in("/tmp").unwrap();
        let clock = Self(folder);
        clock.set_ahead(0);
        clock
    }

    pub fn variables(&self) -> Vec<(&'static str, String)> {
        let folders = fs::read_dir("/usr/lib").unwrap().map(|entry| entry.unwrap().path()).chain(["/usr/lib".into()]);
        let library = folders.map(|folder| folder.join("faketime/libfaketimeMT.so.1")).find(|path| path.exists());
        vec![
            ("LD_PRELOAD", library.expect("the tests need libfaketime: run scripts/test").display().to_string()),
            ("FAKETIME_TIMESTAMP_FILE", self.0.path().join("offset").display().to_string()),
            ("FAKETIME_NO_CACHE", "1".into()),
            ("FAKETIME_DONT_FAKE_MONOTONIC", "1".into()),
        ]
    }

    pub fn set_ahead(&self, seconds: i64) {
        let draft = self.0.path().join("draft");
        fs::write(&draft, format!("{seconds:+}\n")).unwrap();
        fs::set_permissions(&draft, Permissions::from_mode(0o644)).unwrap();
        fs::rename(draft, self.0.path().join("offset")).unwrap();
    }
}
