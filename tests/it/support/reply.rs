//! What the node answered, and the assertions that tests make about it. A failed one shows the whole reply.

use std::collections::BTreeMap;
use std::fmt;

use chrono::{DateTime, Utc};
use reqwest::header::HeaderMap;
use serde::Deserialize;
use serde_json::Value;

pub struct Reply {
    pub status: u16,
    pub text: String,
    /// `null` unless the text is JSON.
    pub body: Value,
    headers: HeaderMap,
    asked: String,
}

#[derive(Clone, Debug, Deserialize, PartialEq)]
pub struct Hold {
    pub id: String,
    pub buyer: String,
    pub expires_at: DateTime<Utc>,
}

impl Reply {
    pub(super) async fn read(asked: String, response: reqwest::Response) -> reqwest::Result<Self> {
        let (status, headers) = (response.status().as_u16(), response.headers().clone());
        let text = response.text().await?;
        Ok(Self { status, body: serde_json::from_str(&text).unwrap_or_default(), text, headers, asked })
    }

    #[track_caller]
    pub fn header(&self, name: &str) -> &str {
        let Some(value) = self.headers.get(name) else { panic!("no {name} header in {self}") };
        value.to_str().unwrap()
    }

    /// A problem's `code`, or else the HTTP status.
    pub fn outcome(&self) -> String {
        self.body["code"].as_str().map_or_else(|| self.status.to_string(), str::to_owned)
    }

    #[track_caller]
    pub fn expect(&self, status: u16) -> Value {
        assert_eq!(self.status, status, "{self}");
        self.body.clone()
    }

    #[track_caller]
    pub fn ok(&self) -> Value {
        self.expect(200)
    }

    /// A live hold, new or repeated.
    #[track_caller]
    pub fn held(&self) -> Hold {
        assert!(matches!(self.status, 200 | 201) && self.body["status"] == "held", "expected a hold: {self}");
        Hold::deserialize(&self.body).unwrap()
    }

    /// A well-formed problem with this code, under the status that goes with it.
    #[track_caller]
    pub fn refused(&self, code: &str) -> Value {
        assert_eq!(self.outcome(), code, "{self}");
        assert_eq!(self.header("content-type"), "application/problem+json", "{self}");
        assert!(self.body["detail"].as_str().is_some_and(|detail| !detail.is_empty()), "no detail in {self}");
        if matches!(self.status, 429 | 503) {
            assert!(self.header("retry-after").parse::<u32>().is_ok(), "{self}");
        }
        self.expect(status_of(code))
    }

    /// A 422 whose detail mentions `cause`.
    #[track_caller]
    pub fn invalid(&self, cause: &str) {
        let problem = self.refused("invalid");
        assert!(problem["detail"].as_str().unwrap().contains(cause), "the detail should mention {cause:?}: {self}");
    }
}

impl fmt::Display for Reply {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} answered {} {}", self.asked, self.status, self.text)
    }
}

fn status_of(code: &str) -> u16 {
    match code {
        "malformed" => 400,
        "unauthenticated" => 401,
        "forbidden" | "blocked" | "not_eligible" | "challenge_required" | "code_invalid" => 403,
        "not_found" | "no_signing_key" => 404,
        "too_large" => 413,
        "invalid" | "key_reused" => 422,
        "rate_limited" => 429,
        "overloaded" | "unavailable" | "not_signed_yet" => 503,
        _ => 409,
    }
}

/// How many replies had each outcome, in a form made for comparing: `"10 201, 190 all_held"`.
pub fn tally<'a>(replies: impl IntoIterator<Item = &'a Reply>) -> String {
    let mut counts = BTreeMap::<String, usize>::new();
    for reply in replies {
        *counts.entry(reply.outcome()).or_default() += 1;
    }
    counts.iter().map(|(outcome, count)| format!("{count} {outcome}")).collect::<Vec<_>>().join(", ")
}
