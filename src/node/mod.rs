//! One running node: the log, the actors, and what follows them. The folders below it know nothing of each other;
//! this one introduces them.

mod activities;
mod audits;
mod catalogue;
mod changes;
mod followers;
pub mod history;
mod lag;
mod lookups;
mod secrets;
pub mod timeline;
mod webhooks;

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::sync::Semaphore;
use tokio_util::task::AbortOnDropHandle;

use self::catalogue::Catalogue;
use self::lookups::Lookups;
pub use self::secrets::Secrets;
use crate::actors::{Registry, Unavailable};
use crate::domain::{ActivityId, Refusal};
use crate::events::{Damage, Database, Log, LogError};
use crate::mirror::Redis;
use crate::projections::Projections;
use crate::webhooks::Webhooks;

/// Longer than a lease, so that a node restarted after a crash has its activities back before it says it is ready.
const START_PATIENCE: Duration = Duration::from_secs(8);
const PATROL: Duration = Duration::from_millis(500);
const STOP_PATIENCE: Duration = Duration::from_secs(5);

#[derive(Clone, clap::Args)]
#[group(id = "node")]
pub struct Settings {
    /// Postgres to keep the log in [default: a private one in the data folder]
    #[arg(long, env = "DOORBUSTER_DATABASE_URL", value_name = "URL", hide_env_values = true)]
    pub database_url: Option<String>,

    /// Redis to keep the mirror in [default: a private one beside a private Postgres, else none]
    #[arg(long, env = "DOORBUSTER_REDIS_URL", value_name = "URL", hide_env_values = true)]
    pub redis_url: Option<String>,

    /// The least time between an activity's automatic audits
    #[arg(long, env = "DOORBUSTER_RECONCILE_SECONDS", value_name = "SECONDS", default_value_t = 60)]
    #[arg(value_parser = clap::value_parser!(u64).range(1..=604_800))]
    pub reconcile_seconds: u64,

    /// Let webhooks go to loopback and private addresses
    #[arg(long, env = "DOORBUSTER_WEBHOOK_ALLOW_PRIVATE")]
    pub webhook_allow_private: bool,
}

/// Why the node did not do what was asked.
#[derive(Debug)]
pub enum Failure {
    NoSuchActivity,
    ActivityExists(ActivityId),
    Purged,
    Overloaded,
    /// Still selling, or with holds.
    NotClosed,
    /// These webhooks are still owed some of its events.
    Undelivered(Vec<uuid::Uuid>),
    Damaged(Damage),
    Refused(Refusal),
    Unavailable(Unavailable),
}

impl Failure {
    fn postgres_is_away() -> Self {
        Unavailable("Postgres is not answering".into()).into()
    }
}

impl From<Unavailable> for Failure {
    fn from(why: Unavailable) -> Self {
        Self::Unavailable(why)
    }
}

impl From<LogError> for Failure {
    fn from(error: LogError) -> Self {
        match error {
            LogError::Damaged(damage) => Self::Damaged(damage),
            LogError::Purged => Self::Purged,
            error => {
                tracing::warn!("a request failed: {error}");
                Self::postgres_is_away()
            }
        }
    }
}

pub struct Node {
    pub log: Log,
    pub projections: Projections,
    pub secrets: Secrets,
    pub webhooks: Arc<Webhooks>,
    registry: Registry,
    lookups: Lookups,
    catalogue: parking_lot::RwLock<Arc<Catalogue>>,
    pub redis: Option<Arc<Redis>>,
    reconcile_every: Duration,
    /// Turns for audits, rebuilds and purges, each of which keeps a connection for long.
    chores: Semaphore,
    reconciling: Semaphore,
    background: parking_lot::Mutex<Vec<AbortOnDropHandle<()>>>,
}

impl Node {
    /// Connects, migrates, and loads every activity that is not resting.
    pub async fn start(settings: &Settings) -> anyhow::Result<Arc<Self>> {
        let redis = settings.redis_url.as_deref().map(Redis::new).transpose()?.map(Arc::new);
        let url = settings.database_url.as_deref().ok_or_else(|| anyhow::anyhow!("a node needs a database URL"))?;
        let log = Log { database: Database::open(url).await? };
        let (registry, loads) = Registry::start(log.clone()).await?;
        let projections = Projections::new(log.clone());
        let (lookups, answering) = Lookups::new(log.clone());
        let node = Arc::new(Self {
            secrets: Secrets::read(&log.database).await?,
            webhooks: Webhooks::new(log.clone(), settings.webhook_allow_private),
            lookups,
            catalogue: Default::default(),
            log,
            projections,
            registry,
            redis,
            reconcile_every: Duration::from_secs(settings.reconcile_seconds),
            chores: Semaphore::new(2),
            reconciling: Semaphore::new(1),
            background: Default::default(),
        });
        node.spawn(answering);
        node.spawn(node.webhooks.clone().deliver());
        node.spawn(node.clone().keep_catalogue());
        node.spawn(node.clone().follow_loads(loads));

        let awake = node.log.awake().await?;
        let loading = join_all(awake.iter().map(|head| node.registry.settle(&head.stream)));
        if tokio::time::timeout(START_PATIENCE, loading).await.is_err() {
            tracing::warn!("some activities are not loaded yet, and answer 503 until they are");
        }
        node.spawn(node.clone().patrol());
        Ok(node)
    }

    /// Frees every activity for the next node. Requests should have drained first.
    pub async fn stop(&self) {
        self.registry.stop(STOP_PATIENCE).await;
        self.background.lock().clear();
    }

    /// Whether the node can commit.
    pub fn check_ready(&self) -> Result<(), Failure> {
        match self.log.database.is_away() {
            true => Err(Failure::postgres_is_away()),
            false => Ok(()),
        }
    }

    /// Watches Postgres, and loads whatever has work to do, such as an activity that changed as it was unloaded.
    async fn patrol(self: Arc<Self>) {
        loop {
            tokio::time::sleep(PATROL).await;
            self.log.database.ping().await;
            for head in self.log.awake().await.unwrap_or_default() {
                self.registry.open(&head.stream);
            }
        }
    }

    /// Runs `task` until the node stops.
    fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.background.lock().push(AbortOnDropHandle::new(tokio::spawn(task)));
    }
}
