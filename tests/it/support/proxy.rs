//! A TCP proxy between two loopback ports that fails on demand, in the ways a network does.
//! It never alters a byte: it passes, delays or drops them.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU16, AtomicUsize, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Notify, watch};
use tokio_util::task::AbortOnDropHandle;

const CHUNK_BYTES: usize = 64 * 1024;

#[derive(Default)]
struct Faults {
    frozen: watch::Sender<bool>,
    refusing: AtomicBool,
    cut: Notify,
    /// Zero until the proxy is redirected.
    other_upstream: AtomicU16,
    doomed_request: Mutex<Option<Vec<u8>>>,
    replies_cut: AtomicUsize,
    connects: AtomicUsize,
    connect_delay: Mutex<Duration>,
    /// A marker, and how many requests have had it.
    counting: Mutex<Option<(Vec<u8>, usize)>>,
}

pub struct Proxy {
    pub port: u16,
    faults: Arc<Faults>,
    _accepting: AbortOnDropHandle<()>,
}

impl Proxy {
    pub async fn to(upstream_port: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let port = listener.local_addr().unwrap().port();
        let faults = Arc::new(Faults::default());
        let accepting = tokio::spawn(accept(listener, upstream_port, faults.clone()));
        Self { port, faults, _accepting: AbortOnDropHandle::new(accepting) }
    }

    /// Closes the connections that are open now. New ones work.
    pub fn cut(&self) {
        self.faults.cut.notify_waiters();
    }

    /// Sends new connections to another port, as a failover does, and closes the others.
    pub fn redirect(&self, port: u16) {
        self.faults.other_upstream.store(port, Ordering::SeqCst);
        self.cut();
    }

    /// Closes every connection, open or new, until [`Proxy::heal`].
    pub fn refuse(&self) {
        self.faults.refusing.store(true, Ordering::SeqCst);
        self.cut();
    }

    /// Keeps connections open and holds their bytes back until [`Proxy::heal`].
    pub fn freeze(&self) {
        self.faults.frozen.send_replace(true);
    }

    pub fn heal(&self) {
        self.faults.refusing.store(false, Ordering::SeqCst);
        self.faults.frozen.send_replace(false);
    }

    /// Forwards the next request that contains `marker`, and closes its connection in place of the reply.
    /// Postgres sends nothing until a short statement has committed, so a buyer's id marks a commit that is stored
    /// and never acknowledged.
    pub fn cut_reply_to(&self, marker: &str) {
        *self.faults.doomed_request.lock() = Some(marker.into());
    }

    /// Counts the requests that contain `marker`, from now on.
    pub fn count(&self, marker: &str) {
        *self.faults.counting.lock() = Some((marker.into(), 0));
    }

    pub fn counted(&self) -> usize {
        self.faults.counting.lock().as_ref().map_or(0, |(_, count)| *count)
    }

    /// Makes each new connection wait before it is passed on.
    pub fn slow_connects(&self, delay: Duration) {
        *self.faults.connect_delay.lock() = delay;
    }

    /// How many connections it has been asked for, the refused ones too.
    pub fn connects(&self) -> usize {
        self.faults.connects.load(Ordering::SeqCst)
    }

    pub fn replies_cut(&self) -> usize {
        self.faults.replies_cut.load(Ordering::SeqCst)
    }
}

async fn accept(listener: TcpListener, upstream_port: u16, faults: Arc<Faults>) {
    while let Ok((client, _)) = listener.accept().await {
        faults.connects.fetch_add(1, Ordering::SeqCst);
        let faults = faults.clone();
        tokio::spawn(async move {
            let cut = faults.cut.notified();
            if !faults.refusing.load(Ordering::SeqCst) {
                tokio::select! {
                    biased;
                    () = cut => {}
                    _ = relay(client, upstream_port, &faults) => {}
                }
            }
        });
    }
}

/// Passes bytes both ways until either side closes.
async fn relay(mut client: TcpStream, upstream_port: u16, faults: &Faults) -> io::Result<()> {
    let delay = *faults.connect_delay.lock();
    if !delay.is_zero() {
        tokio::time::sleep(delay).await;
    }
    let upstream_port =
        Some(faults.other_upstream.load(Ordering::SeqCst)).filter(|&port| port > 0).unwrap_or(upstream_port);
    let mut server = TcpStream::connect(("127.0.0.1", upstream_port)).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let ((mut from_client, mut to_client), (mut from_server, mut to_server)) = (client.split(), server.split());
    let doomed = AtomicBool::new(false);

    let requests = async {
        let mut chunk = Vec::with_capacity(CHUNK_BYTES);
        while from_client.read_buf(&mut chunk).await? > 0 {
            faults.thawed().await;
            doomed.fetch_or(faults.dooms(&chunk), Ordering::SeqCst);
            to_server.write_all(&chunk).await?;
            chunk.clear();
        }
        Ok(())
    };
    let replies = async {
        let mut chunk = Vec::with_capacity(CHUNK_BYTES);
        while from_server.read_buf(&mut chunk).await? > 0 {
            if doomed.load(Ordering::SeqCst) {
                faults.replies_cut.fetch_add(1, Ordering::SeqCst);
                break;
            }
            faults.thawed().await;
            to_client.write_all(&chunk).await?;
            chunk.clear();
        }
        Ok(())
    };
    tokio::select! {
        ended = requests => ended,
        ended = replies => ended,
    }
}

impl Faults {
    async fn thawed(&self) {
        self.frozen.subscribe().wait_for(|frozen| !frozen).await.unwrap();
    }

    fn dooms(&self, request: &[u8]) -> bool {
        let has = |marker: &[u8]| request.windows(marker.len()).any(|bytes| bytes == marker);
        if let Some((marker, count)) = &mut *self.counting.lock() {
            *count += usize::from(has(marker));
        }
        self.doomed_request.lock().take_if(|marker| has(marker)).is_some()
    }
}
