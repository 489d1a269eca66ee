//! The source keeps its shape: imports point one way, and each outside system is known to one folder.

use std::fs;
use std::path::{Path, PathBuf};

/// A folder may use those in earlier layers, and none in its own or a later one.
const LAYERS: &[&[&str]] = &[
    &["domain", "metrics", "timing", "offload"],
    &["db", "sheet"],
    &["events", "embedded"],
    &["redis", "codes", "proofs"],
    &["admission"],
    &["actors", "projections", "audit", "webhooks", "api"],
    &["failure", "reconcile"],
    &["cluster"],
    &["followers"],
    &["service"],
    &["node"],
    &["http"],
    &["tools"],
    &["cli"],
    &["simulation"],
];

struct Source {
    path: PathBuf,
    folder: String,
    /// Without comment lines.
    code: String,
}

impl Source {
    /// Whether a path starts with `name::`.
    fn uses(&self, name: &str) -> bool {
        let inside_a_path = |c: char| c.is_alphanumeric() || c == '_' || c == ':';
        self.code.match_indices(&format!("{name}::")).any(|(at, _)| !self.code[..at].ends_with(inside_a_path))
    }

    /// Whether it names one of the crate's own folders, as `crate::folder` or inside `crate::{…}`.
    fn imports(&self, folder: &str) -> bool {
        self.code.split("crate::").skip(1).any(|rest| {
            let paths = match rest.strip_prefix('{') {
                Some(group) => group.split(';').next().unwrap().split(',').collect(),
                None => vec![rest],
            };
            paths
                .iter()
                .any(|path| path.trim().split(|c: char| !c.is_alphanumeric() && c != '_').next() == Some(folder))
        })
    }
}

/// Every Rust file under `src` but the crate's roots.
fn sources() -> Vec<Source> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let (mut sources, mut pending) = (Vec::new(), vec![root.clone()]);
    while let Some(path) = pending.pop() {
        if path.is_dir() {
            pending.extend(fs::read_dir(&path).unwrap().map(|entry| entry.unwrap().path()));
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            let top = path.strip_prefix(&root).unwrap().iter().next().unwrap().to_str().unwrap();
            let text = fs::read_to_string(&path).unwrap();
            let code = text.lines().filter(|line| !line.trim_start().starts_with("//")).collect::<Vec<_>>().join("\n");
            sources.push(Source { folder: top.trim_end_matches(".rs").into(), code, path });
        }
    }
    sources.retain(|source| source.folder != "lib" && source.folder != "main");
    assert!(sources.iter().any(|source| source.imports("domain")), "no imports were recognised");
    sources
}

#[test]
fn imports_point_one_way_and_siblings_do_not_know_each_other() {
    for source in sources() {
        let layer = LAYERS.iter().position(|layer| layer.contains(&source.folder.as_str()));
        let layer = layer.unwrap_or_else(|| panic!("{} is in no layer", source.path.display()));
        for folder in LAYERS[layer..].concat() {
            assert!(folder == source.folder || !source.imports(folder), "{} imports {folder}", source.path.display());
        }
    }
}

#[test]
fn each_framework_stays_in_its_folder() {
    for source in sources() {
        for (framework, home) in [("axum", "http"), ("ractor", "actors"), ("redis", "redis"), ("bincode", "events")] {
            assert!(source.folder == home || !source.uses(framework), "{} uses {framework}", source.path.display());
        }
    }
}

#[test]
fn handlers_hold_no_sql_and_only_the_log_names_its_table() {
    for Source { path, folder, code } in sources() {
        assert!(folder != "http" || !code.contains("sqlx::query"), "{} holds SQL", path.display());
        let names_the_table = code.contains("doorbuster.commits") || code.contains("doorbuster.events");
        assert!(folder == "events" || !names_the_table, "{} names the log's table", path.display());
    }
}

#[test]
fn the_domain_has_no_clock_io_async_or_randomness() {
    for source in sources().iter().filter(|source| source.folder == "domain") {
        let rules = source.code.split("#[cfg(test)]\nmod tests {").next().unwrap();
        for impurity in ["::now()", "async ", "tokio::", "sqlx::", "rand::", "std::fs", "std::net", "std::env"] {
            assert!(!rules.contains(impurity), "{} has {impurity}", source.path.display());
        }
    }
}
