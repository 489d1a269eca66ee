//! The peers' HTTP front: Doorbuster's request and reply, for sales of one item with a limit of one for each buyer.
//! Orders wait in one queue for workers that each keep a connection, since sqlx's pool pings every one it takes back.

use std::borrow::Cow;
use std::sync::Arc;

use axum::body::Body;
use axum::extract::{Path, Request, State};
use axum::http::header::{AUTHORIZATION, CONTENT_TYPE};
use axum::http::request::Parts;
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
pub const REPLY_BYTES: usize = 512;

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
    #[arg(long, env = "SHOP_KEY", hide_env_values = true)]
    shop_key: String,
}

/// What a peer does outside its workers.
pub trait Stock: Send + Sync + 'static {
    fn open(&self, activity: &str, units: i64) -> impl Future<Output = anyhow::Result<()>> + Send;
    /// Answers once every order so far is in Postgres.
    fn available(&self, activity: &str) -> impl Future<Output = anyhow::Result<i64>> + Send;
    /// What follows the time in an order's id.
    fn id_tail(_activity: &str, _buyer: &str) -> [u8; 10] {
        rand::random()
    }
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

    pub fn answer(self) -> Result<(StatusCode, Order), Problem> {
        match self {
            Self::Placed(order) => Ok((StatusCode::CREATED, order)),
            Self::Repeated(order) => Ok((StatusCode::OK, order)),
            Self::LimitReached => Err(LIMIT_REACHED),
            Self::SoldOut => Err(SOLD_OUT),
        }
    }
}

pub type Job = (Order, oneshot::Sender<Outcome>);
pub type Queue<J = Job> = Arc<Mutex<mpsc::UnboundedReceiver<J>>>;

/// The tasks behind the front. If one fails, so does the peer.
pub struct Workers<J> {
    pub queue: Queue<J>,
    pub tasks: JoinSet<anyhow::Result<()>>,
    jobs: mpsc::UnboundedSender<J>,
}

impl<J> Workers<J> {
    pub fn new() -> Self {
        let (jobs, queue) = mpsc::unbounded_channel();
        Self { queue: Arc::new(Mutex::new(queue)), tasks: JoinSet::new(), jobs }
    }
}

pub async fn next(queue: &Queue) -> Option<Job> {
    queue.lock().await.recv().await
}

pub struct Shop<S, J> {
    pub stock: S,
    pub key: String,
    secret: Hmac<Sha256>,
    /// Prices are kept in memory, so that an order costs no lookup.
    items: RwLock<HashMap<String, Item>>,
    pub jobs: mpsc::UnboundedSender<J>,
}

impl<S: Stock, J> Shop<S, J> {
    /// Prices what a buyer wants.
    pub fn order(
        &self,
        activity: String,
        buyer: String,
        key: Option<String>,
        want: Want,
        now: DateTime<Utc>,
    ) -> Result<Order, Problem> {
        let price = self.items.read().get(&activity).filter(|known| known.id == want.item).map(|known| known.price);
        let price = price.ok_or(NOT_FOUND)?;
        if want.quantity.is_some_and(|quantity| quantity != 1) {
            return Err(LIMIT_REACHED);
        }
        let created_at = now.timestamp_micros();
        let item = want.item.into_owned();
        // Ids that rise with time keep inserts at one end of the index.
        let id =
            uuid::Builder::from_unix_timestamp_millis(now.timestamp_millis() as u64, &S::id_tail(&activity, &buyer));
        let id = id.into_uuid().as_u128();
        Ok(Order { id, price, created_at, expires_at: created_at + HOLD_MICROS, activity, buyer, item, key })
    }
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
pub struct Want<'a> {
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

/// A status, and a body that is rendered ahead.
pub struct Problem(pub StatusCode, pub &'static str);

pub const MALFORMED: Problem = Problem(StatusCode::BAD_REQUEST, r#"{"code":"malformed"}"#);
pub const UNAUTHENTICATED: Problem = Problem(StatusCode::UNAUTHORIZED, r#"{"code":"unauthenticated"}"#);
pub const NOT_FOUND: Problem = Problem(StatusCode::NOT_FOUND, r#"{"code":"not_found"}"#);
pub const ALREADY_PAID: Problem = Problem(StatusCode::CONFLICT, r#"{"code":"already_paid"}"#);
const LIMIT_REACHED: Problem = Problem(StatusCode::CONFLICT, r#"{"code":"limit_reached"}"#);
const SOLD_OUT: Problem = Problem(StatusCode::CONFLICT, r#"{"code":"sold_out"}"#);
pub const UNAVAILABLE: Problem = Problem(StatusCode::SERVICE_UNAVAILABLE, r#"{"code":"unavailable"}"#);

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        json(self.0, self.1)
    }
}

impl From<anyhow::Error> for Problem {
    fn from(error: anyhow::Error) -> Self {
        eprintln!("{error:#}");
        UNAVAILABLE
    }
}

pub async fn serve<S: Stock, J: From<Job> + Send + 'static>(
    settings: &Settings,
    stock: S,
    mut workers: Workers<J>,
    own_routes: Router<Arc<Shop<S, J>>>,
) -> anyhow::Result<()> {
    let secret = Hmac::new_from_slice(settings.buyer_secret.as_bytes())?;
    let key = settings.shop_key.clone();
    let router = own_routes
        .route("/v1/activities", post(open::<S, J>))
        .route("/v1/activities/{activity}", get(show::<S, J>))
        .route("/v1/activities/{activity}/reservations", post(reserve::<S, J>))
        .with_state(Arc::new(Shop { stock, key, secret, items: RwLock::default(), jobs: workers.jobs }));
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

async fn open<S: Stock, J>(shop: State<Arc<Shop<S, J>>>, Json(sale): Json<Sale>) -> Result<Response, Problem> {
    let Sale { id, items: [item] } = sale;
    shop.stock.open(&id, item.stock).await?;
    shop.items.write().insert(id, item);
    Ok((StatusCode::CREATED, Json(json!({}))).into_response())
}

async fn show<S: Stock, J>(shop: State<Arc<Shop<S, J>>>, Path(activity): Path<String>) -> Result<Response, Problem> {
    let available = shop.stock.available(&activity).await?;
    Ok(Json(json!({"items": [{"available": available}]})).into_response())
}

async fn reserve<S: Stock, J: From<Job>>(
    shop: State<Arc<Shop<S, J>>>,
    Path(activity): Path<String>,
    request: Request,
) -> Result<Response, Problem> {
    let ((head, body), now) = (request.into_parts(), Utc::now());
    let buyer = bearer(&head).and_then(|bearer| token::verify(&shop.secret, bearer, now.timestamp()));
    let buyer = buyer.ok_or(UNAUTHENTICATED)?;
    let key = head.headers.get("idempotency-key").and_then(|key| key.to_str().ok()).map(str::to_owned);

    let body = axum::body::to_bytes(body, LARGEST_BODY).await.ok();
    let basket = body.as_ref().and_then(|body| serde_json::from_slice::<Basket>(body).ok());
    let [want] = basket.ok_or(MALFORMED)?.lines;
    let order = shop.order(activity, buyer, key, want, now)?;
    let (reply, outcome) = oneshot::channel();
    shop.jobs.send((order, reply).into()).map_err(|_| UNAVAILABLE)?;
    let (status, order) = outcome.await.map_err(|_| UNAVAILABLE)?.answer()?;
    Ok(respond(status, &order, "held"))
}

pub fn bearer(head: &Parts) -> Option<&str> {
    head.headers.get(AUTHORIZATION)?.to_str().ok()?.strip_prefix("Bearer ")
}

pub fn respond(status: StatusCode, order: &Order, order_status: &str) -> Response {
    let mut body = Vec::with_capacity(REPLY_BYTES);
    render(&mut body, order, order_status);
    json(status, body)
}

pub fn render(body: &mut Vec<u8>, order: &Order, status: &str) {
    let reservation = Reservation {
        id: Uuid::from_u128(order.id),
        activity: &order.activity,
        buyer: &order.buyer,
        status,
        lines: [Line { item: &order.item, quantity: 1, price: order.price }],
        total: order.price,
        currency: "USD",
        created_at: time(order.created_at),
        expires_at: time(order.expires_at),
    };
    serde_json::to_writer(body, &reservation).expect("a reservation is plain data");
}

pub fn json(status: StatusCode, body: impl Into<Body>) -> Response {
    let mut response = Response::new(body.into());
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, const { HeaderValue::from_static("application/json") });
    response
}
