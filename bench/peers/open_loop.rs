//! Sends requests at even intervals, and prints their latencies as JSON. A latency runs from when the request was due,
//! so one that waits for a free connection counts its wait. It stops at the count, or when standard input closes.

use std::fs::File;
use std::io::{self, BufReader, Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::path::PathBuf;
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use hdrhistogram::Histogram;
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;
use serde_json::json;
use tokio::io::AsyncReadExt;

const PATIENCE: Duration = Duration::from_secs(30);

#[derive(clap::Args)]
pub struct Settings {
    /// On loopback
    #[arg(long)]
    port: u16,
    /// The first line of every request
    #[arg(long)]
    line: String,
    /// A file with the rest of each
    #[arg(long)]
    requests: PathBuf,
    /// The size of each in that file
    #[arg(long)]
    bytes: usize,
    #[arg(long)]
    per_second: f64,
    #[arg(long)]
    count: u32,
    #[arg(long)]
    connections: usize,
}

/// A connection's number, and the status and time of its answer.
type Answer = (usize, u16, Instant);

/// This thread keeps the schedule, since tokio's timers round up to a millisecond. Another reads the answers.
pub fn run(settings: &Settings) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_io().build()?;
    let (answers, answered) = mpsc::channel();
    let mut connections = Vec::new();
    for number in 0..settings.connections {
        let stream = TcpStream::connect((Ipv4Addr::LOCALHOST, settings.port))?;
        stream.set_nodelay(true)?;
        stream.set_nonblocking(true)?;
        runtime.spawn(read_answers(number, stream.try_clone()?, answers.clone()));
        connections.push(stream);
    }
    // The server is given time to accept them all.
    thread::sleep(Duration::from_millis(200));
    let watcher = thread::spawn(|| io::copy(&mut io::stdin(), &mut io::sink()));

    let mut file = BufReader::with_capacity(1 << 16, File::open(&settings.requests)?);
    let mut request = [settings.line.as_bytes(), b"\r\n", &vec![0; settings.bytes]].concat();
    let (mut micros, mut created) = (Histogram::<u64>::new(3)?, 0);
    let (start, start_cpu) = (Instant::now(), cpu_seconds()?);
    let mut dues = vec![start; connections.len()];
    // Connections take turns, so none sits idle for long enough to be closed.
    let mut take_answer = |dues: &[Instant]| -> Result<usize> {
        let (number, status, at) = answered.recv_timeout(PATIENCE).context("a request got no answer")??;
        micros.record(at.duration_since(dues[number]).as_micros() as u64)?;
        created += u32::from(status == 201);
        Ok(number)
    };

    let mut sent = 0;
    while sent < settings.count as usize && !watcher.is_finished() {
        file.read_exact(&mut request[settings.line.len() + 2..]).context("the requests ran out")?;
        let due = start + Duration::from_secs_f64(sent as f64 / settings.per_second);
        let number = if sent < connections.len() { sent } else { take_answer(&dues)? };
        thread::sleep(due.saturating_duration_since(Instant::now()));
        dues[number] = due;
        connections[number].write_all(&request)?;
        sent += 1;
    }
    for _ in 0..sent.min(connections.len()) {
        take_answer(&dues)?;
    }

    let millis = |quantile| micros.value_at_quantile(quantile) as f64 / 1e3;
    let tally = json!({
        "answered": sent, "created": created,
        "seconds": start.elapsed().as_secs_f64(), "cpu_seconds": cpu_seconds()? - start_cpu,
        "p50_ms": millis(0.5), "p99_ms": millis(0.99), "worst_ms": millis(1.0),
    });
    println!("{tally}");
    Ok(())
}

fn cpu_seconds() -> Result<f64> {
    let usage = getrusage(UsageWho::RUSAGE_SELF)?;
    Ok((usage.user_time() + usage.system_time()).num_microseconds() as f64 / 1e6)
}

async fn read_answers(number: usize, stream: TcpStream, answers: mpsc::Sender<Result<Answer>>) -> Result<()> {
    let (mut stream, mut buffer) = (tokio::net::TcpStream::from_std(stream)?, Vec::with_capacity(1_024));
    loop {
        let status = read_answer(&mut stream, &mut buffer).await;
        let has_failed = status.is_err();
        if answers.send(status.map(|status| (number, status, Instant::now()))).is_err() || has_failed {
            return Ok(());
        }
    }
}

/// Both kinds of server write their headers' names in lower case, and give every answer a length.
async fn read_answer(stream: &mut tokio::net::TcpStream, buffer: &mut Vec<u8>) -> Result<u16> {
    buffer.clear();
    loop {
        ensure!(stream.read_buf(buffer).await? > 0, "the server closed a connection");
        let Some(end) = buffer.windows(4).position(|bytes| bytes == b"\r\n\r\n") else { continue };
        let head = str::from_utf8(&buffer[..end])?;
        let length = head.lines().find_map(|line| line.strip_prefix("content-length: "));
        if buffer.len() >= end + 4 + length.context("an answer has no length")?.parse::<usize>()? {
            return Ok(head.split(' ').nth(1).context("an answer has no status")?.parse()?);
        }
    }
}
