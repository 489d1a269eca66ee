//! Audits an export, with no server or database. The hash covers a line's payload and people read its `data`, so the
//! two must say the same.

use std::io::{self, BufRead, Read};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::Deserialize;
use serde_json::Value;

use super::unique_keys::UniqueKeys;
use super::{Audit, Verdict};
use crate::domain::{ActivityId, Seq, Time};
use crate::events::{Corruption, Hash, Record};

/// This limit is above the longest event that a node accepts, counting both its JSON and its payload.
const LONGEST_LINE: u64 = 32 << 20;

/// Hashes that were written down when the stream could be trusted.
#[derive(Clone, Copy, Default)]
pub struct Noted {
    /// The export must end with this one.
    pub head: Option<Hash>,
    /// The export must pass through this one.
    pub passes: Option<Hash>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Line {
    activity: ActivityId,
    seq: Seq,
    at: Time,
    #[serde(rename = "type")]
    kind: String,
    hash: String,
    data: Value,
    version: i16,
    payload: String,
    #[serde(default)]
    personal: String,
}

/// Audits the export in `file`, skipping blank lines. `visit` is given each event that follows from those before it.
pub fn check_export(
    mut file: impl BufRead,
    noted: Noted,
    mut visit: impl FnMut(&ActivityId, &Record),
) -> io::Result<Verdict> {
    let mut check = Check { audit: None, noted };
    let mut text = Vec::new();
    for number in 1.. {
        text.clear();
        if file.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut text)? == 0 {
            break;
        }
        if !text.trim_ascii().is_empty()
            && let Err(Corruption { seq, cause }) = check.line(&text, &mut visit)
        {
            return Ok(check.conclude(Some(Corruption::at(seq, format_args!("line {number}: {cause}")))));
        }
    }
    let damage = check.end().err();
    Ok(check.conclude(damage))
}

struct Check {
    /// The activity that the first line names, and its audit. `None` before that line.
    audit: Option<(ActivityId, Audit)>,
    noted: Noted,
}

impl Check {
    fn reached(&self) -> (Seq, Option<Hash>) {
        self.audit.as_ref().map_or((0, None), |(_, audit)| (audit.chain.seq, Some(audit.chain.hash)))
    }

    fn line(&mut self, text: &[u8], mut visit: impl FnMut(&ActivityId, &Record)) -> Result<(), Corruption> {
        let (seq, hash) = self.reached();
        let wrong = |cause: String| Corruption::at(seq + 1, cause);
        if hash.is_some() && hash == self.noted.head {
            return Err(wrong("it comes after the noted head; for a hash noted in mid-sale, use --passes".into()));
        }
        let line = serde_json::from_slice(text).and_then(|UniqueKeys| serde_json::from_slice::<Line>(text));
        let line = line.map_err(|error| wrong(format!("it is not an event: {error}")))?;
        let decode = |name, text| BASE64_STANDARD.decode(text).map_err(|error| wrong(format!("{name}: {error}")));
        let payload = decode("payload", &line.payload)?.into();
        let personal = decode("personal", &line.personal)?.into();
        let hash = hex::FromHex::from_hex(&line.hash).map_err(|error| wrong(format!("hash: {error}")))?;
        let record = Record {
            seq: line.seq,
            at: line.at,
            kind: line.kind.into(),
            version: line.version,
            payload,
            personal,
            hash,
        };

        let fresh = || (line.activity.clone(), Audit { may_be_public: true, ..Audit::new(line.activity.clone()) });
        let (activity, audit) = self.audit.get_or_insert_with(fresh);
        if line.activity != *activity {
            return Err(wrong(format!("it is of the activity {}, not {activity}", line.activity)));
        }
        audit.follow(&record)?;
        visit(activity, &record);
        self.noted.passes.take_if(|noted| *noted == hash);
        let decoded = serde_json::to_value(record.data()?).expect("stored types are plain data");
        difference(&line.data, &decoded).map_or(Ok(()), |difference| Err(wrong(format!("data{difference}"))))
    }

    fn end(&self) -> Result<(), Corruption> {
        let (seq, hash) = self.reached();
        if hash.is_none() {
            return Err(Corruption::at(1, "the file has no events"));
        }
        match self.noted.head.filter(|&head| Some(head) != hash).or(self.noted.passes) {
            Some(_) => {
                Err(Corruption::at(seq + 1, "the file ends without the noted hash: it is cut off, or rewritten"))
            }
            None => Ok(()),
        }
    }

    fn conclude(self, damage: Option<Corruption>) -> Verdict {
        self.audit.map_or_else(|| Audit::new(ActivityId::stored("")), |(_, audit)| audit).conclude(damage)
    }
}

/// Describes the first difference between a line's `data` and its decoded payload.
fn difference(shown: &Value, decoded: &Value) -> Option<String> {
    match (shown, decoded) {
        (Value::Object(left), Value::Object(right)) if left.keys().all(|key| right.contains_key(key)) => right
            .iter()
            .find_map(|(key, value)| difference(&shown[key], value).map(|difference| format!(".{key}{difference}"))),
        (Value::Array(left), Value::Array(right)) if left.len() == right.len() => (0..left.len()).find_map(|index| {
            difference(&left[index], &right[index]).map(|difference| format!("[{index}]{difference}"))
        }),
        // Only rates are fractions. JSON tools write 5.0 as 5, and may round a last digit.
        (Value::Number(left), Value::Number(right)) if right.is_f64() && is_near(left.as_f64(), right.as_f64()) => None,
        _ => (shown != decoded).then(|| format!(" is {shown}, and the payload says {decoded}")),
    }
}

fn is_near(left: Option<f64>, right: Option<f64>) -> bool {
    left.zip(right).is_some_and(|(left, right)| (left - right).abs() <= right.abs() * 1e-12)
}
