//! Joins `web/verify` and its library into one HTML file, which works wherever it is saved. The file carries its own
//! content security policy, which allows its scripts and its style by their hashes, and no others.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rust_embed::{Embed, EmbeddedFile};
use sha2::{Digest, Sha256};

use super::{TEXT_STAYS_TEXT, Vendor};

#[derive(Embed)]
#[folder = "web/verify"]
struct Sources;

pub struct VerifyPage {
    pub html: String,
    pub hash: [u8; 32],
    pub policy: String,
}

impl VerifyPage {
    pub fn assemble() -> Self {
        let style = text(Sources::get("style.css"));
        let licence = text(Vendor::get("noble.LICENSE.txt"));
        let library = format!("/*\n{licence}*/\n{}", text(Vendor::get("noble.iife.min.js")));
        let mut script = String::new();
        append_module("main.js", &mut Vec::new(), &mut script);

        // The reader names the shop, so the page may fetch from any host.
        let policy = format!(
            "default-src 'none'; script-src {} {}; style-src {}; img-src data:; base-uri 'none'; form-action 'none'; \
             connect-src http: https:{TEXT_STAYS_TEXT}",
            hash_source(&library),
            hash_source(&script),
            hash_source(&style),
        );
        let head = format!(
            "<meta http-equiv=\"Content-Security-Policy\" content=\"{policy}\">\n<style>{style}</style>\n\
             <script>{library}</script>\n<script type=\"module\">{script}</script>"
        );
        let html = text(Sources::get("index.html")).replacen("<!-- policy, style and scripts -->", &head, 1);
        Self { hash: Sha256::digest(&html).into(), html, policy }
    }
}

/// A browser hashes an inline script after it has turned CRLF into LF, so that is done here too.
fn text(file: Option<EmbeddedFile>) -> String {
    String::from_utf8_lossy(&file.expect("the page's files are in the binary").data).replace("\r\n", "\n")
}

fn hash_source(code: &str) -> String {
    format!("'sha256-{}'", STANDARD.encode(Sha256::digest(code)))
}

/// Appends a module after those that it imports, and leaves out its imports, since all modules then share one scope.
fn append_module(name: &str, seen: &mut Vec<String>, script: &mut String) {
    if seen.iter().any(|other| other == name) {
        return;
    }
    seen.push(name.to_owned());
    let mut body = String::new();
    for line in text(Sources::get(name)).split_inclusive('\n') {
        match line.strip_prefix("import ").and_then(|import| import.split('"').nth(1)) {
            Some(path) => append_module(path.trim_start_matches("./"), seen, script),
            None => body.push_str(line),
        }
    }
    script.push_str(&body);
}
