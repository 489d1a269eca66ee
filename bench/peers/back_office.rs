//! The Redis-script peer's routes for the shop's own server: a batch of reservations, and a confirm.

use std::sync::Arc;

use axum::Router;
use axum::body::Bytes;
use axum::extract::{Path, Request, State};
use axum::http::StatusCode;
use axum::response::Response;
use axum::routing::post;
use chrono::Utc;
use serde::Deserialize;
use subtle::ConstantTimeEq;
use tokio::sync::oneshot;
use uuid::Uuid;

use crate::orders::Payment;
use crate::redis_script::{Call, RedisScript};
use crate::shop::{self, MALFORMED, Problem, REPLY_BYTES, UNAUTHENTICATED, UNAVAILABLE, Want};

const LARGEST_BODY: usize = 4 << 20;
const MOST_ELEMENTS: usize = 1_000;

type Shop = Arc<shop::Shop<RedisScript, Call>>;

#[derive(Deserialize)]
struct Batch<'a> {
    #[serde(borrow)]
    reservations: Vec<Element<'a>>,
}

#[derive(Deserialize)]
struct Element<'a> {
    buyer: Option<String>,
    idempotency_key: Option<String>,
    #[serde(borrow)]
    lines: Option<[Want<'a>; 1]>,
}

#[derive(Deserialize)]
struct Confirmation {
    payment_ref: String,
}

pub fn routes() -> Router<Shop> {
    Router::new()
        .route("/v1/activities/{activity}/batch", post(batch))
        .route("/v1/activities/{activity}/reservations/{id}/confirm", post(confirm))
}

async fn body_from_shop(shop: &Shop, request: Request) -> Result<Bytes, Problem> {
    let (head, body) = request.into_parts();
    if !shop::bearer(&head).is_some_and(|key| key.as_bytes().ct_eq(shop.key.as_bytes()).into()) {
        return Err(UNAUTHENTICATED);
    }
    axum::body::to_bytes(body, LARGEST_BODY).await.map_err(|_| MALFORMED)
}

async fn batch(shop: State<Shop>, Path(activity): Path<String>, request: Request) -> Result<Response, Problem> {
    let body = body_from_shop(&shop, request).await?;
    let text = str::from_utf8(&body).map_err(|_| MALFORMED)?;
    let Batch { reservations } = serde_json::from_str(text).map_err(|_| MALFORMED)?;
    if !(1..=MOST_ELEMENTS).contains(&reservations.len()) {
        return Err(MALFORMED);
    }

    let now = Utc::now();
    let mut orders = Vec::with_capacity(reservations.len());
    let check = |element: Element| {
        let (buyer, [want]) = element.buyer.zip(element.lines).ok_or(MALFORMED)?;
        orders.push(shop.order(activity.clone(), buyer, element.idempotency_key, want, now)?);
        Ok(())
    };
    let checks: Vec<Result<(), Problem>> = reservations.into_iter().map(check).collect();
    let mut outcomes = shop.stock.reserve_all(&activity, orders).await?.into_iter();

    let mut reply = Vec::with_capacity(REPLY_BYTES * checks.len());
    reply.extend_from_slice(br#"{"results":["#);
    for check in checks {
        let answer = check.and_then(|()| outcomes.next().ok_or(UNAVAILABLE)?.answer());
        let (Ok((status, _)) | Err(Problem(status, _))) = &answer;
        for part in [r#"{"status":"#, status.as_str(), r#","body":"#] {
            reply.extend_from_slice(part.as_bytes());
        }
        match answer {
            Ok((_, order)) => shop::render(&mut reply, &order, "held"),
            Err(Problem(_, body)) => reply.extend_from_slice(body.as_bytes()),
        }
        reply.extend_from_slice(b"},");
    }
    reply.pop();
    reply.extend_from_slice(b"]}");
    Ok(shop::json(StatusCode::OK, reply))
}

async fn confirm(
    shop: State<Shop>,
    Path((activity, id)): Path<(String, Uuid)>,
    request: Request,
) -> Result<Response, Problem> {
    let body = body_from_shop(&shop, request).await?;
    let Confirmation { payment_ref } = serde_json::from_slice(&body).map_err(|_| MALFORMED)?;
    let (reply, outcome) = oneshot::channel();
    let payment = Payment { order: id.as_u128(), payment_ref };
    shop.jobs.send(Call::Confirm { activity, payment, reply }).map_err(|_| UNAVAILABLE)?;
    let order = outcome.await.map_err(|_| UNAVAILABLE)??;
    Ok(shop::respond(StatusCode::OK, &order, "confirmed"))
}
