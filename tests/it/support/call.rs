//! A caller, and a request that it is putting together. Nothing is sent until the call is awaited.

use futures_util::future::{BoxFuture, join_all};
use reqwest::Method;
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderValue};
use serde_json::{Value, json};

use super::reply::Reply;

#[derive(Clone)]
pub struct Caller {
    http: reqwest::Client,
    origin: String,
    credential: Option<String>,
}

impl Caller {
    pub(super) fn new(http: reqwest::Client, origin: String) -> Self {
        Self { http, origin, credential: None }
    }

    pub fn bearing(self, credential: &str) -> Self {
        Self { credential: Some(credential.into()), ..self }
    }

    /// The same caller, at a proxy's origin.
    pub fn through(self, origin: &str) -> Self {
        Self { origin: origin.into(), ..self }
    }

    pub fn get(&self, path: &str) -> Call {
        self.call(Method::GET, path, None)
    }

    pub fn post(&self, path: &str, body: Value) -> Call {
        self.call(Method::POST, path, Some(body))
    }

    pub fn patch(&self, path: &str, body: Value) -> Call {
        self.call(Method::PATCH, path, Some(body))
    }

    pub fn delete(&self, path: &str) -> Call {
        self.call(Method::DELETE, path, None)
    }

    fn call(&self, method: Method, path: &str, json: Option<Value>) -> Call {
        Call { caller: self.clone(), method, path: path.into(), headers: HeaderMap::new(), json, raw: None }
    }
}

#[derive(Clone)]
#[must_use = "a call is sent when it is awaited"]
pub struct Call {
    caller: Caller,
    method: Method,
    path: String,
    headers: HeaderMap,
    json: Option<Value>,
    raw: Option<Vec<u8>>,
}

impl Call {
    /// The same request from someone else.
    pub fn by(self, caller: Caller) -> Self {
        Self { caller, ..self }
    }

    pub fn header(mut self, name: &'static str, value: &str) -> Self {
        self.headers.insert(name, HeaderValue::from_str(value).unwrap());
        self
    }

    pub fn key(self, key: &str) -> Self {
        self.header("idempotency-key", key)
    }

    /// Sets one field of the JSON body.
    pub fn with(mut self, field: &str, value: impl Into<Value>) -> Self {
        self.json.get_or_insert_default()[field] = value.into();
        self
    }

    /// Asks for these items and quantities.
    pub fn lines(self, lines: &[(&str, u64)]) -> Self {
        self.with("lines", Value::from_iter(lines.iter().map(|(item, n)| json!({"item": item, "quantity": n}))))
    }

    /// Sends these bytes in place of the JSON body.
    pub fn raw(self, body: impl Into<Vec<u8>>) -> Self {
        Self { raw: Some(body.into()), ..self }
    }

    /// For a call that may get no reply at all. Otherwise await the call itself.
    pub async fn attempt(self) -> reqwest::Result<Reply> {
        let asked = format!("{} {}", self.method, self.path);
        let mut request = self.caller.http.request(self.method, self.caller.origin + &self.path);
        if let Some(credential) = self.caller.credential {
            request = request.bearer_auth(credential);
        }
        if let Some(body) = self.raw.or(self.json.map(|json| json.to_string().into())) {
            request = request.header(CONTENT_TYPE, "application/json").body(body);
        }
        Reply::read(asked, request.headers(self.headers).send().await?).await
    }

    /// Sends the call again for as long as it is answered 503, as clients are told to after a fault.
    pub async fn retried(self) -> Reply {
        let what = format!("{} {} is no longer answered 503", self.method, self.path);
        super::eventually(&what, async || Some(self.clone().await).filter(|reply| reply.status != 503)).await
    }
}

impl IntoFuture for Call {
    type Output = Reply;
    type IntoFuture = BoxFuture<'static, Reply>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async { self.attempt().await.expect("the node replies") })
    }
}

/// Sends every call on a connection of its own, and gives the replies in the calls' order.
pub async fn at_once(calls: impl IntoIterator<Item = Call>) -> Vec<Reply> {
    join_all(calls.into_iter().map(Call::into_future)).await
}
