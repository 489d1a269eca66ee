//! Checks a receipt, an export or a draw with nothing but a verifier key, and compares it with other views of the same log. A
//! check that does not pass is a verdict. Only input that cannot be read or fetched is an error.

mod draw;
mod export;
mod input;
mod public_log;
mod receipt;
mod verdict;

use anyhow::{Result, bail};

use self::input::Input;
pub use self::input::read_key;
pub use self::verdict::{Outcome, Verdict};
use crate::proofs::VerifierKey;

/// `subject` and `against` are each a file's name or a URL.
pub async fn verify(subject: &str, against: Option<&str>, key: &VerifierKey) -> Result<Verdict> {
    let subject = Input::open(subject)?;
    let against = against.map(Input::open).transpose()?;
    match (subject, against) {
        (Input::Receipt(text), against) => receipt::verify(&text, against, key).await,
        (Input::Export(export), against) => export::verify(*export, against, key).await,
        (Input::Checkpoint(_), _) => bail!("a checkpoint alone proves nothing: give an export, and it as --against"),
        (Input::Url(url), against) => draw::verify(url, against, key).await,
    }
}
