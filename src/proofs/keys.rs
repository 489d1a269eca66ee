//! The Ed25519 keys that sign and verify notes, in the text forms of Go's `sumdb/note`. No error quotes a secret.

use std::fmt;
use std::str::FromStr;

use anyhow::{Context, Error, Result, anyhow, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use signed_note::{Note, NoteError, Signer, StandardSigner, StandardVerifier, Verifier, VerifierList};

const SECRET_PREFIX: &str = "PRIVATE+KEY+";
/// The byte that comes before an Ed25519 key.
const ED25519: u8 = 1;
/// A receipt has the name twice, and should stay small.
const LONGEST_NAME: usize = 64;

/// It has no `Debug`, which keeps it out of logs.
pub struct SigningKey {
    signer: StandardSigner,
    pub verifier: VerifierKey,
}

#[derive(Clone)]
pub struct VerifierKey {
    text: String,
    verifier: StandardVerifier,
}

impl SigningKey {
    /// Returns the text of a new key.
    pub fn generate(name: &str) -> Result<String> {
        check_name(name)?;
        let seed: [u8; 32] = rand::random();
        let id = VerifierKey::of_seed(name, &seed)?.verifier.key_id();
        Ok(format!("{SECRET_PREFIX}{name}+{id:08x}+{}", BASE64_STANDARD.encode([&[ED25519], &seed[..]].concat())))
    }

    pub fn name(&self) -> &str {
        self.signer.name()
    }

    pub(super) fn sign(&self, text: &[u8]) -> String {
        let mut note = Note::new(text, &[]).expect("a checkpoint has no control characters");
        note.add_sigs(&[&self.signer]).expect("the key's name was checked");
        String::from_utf8(note.to_bytes()).expect("a note is UTF-8")
    }
}

impl FromStr for SigningKey {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let text = text.trim();
        let malformed = || anyhow!("it is not a signing key as `doorbuster signing-key` makes them, {SECRET_PREFIX}…");
        let signer = StandardSigner::new(text).map_err(|_| malformed())?;
        check_name(signer.name())?;
        let seed = BASE64_STANDARD.decode(text.splitn(5, '+').last().unwrap_or_default()).map_err(|_| malformed())?;
        let verifier = VerifierKey::of_seed(signer.name(), seed.last_chunk().ok_or_else(malformed)?)?;
        Ok(Self { signer, verifier })
    }
}

fn check_name(name: &str) -> Result<()> {
    ensure!(
        signed_note::is_key_name_valid(name) && name.len() <= LONGEST_NAME && !name.contains(char::is_control),
        "a key's name must have 1 to {LONGEST_NAME} bytes and no space or `+`, such as shop.example"
    );
    Ok(())
}

impl VerifierKey {
    fn of_seed(name: &str, seed: &[u8; 32]) -> Result<Self> {
        let public = ed25519_dalek::SigningKey::from_bytes(seed).verifying_key();
        signed_note::new_ed25519_verifier_key(name, &public).parse()
    }

    pub fn name(&self) -> &str {
        self.verifier.name()
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }

    pub(super) fn verify(&self, note: &Note) -> Result<()> {
        match note.verify(&VerifierList::new(vec![Box::new(self.verifier.clone())])) {
            Ok(_) => Ok(()),
            Err(NoteError::UnverifiedNote) => Err(anyhow!("the checkpoint was not signed with this key")),
            Err(_) => Err(anyhow!("the checkpoint's signature does not match its text")),
        }
    }
}

impl FromStr for VerifierKey {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let text = text.trim();
        ensure!(!text.starts_with(SECRET_PREFIX), "it is the secret signing key: give the verifier key instead");
        let verifier = StandardVerifier::new(text).context("it is not a verifier key, NAME+ID+KEY")?;
        Ok(Self { text: text.to_owned(), verifier })
    }
}

impl fmt::Display for VerifierKey {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.text)
    }
}
