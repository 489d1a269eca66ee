//! Finds the installed Postgres and Redis. `PATH` comes first, then the places where package managers
//! put servers without adding them to it.

use std::cmp::Reverse;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

const HOMEBREW: [&str; 3] = ["/opt/homebrew", "/usr/local", "/home/linuxbrew/.linuxbrew"];

const GET_POSTGRES: &str = "install it with `sudo apt-get install postgresql` or `brew install postgresql@17`, \
                            or give --database-url";

/// Finds the folder that holds `initdb` and `postgres`. Only the `major` version that made a cluster can open it.
pub fn postgres(chosen: Option<&Path>, major: Option<u32>) -> Result<PathBuf> {
    let installed: Vec<(PathBuf, u32)> = match chosen {
        Some(folder) => with_versions([std::path::absolute(folder)?]),
        None => {
            let mut packaged = with_versions(packaged_postgres());
            packaged.sort_by_key(|(_, version)| Reverse(*version));
            [with_versions(search_path()), packaged].concat()
        }
    };
    let place = chosen.map(|folder| format!(" in {}", folder.display())).unwrap_or_default();
    ensure!(!installed.is_empty(), "Postgres is not installed{place}: {GET_POSTGRES}");
    let major = major.unwrap_or(installed[0].1);
    installed.into_iter().find_map(|(folder, version)| (version == major).then_some(folder)).with_context(|| {
        format!(
            "the data folder needs Postgres {major}, which is not installed{place}: install it, or give --postgres-bin"
        )
    })
}

pub fn redis() -> Result<PathBuf> {
    search_path()
        .chain(HOMEBREW.map(|prefix| Path::new(prefix).join("bin")))
        .flat_map(|folder| ["redis-server", "valkey-server"].map(|name| folder.join(name)))
        .find(|program| program.is_file())
        .context("Redis is not installed; get it with `sudo apt-get install redis-server` or `brew install redis`")
}

fn search_path() -> impl Iterator<Item = PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    std::env::split_paths(&path).filter(|folder| folder.is_absolute()).collect::<Vec<_>>().into_iter()
}

/// Debian, the Postgres project's RPMs and Homebrew each keep one folder per version.
fn packaged_postgres() -> impl Iterator<Item = PathBuf> {
    [(PathBuf::from("/usr/lib/postgresql"), ""), (PathBuf::from("/usr"), "pgsql-")]
        .into_iter()
        .chain(HOMEBREW.map(|prefix| (Path::new(prefix).join("opt"), "postgresql")))
        .flat_map(|(parent, prefix)| {
            let entries = parent.read_dir().into_iter().flatten().flatten();
            entries.filter(move |entry| entry.file_name().to_string_lossy().starts_with(prefix))
        })
        .map(|entry| entry.path().join("bin"))
}

/// Keeps the folders that hold a server, each with its major version.
fn with_versions(folders: impl IntoIterator<Item = PathBuf>) -> Vec<(PathBuf, u32)> {
    let major = |folder: &Path| {
        // It prints, for instance, "postgres (PostgreSQL) 17.2 (Homebrew)".
        let output = Command::new(folder.join("postgres")).arg("--version").output().ok()?;
        let line = String::from_utf8(output.stdout).ok()?;
        line.split(|c: char| !c.is_ascii_digit()).find_map(|digits| digits.parse().ok())
    };
    folders
        .into_iter()
        .filter(|folder| folder.join("initdb").is_file())
        .filter_map(|folder| major(&folder).map(|major| (folder, major)))
        .collect()
}
