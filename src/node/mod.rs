//! One running node: the log, the actors, and what follows them. The folders below it know nothing of each other;
//! this one introduces them.

mod activities;
mod audits;
mod catalogue;
mod changes;
mod cluster;
mod followers;
mod high_water_marks;
pub mod history;
mod lag;
mod load;
mod lookups;
pub mod offload;
pub mod peers;
mod remote;
pub mod screening;
mod secrets;
mod tasks;
pub mod timeline;
pub mod traffic;
mod webhooks;

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Semaphore;
use tokio_util::task::AbortOnDropHandle;

use self::audits::AuditTimes;
use self::catalogue::Catalogue;
use self::cluster::Cluster;
pub use self::cluster::Owner;
use self::high_water_marks::HighWaterMarks;
pub use self::high_water_marks::MARKS_PATH;
use self::load::LoadMonitor;
use self::lookups::Lookups;
use self::peers::Peers;
pub use self::remote::Remote;
pub use self::secrets::Secrets;
use self::traffic::Traffic;
use crate::actors::{Registry, Unanswered, Unavailable};
use crate::domain::{ActivityId, Refusal};
use crate::events::{Corruption, Database, Deployment, Log, LogError, Member};
use crate::projections::Projections;
use crate::redis::Redis;
use crate::webhooks::Webhooks;

const STOP_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone, clap::Args)]
#[group(id = "node")]
pub struct Settings {
    /// Postgres to keep the log in [default: a private one in the data folder]
    #[arg(long, env = "DOORBUSTER_DATABASE_URL", value_name = "URL", hide_env_values = true)]
    pub database_url: Option<String>,

    /// Redis to keep the mirror in [default: a private one beside a private Postgres, else none]
    #[arg(long, env = "DOORBUSTER_REDIS_URL", value_name = "URL", hide_env_values = true)]
    pub redis_url: Option<String>,

    /// Where other nodes reach this one [default: the address that it listens on]
    #[arg(long, env = "DOORBUSTER_ADVERTISE_URL", value_name = "URL", value_parser = parse_origin)]
    pub advertise_url: Option<String>,

    /// The least time between an activity's automatic audits
    #[arg(long, env = "DOORBUSTER_RECONCILE_SECONDS", value_name = "SECONDS", default_value_t = 60)]
    #[arg(value_parser = clap::value_parser!(u64).range(1..=604_800))]
    pub reconcile_seconds: u64,

    /// Let webhooks go to loopback and private addresses
    #[arg(long, env = "DOORBUSTER_WEBHOOK_ALLOW_PRIVATE")]
    pub webhook_allow_private: bool,
}

fn parse_origin(text: &str) -> Result<String, &'static str> {
    let url = reqwest::Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let bare = url.filter(|url| url.as_str().strip_suffix('/') == Some(&url.origin().ascii_serialization()));
    bare.map(|url| url.origin().ascii_serialization())
        .ok_or("must be a scheme, host and port, such as http://10.0.0.7:8080")
}

/// Why the node did not do what was asked.
#[derive(Debug)]
pub enum Failure {
    NoSuchActivity,
    ActivityExists(ActivityId),
    /// Another node has the activity, or is about to. Nothing was done.
    Elsewhere(ActivityId),
    Purged,
    Overloaded,
    /// Still selling, or with holds.
    NotClosed,
    RefundsDue,
    /// These webhooks are still owed some of its events.
    Undelivered(Vec<uuid::Uuid>),
    Damaged(Corruption),
    Refused(Refusal),
    Unavailable(Unavailable),
}

impl Failure {
    /// With the probe's cause, if it has found one yet.
    fn postgres_is_away(database: &Database) -> Self {
        let cause = database.failure().unwrap_or_else(|| crate::db::DbError::Timeout.into());
        Unavailable(cause.to_string().into()).into()
    }
}

impl From<Unavailable> for Failure {
    fn from(why: Unavailable) -> Self {
        Self::Unavailable(why)
    }
}

impl From<Unanswered> for Failure {
    fn from(why: Unanswered) -> Self {
        match why {
            Unanswered::Leaving(activity) => Self::Elsewhere(activity),
            Unanswered::Failed(why) => why.into(),
        }
    }
}

impl From<LogError> for Failure {
    fn from(error: LogError) -> Self {
        match error {
            LogError::Damaged(damage) => Self::Damaged(damage),
            LogError::Purged => Self::Purged,
            error => {
                if error.is_news("request") {
                    tracing::warn!("a request failed: {error}");
                }
                Unavailable(error.to_string().into()).into()
            }
        }
    }
}

pub struct Node {
    pub log: Log,
    pub projections: Projections,
    pub secrets: Secrets,
    pub webhooks: Arc<Webhooks>,
    pub peers: Peers,
    pub deployment: Arc<Deployment>,
    pub traffic: Arc<Traffic>,
    registry: Registry,
    cluster: Cluster,
    pub high_water_marks: Arc<HighWaterMarks>,
    load: LoadMonitor,
    audit_times: AuditTimes,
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
    /// Connects, migrates, and loads every activity that is not resting and has no owner.
    pub async fn start(settings: &Settings, listening_at: &str) -> anyhow::Result<Arc<Self>> {
        let redis = settings.redis_url.as_deref().map(Redis::new).transpose()?.map(Arc::new);
        let url = settings.database_url.as_deref().ok_or_else(|| anyhow::anyhow!("a node needs a database URL"))?;
        let log = Log::new(Database::open(url).await?);
        log.database.risks().await?.iter().for_each(|risk| tracing::warn!("Postgres: {risk}"));
        let deployment = Arc::new(Deployment::read(&log.database).await?);
        let me = Member::new(settings.advertise_url.as_deref().unwrap_or(listening_at));
        let peers = Peers::new(&log.database, deployment.clone(), &me.url).await?;
        let high_water_marks = HighWaterMarks::new(me.clone(), deployment.clone(), redis.clone(), peers.clone());
        let (registry, loads) = Registry::start(log.clone(), me.clone(), high_water_marks.clone().for_loads()).await?;
        let projections = Projections::new(log.clone());
        let (lookups, answering) = Lookups::new(log.clone());
        let node = Arc::new(Self {
            secrets: Secrets::read(&log.database).await?,
            webhooks: Webhooks::new(log.clone(), settings.webhook_allow_private),
            peers,
            traffic: Arc::default(),
            cluster: Cluster::new(me),
            deployment,
            high_water_marks,
            load: LoadMonitor::default(),
            audit_times: AuditTimes::default(),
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
        node.supervise("delivering webhooks", |node| node.webhooks.clone().deliver());
        node.supervise("the public list", Self::keep_catalogue);
        node.supervise("the load monitor", async |node| node.load.run().await);
        node.supervise("the age of audits", async |node| node.audit_times.export_age().await);
        node.supervise("watching the database", Self::watch_database);
        node.spawn(node.clone().follow_loads(loads));

        node.settle().await?;
        node.supervise("watching leases", Self::watch_leases);
        Ok(node)
    }

    /// Frees every activity for the next node. Requests should have drained first.
    pub async fn stop(&self) {
        self.registry.stop(STOP_TIMEOUT).await;
        self.background.lock().clear();
    }

    /// Whether the node can commit, and means to stay.
    pub fn check_ready(&self) -> Result<(), Failure> {
        match self.log.database.is_unreachable() {
            true => Err(Failure::postgres_is_away(&self.log.database)),
            false if self.is_leaving() => Err(Unavailable("the node is stopping".into()).into()),
            false => Ok(()),
        }
    }

    /// Runs a task until the node stops, and starts it again if it panics.
    fn supervise<F>(self: &Arc<Self>, name: &'static str, start: impl Fn(Arc<Self>) -> F + Send + 'static)
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let node = self.clone();
        self.spawn(tasks::supervise(name, move || start(node.clone())));
    }

    /// Runs `task` until the node stops.
    fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.background.lock().push(AbortOnDropHandle::new(tokio::spawn(task)));
    }
}
