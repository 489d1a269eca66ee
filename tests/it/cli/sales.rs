//! The files in `examples/sales`, each from start to finish. A test first puts every time of its file far ahead, and
//! then brings one at a time forward by applying the file again, so that no step races the clock.

use std::collections::HashSet;
use std::ops::Range;

use chrono::{DateTime, Utc};
use serde_json::{Value, json};

use super::admin_shell;
use crate::support::*;

struct Story {
    sale: Sale,
    file: String,
}

impl Story {
    fn new(stack: std::sync::Arc<Stack>, id: &str, file: &str) -> Self {
        Self { sale: Sale { stack, id: id.into() }, file: file.replace(" = 2027-", " = 2099-") }
    }

    /// Runs a command, beside the sale's file and a list of codes.
    async fn run(&self, line: &str, codes: &[String]) -> String {
        let home = admin_shell(&self.sale);
        home.write("sale.toml", &self.file);
        home.write("codes.txt", codes.join("\n"));
        home.shell(&format!("doorbuster {line}")).await.ok()
    }

    async fn apply(&self) -> String {
        self.run("activity apply sale.toml --open-now", &[]).await
    }

    /// Moves the time that the file has at this hour and minute to some seconds from now.
    async fn bring_forward(&mut self, clock: &str, seconds: i64) -> DateTime<Utc> {
        let is_it = |word: &&str| word.starts_with("2099-") && word[11..].starts_with(clock);
        let old = self.file.split_whitespace().find(is_it).expect("the file has this time").to_owned();
        let new = in_seconds(seconds);
        self.file = self.file.replace(&old, &new);
        self.apply().await;
        new.parse().unwrap()
    }

    /// The node is killed before that time, and started after it.
    async fn be_down_at(&mut self, clock: &str) {
        let moment = self.bring_forward(clock, 4).await;
        self.sale.node.kill().await;
        until("the time has passed", async || Utc::now() > moment).await;
        self.sale.node.start().await;
        self.sale.node.admin().get(&self.sale.path("")).retried().await.ok();
    }

    async fn finish(&self, phases: &[&str]) {
        assert!(self.apply().await.ends_with(&format!("unchanged {}\n", self.sale.id)));
        self.run(&format!("activity close {}", self.sale.id), &[]).await;
        let begun = self.sale.events_of_type("phase_began").await;
        assert_eq!(Vec::from_iter(begun.iter().map(|event| event["data"]["phase"].as_str().unwrap())), phases);
        self.sale.audit().await;
        self.run(&format!("audit {}", self.sale.id), &[]).await;
    }
}

/// Sends the calls, a hundred at a time.
async fn crowd(calls: impl IntoIterator<Item = Call>) -> Vec<Reply> {
    let mut replies = Vec::new();
    for part in Vec::from_iter(calls).chunks(100) {
        replies.extend(at_once(part.to_vec()).await);
    }
    replies
}

/// Pays for every hold among the replies, and returns the orders.
async fn pay(sale: &Sale, replies: &[Reply]) -> Vec<Value> {
    let holds = replies.iter().filter(|reply| reply.status == 201).map(Reply::held);
    crowd(holds.map(|hold| sale.confirm(&hold, &hold.id))).await.iter().map(Reply::ok).collect()
}

fn codes_of(order: &Value) -> Vec<String> {
    let lines = order["lines"].as_array().unwrap().iter();
    lines.flat_map(|line| serde_json::from_value::<Vec<String>>(line["codes"].clone()).unwrap()).collect()
}

/// One pair, for a buyer whose token has this phone and tier.
fn pair(sale: &Sale, buyer: &str, phone: &str, tier: Option<&str>, item: &str) -> Call {
    let exp = Utc::now().timestamp() + 3600;
    let claims = json!({"sub": buyer, "exp": exp, "tier": tier, "identities": {"phone": phone}});
    sale.reserve(buyer).by(sale.node.claiming(&claims)).lines(&[(item, 1)])
}

/// For each variant, one buyer more than the `left` pairs. The winners pay.
async fn wave(sale: &Sale, number: usize, left: impl Fn(&str) -> u64) -> String {
    let status = sale.status().await;
    let items = Vec::from_iter(status["items"].as_array().unwrap().iter().map(|item| item["id"].as_str().unwrap()));
    assert_eq!(items.len(), 36);
    let wishes = items.iter().flat_map(|&item| (0..=left(item)).map(move |_| item)).enumerate();
    let calls =
        wishes.map(|(n, item)| pair(sale, &format!("fan-{number}-{n}"), &format!("+86{number}{n}"), None, item));
    let replies = crowd(calls).await;
    pay(sale, &replies).await;
    tally(&replies)
}

#[tokio::test]
async fn the_sneaker_drop() {
    let stack = Stack::start().await;
    let last_week = stack.sale(1, json!({"id": "last-week", "limit_per_identity": {"phone": 1}})).await;
    pay(&last_week, &[pair(&last_week, "old", "+4900", None, ITEM).await]).await;
    last_week.admin("/close", json!({})).await.ok();
    let mut story = Story::new(stack, "sneaker-drop", include_str!("../../../examples/sales/sneaker-drop.toml"));
    let sale = &story.sale.clone();
    assert_eq!(story.apply().await, "created sneaker-drop\n");
    story.run("codes import-access sneaker-drop codes.txt --tier influencer", &["STAR-01".into()]).await;
    let member = Some("member");
    let early = pair(sale, "ann", "+4901", member, "red-42").retried().await.refused("not_open");
    assert_eq!(early["opens_at"], "2099-03-12T01:30:00Z");

    // Early access is for members, and for one holder of each code.
    story.bring_forward("09:30", 0).await;
    let guest = pair(sale, "guest", "+4902", None, "red-42").await.refused("not_eligible");
    assert_eq!(guest["next_at"], "2099-03-12T02:00:00Z");
    let star = |n| pair(sale, &format!("star-{n}"), &format!("+33{n}"), None, "red-40").with("access_code", "STAR-01");
    let stars = crowd((0..5).map(star)).await;
    assert_eq!(tally(&stars), "1 201, 4 code_used");
    let members = crowd((0..15).map(|n| pair(sale, &format!("m-{n}"), &format!("+44{n}"), member, "black-42"))).await;
    assert_eq!(tally(&members), "10 201, 5 all_held");
    pay(sale, &stars).await;
    pay(sale, &members).await;

    // One pair for each person, by account or by phone, here or last week.
    let ann = pair(sale, "ann", "+4901", member, "red-42").await.held();
    for (buyer, phone) in [("ann", "+4903"), ("ann-2", "+49 01"), ("old", "+4904"), ("old-2", "+4900")] {
        pair(sale, buyer, phone, member, "white-42").await.refused("limit_reached");
    }

    // Ann keeps her size when the other is gone, and gives it up when she gets another.
    let path = sale.path(&format!("/reservations/{}/change", ann.id));
    let change = |item| sale.node.buyer("ann").post(&path, json!({})).lines(&[(item, 1)]);
    change("black-42").await.refused("sold_out");
    assert_eq!(sale.counts("red-42").await, [9, 1, 0]);
    assert_eq!(change("red-43").await.held(), ann);
    assert_eq!([sale.counts("red-42").await, sale.counts("red-43").await], [[10, 0, 0], [9, 1, 0]]);
    sale.confirm(&ann, "ann's").await.ok();

    story.bring_forward("10:00", 0).await;
    let left = |item: &str| match item {
        "black-42" => 0,
        "red-40" | "red-43" => 9,
        _ => 10,
    };
    assert_eq!(wave(sale, 1, left).await, "348 201, 35 all_held, 1 sold_out");
    let late = pair(sale, "guest", "+4902", None, "red-42").await.refused("sold_out");
    assert_eq!(late["next_at"], "2099-03-12T06:00:00Z");

    story.be_down_at("14:00").await;
    assert_eq!(wave(sale, 2, |_| 5).await, "180 201, 36 all_held");
    story.bring_forward("18:00", 0).await;
    for (buyer, phone) in [("ann", "+4903"), ("old-2", "+4900")] {
        pair(sale, buyer, phone, None, "white-42").await.refused("limit_reached");
    }
    assert_eq!(wave(sale, 3, |_| 5).await, "180 201, 36 all_held");
    assert!(sale.status().await["items"].as_array().unwrap().iter().all(|it| it["sold"] == 20 && it["stock"] == 20));
    story.finish(&["early-access", "wave-1", "wave-2", "wave-3"]).await;
}

#[tokio::test]
async fn the_concert() {
    let mut story = Story::new(Stack::start().await, "concert", include_str!("../../../examples/sales/concert.toml"));
    let sale = &story.sale.clone();
    let tickets = |buyer: &str, lines: &[(&str, u64)]| sale.reserve(buyer).lines(lines);
    story.apply().await;
    tickets("ann", &[("adult", 1)]).await.refused("not_open");
    story.be_down_at("10:00").await;

    tickets("ann", &[("adult", 3), ("student", 2)]).await.refused("invalid");
    let vips = crowd((0..30).map(|n| tickets(&format!("vip-{n}"), &[("vip", 4)]))).await;
    assert_eq!(tally(&vips), "25 201, 5 all_held");
    let unpaid = tickets("ann", &[("adult", 4)]).await.held();
    let second_order = tickets("ann", &[("student", 4)]).await;
    let families = crowd((0..500).map(|n| tickets(&format!("fan-{n}"), &[("adult", 3), ("student", 1)]))).await;
    assert_eq!(tally(&families), "473 201, 27 all_held");
    assert!(families.iter().all(|reply| !reply.text.contains("codes")), "no code is shown before payment");
    let mut orders = [pay(sale, &vips).await, pay(sale, &[second_order]).await, pay(sale, &families).await].concat();

    // The places that Ann gives up go to those who wait, in order, whatever tickets they want.
    assert_eq!(tickets("bob", &[("student", 3)]).await.refused("all_held")["quota"], "hall");
    for (buyer, item, count) in [("bob", "student", 3), ("cy", "adult", 1), ("di", "adult", 2)] {
        assert_eq!(sale.enter(buyer).lines(&[(item, count)]).await.expect(201)["status"], "waiting");
    }
    sale.release(&unpaid).await.ok();
    for buyer in ["bob", "cy"] {
        until("the entry is served", async || sale.entry(buyer).await["reservation"].is_string()).await;
        orders.push(sale.confirm(&sale.served(buyer).await, buyer).await.ok());
    }
    assert_eq!(sale.entry("di").await["status"], "waiting");
    let codes: HashSet<String> = orders.iter().flat_map(codes_of).collect();
    assert_eq!(codes.len(), 2000);

    // Bob's refund voids his codes, and Di gets new ones for two of his places.
    let bob = orders.iter().find(|order| order["buyer"] == "bob").unwrap();
    let bobs = &codes_of(bob)[0];
    sale.node.restart().await;
    sale.node.admin().get(&sale.path("")).retried().await.ok();
    assert!(story.run(&format!("codes show concert {bobs}"), &[]).await.contains("valid"));
    sale.refund(&serde_json::from_value(bob.clone()).unwrap(), "sorry").with("restock", true).await.ok();
    admin_shell(sale).shell(&format!("doorbuster codes show concert {bobs} >/dev/null")).await.fails(1, "void");
    until("Di is served", async || sale.entry("di").await["reservation"].is_string()).await;
    let dis = codes_of(&sale.confirm(&sale.served("di").await, "di").await.ok());
    assert!(dis.len() == 2 && dis.iter().all(|code| !codes.contains(code)));
    assert_eq!((&sale.status().await["quotas"][0]["sold"], sale.counts("vip").await), (&json!(1999), [0, 0, 100]));
    story.finish(&[]).await;
}

/// The shop asks for a coupon for each of these users, in batches that run at once. Returns the codes that they get.
async fn grab(sale: &Sale, users: Range<usize>) -> Vec<String> {
    let wishes = Vec::from_iter(users.map(|n| json!({"buyer": format!("user-{n}"), "lines": [{"item": "coupon"}]})));
    let batch = |part: &[Value]| sale.node.shop().post(&sale.path("/batch"), json!({"reservations": part}));
    let mut codes = Vec::new();
    for round in wishes.chunks(1000) {
        for reply in at_once(round.chunks(100).map(batch)).await {
            for result in reply.ok()["results"].as_array().unwrap() {
                match result["body"]["code"].as_str() {
                    None => codes.extend(codes_of(&result["body"])),
                    Some(refusal) => assert!(["sold_out", "limit_reached"].contains(&refusal), "{result}"),
                }
            }
        }
    }
    codes
}

#[tokio::test]
async fn the_coupon_grab() {
    let file = include_str!("../../../examples/sales/coupon-grab.toml");
    let mut story = Story::new(Stack::start().await, "coupon-grab", file);
    let sale = &story.sale.clone();
    let coupon = |buyer| sale.reserve(buyer).lines(&[("coupon", 1)]);
    story.apply().await;
    let codes = Vec::from_iter((0..10_000).map(|number| format!("00{number:04}-OFF")));
    for (phase, part) in [("morning", 0..4000), ("noon", 4000..7000), ("afternoon", 7000..10_000)] {
        story.run(&format!("codes import coupon-grab coupon codes.txt --phase {phase}"), &codes[part]).await;
    }
    assert_eq!(sale.counts("coupon").await, [0, 0, 0]);
    coupon("ann").await.refused("not_open");

    story.bring_forward("10:00", 0).await;
    let anns = crowd((0..3).map(|_| coupon("ann"))).await;
    assert_eq!(tally(&anns), "1 201, 2 limit_reached");
    let mut given = codes_of(&anns.iter().find(|reply| reply.status == 201).unwrap().body);
    given.extend(grab(sale, 0..4200).await);
    assert_eq!(given.len(), 4000);
    assert_eq!(coupon("bob").await.refused("sold_out")["next_at"], "2099-03-08T04:00:00Z");

    story.be_down_at("12:00").await;
    given.extend(codes_of(&coupon("ann").await.expect(201)));
    coupon("ann").await.refused("limit_reached");
    given.extend(grab(sale, 0..3200).await);
    assert_eq!(given.len(), 7000);

    // The first 2,000 users, like Ann, have had their two.
    story.bring_forward("14:00", 0).await;
    coupon("ann").await.refused("limit_reached");
    assert_eq!(grab(sale, 0..2000).await.len(), 0);
    given.extend(grab(sale, 4000..7200).await);
    given.sort();
    assert!(given == codes, "each code is given exactly once");
    story.finish(&["morning", "noon", "afternoon"]).await;
    assert!(!story.run("export coupon-grab", &[]).await.contains("-OFF") && !sale.node.log().contains("-OFF"));
}
