//! What `verify` concludes, in words for someone who does not program: what is proved, what is not, and what is wrong.

use std::fmt::{self, Display};

use serde::Serialize;
use serde_json::{Map, Value};

use crate::api::printable;

/// From best to worst. A verdict has the worst that any of its checks found.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    #[default]
    Verified,
    /// Nothing is wrong, but no signature covers all of it, or a draw is not proved fair.
    Incomplete,
    /// The shop signed for an event that its log no longer has, and says that it lost data.
    Lost,
    Failed,
}

#[derive(Default, Serialize)]
pub struct Verdict {
    pub outcome: Outcome,
    /// What was checked, such as "the receipt".
    subject: String,
    problems: Vec<String>,
    proved: Vec<String>,
    not_proved: Vec<String>,
    /// Lists under their headings, which only the text has.
    #[serde(skip)]
    sections: Vec<(String, Vec<String>)>,
    /// Details for programs, which only the JSON has.
    facts: Map<String, Value>,
}

impl Verdict {
    pub fn about(subject: impl Display) -> Self {
        Self { subject: subject.to_string(), ..Self::default() }
    }

    pub fn proves(&mut self, sentence: impl Display) {
        self.proved.push(sentence.to_string());
    }

    pub fn does_not_prove(&mut self, sentence: impl Display) {
        self.not_proved.push(sentence.to_string());
    }

    pub fn problem(&mut self, outcome: Outcome, sentence: impl Display) {
        self.outcome = self.outcome.max(outcome);
        self.problems.push(sentence.to_string());
    }

    /// Returns what a check gave, or else records its error as a failure.
    pub fn require<T>(&mut self, checked: anyhow::Result<T>) -> Option<T> {
        let sentence = |error| {
            let mut text = format!("{error:#}.");
            text.get_mut(..1).into_iter().for_each(str::make_ascii_uppercase);
            text
        };
        checked.map_err(|error| self.problem(Outcome::Failed, sentence(error))).ok()
    }

    /// Adds a list after the conclusions. An empty one is left out.
    pub fn section(&mut self, heading: impl Display, lines: impl IntoIterator<Item = String>) {
        self.sections.push((heading.to_string(), Vec::from_iter(lines)));
    }

    pub fn fact(&mut self, name: &str, value: impl Serialize) {
        self.facts.insert(name.to_owned(), serde_json::to_value(value).expect("facts are plain data"));
    }
}

impl Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let subject = printable(&self.subject);
        match self.outcome {
            Outcome::Verified => write!(f, "VERIFIED: {subject} passed every check."),
            Outcome::Incomplete => write!(f, "INCOMPLETE: {subject} could be checked only in part."),
            Outcome::Lost => write!(f, "LOST: the shop signed for events that its log no longer has."),
            Outcome::Failed => write!(f, "FAILED: {subject} did not pass the checks."),
        }?;
        let conclusions = [("Problems", &self.problems), ("Proved", &self.proved), ("Not proved", &self.not_proved)];
        let sections = self.sections.iter().map(|(heading, lines)| (heading.as_str(), lines));
        for (heading, sentences) in conclusions.into_iter().chain(sections) {
            if !sentences.is_empty() {
                write!(f, "\n\n{heading}:")?;
            }
            sentences.iter().try_for_each(|sentence| write!(f, "\n  - {}", printable(sentence)))?;
        }
        Ok(())
    }
}
