//! The HTTP server's flags.

use axum::http::HeaderValue;
use ipnet::IpNet;

#[derive(Clone, clap::Args)]
#[group(id = "http")]
pub struct Settings {
    /// Admin keys, which may do everything, comma-separated; with `name:key`, events record the name
    #[arg(long, env = "DOORBUSTER_ADMIN_KEY", value_name = "KEYS", value_delimiter = ',', hide_env_values = true)]
    pub admin_key: Vec<String>,

    /// Shop keys, which may act for any buyer, report payments, and read orders and events
    #[arg(long, env = "DOORBUSTER_SHOP_KEY", value_name = "KEYS", value_delimiter = ',', hide_env_values = true)]
    pub shop_key: Vec<String>,

    /// Auditor keys, which may read everything and change nothing
    #[arg(long, env = "DOORBUSTER_AUDITOR_KEY", value_name = "KEYS", value_delimiter = ',', hide_env_values = true)]
    pub auditor_key: Vec<String>,

    /// Secrets that verify buyers' HS256 tokens
    #[arg(long, env = "DOORBUSTER_BUYER_SECRET", value_name = "KEYS", value_delimiter = ',', hide_env_values = true)]
    pub buyer_secret: Vec<String>,

    #[command(flatten)]
    pub limits: crate::admission::limits::Settings,

    /// Addresses or networks whose X-Forwarded-For is believed, comma-separated
    #[arg(long, env = "DOORBUSTER_TRUSTED_PROXIES", value_name = "CIDRS", value_delimiter = ',')]
    #[arg(value_parser = super::client_address::parse_network)]
    pub trusted_proxies: Vec<IpNet>,

    #[command(flatten)]
    pub buyers: crate::http::auth::tokens::BuyerSettings,

    /// How long a client may take to send a request's headers, or its body, and may stay idle
    #[arg(long, env = "DOORBUSTER_HEADER_TIMEOUT_SECONDS", value_name = "SECONDS", default_value_t = 10)]
    #[arg(value_parser = clap::value_parser!(u64).range(1..=3600))]
    pub header_timeout_seconds: u64,

    /// How long a client may leave a reply unread
    #[arg(long, env = "DOORBUSTER_WRITE_TIMEOUT_SECONDS", value_name = "SECONDS", default_value_t = 60)]
    #[arg(value_parser = clap::value_parser!(u64).range(1..=3600))]
    pub write_timeout_seconds: u64,

    /// Origins whose pages may call the node, comma-separated, such as `https://shop.example`
    #[arg(long, env = "DOORBUSTER_CORS_ORIGINS", value_name = "ORIGINS", value_delimiter = ',')]
    #[arg(value_parser = super::cors::parse_origin)]
    pub cors_origins: Vec<HeaderValue>,

    /// The most reservations that may be in progress at once; further ones get a 503
    #[arg(long, env = "DOORBUSTER_MAX_IN_FLIGHT", value_name = "N", default_value_t = 8192)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
    pub max_in_flight: u32,

    /// The most open connections; once three quarters of them are in use, buyers get a 503
    #[arg(long, env = "DOORBUSTER_MAX_CONNECTIONS", value_name = "N", default_value_t = 16_384)]
    #[arg(value_parser = clap::value_parser!(u32).range(2..=10_000_000))]
    pub max_connections: u32,
}
