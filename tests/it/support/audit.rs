//! The check that ends a test: folds an activity's events with none of the engine's code, and compares the result
//! with the public status and the orders. Then it asks for the node's own audit.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::sale::Sale;
use super::wait::eventually;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Counts {
    stock: i64,
    available: i64,
    held: i64,
    sold: i64,
}

#[derive(Debug, Default)]
struct Ledger {
    items: BTreeMap<String, Counts>,
    /// Each reservation's status.
    reservations: BTreeMap<String, String>,
    /// As the latest settings have them.
    quotas: Vec<Value>,
    phases_begun: BTreeSet<String>,
}

impl Sale {
    pub async fn audit(&self) {
        // Holds may be expiring meanwhile: the three readings count only if the stream stood still across them.
        let (status, orders, events) = eventually("the status, orders and events are of one moment", async || {
            let status = self.node.auditor().get(&self.path("")).retried().await.ok();
            let orders = self.order_pages("&limit=10000").await.concat();
            let events = self.events().await;
            (status["seq"] == events.last()?["seq"]).then_some((status, orders, events))
        })
        .await;

        let mut ledger = Ledger::default();
        for (seq, event) in (1..).zip(&events) {
            assert_eq!(event["seq"], seq, "the stream has a gap");
            ledger.apply(event);
            let negative = ledger.items.values().any(|counts| counts.available.min(counts.held).min(counts.sold) < 0);
            assert!(!negative, "{event} leaves {:?}", ledger.items);
            for quota in &ledger.quotas {
                assert!(ledger.taken_of(quota) <= number(&quota["size"]), "{event} exceeds {quota}");
            }
        }

        let shown = list(&status["items"]).iter().map(|item| {
            let [stock, available, held, sold] = ["stock", "available", "held", "sold"].map(|name| number(&item[name]));
            (text(&item["id"]), Counts { stock, available, held, sold })
        });
        assert_eq!(BTreeMap::from_iter(shown), ledger.items, "the status disagrees with the log");
        assert_eq!(orders.len(), ledger.reservations.len(), "there is not one order for each reservation");
        let projected = orders.iter().map(|order| (text(&order["id"]), text(&order["status"])));
        assert_eq!(BTreeMap::from_iter(projected), ledger.reservations, "the orders disagree with the log");

        let verdict = self.node.auditor().get(&self.path("/audit")).await.ok();
        assert_eq!(verdict["findings"], Value::Array(Vec::new()), "the node's own audit has findings");
    }
}

impl Ledger {
    fn apply(&mut self, event: &Value) {
        match event["type"].as_str().unwrap() {
            "created" | "edited" => {
                for item in list(&event["data"]["items"]) {
                    let stock = number(&item["stock"]);
                    self.items.entry(text(&item["id"])).or_insert(Counts { stock, available: stock, held: 0, sold: 0 });
                }
                self.quotas = event["data"]["quotas"].as_array().cloned().unwrap_or_default();
            }
            "phase_began" => {
                assert!(self.phases_begun.insert(text(&event["data"]["phase"])), "a phase begins once, but: {event}");
                for added in list(&event["data"]["add_stock"]) {
                    self.add_stock(&added["item"], &added["units"]);
                }
            }
            // The units for a phase that has yet to begin are in its `phase_began`.
            "codes_added" if event["data"]["phase"].as_str().is_none_or(|phase| self.phases_begun.contains(phase)) => {
                self.add_stock(&event["data"]["item"], &event["data"]["count"]);
            }
            "changed" => {
                self.shift(&event["data"]["from"], [1, -1, 0]);
                self.change(event, Some("held"), "held", [-1, 1, 0]);
            }
            "reserved" => self.change(event, None, "held", [-1, 1, 0]),
            "confirmed" => self.change(event, Some("held"), "confirmed", [0, -1, 1]),
            ended @ ("expired" | "released") => self.change(event, Some("held"), ended, [1, -1, 0]),
            "reinstated" => self.change(event, Some("expired"), "held", [-1, 1, 0]),
            "refunded" if !list(&event["data"]["lines"]).is_empty() => {
                let status = if event["data"]["ends_order"] == true { "refunded" } else { "confirmed" };
                self.change(event, Some("confirmed"), status, [i64::from(event["data"]["restock"] == true), 0, -1]);
            }
            "stock_adjusted" => self.add_stock(&event["data"]["item"], &event["data"]["change"]),
            _ => {}
        }
    }

    fn add_stock(&mut self, item: &Value, units: &Value) {
        let counts = self.items.get_mut(&text(item)).unwrap();
        counts.stock += number(units);
        counts.available += number(units);
    }

    fn taken_of(&self, quota: &Value) -> i64 {
        list(&quota["items"]).iter().map(|item| self.items[&text(item)]).map(|counts| counts.held + counts.sold).sum()
    }

    /// Takes a reservation from one status to another, and each of its units from one count to another.
    fn change(&mut self, event: &Value, from: Option<&str>, to: &str, signs: [i64; 3]) {
        let before = self.reservations.insert(text(&event["data"]["reservation"]), to.into());
        assert_eq!(before.as_deref(), from, "a hold begins once and ends once, but: {event}");
        self.shift(&event["data"]["lines"], signs);
    }

    fn shift(&mut self, lines: &Value, [available, held, sold]: [i64; 3]) {
        for line in list(lines) {
            let (counts, quantity) = (self.items.get_mut(&text(&line["item"])).unwrap(), number(&line["quantity"]));
            counts.stock += (available + held + sold) * quantity;
            counts.available += available * quantity;
            counts.held += held * quantity;
            counts.sold += sold * quantity;
        }
    }
}

#[track_caller]
fn list(value: &Value) -> &[Value] {
    value.as_array().expect("a list")
}

#[track_caller]
fn text(value: &Value) -> String {
    value.as_str().expect("a string").into()
}

#[track_caller]
fn number(value: &Value) -> i64 {
    value.as_i64().expect("an integer")
}
