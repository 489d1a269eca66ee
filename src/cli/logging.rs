//! Writes the process's log to standard error, as text or as one JSON object on each line. A line that is written
//! during a request includes the request's id.

use std::fmt;
use std::io::{self, IsTerminal};

use tracing::{Event, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields, format};
use tracing_subscriber::prelude::*;
use tracing_subscriber::registry::LookupSpan;

use crate::http::request_id;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

pub fn start(filter: Targets, format: LogFormat) {
    let lines = tracing_subscriber::fmt::layer()
        .with_writer(io::stderr)
        .with_ansi(io::stderr().is_terminal())
        // Otherwise the layer would report a closed standard error on standard error, and panic.
        .log_internal_errors(false)
        .event_format(format);
    tracing_subscriber::registry().with(lines).with(filter).init();
}

impl<S, N> FormatEvent<S, N> for LogFormat
where
    S: Subscriber + for<'a> LookupSpan<'a>,
    N: for<'a> FormatFields<'a> + 'static,
{
    fn format_event(&self, context: &FmtContext<'_, S, N>, mut writer: Writer<'_>, event: &Event<'_>) -> fmt::Result {
        let mut line = String::new();
        let plain = format().with_target(false);
        let draft = Writer::new(&mut line);
        match self {
            Self::Text => plain.with_ansi(writer.has_ansi_escapes()).format_event(context, draft, event)?,
            Self::Json => {
                let json = plain.json().flatten_event(true).with_current_span(false).with_span_list(false);
                json.format_event(context, draft, event)?;
            }
        }
        match (self, request_id()) {
            (_, None) => writer.write_str(&line),
            (Self::Text, Some(id)) => writeln!(writer, "{} request_id={id}", line.trim_end()),
            (Self::Json, Some(id)) => {
                writeln!(writer, r#"{},"request_id":"{id}"}}"#, line.trim_end().strip_suffix('}').ok_or(fmt::Error)?)
            }
        }
    }
}
