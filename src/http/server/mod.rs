//! Accepts connections and serves them, with the bounds that `axum::serve` lacks: a deep backlog, a cap,
//! timeouts, and a shutdown that finishes what was accepted.

pub mod client_address;
pub mod connection_limit;
pub mod cors;
pub mod settings;
pub mod socket;
pub mod trace;
pub mod unsent;

use std::convert::Infallible;
use std::future::poll_fn;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::Poll;
use std::time::Duration;

use anyhow::Context;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::GracefulShutdown;
use tokio::net::{TcpListener, TcpSocket};
use tokio_util::sync::CancellationToken;

use self::connection_limit::{ConnectionLimit, OVERFLOW_TIMEOUT};
use self::socket::Socket;
use self::unsent::Unsent;
use super::dispatch::Dispatcher;
use super::{App, HttpServer};
use crate::node::Node;

/// The kernel lowers this to its own limit.
const BACKLOG: u32 = 65_535;
/// The limit on a request line and its headers together. A larger request gets a 431.
const MAX_HEAD_BYTES: usize = 32 * 1024;
const DRAIN_TIMEOUT: Duration = Duration::from_secs(15);
const ENDLESS_TIMEOUT: Duration = Duration::from_millis(250);

/// Marks a streamed response that ends only at shutdown, and is the last on its connection. A stalled reader would
/// never take the final bytes, so at shutdown the connection is closed without waiting for it to drain.
#[derive(Clone)]
pub struct Endless;

pub fn listen(address: SocketAddr) -> anyhow::Result<TcpListener> {
    let bind = || {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        socket.listen(BACKLOG)
    };
    bind().with_context(|| format!("cannot listen on {address}"))
}

impl HttpServer {
    /// Serves until `shutdown` is cancelled, and then until the requests in progress are answered.
    pub async fn serve(self, listener: TcpListener, node: Arc<Node>, shutdown: CancellationToken) {
        let mut http = http1::Builder::new();
        http.timer(TokioTimer::new()).header_read_timeout(self.client_timeout()).max_buf_size(MAX_HEAD_BYTES);
        // Replies are small: copying one into a single buffer costs less than a vectored write.
        http.writev(false);
        let mut overflow = http.clone();
        overflow.keep_alive(false).header_read_timeout(OVERFLOW_TIMEOUT);
        let connection_limit = ConnectionLimit::new(self.settings.max_connections);
        let write_timeout = Duration::from_secs(self.settings.write_timeout_seconds);
        let dispatcher = Arc::new(Dispatcher::new(Arc::new(App { server: self, node, shutdown: shutdown.clone() })));
        let unsent = Unsent::default();
        let connections = GracefulShutdown::new();

        let accept = || async { (connection_limit.acquire().await, listener.accept().await) };
        while let Some((permit, accepted)) = shutdown.run_until_cancelled(accept()).await {
            let (socket, peer) = match accepted {
                Ok((socket, peer)) => (Socket::new(socket, write_timeout), peer.ip().to_canonical()),
                Err(error) => {
                    // The process has most likely run out of file descriptors, so wait for some to be closed.
                    tracing::warn!("cannot accept a connection: {error}");
                    tokio::time::sleep(Duration::from_millis(100)).await;
                    continue;
                }
            };
            let slot = connection_limit.enter(permit);
            let is_overflow = slot.is_overflow();
            let http = if is_overflow { &overflow } else { &http };
            let dispatcher = dispatcher.clone();
            let http = http.clone();
            let watcher = connections.watcher();
            let shutdown = shutdown.clone();
            let unsent = unsent.clone();
            tokio::spawn(async move {
                let is_endless = AtomicBool::new(false);
                let service = service_fn(|request| async {
                    let mut response = dispatcher.answer(request, peer, is_overflow).await;
                    if Unsent::is_large(&response) {
                        // Boxed, so that this rare path does not enlarge every request's future.
                        response = Box::pin(unsent.hold(response)).await;
                    }
                    is_endless.store(response.extensions().get::<Endless>().is_some(), Ordering::Relaxed);
                    Ok::<_, Infallible>(response)
                });
                let connection = watcher.watch(http.serve_connection(TokioIo::new(socket), service));
                let cut = async {
                    // No waker is needed: only polling the connection sets the flag, and this is polled right after.
                    poll_fn(|_| if is_endless.load(Ordering::Relaxed) { Poll::Ready(()) } else { Poll::Pending }).await;
                    shutdown.cancelled().await;
                    tokio::time::sleep(ENDLESS_TIMEOUT).await;
                };
                tokio::select! {
                    biased;
                    // A client that disconnects or sends invalid HTTP is not an error of the node's.
                    _ = connection => {}
                    () = cut => {}
                }
                drop(slot);
            });
        }

        drop(listener);
        if tokio::time::timeout(DRAIN_TIMEOUT, connections.shutdown()).await.is_err() {
            tracing::warn!("stopping with requests still open");
        }
    }

    /// How long a client may take to send a request's headers or its body.
    pub(super) fn client_timeout(&self) -> Duration {
        Duration::from_secs(self.settings.header_timeout_seconds)
    }
}
