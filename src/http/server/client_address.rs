//! Finds the client's IP address. A client can write anything in `X-Forwarded-For`, so an entry is believed only if a
//! trusted proxy appended it.

use std::net::{IpAddr, SocketAddr};

use axum::http::HeaderMap;
use ipnet::IpNet;

/// Returns the nearest hop that is not a trusted proxy. If an entry is not an address, the result is the proxy that
/// wrote that entry.
pub fn client_address(trusted: &[IpNet], peer: IpAddr, headers: &HeaderMap) -> IpAddr {
    let lines = std::iter::once_with(|| headers.get_all("x-forwarded-for")).flat_map(|lines| lines.into_iter().rev());
    let entries = lines.flat_map(|line| line.as_bytes().rsplit(|&byte| byte == b',')).map(<[u8]>::trim_ascii);
    let mut hops = entries.filter(|entry| !entry.is_empty()).map(parse_hop);
    let mut client = peer.to_canonical();
    while trusted.iter().any(|network| network.contains(&client))
        && let Some(Some(hop)) = hops.next()
    {
        client = hop.to_canonical();
    }
    client
}

/// Some load balancers add the client's port.
fn parse_hop(entry: &[u8]) -> Option<IpAddr> {
    let entry = str::from_utf8(entry).ok()?;
    entry.parse().or_else(|_| entry.parse().map(|with_port: SocketAddr| with_port.ip())).ok()
}

pub fn parse_network(text: &str) -> Result<IpNet, &'static str> {
    let text = text.trim();
    let network = text.parse().or_else(|_| text.parse::<IpAddr>().map(IpNet::from));
    network.map_err(|_| "must be an address or a network, such as 10.0.0.7 or 10.0.0.0/8")
}

#[cfg(test)]
mod tests {
    use axum::http::{HeaderName, HeaderValue};

    use crate::http::server::client_address::*;

    #[test]
    fn only_what_trusted_proxies_appended_is_believed() {
        let trusted = [parse_network("10.0.0.0/8").unwrap()];
        let cases: [(&str, &[&[u8]], &str); 8] = [
            ("192.0.2.1", &[b"192.0.2.9"], "192.0.2.1"),
            ("10.0.0.1", &[], "10.0.0.1"),
            ("10.0.0.1", &[b"192.0.2.9, 192.0.2.1,, 10.0.0.2"], "192.0.2.1"),
            ("10.0.0.1", &[b"192.0.2.9", b"192.0.2.1:4711"], "192.0.2.1"),
            ("10.0.0.1", &[b"\xff, 192.0.2.1"], "192.0.2.1"),
            ("10.0.0.1", &[b"192.0.2.9, unknown"], "10.0.0.1"),
            ("::ffff:10.0.0.1", &[b"[2001:db8::1]:443"], "2001:db8::1"),
            ("10.0.0.1", &[b"10.0.0.3, 10.0.0.2"], "10.0.0.3"),
        ];
        for (peer, lines, client) in cases {
            let header = |line| (HeaderName::from_static("x-forwarded-for"), HeaderValue::from_bytes(line).unwrap());
            let headers = lines.iter().copied().map(header).collect();
            assert_eq!(client_address(&trusted, peer.parse().unwrap(), &headers).to_string(), client, "{headers:?}");
        }
    }
}
