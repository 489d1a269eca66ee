//! Reads a Redis URL: one server, a master that Sentinels name, or a cluster, each with or without TLS.
//! No error repeats the URL, since a password may be anywhere in one that is malformed.

use std::collections::HashMap;

use anyhow::{Context, Result, bail, ensure};
use redis::cluster::ClusterClient;
use redis::io::tcp::TcpSettings;
use redis::sentinel::{SentinelClient, SentinelClientBuilder, SentinelServerType};
use redis::{Client, ClientTlsConfig, ConnectionInfo, IntoConnectionInfo, TlsCertificates, TlsMode};

const SENTINEL_PORT: u16 = 26_379;
/// Enough retries to follow a hash slot that has moved. The waits are set too, because the crate's defaults start at
/// over a second.
const CLUSTER_RETRIES: u32 = 4;
const CLUSTER_MIN_WAIT_MILLIS: u64 = 10;
const CLUSTER_MAX_WAIT_MILLIS: u64 = 100;

pub(super) enum Address {
    Server(Client),
    Sentinels(SentinelClient),
    Cluster(ClusterClient),
}

/// The URL's query parameters. Each is removed when it is used, so any that remain are unknown.
type Options = HashMap<String, String>;

impl Address {
    pub fn parse(url: &str) -> Result<Self> {
        if url.split(':').next().is_some_and(|scheme| scheme.ends_with("unix")) {
            return Ok(Self::Server(Client::open(url)?));
        }
        let (scheme, rest) = url.split_once("://").context("it must begin with a scheme, such as redis://")?;
        let (scheme, topology) = scheme.split_once('+').unwrap_or((scheme, ""));
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
        ensure!(!url.contains('#') && !path.contains('@'), "percent-encode any / ? # in a password");
        let (login, hosts) = authority.split_at(authority.rfind('@').map_or(0, |at| at + 1));
        let server = |host: &str, database: &str| -> Result<ConnectionInfo> {
            let info = format!("{scheme}://{login}{host}/{database}").into_connection_info();
            Ok(info.context("a scheme, host, port or database is malformed")?.set_tcp_settings(no_delay()))
        };

        let mut options: Options = form_urlencoded::parse(query.as_bytes()).into_owned().collect();
        let tls = matches!(scheme, "rediss" | "valkeys").then(|| certificates(&mut options)).transpose()?;
        let address = match topology {
            "" => {
                ensure!(!hosts.contains(','), "several hosts need redis+sentinel:// or redis+cluster://");
                let server = server(hosts, path)?;
                Self::Server(match tls {
                    Some(certificates) => Client::build_with_tls(server, certificates)?,
                    None => Client::open(server)?,
                })
            }
            "sentinel" => {
                let (service, database) = path.split_once('/').unwrap_or((path, ""));
                ensure!(!service.is_empty(), "name the master after the Sentinels, as in host:26379/mymaster");
                let hosts = hosts.split(',').map(|host| match host.ends_with(']') || !host.contains(':') {
                    true => server(&format!("{host}:{SENTINEL_PORT}"), database),
                    false => server(host, database),
                });
                Self::Sentinels(sentinels(&hosts.collect::<Result<Vec<_>>>()?, service, tls, &mut options)?)
            }
            "cluster" => {
                ensure!(path.is_empty(), "a cluster has no database to choose");
                Self::Cluster(cluster(hosts.split(',').map(|host| server(host, "")).collect::<Result<_>>()?, tls)?)
            }
            _ => bail!("the scheme may end in +sentinel or +cluster, and nothing else"),
        };
        ensure!(
            options.is_empty(),
            "its only options are sslrootcert, sslcert and sslkey with rediss, \
             and sentinel_user and sentinel_password with +sentinel"
        );
        Ok(address)
    }
}

fn no_delay() -> TcpSettings {
    TcpSettings::default().set_nodelay(true)
}

/// Reads the TLS files. The options are named as in a Postgres URL. Without `sslrootcert`, the system's roots are
/// trusted.
fn certificates(options: &mut Options) -> Result<TlsCertificates> {
    let mut read = |name: &str| {
        let Some(path) = options.remove(name) else { return Ok(None) };
        let pem = std::fs::read(&path).with_context(|| format!("cannot read {name} {path}"))?;
        ensure!(String::from_utf8_lossy(&pem).contains("-----BEGIN "), "{name} {path} is not a PEM file");
        Ok(Some(pem))
    };
    let client_tls = match (read("sslcert")?, read("sslkey")?) {
        (Some(client_cert), Some(client_key)) => Some(ClientTlsConfig { client_cert, client_key }),
        (None, None) => None,
        _ => bail!("sslcert and sslkey go together"),
    };
    Ok(TlsCertificates { client_tls, root_cert: read("sslrootcert")? })
}

/// Builds the Sentinel client. The login and database number in `hosts` apply to the master, not to the Sentinels.
fn sentinels(
    hosts: &[ConnectionInfo],
    service: &str,
    tls: Option<TlsCertificates>,
    options: &mut Options,
) -> Result<SentinelClient> {
    let addresses: Vec<_> = hosts.iter().map(|host| host.addr().clone()).collect();
    let master = hosts[0].redis_settings();
    let mut builder = SentinelClientBuilder::new(addresses, service, SentinelServerType::Master)?
        .set_client_to_redis_db(master.db())
        .set_client_to_redis_tcp_settings(no_delay());
    if let Some(user) = master.username() {
        builder = builder.set_client_to_redis_username(user);
    }
    if let Some(password) = master.password() {
        builder = builder.set_client_to_redis_password(password);
    }
    if let Some(user) = options.remove("sentinel_user") {
        builder = builder.set_client_to_sentinel_username(user);
    }
    if let Some(password) = options.remove("sentinel_password") {
        builder = builder.set_client_to_sentinel_password(password);
    }
    if let Some(certificates) = tls {
        builder = builder
            .set_client_to_redis_tls_mode(TlsMode::Secure)
            .set_client_to_redis_certificates(certificates.clone())
            .set_client_to_sentinel_certificates(certificates);
    }
    Ok(builder.build()?)
}

fn cluster(seeds: Vec<ConnectionInfo>, tls: Option<TlsCertificates>) -> Result<ClusterClient> {
    let mut builder = ClusterClient::builder(seeds)
        .tcp_settings(no_delay())
        .retries(CLUSTER_RETRIES)
        .min_retry_wait(CLUSTER_MIN_WAIT_MILLIS)
        .max_retry_wait(CLUSTER_MAX_WAIT_MILLIS);
    if let Some(certificates) = tls {
        builder = builder.certs(certificates);
    }
    Ok(builder.build()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_scheme_gives_its_topology() {
        for url in ["redis://127.0.0.1", "rediss://ann:a%2Fb@[::1]:6380/2", "unix:///run/redis.sock?db=1"] {
            assert!(matches!(Address::parse(url), Ok(Address::Server(_))), "{url}");
        }
        for url in ["redis+sentinel://a,[::1],c:1/sale", "rediss+sentinel://:x@a/sale/3?sentinel_password=y"] {
            assert!(matches!(Address::parse(url), Ok(Address::Sentinels(_))), "{url}");
        }
        for url in ["redis+cluster://a", "rediss+cluster://ann:x@a:1,b:2/"] {
            assert!(matches!(Address::parse(url), Ok(Address::Cluster(_))), "{url}");
        }
    }

    #[test]
    fn a_bad_url_is_explained_without_its_password() {
        for (url, cause) in [
            (":hunter2@a", "begin with a scheme"),
            ("http://:hunter2@a", "malformed"),
            ("redis+ring://:hunter2@a", "+sentinel or +cluster"),
            ("redis://:hunter2@a,b", "several hosts"),
            ("redis://ann:1/hunter2@a", "percent-encode"),
            ("redis://ann:1?hunter2@a", "only options"),
            ("redis://:hunter2@a?sslrootcert=ca.pem", "only options"),
            ("rediss://:hunter2@a#insecure", "percent-encode"),
            ("rediss://:hunter2@a?sslrootcert=missing.pem", "cannot read sslrootcert missing.pem"),
            ("rediss://:hunter2@a?sslrootcert=Cargo.toml", "not a PEM file"),
            ("redis+sentinel://:hunter2@a", "name the master"),
            ("redis+sentinel://:hunter2@a:port/sale", "malformed"),
            ("redis+cluster://:hunter2@a,", "malformed"),
            ("redis+cluster://:hunter2@a/1", "no database"),
            ("redis+cluster://a?sentinel_password=hunter2", "only options"),
        ] {
            let error = format!("{:#}", Address::parse(url).err().expect(url));
            assert!(error.contains(cause) && !error.contains("hunter2"), "{url}: {error}");
        }
    }
}
