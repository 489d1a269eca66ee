//! The peers' HTTP front: Doorbuster's request and reply, for sales of one item with a limit of one for each buyer.
//! Orders wait in one queue for workers that each keep a connection, since sqlx's pool pings every one it takes back.

use std::borrow::Cow;
use std::sync::Arc;

use axum::extract::{Path, Request, State};
use axum::http::header::{AUTHORIZATION, CONTENT_TYPE};
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use chrono::{DateTime, Utc};
use hashbrown::HashMap;
use hmac::{Hmac, KeyInit};
use hyper::server::conn::http1;
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use parking_lot::RwLock;
use serde::{Deserialize, Serialize};
use serde_json::json;
use sha2::Sha256;
use tokio::net::TcpSocket;
use tokio::sync::{Mutex, mpsc, oneshot};
use tokio::task::JoinSet;
use uuid::Uuid;

use crate::orders::{Order, time};
use crate::token;

const HOLD_MICROS: i64 = 900_000_000;
const LARGEST_BODY: usize = 16 * 1024;

#[derive(clap::Args)]
#[group(id = "shop")]
pub struct Settings {
    /// An empty database
    #[arg(long)]
    pub database_url: String,
    /// Connections to the store that takes the stock
    #[arg(long)]
    pub pool: usize,
    #[arg(long, env = "BUYER_SECRET", hide_env_values = true)]
    buyer_secret: String,
}

/// What a peer does off the buyers' path.
pub trait Stock: Send + Sync + 'static {
    fn open(&self, activity: &str, units: i64) -> impl Future<Output = anyhow::Result<()>> + Send;
    /// Answers once every order so far is in Postgres.
    fn available(&self, activity: &str) -> impl Future<Output = anyhow::Result<i64>> + Send;
}

pub enum Outcome {
    Placed(Order),
    Repeated(Order),
    LimitReached,
    SoldOut,
}

impl Outcome {
    /// For a buyer who already has an order.
    pub fn of_repeat(key: Option<String>, earlier: Order) -> Self {
        if key.is_some() && key == earlier.key { Self::Repeated(earlier) } else { Self::LimitReached }
    }
}

pub type Job = (Order, oneshot::Sender<Outcome>);
pub type Queue = Arc<Mutex<mpsc::UnboundedReceiver<Job>>>;

/// The tasks behind the front. If one fails, so does the peer.
pub struct Workers {
    pub queue: Queue,
    pub tasks: JoinSet<anyhow::Result<()>>,
    jobs: mpsc::UnboundedSender<Job>,
}

impl Workers {
    pub fn new() -> Self {
        let (jobs, queue) = mpsc::unbounded_channel();
        Self { queue: Arc::new(Mutex::new(queue)), tasks: JoinSet::new(), jobs }
    }
}

pub async fn next(queue: &Queue) -> Option<Job> {
    queue.lock().await.recv().await
}

struct Shop<S> {
    stock: S,
    secret: Hmac<Sha256>,
    /// Prices are kept in memory, so that an order costs no lookup.
    items: RwLock<HashMap<String, Item>>,
    jobs: mpsc::UnboundedSender<Job>,
}

#[derive(Deserialize)]
struct Sale {
    id: String,
    items: [Item; 1],
}

#[derive(Deserialize)]
struct Item {
    id: String,
    price: i64,
    stock: i64,
}

#[derive(Deserialize)]
struct Basket<'a> {
    #[serde(borrow)]
    lines: [Want<'a>; 1],
}

#[derive(Deserialize)]
struct Want<'a> {
    #[serde(borrow)]
    item: Cow<'a, str>,
    quantity: Option<u64>,
}

#[derive(Serialize)]
struct Reservation<'a> {
    id: Uuid,
    activity: &'a str,
    buyer: &'a str,
    status: &'a str,
    lines: [Line<'a>; 1],
    total: i64,
    currency: &'a str,
    created_at: DateTime<Utc>,
    expires_at: DateTime<Utc>,
}

#[derive(Serialize)]
struct Line<'a> {
    item: &'a str,
    quantity: u64,
    price: i64,
}

struct Problem(StatusCode, &'static str);

const LIMIT_REACHED: Problem = Problem(StatusCode::CONFLICT, "limit_reached");
const UNAVAILABLE: Problem = Problem(StatusCode::SERVICE_UNAVAILABLE, "unavailable");

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        (self.0, Json(json!({"code": self.1}))).into_response()
    }
}

impl From<anyhow::Error> for Problem {
    fn from(error: anyhow::Error) -> Self {
        eprintln!("{error:#}");
        UNAVAILABLE
    }
}

pub async fn serve<S: Stock>(settings: &Settings, stock: S, mut workers: Workers) -> anyhow::Result<()> {
    let secret = Hmac::new_from_slice(settings.buyer_secret.as_bytes())?;
    let router = Router::new()
        .route("/v1/activities", post(open::<S>))
        .route("/v1/activities/{activity}", get(show::<S>))
        .route("/v1/activities/{activity}/reservations", post(reserve::<S>))
        .with_state(Arc::new(Shop { stock, secret, items: RwLock::default(), jobs: workers.jobs }));
    workers.tasks.spawn(accept(router));
    workers.tasks.join_next().await.expect("one was just spawned")?
}

/// With Doorbuster's backlog and socket options, and none of its timeouts.
async fn accept(router: Router) -> anyhow::Result<()> {
    let socket = TcpSocket::new_v4()?;
    socket.bind(([127, 0, 0, 1], 0).into())?;
    let listener = socket.listen(65_535)?;
    println!("listening on http://{}", listener.local_addr()?);
    let mut http = http1::Builder::new();
    http.writev(false);
    loop {
        let (stream, _) = listener.accept().await?;
        stream.set_nodelay(true)?;
        tokio::spawn(http.serve_connection(TokioIo::new(stream), TowerToHyperService::new(router.clone())));
    }
}

async fn open<S: Stock>(shop: State<Arc<Shop<S>>>, Json(sale): Json<Sale>) -> Result<Response, Problem> {
    let Sale { id, items: [item] } = sale;
    shop.stock.open(&id, item.stock).await?;
    shop.items.write().insert(id, item);
    Ok((StatusCode::CREATED, Json(json!({}))).into_response())
}

async fn show<S: Stock>(shop: State<Arc<Shop<S>>>, Path(activity): Path<String>) -> Result<Response, Problem> {
    let available = shop.stock.available(&activity).await?;
    Ok(Json(json!({"items": [{"available": available}]})).into_response())
}

async fn reserve<S: Stock>(
    shop: State<Arc<Shop<S>>>,
    Path(activity): Path<String>,
    request: Request,
) -> Result<Response, Problem> {
    let ((head, body), now) = (request.into_parts(), Utc::now());
    let bearer = head.headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok()?.strip_prefix("Bearer "));
    let buyer = bearer.and_then(|bearer| token::verify(&shop.secret, bearer, now.timestamp()));
    let buyer = buyer.ok_or(Problem(StatusCode::UNAUTHORIZED, "unauthenticated"))?;
    let key = head.headers.get("idempotency-key").and_then(|key| key.to_str().ok()).map(str::to_owned);

    let body = axum::body::to_bytes(body, LARGEST_BODY).await.ok();
    let basket = body.as_ref().and_then(|body| serde_json::from_slice::<Basket>(body).ok());
    let [Want { item, quantity }] = basket.ok_or(Problem(StatusCode::BAD_REQUEST, "malformed"))?.lines;
    let price = shop.items.read().get(&activity).filter(|known| known.id == item).map(|known| known.price);
    let price = price.ok_or(Problem(StatusCode::NOT_FOUND, "not_found"))?;
    if quantity.is_some_and(|quantity| quantity != 1) {
        return Err(LIMIT_REACHED);
    }

    // Ids that rise with time keep inserts at one end of the index.
    let id = uuid::Builder::from_unix_timestamp_millis(now.timestamp_millis() as u64, &rand::random());
    let (id, created_at, item) = (id.into_uuid().as_u128(), now.timestamp_micros(), item.into_owned());
    let order = Order { id, price, created_at, expires_at: created_at + HOLD_MICROS, activity, buyer, item, key };
    let (reply, outcome) = oneshot::channel();
    shop.jobs.send((order, reply)).map_err(|_| UNAVAILABLE)?;
    match outcome.await.map_err(|_| UNAVAILABLE)? {
        Outcome::Placed(order) => Ok(respond(StatusCode::CREATED, &order)),
        Outcome::Repeated(order) => Ok(respond(StatusCode::OK, &order)),
        Outcome::LimitReached => Err(LIMIT_REACHED),
        Outcome::SoldOut => Err(Problem(StatusCode::CONFLICT, "sold_out")),
    }
}

fn respond(status: StatusCode, order: &Order) -> Response {
    let reservation = Reservation {
        id: Uuid::from_u128(order.id),
        activity: &order.activity,
        buyer: &order.buyer,
        status: "held",
        lines: [Line { item: &order.item, quantity: 1, price: order.price }],
        total: order.price,
        currency: "USD",
        created_at: time(order.created_at),
        expires_at: time(order.expires_at),
    };
    let mut body = Vec::with_capacity(512);
    serde_json::to_writer(&mut body, &reservation).expect("a reservation is plain data");
    let mut response = Response::new(body.into());
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, const { HeaderValue::from_static("application/json") });
    response
}
