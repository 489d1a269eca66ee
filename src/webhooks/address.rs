//! Refuses webhook deliveries to private networks, and plain HTTP to public ones. The addresses are checked each time
//! that a connection is made, so changing a name's DNS answer cannot get around the check.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::LazyLock;

use ipnet::{IpNet, Ipv6Net};
use reqwest::Url;
use reqwest::dns::{Addrs, Name, Resolve, Resolving};

/// Of IPv6, only global unicast is public at all, so only the exceptions inside that are listed.
static NOT_PUBLIC: LazyLock<Vec<IpNet>> = LazyLock::new(|| {
    let ranges = [
        "0.0.0.0/8",        // this network
        "10.0.0.0/8",       // private
        "100.64.0.0/10",    // carrier-grade NAT
        "127.0.0.0/8",      // loopback
        "168.63.129.16/32", // Azure's host services
        "169.254.0.0/16",   // link-local
        "172.16.0.0/12",    // private
        "192.0.0.0/24",     // protocol assignments
        "192.0.2.0/24",     // documentation
        "192.88.99.0/24",   // 6to4 relays
        "192.168.0.0/16",   // private
        "198.18.0.0/15",    // benchmarking
        "198.51.100.0/24",  // documentation
        "203.0.113.0/24",   // documentation
        "224.0.0.0/3",      // multicast, reserved and broadcast
        "2001::/23",        // protocol assignments, Teredo among them
        "2001:db8::/32",    // documentation
        "3fff::/20",        // documentation
    ];
    ranges.iter().map(|range| range.parse().expect("a CIDR range")).collect()
});
const GLOBAL_UNICAST: Ipv6Net = Ipv6Net::new_assert(std::net::Ipv6Addr::new(0x2000, 0, 0, 0, 0, 0, 0, 0), 3);

#[derive(Debug, thiserror::Error)]
pub enum Unusable {
    #[error("{0} is not a public address, and --webhook-allow-private is not set")]
    Private(IpAddr),
    #[error("{0} is a public address, so the URL must start with https://")]
    Unencrypted(IpAddr),
    #[error("the name cannot be resolved: {0}")]
    Unresolved(std::io::Error),
}

fn is_public(address: IpAddr) -> bool {
    if let IpAddr::V6(v6) = address {
        match v6.segments() {
            // IPv4-mapped, NAT64 and 6to4 addresses lead to the IPv4 address inside them.
            [0, 0, 0, 0, 0, 0xffff, high, low] | [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => {
                return is_public(Ipv4Addr::from_bits(u32::from(high) << 16 | u32::from(low)).into());
            }
            _ if !GLOBAL_UNICAST.contains(&v6) => return false,
            _ => {}
        }
    }
    !NOT_PUBLIC.iter().any(|range| range.contains(&address))
}

/// Checks the addresses of one URL.
#[derive(Clone, Copy)]
pub struct Guard {
    allow_private: bool,
    is_encrypted: bool,
}

impl Guard {
    pub fn new(url: &Url, allow_private: bool) -> Self {
        Self { allow_private, is_encrypted: url.scheme() == "https" }
    }

    pub fn allows_no_address(self) -> bool {
        !self.allow_private && !self.is_encrypted
    }

    fn check(self, address: IpAddr) -> Result<(), Unusable> {
        match is_public(address) {
            true if !self.is_encrypted => Err(Unusable::Unencrypted(address)),
            false if !self.allow_private => Err(Unusable::Private(address)),
            _ => Ok(()),
        }
    }

    /// Checks a URL whose host is an IP address, since the HTTP client connects to that without calling its resolver.
    /// Parsing the URL has already normalized spellings such as `0x7f.1`.
    pub fn check_literal(self, url: &Url) -> Result<(), Unusable> {
        let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
        host.parse().map_or(Ok(()), |address| self.check(address))
    }

    /// A name's addresses, if every one is allowed.
    pub async fn addresses_of(self, name: &str) -> Result<Vec<SocketAddr>, Unusable> {
        let found = tokio::net::lookup_host((name, 0)).await.map_err(Unusable::Unresolved)?;
        found.map(|address| self.check(address.ip()).map(|()| address)).collect()
    }
}

impl Resolve for Guard {
    fn resolve(&self, name: Name) -> Resolving {
        let guard = *self;
        Box::pin(async move { Ok(Box::new(guard.addresses_of(name.as_str()).await?.into_iter()) as Addrs) })
    }
}

/// These only parse and compare: nothing is sent.
#[cfg(test)]
mod tests {
    use super::*;

    fn verdict(url: &str, allow_private: bool) -> Result<(), Unusable> {
        let url = url.parse().unwrap();
        Guard::new(&url, allow_private).check_literal(&url)
    }

    #[test]
    fn plain_http_goes_to_no_public_address_even_where_private_ones_are_allowed() {
        for allow_private in [false, true] {
            for host in ["11.0.0.1", "[2a00::1]", "[::ffff:11.0.0.1]"] {
                assert!(matches!(verdict(&format!("http://{host}/"), allow_private), Err(Unusable::Unencrypted(_))));
                assert!(verdict(&format!("https://{host}/"), allow_private).is_ok());
            }
            assert_eq!(verdict("http://10.0.0.1/", allow_private).is_ok(), allow_private);
        }
    }

    #[test]
    fn no_range_or_wrapping_of_a_private_address_is_public() {
        let addresses = "0.0.0.0 0.1.2.3 10.0.0.1 100.64.0.0 100.127.255.255 127.0.0.1 127.255.255.254 168.63.129.16
            169.254.0.1 172.16.0.0 172.31.255.255 192.0.0.8 192.0.2.1 192.88.99.1 192.168.1.1 198.18.0.1 198.19.255.255
            198.51.100.1 203.0.113.1 224.0.0.1 240.0.0.1 255.255.255.255
            :: ::1 ::10.0.0.1 ::8.8.8.8 ::ffff:127.0.0.1 ::ffff:169.254.0.1 ::ffff:0:10.0.0.1 64:ff9b::10.0.0.1
            64:ff9b:1::8.8.8.8 100::1 2001::1 2001:db8::1 2002:7f00:1:: 2002:c0a8:101::1 3fff::1 fc00::1 fd12::1
            fe80::1 fec0::1 ff02::1";
        for address in addresses.split_whitespace() {
            assert!(!is_public(address.parse().unwrap()), "{address}");
        }
    }

    #[test]
    fn the_neighbours_of_private_ranges_are_public() {
        let addresses = "1.0.0.0 9.255.255.255 11.0.0.0 100.63.255.255 100.128.0.0 128.0.0.0 169.255.0.0 172.15.255.255
            172.32.0.0 192.169.0.0 198.20.0.0 223.255.255.255 ::ffff:11.0.0.1 64:ff9b::11.0.0.1 2002:b00:1::
            2001:200::1 2a00::1";
        for address in addresses.split_whitespace() {
            assert!(is_public(address.parse().unwrap()), "{address}");
        }
    }

    #[test]
    fn a_url_cannot_hide_an_address_in_another_spelling() {
        let verdict = |host: &str| verdict(&format!("https://{host}/"), false);
        for host in ["2130706433", "0x7f.1", "017700000001", "127.1", "127.0.0.1.", "0", "①②⑦.0.0.1", "[::ffff:7f00:1]"]
        {
            assert!(matches!(verdict(host), Err(Unusable::Private(_))), "{host}");
        }
        for host in ["11.0.0.1", "[2a00::1]", "shop.example"] {
            assert!(verdict(host).is_ok(), "{host}");
        }
    }
}
