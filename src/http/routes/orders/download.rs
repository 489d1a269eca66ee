//! Sends all the orders that match a query, as CSV or as a workbook.

use std::sync::Arc;

use axum::body::Body;
use axum::http::header::{ACCEPT, CONTENT_LENGTH};
use axum::http::{HeaderMap, StatusCode, Version};
use chrono_tz::Tz;
use futures_util::TryStreamExt;
use rust_xlsxwriter::XlsxError;
use tokio_util::io::ReaderStream;

use super::workbook::{self, OrderBook};
use super::{OrderQuery, csv};
use crate::api::WORKBOOK;
use crate::domain::Invalid;
use crate::http::reply::typed;
use crate::http::transfer::transfer;
use crate::http::{App, Code, Handled, Problem};
use crate::offload;
use crate::projections::OrderFilter;

pub enum Format {
    Csv,
    Workbook,
}

impl Format {
    /// The first of them that `Accept` names.
    pub fn wanted(headers: &HeaderMap) -> Option<Self> {
        let mut ranges = headers.get_all(ACCEPT).iter().flat_map(|value| value.to_str().unwrap_or_default().split(','));
        ranges.find_map(|range| {
            let mut parts = range.split(';').map(str::trim);
            let format = match &*parts.next()?.to_ascii_lowercase() {
                "text/csv" => Self::Csv,
                WORKBOOK => Self::Workbook,
                _ => return None,
            };
            let is_refused = parts.any(|part| part.strip_prefix("q=").is_some_and(|weight| weight.parse() == Ok(0.0)));
            (!is_refused).then_some(format)
        })
    }
}

pub(super) async fn send_all(app: Arc<App>, query: OrderQuery, format: Format, version: Version) -> Handled {
    if query.cursor.is_some() || query.limit.is_some() {
        let field = if query.cursor.is_some() { "cursor" } else { "limit" };
        return Err(
            Invalid::new(field, "does not apply to CSV or a workbook, which has all the orders that match").into()
        );
    }
    let zone = query.zone()?;
    let permit = app.server.permits.take_for_csv(query.activity.as_ref())?;
    let filter = query.into_filter(&app).await?;
    match format {
        Format::Csv => {
            let orders = app.node.projections.all_orders(&filter, csv::record).await?;
            transfer(permit, version, csv::CONTENT_TYPE, csv::pages(orders)).await
        }
        Format::Workbook => {
            let (file, length) = offload::run(make_workbook(app, filter, zone)).await?;
            // The permit goes with the body, so that it also bounds the files that slow readers keep.
            let chunks = ReaderStream::new(tokio::fs::File::from_std(file)).inspect_ok(move |_| _ = &permit);
            let mut response = typed(StatusCode::OK, WORKBOOK, Body::from_stream(chunks));
            response.headers_mut().insert(CONTENT_LENGTH, length.into());
            Ok(response)
        }
    }
}

async fn make_workbook(app: Arc<App>, filter: OrderFilter, zone: Tz) -> Result<(std::fs::File, u64), Problem> {
    let failed = |error: XlsxError| Problem::new(Code::Unavailable, format!("the workbook cannot be written: {error}"));
    let mut pages = std::pin::pin!(app.node.projections.all_orders(&filter, workbook::row).await?);
    let mut book = OrderBook::new(zone).map_err(failed)?;
    while let Some(rows) = pages.try_next().await? {
        rows.into_iter().try_for_each(|row| book.add(row)).map_err(failed)?;
    }
    // Packing takes seconds, and cannot give way to other work meanwhile.
    tokio::task::spawn_blocking(|| book.finish()).await.expect("packing a workbook does not panic").map_err(failed)
}
