//! How commands call a node. The key found in the data folder goes only to the node that is running there.
//! A 4xx answer becomes [`Refused`]; a 5xx, or none, means that the command could not run.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderValue};
use reqwest::redirect::Policy;
use reqwest::{Method, RequestBuilder, Response, StatusCode, Url};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::Refused;
use super::data_dir::DataDir;
use super::output::printable;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const READ_TIMEOUT: Duration = Duration::from_secs(60);
const LONG_READ_TIMEOUT: Duration = Duration::from_secs(3600);

/// The flags that say which node to call, and as whom.
#[derive(clap::Args)]
pub struct Target {
    /// The node to call [default: the one running in the data folder]
    #[arg(long, env = "DOORBUSTER_URL", global = true, value_parser = http_url)]
    url: Option<Url>,

    /// The key to call it with [default: for the data folder's node, its admin key]
    #[arg(long, env = "DOORBUSTER_KEY", global = true, hide_env_values = true)]
    key: Option<String>,

    #[command(flatten)]
    data_dir: DataDir,
}

impl Target {
    pub fn client(self) -> Result<Client> {
        self.client_that_waits(READ_TIMEOUT)
    }

    /// For a call whose answer begins only when a whole log has been read.
    pub fn patient_client(self) -> Result<Client> {
        self.client_that_waits(LONG_READ_TIMEOUT)
    }

    fn client_that_waits(self, time_limit: Duration) -> Result<Client> {
        if let Some(url) = self.url {
            let local_key = || {
                let node = self.data_dir.folder().ok()?.running_node().ok()??;
                node.keys.admin_credential().filter(|_| node.url.parse().as_ref() == Ok(&url)).map(str::to_owned)
            };
            let key = self.key.or_else(local_key);
            return Client::waiting(url, key.as_deref(), time_limit);
        }
        let folder = self.data_dir.folder()?;
        let node = folder.running_node()?.with_context(|| {
            let path = folder.path().display();
            format!("no node is running in {path}: start one with `doorbuster serve`, or give --url and --key")
        })?;
        Client::waiting(node.url.parse()?, self.key.as_deref().or(node.keys.admin_credential()), time_limit)
    }
}

pub fn http_url(text: &str) -> Result<Url> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.context("expected a URL such as http://127.0.0.1:8080")
}

pub struct Client {
    http: reqwest::Client,
    url: Url,
    pub has_key: bool,
}

impl Client {
    pub fn new(url: Url, key: Option<&str>) -> Result<Self> {
        Self::waiting(url, key, READ_TIMEOUT)
    }

    fn waiting(url: Url, key: Option<&str>, time_limit: Duration) -> Result<Self> {
        ensure!(url.password().is_none(), "--url must not hold a password: give the key with --key");
        let mut headers = HeaderMap::new();
        if let Some(key) = key {
            let mut bearer = HeaderValue::try_from(format!("Bearer {}", key.trim())).context("--key is not a key")?;
            bearer.set_sensitive(true);
            headers.insert(AUTHORIZATION, bearer);
        }
        let mut builder = reqwest::Client::builder()
            .default_headers(headers)
            .redirect(Policy::none())
            .connect_timeout(CONNECT_TIMEOUT)
            .read_timeout(time_limit);
        if url.scheme() == "http" {
            // A proxy named in the environment would see the key in the clear. Nor are certificates needed.
            builder = builder.no_proxy().tls_certs_only([]);
        }
        Ok(Self { http: builder.build()?, url, has_key: key.is_some() })
    }

    pub fn url(&self) -> &Url {
        &self.url
    }

    /// Begins a request. Each part of `path` is escaped, so that a user's text stays one part.
    pub fn request(&self, method: Method, path: &[&str]) -> RequestBuilder {
        let mut url = self.url.clone();
        url.path_segments_mut().expect("an HTTP URL has a path").pop_if_empty().extend(path);
        self.http.request(method, url)
    }

    /// Sends a request, and returns the answer only if it is a success.
    pub async fn send(&self, request: RequestBuilder) -> Result<Response> {
        let response = request
            .send()
            .await
            .map_err(|error| anyhow!("no answer from {}: {}", self.url, anyhow::Error::from(error).root_cause()))?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        #[derive(Deserialize)]
        struct Problem {
            code: String,
            detail: String,
        }
        let Ok(Problem { code, detail }) = response.json().await else {
            bail!("{} answered {status}, and not as a Doorbuster node would", self.url);
        };
        let hint = if status == StatusCode::UNAUTHORIZED { "; check --key or DOORBUSTER_KEY" } else { "" };
        let message = printable(&format!("{detail} ({} {code}){hint}", status.as_u16()));
        Err(if status.is_client_error() { Refused(message).into() } else { anyhow!(message) })
    }

    /// Sends a request, and reads the JSON of a successful answer.
    pub async fn json<T: DeserializeOwned>(&self, request: RequestBuilder) -> Result<T> {
        self.send(request).await?.json().await.with_context(|| format!("cannot read the answer from {}", self.url))
    }
}
