//! `doorbuster token`: signs a buyer's token as a shop's own login would, with the first buyer secret.

use anyhow::{Context, Result, anyhow, ensure};
use chrono::{SubsecRound, TimeDelta, Utc};
use clap::builder::NonEmptyStringValueParser;
use jsonwebtoken::{Algorithm, EncodingKey, Header};
use serde_json::json;

use super::data_dir::DataDir;
use crate::domain::Text;
use crate::embedded::Keys;
use crate::tools::output::Output;

#[derive(clap::Args)]
pub struct Args {
    /// The buyer's id
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    buyer: String,

    /// The buyer's account tier, such as `member`
    #[arg(long)]
    tier: Option<Text>,

    /// The buyer's device
    #[arg(long, value_name = "ID")]
    device: Option<Text>,

    /// One of the buyer's identities, such as `phone=+8613800000000`; repeat it for each kind
    #[arg(long = "identity", value_name = "KIND=VALUE", value_parser = identity)]
    identities: Vec<(Text, Text)>,

    /// How long the token is valid
    #[arg(long, env = "DOORBUSTER_TOKEN_SECONDS", value_name = "SECONDS", default_value_t = 3600)]
    token_seconds: u32,

    /// The secret to sign with; given a list, the first is used [default: the data folder's]
    #[arg(long, env = "DOORBUSTER_BUYER_SECRET", value_name = "SECRET", hide_env_values = true, value_delimiter = ',')]
    buyer_secret: Vec<String>,

    #[command(flatten)]
    data_dir: DataDir,
}

pub fn run(mut args: Args, output: Output) -> Result<()> {
    if args.buyer_secret.is_empty() {
        args.buyer_secret = Keys::in_force(&args.data_dir.folder()?).context("no --buyer-secret")?.buyer_secret;
    }
    let secret = args.buyer_secret.first().context("the data folder has no buyer secret")?;
    let key = EncodingKey::from_secret(secret.trim().as_bytes()).context("cannot sign with the buyer secret")?;
    let expires_at = Utc::now().trunc_subsecs(0) + TimeDelta::seconds(args.token_seconds.into());
    let mut claims = json!({"sub": args.buyer, "exp": expires_at.timestamp()});
    for (name, value) in [("tier", args.tier), ("device", args.device)] {
        if let Some(value) = value {
            claims[name] = json!(value);
        }
    }
    for (kind, value) in args.identities {
        let claim = &mut claims["identities"][&*kind];
        ensure!(claim.is_null(), "--identity {kind} is given twice");
        *claim = json!(value);
    }
    let token = jsonwebtoken::encode(&Header::new(Algorithm::HS256), &claims, &key)?;
    output.print(&json!({"token": token, "buyer": args.buyer, "expires_at": expires_at}), &token)
}

fn identity(text: &str) -> Result<(Text, Text)> {
    let (kind, value) = text.split_once('=').context("expected a kind and a value, such as phone=+8613800000000")?;
    let kind = kind.trim().parse().map_err(|cause| anyhow!("the kind {cause}"))?;
    Ok((kind, value.parse().map_err(|cause| anyhow!("the value {cause}"))?))
}
