//! The console, the API reference and `/verify`: files from `web/`, inside the binary. They hold no data and need no key.
//! A page calls the API with a key in a header, never a cookie, so another site cannot act in its user's name.

use std::sync::LazyLock;

use axum::body::Body;
use axum::extract::Path;
use axum::extract::rejection::PathRejection;
use axum::http::header::{CONTENT_SECURITY_POLICY, CONTENT_TYPE, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS};
use axum::http::{HeaderMap, HeaderValue};
use axum::response::Response;
use rust_embed::{Embed, EmbeddedFile};

use self::verify::VerifyPage;
use crate::http::problem::{Code, Problem};
use crate::http::reply::{Handled, cacheable};

mod verify;

/// The content security policy: no inline code, no content from other origins, and no framing.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; \
                      base-uri 'none'; form-action 'none'; frame-ancestors 'none'; connect-src 'self'";
/// With this directive the browser refuses to turn a string into markup. Swagger UI cannot run under it.
pub const TEXT_STAYS_TEXT: &str = "; require-trusted-types-for 'script'";

#[derive(Embed)]
#[folder = "web/console"]
struct Console;

#[derive(Embed)]
#[folder = "web/docs"]
struct Docs;

#[derive(Embed)]
#[folder = "web/vendor"]
struct Vendor;

/// Whether a path belongs to the console. Its files are small enough to serve under overload, unlike the API
/// reference's.
pub fn is_of_the_console(path: &str) -> bool {
    path == "/console" || path.starts_with("/assets/console/") || path.starts_with("/assets/vendor/uPlot")
}

pub async fn get_console(headers: HeaderMap) -> Handled {
    serve(Console::get("index.html"), &headers, TEXT_STAYS_TEXT)
}

pub async fn get_docs(headers: HeaderMap) -> Handled {
    serve(Docs::get("index.html"), &headers, "")
}

pub async fn get_verify(headers: HeaderMap) -> Handled {
    static PAGE: LazyLock<VerifyPage> = LazyLock::new(VerifyPage::assemble);
    let response = cacheable(&headers, &PAGE.hash, "no-cache", Body::from(PAGE.html.as_str()));
    // A policy in the page itself cannot forbid framing.
    Ok(with_page_headers(response, "text/html; charset=utf-8", format!("{}; frame-ancestors 'none'", PAGE.policy)))
}

pub async fn get_asset(path: Result<Path<(String, String)>, PathRejection>, headers: HeaderMap) -> Handled {
    let file = path.ok().and_then(|Path((folder, name))| match folder.as_str() {
        "console" => Console::get(&name),
        "docs" => Docs::get(&name),
        "vendor" => Vendor::get(&name),
        _ => None,
    });
    serve(file, &headers, TEXT_STAYS_TEXT)
}

/// `more_policy` continues the content security policy, whose last directive is `connect-src`.
pub fn serve(file: Option<EmbeddedFile>, request: &HeaderMap, more_policy: &str) -> Handled {
    let EmbeddedFile { data, metadata } = file.ok_or_else(|| Problem::new(Code::NotFound, "there is no such file"))?;
    let response = cacheable(request, &metadata.sha256_hash(), "no-cache", Body::from(data));
    Ok(with_page_headers(response, metadata.mimetype(), format!("{POLICY}{more_policy}")))
}

fn with_page_headers(mut response: Response, content_type: &str, policy: String) -> Response {
    let value = |text: String| HeaderValue::try_from(text).expect("it is ASCII");
    response.headers_mut().insert(CONTENT_TYPE, value(content_type.to_owned()));
    response.headers_mut().extend([
        (CONTENT_SECURITY_POLICY, value(policy)),
        (X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff")),
        (REFERRER_POLICY, HeaderValue::from_static("no-referrer")),
    ]);
    response
}
