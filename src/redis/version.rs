//! Refuses a Redis server that is too old for the node's scripts.

use redis::cluster_routing::{RoutingInfo, SingleNodeRoutingInfo};
use redis::{InfoDict, RedisResult};

use super::connection::Connection;

/// Before version 5, a script that has read the clock may not write, and the shared buckets do both.
const OLDEST_MAJOR_VERSION: u32 = 5;

/// A server that does not tell its version passes, since an ACL may withhold `INFO`.
pub(super) async fn check(connection: &mut Connection) -> Result<(), String> {
    let version = server_info(connection).await.ok().and_then(|info| info.get::<String>("redis_version"));
    let Some(version) = version else { return Ok(()) };
    match version.split('.').next().and_then(|major| major.parse::<u32>().ok()) {
        Some(major) if major < OLDEST_MAJOR_VERSION => {
            Err(format!("it is version {version}, and the oldest that works is {OLDEST_MAJOR_VERSION}.0"))
        }
        _ => Ok(()),
    }
}

async fn server_info(connection: &mut Connection) -> RedisResult<InfoDict> {
    let mut info = redis::cmd("INFO");
    info.arg("server");
    match connection {
        Connection::Single(server) => info.query_async(server).await,
        // Ask only one node, because asking all of them would wait for any that is unreachable.
        Connection::Cluster(cluster) => {
            let reply = cluster.route_command(info, RoutingInfo::SingleNode(SingleNodeRoutingInfo::Random)).await?;
            Ok(redis::from_redis_value(reply)?)
        }
    }
}
