//! Signed checkpoints and receipts, and the command that checks them.

mod origins;
mod signing;
mod verifying;

use serde_json::{Value, json};

use crate::support::*;

impl Sale {
    pub async fn verifier_key(&self) -> String {
        text(self.node.anyone().get("/v1/verifier-key").await).trim_end().to_owned()
    }

    /// Waits for a checkpoint that covers the whole log.
    pub async fn checkpoint(&self) -> String {
        let seq = self.node.auditor().get(&self.path("/events?limit=1")).await.ok()["head"].to_string();
        let fetch = async || Some(self.node.anyone().get(&self.path("/checkpoint")).await.text);
        eventually("the log is signed", async || fetch().await.filter(|note| note.lines().nth(1) == Some(&seq))).await
    }

    /// As the hold's buyer gets it.
    pub async fn receipt(&self, hold: &Hold) -> String {
        let path = self.path(&format!("/reservations/{}/receipt", hold.id));
        text(self.node.buyer(&hold.buyer).get(&path).retried().await)
    }

    fn url(&self) -> String {
        format!("http://{}", self.node.address())
    }

    /// Reserves for `count` new buyers in one batch.
    async fn sell(&self, prefix: &str, count: usize) -> Vec<Hold> {
        let request = |number| json!({"buyer": format!("{prefix}-{number}"), "lines": [{"item": ITEM}]});
        let body = json!({"reservations": (0..count).map(request).collect::<Vec<_>>()});
        let reply = self.node.shop().post(&self.path("/batch"), body).await.ok();
        let hold = |result: &Value| serde_json::from_value(result["body"].clone()).unwrap();
        reply["results"].as_array().unwrap().iter().map(hold).collect()
    }
}

#[track_caller]
fn text(reply: Reply) -> String {
    reply.ok();
    assert_eq!(reply.header("content-type"), "text/plain; charset=utf-8");
    reply.text
}

fn origin(checkpoint: &str) -> &str {
    checkpoint.lines().next().unwrap()
}

/// Someone with no API key, who has been given a verifier key.
struct Stranger(Home);

impl Stranger {
    fn with_key(key: &str) -> Self {
        let home = Home::new();
        home.write("shop.key", format!("{key}\n"));
        Self(home)
    }

    /// Verifies `subject` against a URL or the text of a file, and expects this outcome, and `words` in the verdict.
    async fn finds(&self, subject: &str, against: Option<&str>, outcome: &str, words: &str) {
        self.0.write("subject", subject);
        self.0.write("other", against.unwrap_or_default());
        let against = match against {
            Some(url) if url.starts_with("http://") => format!("--against {url}"),
            Some(_) => "--against other".into(),
            None => String::new(),
        };
        let said =
            self.0.shell(&format!("doorbuster verify subject --key shop.key {against} 2>&1; echo $?")).await.ok();
        let status = if outcome == "VERIFIED" { "\n0\n" } else { "\n1\n" };
        assert!(said.starts_with(outcome) && said.contains(words) && said.ends_with(status), "{said}");
    }
}
