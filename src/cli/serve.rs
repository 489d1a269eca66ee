//! `doorbuster serve`: runs a node until SIGINT or SIGTERM, on the user's Postgres or on a private stack. Steps that
//! can fail quickly come first. On shutdown the node hands its activities to other nodes, and then the HTTP server, the
//! node and the private stack stop, in that order.

use std::net::SocketAddr;
use std::path::PathBuf;

use anyhow::{Context, Result};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use serde_json::json;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use super::data_dir::DataDir;
use super::signing_key;
use crate::embedded::{Folder, Keys, Stack};
use crate::http::{self, HttpServer};
use crate::node::{self, Node};
use crate::tools::output::Output;

#[derive(clap::Args)]
pub struct Args {
    /// The address to listen on; port 0 picks a free one
    #[arg(long, env = "DOORBUSTER_LISTEN", value_name = "IP:PORT", default_value = "127.0.0.1:8080")]
    listen: SocketAddr,

    #[command(flatten)]
    data_dir: DataDir,

    /// The folder with the private stack's `initdb` and `postgres` [default: PATH, then the usual places]
    #[arg(long, env = "DOORBUSTER_POSTGRES_BIN", value_name = "DIR")]
    postgres_bin: Option<PathBuf>,

    #[command(flatten)]
    node: node::Settings,

    #[command(flatten)]
    http: http::Settings,
}

pub async fn run(args: Args, output: Output) -> Result<()> {
    let shutdown = on_signal().context("cannot handle signals")?;
    raise_open_files_limit();
    // A shell that has evaluated `doorbuster env` passes the private stack's own URL, which still selects that stack.
    match (&args.node.database_url, args.data_dir.folder()) {
        (None, folder) => serve_private(args, &folder?, shutdown, output).await,
        (Some(url), Ok(folder)) if *url == folder.database_url() => {
            serve_private(args, &folder, shutdown, output).await
        }
        (Some(_), _) => BoundServer::prepare(&args)?.serve(&args.node, shutdown, output, || Ok(())).await,
    }
}

async fn serve_private(mut args: Args, folder: &Folder, shutdown: CancellationToken, output: Output) -> Result<()> {
    let mut folder_lock = folder.occupy()?;
    let folder = folder_lock.folder().clone();
    let keys = fill_in_keys(&mut args.http, Keys::read_or_make(&folder_lock)?);
    fill_in_signing_key(&mut args.node, &folder)?;
    let server = BoundServer::prepare(&args)?;
    let other_redis = args.node.redis_url.take().filter(|url| *url != folder.redis_url());
    let mut stack = Stack::find(&folder_lock, args.postgres_bin.as_deref(), other_redis.is_none())?;

    let outcome = async {
        let Some(started) = shutdown.run_until_cancelled(stack.start()).await else { return Ok(()) };
        started?;
        args.node.database_url = Some(folder.database_url());
        args.node.redis_url = other_redis.or_else(|| stack.has_redis().then(|| folder.redis_url()));
        let address = server.address;
        let announce = || folder_lock.announce(address, args.node.redis_url.clone(), keys);
        tokio::select! {
            served = server.serve(&args.node, shutdown, output, announce) => served,
            never = stack.keep_running() => match never {},
        }
    }
    .await;
    stack.stop().await;
    outcome
}

/// Uses the data folder's keys for each kind of key that no flag has set, and returns the keys now in force.
fn fill_in_keys(settings: &mut http::Settings, stored: Keys) -> Keys {
    let fill_in = |setting: &mut Vec<String>, stored| {
        if setting.is_empty() {
            *setting = stored;
        }
        setting.clone()
    };
    Keys {
        admin_key: fill_in(&mut settings.admin_key, stored.admin_key),
        shop_key: fill_in(&mut settings.shop_key, stored.shop_key),
        auditor_key: fill_in(&mut settings.auditor_key, stored.auditor_key),
        buyer_secret: fill_in(&mut settings.buyer_secret, stored.buyer_secret),
    }
}

/// Uses the data folder's signing key unless a flag gives one, and makes it on first use.
fn fill_in_signing_key(settings: &mut node::Settings, folder: &Folder) -> Result<()> {
    if settings.signing_key.is_none() && settings.signing_key_file.is_none() {
        let path = settings.signing_key_file.insert(folder.path().join("signing.key"));
        if !path.try_exists()? {
            signing_key::make(&format!("doorbuster.localhost/{}", hex::encode(rand::random::<[u8; 4]>())), path)?;
        }
    }
    Ok(())
}

/// An HTTP server whose keys are validated and whose port is bound, before its node has started.
struct BoundServer {
    server: HttpServer,
    listener: TcpListener,
    address: SocketAddr,
}

impl BoundServer {
    fn prepare(args: &Args) -> Result<Self> {
        let server = HttpServer::new(&args.http)?;
        let listener = http::listen(args.listen)?;
        Ok(Self { server, address: listener.local_addr()?, listener })
    }

    async fn serve(
        self,
        settings: &node::Settings,
        shutdown: CancellationToken,
        output: Output,
        announce: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let url = format!("http://{}", self.address);
        if self.address.ip().is_unspecified() && settings.advertise_url.is_none() {
            tracing::warn!("nodes on other machines cannot reach this one at {url}; set --advertise-url");
        }
        let Some(node) = shutdown.run_until_cancelled(Node::start(settings, &url)).await.transpose()? else {
            return Ok(());
        };
        let announced = announce();
        if announced.is_ok() {
            // A closed standard output is no reason to stop selling.
            let _ = output.print(&json!({"url": url}), format_args!("listening on {url}"));
            let left = CancellationToken::new();
            let leave = async {
                shutdown.cancelled().await;
                node.rebalancer.leave().await;
                left.cancel();
            };
            tokio::join!(self.server.serve(self.listener, node.clone(), left.clone()), leave);
        }
        node.stop().await;
        announced
    }
}

pub(super) fn on_signal() -> std::io::Result<CancellationToken> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let shutdown = CancellationToken::new();
    let trigger = shutdown.clone();
    tokio::spawn(async move {
        tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} }
        tracing::info!("stopping");
        trigger.cancel();
    });
    Ok(shutdown)
}

/// Each connection is an open file, and a rush needs more than the usual soft limit of 1,024.
fn raise_open_files_limit() {
    // macOS reports an infinite hard limit, yet may refuse a soft limit above this.
    const OPEN_MAX: u64 = 10_240;
    let raised = getrlimit(Resource::RLIMIT_NOFILE).and_then(|(soft, hard)| {
        let raise_to = |limit| setrlimit(Resource::RLIMIT_NOFILE, limit, hard);
        raise_to(hard).or_else(|_| raise_to(soft.max(OPEN_MAX)))
    });
    if let Err(error) = raised {
        tracing::warn!("cannot raise the limit on open files: {error}");
    }
}
