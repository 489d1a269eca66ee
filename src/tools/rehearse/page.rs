//! Renders a report as one HTML file, which loads nothing and runs no script. The template escapes all text.

use std::borrow::Borrow;
use std::fs::{self, OpenOptions};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use askama::Template;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use indicatif::HumanCount;
use sha2::{Digest, Sha256};

use super::report::{Rehearsal, Report};
use super::timeline::{Latency, round_up};

const STYLE: &str = include_str!("../../../web/rehearsal/style.css");

#[derive(Template)]
#[template(path = "rehearsal/page.html")]
struct Page<'a> {
    report: &'a Report,
    rehearsal: &'a Rehearsal,
    style: &'static str,
    style_hash: String,
    flags: Vec<String>,
    plots: [Plot; 2],
}

/// Lengths are in percent of the plot's area, so that it stretches to any width and its labels do not.
struct Plot {
    title: &'static str,
    series: Vec<Series>,
    x_ticks: Vec<Tick>,
    y_ticks: Vec<Tick>,
}

struct Series {
    name: String,
    class: &'static str,
    /// An SVG path.
    path: String,
}

struct Tick {
    at: f64,
    label: String,
}

/// Checks that the page can be written to `path`, without changing what is there.
pub fn check_writable(path: &Path, activity_file: &Path) -> Result<()> {
    let is_input = path.canonicalize().is_ok_and(|path| activity_file.canonicalize().is_ok_and(|file| file == path));
    ensure!(!is_input, "--html would overwrite the activity's file, {}", path.display());
    let is_new = !path.is_symlink() && !path.exists();
    let opened = OpenOptions::new().append(true).create(true).open(path);
    opened.and_then(|_| if is_new { fs::remove_file(path) } else { Ok(()) }).with_context(|| cannot_write(path))
}

pub fn write(path: &Path, report: &Report) -> Result<()> {
    let rehearsal = report.rehearsal.as_ref().context("only a rehearsal has a page")?;
    let crowd = serde_json::to_value(&rehearsal.crowd)?;
    let flag = |(name, value): (&String, &serde_json::Value)| {
        format!("--{} {}", name.replace('_', "-"), value.to_string().trim_end_matches(".0"))
    };
    let page = Page {
        report,
        rehearsal,
        style: STYLE,
        style_hash: BASE64_STANDARD.encode(Sha256::digest(STYLE)),
        flags: crowd.as_object().into_iter().flatten().map(flag).collect(),
        plots: [outcomes(report), latency(report)],
    };
    fs::write(path, page.render()?).with_context(|| cannot_write(path))
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", path.display())
}

fn count(number: impl Borrow<u64>) -> HumanCount {
    HumanCount(*number.borrow())
}

fn millis(millis: impl Borrow<f64>) -> String {
    match *millis.borrow() {
        millis @ ..1000.0 => format!("{millis:.1}\u{a0}ms"),
        millis => format!("{:.1}\u{a0}s", millis / 1000.0),
    }
}

fn colour(code: &str) -> &'static str {
    match code {
        "held" | "confirmed" => "won",
        "entered" => "entered",
        "rate_limited" => "limited",
        "all_held" | "not_enough_stock" => "all-held",
        "sold_out" | "off_sale" => "sold-out",
        "entry_required" | "already_entered" | "line_full" | "limit_reached" => "ruled",
        _ => "failed",
    }
}

/// Plots the calls in each step as bars, stacked by outcome.
fn outcomes(report: &Report) -> Plot {
    let steps = &report.timeline.steps;
    let seconds = report.timeline.step_seconds;
    let (top, y_ticks) = y_axis(report.timeline.peak_per_second());
    let width = 100.0 / steps.len() as f64;
    let mut floors = vec![100.0; steps.len()];
    let mut codes = Vec::from_iter(report.outcomes.keys());
    codes.sort_by_key(|code| colour(code) != "won");
    let series = |code: &String| {
        let bars = steps.iter().zip(&mut floors).enumerate().filter_map(|(index, (step, floor))| {
            let height = *step.outcomes.get(code)? as f64 / seconds / top * 100.0;
            *floor -= height;
            let (x, width) = ((index as f64 + 0.07) * width, width * 0.86);
            Some(format!("M{x:.2} {floor:.2}h{width:.2}v{height:.2}H{x:.2}z"))
        });
        Series { name: code.clone(), class: colour(code), path: bars.collect() }
    };
    Plot { title: "Calls a second", series: codes.into_iter().map(series).collect(), x_ticks: x_axis(report), y_ticks }
}

/// Plots a line for each latency percentile, with a gap where no call was due.
fn latency(report: &Report) -> Plot {
    let steps = Vec::from_iter(report.timeline.steps.iter().map(|step| step.latency_ms));
    let (top, y_ticks) = y_axis(steps.iter().flatten().map(|latency| latency.p99).fold(0.0, f64::max));
    let width = 100.0 / steps.len() as f64;
    let series = |name: &'static str, millis: fn(Latency) -> f64| {
        let points = steps.iter().enumerate().filter_map(|(index, &latency)| {
            let (x, y) = ((index as f64 + 0.5) * width, 100.0 - millis(latency?) / top * 100.0);
            let goes_on = index > 0 && steps[index - 1].is_some();
            Some(format!("{}{x:.2} {y:.2}h0", if goes_on { 'L' } else { 'M' }))
        });
        Series { name: name.into(), class: name, path: points.collect() }
    };
    let series = vec![series("p99", |it| it.p99), series("p90", |it| it.p90), series("p50", |it| it.p50)];
    Plot { title: "Latency in ms", series, x_ticks: x_axis(report), y_ticks }
}

fn x_axis(report: &Report) -> Vec<Tick> {
    let end = report.timeline.steps.len() as f64 * report.timeline.step_seconds;
    ticks(round_up(end / 5.0), end, |seconds| format!("{} s", (seconds * 1000.0).round() / 1000.0))
}

/// Returns the top of the axis, which is at or above `most`, and its ticks.
fn y_axis(most: f64) -> (f64, Vec<Tick>) {
    let gap = round_up((most / 5.0).max(1.0));
    let top = (most / gap).ceil().max(1.0) * gap;
    (top, ticks(gap, top, |value| count(value as u64).to_string()))
}

fn ticks(gap: f64, end: f64, label: fn(f64) -> String) -> Vec<Tick> {
    let values = (0..).map(|nth| f64::from(nth) * gap).take_while(|&value| value <= end);
    values.map(|value| Tick { at: (value / end * 1e4).round() / 100.0, label: label(value) }).collect()
}
