//! `doorbuster events`: prints an activity's log, one event on each line. With `--follow`, it reconnects from the last
//! event that it printed, so a lost connection causes no gap and no repeat.

use std::pin::pin;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use clap::builder::NonEmptyStringValueParser;
use futures_util::StreamExt;
use reqwest::header::{ACCEPT, CONTENT_TYPE};
use reqwest::{Method, RequestBuilder, Response};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use sse_stream::SseByteStream;

use super::target::Target;
use crate::api::log::{Event, Notice};
use crate::api::{Client, EventPage, Raw, Refused, printable};
use crate::domain::Seq;
use crate::tools::output::Output;

const PAGE: u32 = 5_000;
const RECONNECT_PAUSE: Duration = Duration::from_millis(500);
const EVENT_STREAM: &str = "text/event-stream";

#[derive(clap::Args)]
pub struct Args {
    /// The activity's id
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    activity: String,

    #[command(flatten)]
    selection: Selection,

    /// Keep printing events as they happen, also across a restart of the node
    #[arg(long, short)]
    follow: bool,

    #[command(flatten)]
    target: Target,
}

#[derive(clap::Args, Serialize)]
struct Selection {
    /// Only events with a higher seq
    #[arg(long, value_name = "SEQ", default_value_t = 0)]
    after: Seq,

    /// Only events of this type, such as `confirmed`
    #[arg(long = "type", value_name = "TYPE")]
    #[serde(rename = "type")]
    kind: Option<String>,

    /// Only events about this buyer
    #[arg(long)]
    buyer: Option<String>,

    /// Only events about this reservation
    #[arg(long, value_name = "ID")]
    reservation: Option<String>,
}

pub async fn run(Args { activity, selection, follow, target }: Args, output: Output) -> Result<()> {
    let mut printer = Printer { client: target.client()?, activity, selection, last_id: None, output };
    if follow { printer.follow().await } else { printer.list().await }
}

struct Printer {
    client: Client,
    activity: String,
    /// The filters. Their `after` advances as events are printed.
    selection: Selection,
    /// The id of the last server-sent event, which is sent back on reconnecting.
    last_id: Option<String>,
    output: Output,
}

impl Printer {
    fn request(&self) -> RequestBuilder {
        self.client.activity(Method::GET, &self.activity, "events").query(&self.selection)
    }

    async fn list(&mut self) -> Result<()> {
        // Stop at the head that the first page gave, because a rush may write faster than a terminal prints.
        let mut first_head = None;
        loop {
            let page: EventPage<Raw<Event>> = self.client.json(self.request().query(&[("limit", PAGE)])).await?;
            page.events.iter().try_for_each(|event| self.print(event))?;
            let end = *first_head.get_or_insert(page.head);
            let Some(after) = page.next_after.filter(|&after| after < end) else { return Ok(()) };
            self.selection.after = after;
        }
    }

    /// Reconnects whenever the stream ends. A failure of the first connection is an error, because it more likely means
    /// a wrong address than a restart.
    async fn follow(&mut self) -> Result<()> {
        let mut response = self.connect().await?;
        loop {
            self.print_stream(response).await?;
            tracing::warn!("the stream broke off after seq {}; reconnecting", self.selection.after);
            response = loop {
                tokio::time::sleep(RECONNECT_PAUSE).await;
                match self.connect().await {
                    Err(error) if !error.is::<Refused>() => tracing::debug!("{error:#}"),
                    settled => break settled?,
                }
            };
            tracing::info!("following again");
        }
    }

    async fn connect(&self) -> Result<Response> {
        let request = self.request().header(ACCEPT, EVENT_STREAM);
        let response =
            self.client.send(request.header("last-event-id", self.last_id.as_deref().unwrap_or_default())).await?;
        match response.headers().get(CONTENT_TYPE) {
            Some(kind) if kind.as_bytes().starts_with(EVENT_STREAM.as_bytes()) => Ok(response),
            _ => bail!("{} did not answer with an event stream", response.url()),
        }
    }

    /// Prints events until the connection ends, whether cleanly or not.
    async fn print_stream(&mut self, response: Response) -> Result<()> {
        let mut messages = pin!(SseByteStream::new(response.bytes_stream()));
        while let Some(Ok(message)) = messages.next().await {
            let Some(data) = message.data else { continue };
            match message.event.as_deref() {
                None => self.print(&parse(&data)?)?,
                Some("damaged") => bail!(printable(&parse::<Notice>(&data)?.detail)),
                Some("lost") => tracing::warn!("{}", printable(&parse::<Notice>(&data)?.detail)),
                Some(_) => {}
            }
            self.last_id = message.id.or(self.last_id.take());
        }
        Ok(())
    }

    fn print(&mut self, event: &Raw<Event>) -> Result<()> {
        self.selection.after = event.value.seq;
        self.output.print(event, std::fmt::from_fn(|f| f.write_str(&line(&event.value))))
    }
}

fn parse<T: DeserializeOwned>(data: &str) -> Result<T> {
    serde_json::from_str(data).context("cannot read an event from the node")
}

fn line(event: &Event) -> String {
    printable(&format!("{:>6}  {:27}  {:16}  {}", event.seq, event.at.to_string(), event.kind, particulars(event)))
}

/// Formats the data of any event as `name=value` pairs. A value that is not one plain word is printed as JSON.
pub fn particulars(event: &Event) -> String {
    let is_word = |text: &str| !text.is_empty() && !text.contains(|c: char| c.is_whitespace() || "\"=".contains(c));
    let fields = event.data.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null());
    let pairs = fields.map(|(name, value)| match value {
        Value::String(text) if is_word(text) => format!("{name}={text}"),
        other => format!("{name}={other}"),
    });
    pairs.collect::<Vec<_>>().join(" ")
}
