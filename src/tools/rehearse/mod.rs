//! `doorbuster rehearse`: plays a crowd against a throwaway copy of an activity. Real nodes are used only if `--url` is
//! given, and however the rehearsal ends, the copy is removed from them.

mod call;
mod checks;
mod copy;
mod crowd;
mod page;
mod population;
mod progress;
mod report;
mod sale;
mod settings;
mod tally;
mod text;
mod timeline;
mod turns;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::value_parser;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use reqwest::{Method, Url};
use tokio::sync::SetOnce;
use tokio::time::Instant;

pub(super) use self::checks::Check;
use self::copy::Draft;
pub(super) use self::crowd::{Crowd, SHOP_CALLS, at_once};
pub(super) use self::population::{Buyer, Intent, Shape};
pub(super) use self::progress::Progress;
pub(super) use self::report::{Rehearsal, Report};
pub(super) use self::sale::Sale;
use self::settings::Settings;
pub(super) use self::tally::Status;
use super::temp_node::{Stop, TempNode};
use crate::api::{Client, Refused, http_url};
use crate::tools::output::{Output, ReaderLeft};

/// The most codes that are made up for one item.
const MOST_CODES: u64 = 1_000_000;

#[derive(clap::Args)]
pub struct Args {
    /// The real activity's JSON or TOML file, or `-` for standard input
    file: PathBuf,

    /// Real nodes to play on, comma-separated; DOORBUSTER_URL is not read [default: a throwaway private stack]
    #[arg(long, value_delimiter = ',', value_parser = http_url, requires = "key")]
    url: Vec<Url>,

    /// An admin key for the nodes in --url
    #[arg(long, env = "DOORBUSTER_KEY", hide_env_values = true)]
    key: Option<String>,

    /// Also write the report as one page, with plots
    #[arg(long, env = "DOORBUSTER_HTML", value_name = "FILE")]
    html: Option<PathBuf>,

    /// The longest that a hold lasts in the copy (1 to 86400)
    #[arg(long, env = "DOORBUSTER_HOLD_SECONDS", value_name = "SECONDS", default_value_t = 3)]
    #[arg(value_parser = value_parser!(u32).range(1..=86_400))]
    hold_seconds: u32,

    /// How long a queue may keep moving after the last buyer arrives (1 to 86400)
    #[arg(long, env = "DOORBUSTER_LINE_SECONDS", value_name = "SECONDS", default_value_t = 30)]
    #[arg(value_parser = value_parser!(u64).range(1..=86_400))]
    line_seconds: u64,

    /// The crowd's calls in flight at once; others wait, and the wait counts as latency (1 to 10000)
    #[arg(long, env = "DOORBUSTER_CONNECTIONS", value_name = "N", default_value_t = 256)]
    #[arg(value_parser = value_parser!(u16).range(1..=10_000))]
    connections: u16,

    /// How many codes to make up for each item with imported codes (1 to 1000000) [default: a running sale's stock, or
    /// else one for every two buyers in all]
    #[arg(long, env = "DOORBUSTER_CODES", value_name = "N", value_parser = value_parser!(u64).range(1..=MOST_CODES))]
    codes: Option<u64>,

    #[command(flatten)]
    crowd: Shape,
}

pub async fn run(args: Args, output: Output) -> Result<()> {
    let draft = Draft::read(&args.file)?;
    args.html.iter().try_for_each(|path| page::check_writable(path, &args.file))?;
    raise_open_files_limit(&args)?;
    let mut stop = Stop::listen()?;
    if args.url.is_empty() {
        on_a_private_stack(&args, &draft, &mut stop, output).await
    } else {
        on_real_nodes(&args, &draft, &mut stop, output).await
    }
}

/// Raises the limit on open files, because running out of them would look like nodes that do not answer.
fn raise_open_files_limit(args: &Args) -> Result<()> {
    let files = ((usize::from(args.connections) + 3 * SHOP_CALLS) * args.url.len().max(1)) as u64;
    let (soft, hard) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, soft.max(files), hard)
        .with_context(|| format!("the crowd needs {files} open files: lower --connections, or raise `ulimit -n`"))
}

async fn on_a_private_stack(args: &Args, draft: &Draft, stop: &mut Stop, output: Output) -> Result<()> {
    let mut temp_node = TempNode::start(&[])?;
    let played = stop.unless_asked(async {
        let progress = Progress::new(args.crowd.buyers)?;
        progress.announce("starting a private Postgres and Redis");
        let sale = Arc::new(Sale::on_private_node(&draft.id, &temp_node.ready().await?)?);
        create(&sale, args, draft).await?;
        play(sale, args, draft, progress).await
    });
    let published = played.await.and_then(|report| publish(&report, args, output));
    published.and(temp_node.remove().await)
}

async fn on_real_nodes(args: &Args, draft: &Draft, stop: &mut Stop, output: Output) -> Result<()> {
    let clients = args.url.iter().map(|url| Client::new(url.clone(), args.key.as_deref()));
    let sale = Arc::new(Sale::new(&draft.id, clients.collect::<Result<_>>()?));
    for node in &sale.nodes {
        stop.unless_asked(node.send(node.request(Method::GET, &["v1", "activities"]).query(&[("limit", 1)]))).await?;
    }
    tracing::info!("the copy is {}", sale.id);
    // A signal must not interrupt this call, or the node could create the copy after we had tried to remove it.
    let played = match create(&sale, args, draft).await {
        Err(error) if error.is::<Refused>() => return Err(error),
        Err(error) => Err(error),
        Ok(()) => stop.unless_asked(play(sale.clone(), args, draft, Progress::new(args.crowd.buyers)?)).await,
    };
    let published = played.and_then(|report| publish(&report, args, output));

    tracing::info!("removing the copy");
    let Err(cause) = stop.unless_asked(sale.remove()).await else { return published };
    let id = &sale.id;
    let url = &args.url[0];
    let left = anyhow::anyhow!(
        "the copy {id} could not be removed: {cause:#}\nTo remove it, with the same key:\n  \
         doorbuster activity close {id} --url {url}\n  \
         doorbuster activity release-holds {id} --url {url}\n  \
         doorbuster activity purge {id} --url {url}\n\
         If a refund is due, first report it as docs/guide/rehearsing.md shows."
    );
    match published {
        Err(error) if !error.is::<ReaderLeft>() => {
            tracing::error!("{left}");
            Err(error)
        }
        _ => Err(left),
    }
}

async fn create(sale: &Sale, args: &Args, draft: &Draft) -> Result<()> {
    // The node reports positions in the copy's JSON, which do not match the user's file.
    let without_position = |error: anyhow::Error| match error.downcast_ref() {
        Some(Refused(message)) => Refused(message.rsplit_once(" at line ").map_or(&**message, |it| it.0).into()).into(),
        None => error,
    };
    let created = sale.create(&draft.settings).await.map_err(without_position);
    created.with_context(|| format!("cannot make a copy of {}", args.file.display()))
}

/// Makes the copy ready for its crowd. Returns its settings, and notes how it differs from the real sale.
async fn prepare(sale: &Sale, args: &Args, draft: &Draft, differences: &mut Vec<String>) -> Result<Settings> {
    sale.check_every_node_has_it().await?;
    differences.extend(sale.restore_prices(draft).await?);
    let mut settings = sale.settings().await?;
    differences.extend(sale.shorten_holds(&settings, args.hold_seconds).await?);
    let imported = settings.items.iter().filter(|item| item.has_imported_codes()).count() as u64;
    let count = |item: &str| {
        let known = draft.code_counts.get(item).filter(|&&count| count > 0).map(|&count| count.min(MOST_CODES));
        args.codes.or(known).unwrap_or_else(|| u64::from(args.crowd.buyers).div_ceil(2 * imported))
    };
    differences.extend(sale.make_up_unit_codes(&mut settings, count).await?);
    differences.extend(untested(&settings));
    Ok(settings)
}

/// Plays a rush in each phase. A phase lasts until the last of its buyers has left, so none of them meets the next.
async fn play_rounds(crowd: &Arc<Crowd>, shape: &Shape, population: &[Buyer], progress: &Progress) -> Result<()> {
    let Crowd { sale, settings, .. } = &**crowd;
    let bots = population.iter().filter(|buyer| buyer.is_bot).count();
    progress.bar.inc_length((bots * (settings.rounds() - 1)) as u64);
    for round in 0..settings.rounds() {
        let arrivals = shape.arrivals(population, settings, round)?;
        let awaits_the_draw = settings.is_draw() && round == 0;
        if !awaits_the_draw {
            sale.begin(settings, round).await?;
        }
        match settings.phases.get(round) {
            Some(phase) => progress.announce(&format!("the crowd arrives for the phase {}", phase.id)),
            None => progress.announce("the crowd arrives"),
        }
        crowd.arrive(&arrivals, &progress.bar).await?;
        if awaits_the_draw {
            progress.announce("the draw is made");
            sale.draw(settings).await?;
        }
    }
    Ok(())
}

async fn play(sale: Arc<Sale>, args: &Args, draft: &Draft, progress: Progress) -> Result<Report> {
    let mut differences = draft.changes.clone();
    let settings = prepare(&sale, args, draft, &mut differences).await?;
    let population = args.crowd.population(&settings)?;
    differences.extend(sale.make_up_access_codes(&settings, &population).await?);

    let crowd = Arc::new(Crowd::new(sale, settings, args.connections.into(), |buyer, _| buyer.intent));
    let settings = &crowd.settings;
    let deadline = SetOnce::new();
    let rush = async {
        play_rounds(&crowd, &args.crowd, &population, &progress).await?;
        progress.announce("unpaid holds expire");
        Ok(deadline.set(Instant::now() + Duration::from_secs(args.line_seconds))?)
    };
    if settings.is_draw() || settings.waiting_list {
        let ((), has_ended) = tokio::try_join!(rush, crowd.serve_the_queue(&population, &deadline))?;
        let cut_short =
            format!("The queue was closed after {} s, while still moving (--line-seconds).", args.line_seconds);
        differences.extend((!has_ended).then_some(cut_short));
    } else {
        rush.await?;
    }
    crowd.settle().await?;

    progress.announce("replaying the log");
    let rehearsal = Rehearsal {
        activity: draft.original_id.clone(),
        copy: draft.id.clone(),
        nodes: args.url.iter().map(Url::to_string).collect(),
        crowd: args.crowd.clone(),
        differences,
    };
    let mut audit = crowd.audit().await?;
    // The other checks would also pass if no call had reached the sale.
    audit.checks.push(Check { claim: "the crowd reached the sale", ok: crowd.tally.lock().has_reached_the_sale() });
    Ok(Report::new(&crowd, &population, audit, Some(rehearsal)))
}

/// Describes the settings that a simulated crowd cannot test.
fn untested(settings: &Settings) -> impl Iterator<Item = String> {
    let tier = settings.tiers.iter().flatten().next();
    let has_phase_tiers = settings.phases.iter().any(|phase| phase.tiers.is_some());
    let untested = [
        settings
            .challenge
            .then(|| "Nobody solved the challenge, bots included: a call with a key needs no proof.".into()),
        match has_phase_tiers {
            true => Some("Every account had a tier that its phase admits, bots included.".into()),
            false => tier.map(|tier| format!("Every account had the tier {tier}, bots included.")),
        },
        (settings.admission == "draw").then(|| "The draw had no verified beacon, and waited for no round.".into()),
        settings.randomness_source.as_ref().map(|source| format!("The draw used a pretend value for {source}.")),
    ];
    untested.into_iter().flatten()
}

fn publish(report: &Report, args: &Args, output: Output) -> Result<()> {
    let printed = output.print(report, report);
    args.html.iter().try_for_each(|path| page::write(path, report))?;
    // The exit status must report a fault even if standard output was closed.
    ensure!(report.ok, Refused("the audit found a fault".into()));
    printed
}
