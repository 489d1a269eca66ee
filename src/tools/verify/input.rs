//! Recognises what a user has given by its content. Mail programs and editors change a file's encoding, line endings and
//! empty lines, none of which is signed, so those are put right first.

use std::io::{BufRead, BufReader, Cursor, Read};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;
use reqwest::Url;

use super::export::Export;
use crate::api::http_url;
use crate::proofs::{Receipt, TreeHash, VerifierKey};
use crate::tools::input;

/// This is above the receipt of the longest event that a node accepts.
const LONGEST_TEXT: u64 = 32 << 20;
/// How much of a file is read to tell an export from the rest.
const PEEK: u64 = 4 << 10;
const SIGNATURE_MARK: &str = "— ";

pub enum Input {
    Receipt(String),
    Checkpoint(String),
    Export(Box<Export>),
    Url(Url),
}

impl Input {
    pub fn open(name: &str) -> Result<Self> {
        if name.starts_with("http://") || name.starts_with("https://") {
            return http_url(name).map(Self::Url);
        }
        Ok(input::read(Path::new(name), Self::read)?.1)
    }

    fn read(file: impl Read) -> Result<Self> {
        let mut file = decoded(file);
        let mut start = Vec::new();
        file.by_ref().take(PEEK).read_to_end(&mut start)?;
        let is_export = start.trim_ascii_start().starts_with(b"{");
        let file = Cursor::new(start).chain(file);
        if is_export {
            return Export::read(file).map(Box::new).map(Self::Export);
        }
        let text = text_of(file)?;
        let lines: Vec<&str> = text.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
        match lines[..] {
            [] => bail!("it is empty"),
            [Receipt::HEADER, ..] => {
                let hashes = lines.iter().skip(3).take_while(|line| TreeHash::parse_hash(line).is_ok()).count();
                let (proof, note) = lines.split_at(lines.len().min(3 + hashes));
                Ok(Self::Receipt(format!("{}\n\n{}", proof.join("\n"), note_of(note)?)))
            }
            [_, size, _, _, ..] if size.parse::<u64>().is_ok() => note_of(&lines).map(Self::Checkpoint),
            _ => bail!("it is not a receipt, an export or a checkpoint"),
        }
    }
}

fn note_of(lines: &[&str]) -> Result<String> {
    let signed = lines.iter().position(|line| line.starts_with(SIGNATURE_MARK));
    let signed = signed.context("it has no signature line: it is cut off, or was not saved as Unicode")?;
    let (text, signatures) = lines.split_at(signed);
    Ok(format!("{}\n\n{}\n", text.join("\n"), signatures.join("\n")))
}

fn decoded(file: impl Read) -> impl BufRead {
    BufReader::new(DecodeReaderBytesBuilder::new().build(file))
}

fn text_of(file: impl Read) -> Result<String> {
    let mut bytes = Vec::new();
    file.take(LONGEST_TEXT + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= LONGEST_TEXT, "it is not an export, and too large to be anything else");
    Ok(String::from_utf8(bytes).ok().context("it is not text in UTF-8 or UTF-16")?.replace('\r', "\n"))
}

/// Reads a verifier key that is given as itself, or as the name of a file. Every key has two `+`.
pub fn read_key(given: &str) -> Result<VerifierKey> {
    let path = Path::new(given);
    if given.matches('+').count() >= 2 && !path.exists() {
        return given.parse().context("--key");
    }
    Ok(input::read(path, |file| text_of(decoded(file))?.parse()).context("--key is not a key, so it must be a file")?.1)
}
