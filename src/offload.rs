//! Threads for work that reads a whole log or all orders. Such work keeps a thread for many milliseconds at a time,
//! so on the threads that answer buyers it would delay every request. It gets half of the cores at most.

use std::panic::resume_unwind;
use std::sync::LazyLock;

use tokio::runtime::{Builder, Runtime};
use tokio::task::JoinHandle;
use tokio_util::task::AbortOnDropHandle;

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    Builder::new_multi_thread()
        .worker_threads((cores / 2).max(1))
        .thread_name("offload")
        // A pooled connection that was opened here is polled here, whoever uses it later, so sockets are looked at
        // after every task and not after every few dozen.
        .event_interval(1)
        .enable_all()
        .build()
        .expect("the system can start a thread")
});

/// Waits for `work`, which stops if the caller does.
pub async fn run<T: Send + 'static>(work: impl Future<Output = T> + Send + 'static) -> T {
    AbortOnDropHandle::new(spawn(work)).await.unwrap_or_else(|error| resume_unwind(error.into_panic()))
}

pub fn spawn<T: Send + 'static>(work: impl Future<Output = T> + Send + 'static) -> JoinHandle<T> {
    RUNTIME.spawn(work)
}
