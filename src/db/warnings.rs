//! Turns a warning from Postgres into an error. When a commit's wait for the standby is cancelled, Postgres reports
//! success and only warns. That warning has no code of its own and its text is translated, so every warning counts.
//!
//! sqlx shows a warning only as a `tracing` event, while the statement's future is polled. So that future runs under
//! a subscriber of its own, which no log filter affects.

use std::cell::RefCell;
use std::fmt::Debug;
use std::sync::LazyLock;

use tracing::field::Field;
use tracing::instrument::WithSubscriber;
use tracing::level_filters::LevelFilter;
use tracing::span::{Attributes, Id, Record};
use tracing::{Dispatch, Event, Level, Metadata, Subscriber};

use super::DbError;

tokio::task_local! {
    static WARNING: RefCell<Option<String>>;
}

static LISTENER: LazyLock<Dispatch> =
    LazyLock::new(|| Dispatch::new(Listener { log: tracing::dispatcher::get_default(Dispatch::clone) }));

/// Fails if Postgres warned of anything while `work` ran.
pub(super) async fn forbid<T, E: From<DbError>>(work: impl Future<Output = Result<T, E>>) -> Result<T, E> {
    let watched = async {
        let result = work.with_subscriber(LISTENER.clone()).await?;
        match WARNING.with(RefCell::take) {
            Some(warning) => Err(DbError::Warned(warning).into()),
            None => Ok(result),
        }
    };
    WARNING.scope(RefCell::default(), watched).await
}

/// Keeps Postgres's warnings, and passes all other events on to the log.
struct Listener {
    log: Dispatch,
}

fn is_warning(metadata: &Metadata<'_>) -> bool {
    metadata.target() == "sqlx::postgres::notice" && *metadata.level() <= Level::WARN
}

impl Subscriber for Listener {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        is_warning(metadata) || (!metadata.is_span() && self.log.enabled(metadata))
    }

    /// `tracing` takes the highest hint of all subscribers, so the log's own level still holds.
    fn max_level_hint(&self) -> Option<LevelFilter> {
        Some(LevelFilter::WARN)
    }

    fn event(&self, event: &Event<'_>) {
        if is_warning(event.metadata()) {
            let mut text = String::new();
            event.record(&mut |_: &Field, value: &dyn Debug| text = format!("{value:?}"));
            WARNING.with(|warning| warning.replace(Some(text)));
        } else {
            self.log.event(event);
        }
    }

    // No span is enabled, so the rest have nothing to do.
    fn new_span(&self, _: &Attributes<'_>) -> Id {
        Id::from_u64(1)
    }

    fn record(&self, _: &Id, _: &Record<'_>) {}

    fn record_follows_from(&self, _: &Id, _: &Id) {}

    fn enter(&self, _: &Id) {}

    fn exit(&self, _: &Id) {}
}
