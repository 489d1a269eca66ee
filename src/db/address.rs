//! Reads the database URL. A server on another machine must prove who it is, unless the URL says otherwise, and no
//! error repeats a value from the URL that could be a secret.

use std::env;
use std::net::IpAddr;

use anyhow::{Context, bail};
use reqwest::Url;
use sqlx::ConnectOptions;
use sqlx::postgres::{PgConnectOptions, PgSslMode};

const PARAMETERS: [&str; 12] = [
    "sslmode",
    "sslrootcert",
    "sslcert",
    "sslkey",
    "host",
    "hostaddr",
    "port",
    "dbname",
    "user",
    "password",
    "application_name",
    "options",
];
/// sqlx also accepts these and `options[NAME]`. It would ignore any other parameter and log its value, so those are
/// refused.
const SQLX_PARAMETERS: [&str; 6] =
    ["ssl-mode", "ssl-root-cert", "ssl-ca", "ssl-cert", "ssl-key", "statement-cache-capacity"];

pub(super) fn parse(url: &str) -> anyhow::Result<PgConnectOptions> {
    let url = Url::parse(url).context("the database URL is not a Postgres URL")?;
    for (name, value) in url.query_pairs() {
        let is_option = name.starts_with("options[") && name.ends_with(']');
        if !(is_option || PARAMETERS.contains(&&*name) || SQLX_PARAMETERS.contains(&&*name)) {
            // A name with no value may be the rest of a password that has a bare `&`.
            let name = if value.is_empty() { String::new() } else { format!(" {name:?}") };
            bail!("the database URL has an unknown parameter{name}; the known ones are {}", PARAMETERS.join(", "));
        }
    }
    let mut options = PgConnectOptions::from_url(&url).context("the database URL is not a Postgres URL")?;

    let given = |names: &[&str], variable: &str| {
        let in_url = url.query_pairs().filter(|(name, _)| names.contains(&&**name)).last();
        in_url.map(|(_, value)| value.into_owned()).or_else(|| env::var(variable).ok())
    };
    let has_mode = given(&["sslmode", "ssl-mode"], "PGSSLMODE").is_some_and(|mode| mode.parse::<PgSslMode>().is_ok());
    let is_host_local = options.get_socket().is_some() || is_local(options.get_host());
    let is_address_local = given(&["hostaddr"], "PGHOSTADDR").is_none_or(|address| is_local(&address));
    if !(has_mode || (is_host_local && is_address_local)) {
        options = options.ssl_mode(PgSslMode::VerifyFull);
    }
    // PgBouncer refuses a client that sends `extra_float_digits`, and Postgres's default loses no digit.
    Ok(options.application_name("doorbuster").extra_float_digits(None).disable_statement_logging())
}

fn is_local(host: &str) -> bool {
    let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
    host.starts_with('/') || host.eq_ignore_ascii_case("localhost") || address.is_ok_and(|it| it.is_loopback())
}

/// Adds context to a connection error. For a TLS failure, the context says how to fix it.
pub(super) fn explain(error: sqlx::Error) -> anyhow::Error {
    // rustls reports a bad certificate as invalid data.
    let is_tls = match &error {
        sqlx::Error::Io(error) => error.kind() == std::io::ErrorKind::InvalidData,
        error => matches!(error, sqlx::Error::Tls(_)),
    };
    anyhow::Error::new(error).context(match is_tls {
        true => {
            "cannot connect to Postgres over verified TLS (add sslrootcert=FILE to the database URL for a private \
            CA, or sslmode=disable on a network that you trust)"
        }
        false => "cannot connect to Postgres",
    })
}
