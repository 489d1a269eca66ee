//! What runs beside each load of an activity, off the buyer's path: its projections, its mirror, its audits, and
//! the watch that unloads it when it is closed and idle. All of it ends with the load.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::mpsc;

use super::Node;
use crate::actors::Live;
use crate::domain::State;
use crate::events::now;

const IDLE: Duration = Duration::from_secs(60);

impl Node {
    pub(super) async fn follow_loads(self: Arc<Self>, mut loads: mpsc::UnboundedReceiver<Arc<Live>>) {
        while let Some(live) = loads.recv().await {
            let node = self.clone();
            tokio::spawn(async move { live.ended.run_until_cancelled(node.follow(&live)).await });
        }
    }

    async fn follow(&self, live: &Live) {
        let stream = &live.taken.stream;
        let mirror = async {
            if let Some(mirror) = self.mirror(&stream.activity) {
                mirror.follow(live.taken.epoch, live.changes()).await;
            }
        };
        tokio::join!(
            self.projections.follow(stream, live.changes()),
            mirror,
            self.reconcile(live),
            self.rest_when_idle(live)
        );
    }

    async fn rest_when_idle(&self, live: &Live) {
        let stream = &live.taken.stream;
        loop {
            tokio::time::sleep(IDLE).await;
            let snapshot = live.latest();
            let over = !live.was_used() && snapshot.rules.state(now()) == State::Closed && snapshot.held() == 0;
            if over && self.projections.cursor(stream).await.is_ok_and(|cursor| cursor == snapshot.seq) {
                self.registry.unload(&stream.activity, Some(snapshot.seq));
            }
        }
    }
}
