//! `doorbuster rehearse`: it reports what a crowd met, and the real activity never notices.
//! Every node that a crowd is aimed at is the test's own.

use std::process::Stdio;

use axum::http::{HeaderMap, Method, StatusCode, Uri};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::process::{Child, Command};

use crate::support::{Home, ITEM, Receiver, Relay, Relaying, Stack, activity, eventually, in_seconds, until};

const COPIES: &str = "SELECT count(*) FROM doorbuster.streams WHERE rehearsal";
const COPIES_LEFT: &str = "SELECT count(*) FROM doorbuster.streams WHERE rehearsal AND purged_at IS NULL";
const VIEWS: &str = "activities stock orders order_lines sales_per_second payments refunds entries events";

fn url(stack: &Stack) -> String {
    format!("http://{}", stack.node.address())
}

/// A shell with the node's admin key, and `file` as sale.json.
fn operator(stack: &Stack, file: &Value) -> Home {
    let mut home = Home::new();
    home.set("DOORBUSTER_KEY", &stack.node.keys.admin);
    home.write("sale.json", file.to_string());
    home
}

/// The report of a rehearsal on this node, whose audit must pass and whose copy must be gone.
async fn rehearse(stack: &Stack, file: Value, flags: &str) -> Value {
    let line = format!("doorbuster rehearse sale.json --json --url {} --arrival-seconds 0.2 {flags}", url(stack));
    let report: Value = serde_json::from_str(&operator(stack, &file).shell(&line).await.ok()).unwrap();
    assert_eq!(report["ok"], true);
    let copy = report["rehearsal"]["copy"].as_str().unwrap();
    assert_eq!(stack.database.number(&format!("{COPIES} AND activity = '{copy}' AND purged_at IS NOT NULL")).await, 1);
    report
}

/// Starts a rehearsal that would take an hour, and gives its copy's id once that has sold to its bots.
async fn under_way(stack: &Stack, home: &Home) -> (Child, String) {
    let flags = "--buyers 60 --bot-percent 20 --arrival-seconds 3600 --sharpness 0 --hold-seconds 900";
    start(stack, home, flags, "sold", 12).await
}

/// Starts a rehearsal, and gives its copy's id once so many `units` are in this `state`.
async fn start(stack: &Stack, home: &Home, flags: &str, state: &str, units: u64) -> (Child, String) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_doorbuster"));
    command.args(["rehearse", "sale.json", "--url", &url(stack)]).args(flags.split(' '));
    command.current_dir(home.path()).env_clear().envs(&home.variables);
    let child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true).spawn().unwrap();
    let copy = eventually("the crowd has come", async || {
        let page = stack.node.admin().get("/v1/activities").await.ok();
        let is_it = |it: &&Value| it["rehearsal"] == true && it["items"][0][state].as_u64() >= Some(units);
        Some(page["activities"].as_array()?.iter().find(is_it)?["id"].as_str()?.to_owned())
    })
    .await;
    (child, copy)
}

fn interrupt(child: &Child) {
    kill(Pid::from_raw(child.id().unwrap().cast_signed()), Signal::SIGINT).unwrap();
}

fn number(value: &Value) -> u64 {
    value.as_u64().unwrap_or_else(|| panic!("{value} is no number"))
}

#[tokio::test]
async fn a_tight_burst_turns_honest_buyers_away_and_is_named_and_a_loose_one_does_not() {
    let stack = Stack::start().await;
    let limited = |rate: Value| activity(100, json!({"rate_limits": {"ip": rate}}));
    let crowd = "--buyers 40 --bot-percent 0 --pay-percent 100 --buyers-per-address";
    let (of_twenty, of_two) = (format!("{crowd} 20"), format!("{crowd} 2 --retry-percent 100"));
    let (tight, loose, brief) = tokio::join!(
        rehearse(&stack, limited(json!({"per_second": 0.001, "burst": 3})), &of_twenty),
        rehearse(&stack, limited(json!({"per_second": 50, "burst": 200})), &of_twenty),
        rehearse(&stack, limited(json!({"per_second": 0.4, "burst": 1})), &of_two),
    );
    assert_eq!(tight["honest"], json!({"buyers": 40, "units": 6, "unanswered": 0, "turned_away": 34, "slowed": 0}));
    let setting = "rate_limits.ip: 0.001 a second, burst 3";
    let named = json!({"limit": "ip", "setting": setting, "turned_away": 34, "slowed": 0, "bots_refused": 0});
    assert_eq!(tight["limits"], json!([named]));
    assert_eq!(tight["outcomes"], json!({"held": 6, "rate_limited": 34}));

    assert_eq!(loose["honest"], json!({"buyers": 40, "units": 40, "unanswered": 0, "turned_away": 0, "slowed": 0}));
    assert_eq!(loose["limits"], json!([]));

    // Whoever waits as long as they are told to gets in with their second call.
    let slowed = number(&brief["honest"]["slowed"]);
    assert!(slowed > 0, "{brief}");
    assert_eq!(brief["outcomes"], json!({"held": 40, "rate_limited": slowed}));
    assert_eq!(brief["honest"]["turned_away"], 0);
}

#[tokio::test]
async fn the_services_limit_is_named_and_a_crowd_that_falls_behind_says_so() {
    let stack = Stack::with_flags(&["--rate-limit", "1", "--rate-limit-burst", "2"]).await;
    let flags = "--buyers 3000 --connections 1 --bot-percent 0 --retry-percent 0 --pay-percent 100 --sharpness 50";
    let report = rehearse(&stack, activity(3000, json!({})), flags).await;
    assert_eq!(report["limits"][0]["limit"], "service");
    assert_eq!(report["limits"][0]["setting"], "serve --rate-limit, burst 2");
    // One connection cannot make 3,000 calls in a tenth of a second, and the wait for it is latency.
    assert_eq!(report["generator"]["kept_up"], false);
    assert!(report["latency_ms"]["max"].as_f64() >= report["generator"]["worst_lag_ms"].as_f64(), "{report}");
}

#[tokio::test]
async fn the_real_activity_its_reports_and_its_webhook_see_nothing_even_of_a_rehearsal_that_is_interrupted() {
    let (stack, receiver) = (Stack::with_flags(&["--webhook-allow-private"]).await, Receiver::up());
    receiver.register(&stack, Value::Null).await;
    let sale = stack.sale(50, json!({"listed": true})).await;
    let hold = sale.reserve("ann").await.held();
    sale.confirm(&hold, "paid").await.ok();
    receiver.until_accepted(3).await;
    let (admin, anyone) = (stack.node.admin(), stack.node.anyone());
    let all_that_is_real = async || {
        let mut all = vec![sale.status().await, sale.events().await.into()];
        for path in ["/v1/orders?activity=drop&min_seq=3", "/v1/orders", "/v1/activities/drop/report"] {
            all.push(admin.get(path).await.ok());
        }
        all.push(admin.get("/v1/orders").header("accept", "text/csv").await.text.into());
        for view in VIEWS.split(' ') {
            all.push(stack.database.number(&format!("SELECT count(*) FROM reporting.{view}")).await.into());
        }
        all
    };
    let before = all_that_is_real().await;
    let settings = admin.get("/v1/activities/drop/settings").await.ok();

    let report = rehearse(&stack, settings.clone(), "--buyers 100 --hold-seconds 1").await;
    assert!(number(&report["holds"]["confirmed"]) > 0, "{report}");
    assert!(report["rehearsal"]["differences"].to_string().contains("after 1 s, not 900 s"), "{report}");

    let home = operator(&stack, &settings);
    let (child, copy) = under_way(&stack, &home).await;
    // It must also get rid of a hold, and of a payment that has to go back.
    let reservations = format!("/v1/activities/{copy}/reservations");
    let reserve = |buyer| admin.post(&reservations, json!({"buyer": buyer, "lines": [{"item": ITEM}]}));
    reserve("holder").await.held();
    let late = reserve("late").await.held().id;
    admin.post(&format!("{reservations}/{late}/release"), json!({})).await.ok();
    let paid = admin.post(&format!("{reservations}/{late}/confirm"), json!({"payment_ref": late})).await;
    let seq = &paid.refused("refund_required")["reservation"]["seq"];
    let orders = admin.get(&format!("/v1/orders?activity={copy}&min_seq={seq}")).await.ok();
    assert!(orders["orders"].as_array().unwrap().len() >= 14);
    assert_eq!(all_that_is_real().await, before);

    interrupt(&child);
    let output = child.wait_with_output().await.unwrap();
    assert_eq!(output.status.code(), Some(2), "{output:?}");
    assert!(String::from_utf8_lossy(&output.stderr).contains("error: interrupted"), "{output:?}");
    assert_eq!((stack.database.number(COPIES).await, stack.database.number(COPIES_LEFT).await), (2, 0));
    assert_eq!(all_that_is_real().await, before);
    assert_eq!(anyone.get("/v1/activities").await.ok()["activities"].as_array().unwrap().len(), 1);

    sale.reserve("bob").await.held();
    until("the webhook hears of Bob", async || receiver.accepted("drop").contains(&4)).await;
    assert!(receiver.requests().iter().all(|request| request.event["activity"] == "drop"));
    sale.audit().await;
}

#[tokio::test]
async fn a_copy_that_cannot_be_removed_comes_with_the_commands_that_remove_it() {
    let stack = Stack::start().await;
    let home = operator(&stack, &activity(50, json!({})));
    let (child, copy) = under_way(&stack, &home).await;
    let old_url = url(&stack);
    // Frozen, it keeps its port. A second signal stops the wait for it; two of one kind could be taken for one.
    stack.node.signal(Signal::SIGSTOP);
    interrupt(&child);
    kill(Pid::from_raw(child.id().unwrap().cast_signed()), Signal::SIGTERM).unwrap();
    let output = child.wait_with_output().await.unwrap();
    stack.node.signal(Signal::SIGCONT);

    assert_eq!(output.status.code(), Some(2), "{output:?}");
    assert_eq!(stack.database.number(COPIES_LEFT).await, 1);
    let advice = String::from_utf8(output.stderr).unwrap();
    for command in advice.lines().filter(|line| line.starts_with("  doorbuster ")) {
        assert!(command.contains(&copy) && command.contains(&old_url), "{command}");
        home.shell(command).await.ok();
    }
    assert_eq!(stack.database.number(COPIES_LEFT).await, 0, "{advice}");
}

#[tokio::test]
async fn a_fault_is_named_and_gives_exit_status_1_and_the_copy_still_goes() {
    let stack = Stack::start().await;
    let home = operator(&stack, &activity(20, json!({})));
    let flags = "--buyers 20 --bot-percent 0 --pay-percent 0 --arrival-seconds 0 --hold-seconds 900";
    let (child, copy) = start(&stack, &home, flags, "held", 1).await;
    let ended = "FROM doorbuster.orders WHERE status = 'released'";
    until("a buyer has cancelled", async || stack.database.number(&format!("SELECT count(*) {ended}")).await > 0).await;
    let spoil = format!("UPDATE doorbuster.orders SET buyer = 'eve' WHERE id IN (SELECT id {ended})");
    stack.database.execute(&spoil).await.unwrap();
    stack.node.admin().post(&format!("/v1/activities/{copy}/close"), json!({})).await.ok();
    stack.node.admin().post(&format!("/v1/activities/{copy}/release-holds"), json!({})).await.ok();

    let output = child.wait_with_output().await.unwrap();
    let text = String::from_utf8_lossy(&output.stdout);
    assert_eq!(output.status.code(), Some(1), "{output:?}");
    assert!(text.contains("NOT TRUE: the orders are") && text.contains("projections, seq"), "{text}");
    assert_eq!(stack.database.number(COPIES_LEFT).await, 0);
}

/// A proxy for the node that answers every reservation itself, with `status`.
async fn wall(stack: &Stack, status: StatusCode) -> String {
    let (node, http) = (url(stack), reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap());
    let relay = move |method: Method, uri: Uri, headers: HeaderMap, body: String| async move {
        if method == Method::POST && uri.path().ends_with("/reservations") {
            return (status, String::new());
        }
        let reply = http.request(method, format!("{node}{uri}")).headers(headers).body(body).send().await.unwrap();
        (reply.status(), reply.text().await.unwrap())
    };
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(axum::serve(listener, axum::Router::new().fallback(relay)).into_future());
    format!("http://{address}")
}

#[tokio::test]
async fn a_crowd_that_is_kept_from_the_sale_fails_and_one_that_meets_some_errors_is_warned_of() {
    let stack = Stack::start().await;
    let home = operator(&stack, &activity(20, json!({})));
    let flags = "--buyers 20 --bot-percent 0 --pay-percent 100 --retry-percent 0 --arrival-seconds 0";
    let run = async |urls: String| {
        home.shell(&format!("doorbuster rehearse sale.json --url {urls} {flags} || echo status $?")).await.ok()
    };
    let (forbidding, broken) = (wall(&stack, StatusCode::FORBIDDEN).await, wall(&stack, StatusCode::BAD_GATEWAY).await);
    let (all_broken, one_forbids, one_broken) = tokio::join!(
        run(broken.clone()),
        run(format!("{forbidding},{}", url(&stack))),
        run(format!("{broken},{}", url(&stack))),
    );
    assert!(all_broken.contains("(20 http_502), and 20 honest buyers left without one"), "{all_broken}");
    for failed in [all_broken, one_forbids] {
        assert!(failed.contains("NOT TRUE: the crowd reached the sale") && failed.ends_with("status 1\n"), "{failed}");
    }
    assert!(one_broken.contains("http_502), and ") && one_broken.ends_with("The numbers agree.\n"), "{one_broken}");
    assert_eq!(stack.database.number(COPIES_LEFT).await, 0);
}

#[tokio::test]
async fn draws_and_waiting_lists_are_played_to_their_end_on_two_nodes() {
    // A rehearsal must not wait for the beacon that this node gives to real draws.
    let relay = Relay::start(Relaying::Nothing).await;
    let stack = Stack::with_flags(&relay.flags()).await;
    let other = stack.join(&[]).await;
    let flags = format!("--url {} --buyers 60 --bot-percent 0 --pay-percent 70 --hold-seconds 2", url(&other));
    let cut_short = format!("--url {} --buyers 60 --bot-percent 0 --pay-percent 0 --hold-seconds 1", url(&other));
    let cut_short = format!("{cut_short} --line-seconds 1");
    let draw = |source: Value| json!({"admission": "draw", "opens_at": in_seconds(9999), "randomness_source": source});
    let (plain, beacon, list, endless) = tokio::join!(
        rehearse(&stack, activity(10, draw(Value::Null)), &flags),
        rehearse(&stack, activity(10, draw("beacon 7".into())), &flags),
        rehearse(&stack, activity(10, json!({"waiting_list": true})), &flags),
        rehearse(&stack, activity(1, draw(Value::Null)), &cut_short),
    );
    for draw in [&plain, &beacon] {
        assert_mentions(&draw["rehearsal"]["differences"], &["no verified beacon"]);
        assert_eq!(draw["outcomes"]["entered"], 60, "{draw}");
        assert_eq!(draw["audit"]["units"]["buyers"], json!({"available": 0, "held": 0, "sold": 10}), "{draw}");
    }
    assert!(beacon["rehearsal"]["differences"].to_string().contains("pretend value for beacon 7"));
    assert!(number(&list["outcomes"]["entered"]) > 0, "{list}");
    assert_eq!(list["holds"]["confirmed"], 10, "{list}");
    assert!(endless["rehearsal"]["differences"].to_string().contains("--line-seconds"), "{endless}");
}

#[tokio::test]
async fn bots_take_all_they_may_until_an_identity_limit_stops_them() {
    let stack = Stack::start().await;
    let items = ["a", "b", "c"].map(|id| json!({"id": id, "price": 0, "stock": 100}));
    let coupons = |identities: Value| {
        json!({"id": "x".repeat(64), "currency": "EUR", "items": items, "checkout": "instant", "limit_per_buyer": 3,
               "tiers": ["gold"], "challenge": true, "limit_per_identity": identities})
    };
    let flags = "--buyers 100 --bot-percent 20";
    let (open, guarded) = tokio::join!(
        rehearse(&stack, coupons(json!({})), flags),
        rehearse(&stack, coupons(json!({"phone": 1, "device": 2})), flags),
    );
    assert_eq!(open["bots"], json!({"accounts": 20, "units": 60, "percent_of_crowd": 20.0, "percent_of_units": 42.9}));
    assert_eq!(open["outcomes"], json!({"confirmed": 140, "limit_reached": 20}));
    assert_eq!((&guarded["bots"]["units"], &guarded["honest"]["units"]), (&json!(2), &json!(80)));
    let differences = guarded["rehearsal"]["differences"].to_string();
    assert!(differences.contains("challenge") && differences.contains("tier gold"), "{differences}");
}

/// Picks one figure from each of a report's phases.
fn by_phase(report: &Value, figure: &str) -> Value {
    report["phases"].as_array().unwrap().iter().map(|phase| phase[figure].clone()).collect()
}

fn assert_mentions(part: &Value, texts: &[&str]) {
    texts.iter().for_each(|text| assert!(part.to_string().contains(text), "no {text:?} in {part}"));
}

#[tokio::test]
async fn phases_that_are_days_apart_are_played_in_order_with_their_stock_prices_tiers_and_limits() {
    let stack = Stack::start().await;
    let other = stack.join(&[]).await;
    let day = |nth: i64| in_seconds(nth * 86_400);
    let phases = json!([
        {"id": "last", "starts_at": day(9), "add_stock": {ITEM: 7}, "prices": {ITEM: 300}},
        {"id": "early", "starts_at": day(1), "ends_at": day(2), "tiers": ["gold", "press"], "prices": {ITEM: 100},
         "limit_per_buyer": 1},
        {"id": "general", "starts_at": day(5), "add_stock": {ITEM: 2}, "prices": {ITEM: 200}, "limit_per_buyer": 2},
        {"id": "never", "starts_at": day(30), "add_stock": {ITEM: 500}},
    ]);
    let file = activity(20, json!({"phases": phases, "closes_at": day(20), "limit_per_buyer": null, "opens_at": null}));
    // Two bots come in every phase, and six honest buyers in each.
    let crowd = "--buyers 20 --bot-percent 10 --pay-percent 100 --access-code-percent 100 --hold-seconds 900";
    let report = rehearse(&stack, file, &format!("--url {} {crowd}", url(&other))).await;
    assert_eq!(by_phase(&report, "id"), json!(["early", "general", "last"]));
    assert_eq!(by_phase(&report, "buyers"), json!([8, 8, 8]));
    assert_eq!(by_phase(&report, "sold"), json!([8, 10, 11]), "{report}");
    assert_eq!(by_phase(&report, "revenue"), json!([800, 2000, 3300]));
    assert_eq!(report["stock"], 29);
    assert_mentions(&report["rehearsal"]["differences"], &["never was left out", "6 buyers got their tier from"]);
}

#[tokio::test]
async fn a_draw_is_made_at_its_first_phase_and_a_later_phase_serves_those_who_still_wait() {
    let stack = Stack::start().await;
    let phases = json!([
        {"id": "draw", "starts_at": in_seconds(9_000)},
        {"id": "more", "starts_at": in_seconds(90_000), "add_stock": {ITEM: 4}},
    ]);
    let file = activity(3, json!({"admission": "draw", "phases": phases, "opens_at": null}));
    let report = rehearse(&stack, file, "--buyers 20 --bot-percent 10 --pay-percent 100 --hold-seconds 900").await;
    assert_eq!(by_phase(&report, "sold"), json!([3, 4]), "{report}");
}

#[tokio::test]
async fn units_beyond_a_quota_or_off_sale_are_not_counted_as_left_over() {
    let stack = Stack::start().await;
    let item = |id: &str| json!({"id": id, "price": 100, "stock": 30, "codes": "generated", "on_sale": id != "box"});
    let quotas =
        json!([{"id": "hall", "size": 20, "items": ["adult", "vip"]}, {"id": "front", "size": 0, "items": ["vip"]}]);
    let settings = json!({"items": (["adult", "vip", "box"].map(item)), "quotas": quotas, "max_per_order": 4, "limit_per_buyer": 4});
    let home = operator(&stack, &activity(0, settings.clone()));
    let flags = "--buyers 100 --bot-percent 0 --pay-percent 100 --hold-seconds 900";
    let line =
        format!("doorbuster rehearse sale.json --url {} --arrival-seconds 0.2 {flags} --html page.html", url(&stack));
    let (report, text) = tokio::join!(rehearse(&stack, activity(0, settings), flags), home.shell(&line));
    assert_eq!(
        report["quotas"],
        json!([{"id": "hall", "size": 20, "sold": 20}, {"id": "front", "size": 0, "sold": 0}])
    );
    assert_eq!([&report["stock"], &report["honest"]["units"], &report["audit"]["obtainable"]], [20, 20, 0]);
    assert!(number(&report["holds"]["confirmed"]) < 20 && number(&report["outcomes"]["off_sale"]) > 0, "{report}");
    assert_mentions(&report["audit"]["checks"], &["quota exceeded", "max_per_order", "off sale", "given twice"]);
    for shown in [text.ok(), std::fs::read_to_string(home.path().join("page.html")).unwrap()] {
        assert_mentions(&shown.into(), &["came for 20 units", "hall", "Of the 70 available units, 0 could still be"]);
    }
}

#[tokio::test]
async fn a_running_sale_is_rehearsed_from_its_start_and_its_real_codes_stay_unused() {
    let stack = Stack::start().await;
    let items = json!([
        {"id": ITEM, "price": 100, "stock": 3},
        {"id": "voucher", "price": 0, "stock": 0, "codes": "imported"},
    ]);
    let phases = json!([
        {"id": "first", "starts_at": in_seconds(9_000)},
        {"id": "second", "starts_at": in_seconds(9_001), "add_stock": {ITEM: 5}, "prices": {ITEM: 700}},
    ]);
    let sale = stack.sale(0, json!({"items": items, "phases": phases, "opens_at": null})).await;
    sale.admin("/items/voucher/codes", json!({"codes": ["REAL-1", "REAL-2", "REAL-3", "REAL-4"]})).await.ok();
    let starts = ["first", "second"].map(|id| (id, in_seconds(i64::from(id == "second"))));
    sale.edit(json!({"phases": starts.map(|(id, at)| json!({"id": id, "starts_at": at}))})).await.ok();
    sale.until_counts(ITEM, [8, 0, 0]).await;
    let settings = stack.node.admin().get(&sale.path("/settings")).await.ok();
    let before = sale.events().await;

    let mut unknown = settings.clone();
    unknown["id"] = "elsewhere".into();
    let flags = "--buyers 80 --bot-percent 0 --pay-percent 100 --hold-seconds 900";
    let more_codes = format!("{flags} --codes 6");
    let (known, unknown) = tokio::join!(rehearse(&stack, settings, flags), rehearse(&stack, unknown, &more_codes));
    assert_eq!(by_phase(&known, "sold"), json!([3 + 2, 5 + 2]), "{known}");
    assert_eq!(by_phase(&known, "revenue"), json!([300, 3500]));
    assert_mentions(&known["rehearsal"]["differences"], &["again from the phase first", "voucher had 4 made-up codes"]);
    assert_eq!(by_phase(&unknown, "revenue"), json!([2100, 3500]));
    assert_mentions(&unknown["rehearsal"]["differences"], &["is not known", "voucher had 6 made-up codes"]);
    assert_eq!(sale.events().await, before);
}

#[tokio::test]
async fn the_example_sales_are_rehearsed_as_they_are() {
    let stack = Stack::start().await;
    let home = operator(&stack, &Value::Null);
    let run = async |name: &str| {
        let file = format!("{}/examples/sales/{name}.toml", env!("CARGO_MANIFEST_DIR"));
        let flags = "--json --buyers 120 --bot-calls 3 --arrival-seconds 0.4 --pay-percent 100 --hold-seconds 900";
        let line = format!("doorbuster rehearse '{file}' --url {} {flags}", url(&stack));
        serde_json::from_str::<Value>(&home.shell(&line).await.ok()).unwrap()
    };
    let (sneakers, concert, coupons) = tokio::join!(run("sneaker-drop"), run("concert"), run("coupon-grab"));
    assert!(by_phase(&sneakers, "sold").as_array().unwrap().iter().all(|sold| number(sold) > 0), "{sneakers}");
    assert_mentions(&sneakers["rehearsal"]["differences"], &["carry_over", "made-up access code"]);
    assert_eq!([&concert["stock"], &concert["quotas"][0]["size"]], [2000, 2000]);
    assert!(number(&concert["quotas"][0]["sold"]) > 120, "{concert}");
    assert_eq!(by_phase(&coupons, "sold"), json!([20, 20, 20]), "{coupons}");
    assert_eq!(stack.database.number(COPIES_LEFT).await, 0);
}

#[tokio::test]
async fn without_the_flag_it_plays_on_a_stack_of_its_own_and_a_title_stays_text() {
    let stack = Stack::start().await;
    let file = activity(5, json!({"title": "<script>alert(1)</script>", "rate_limits": {"ip": {"per_second": 0.001}}}));
    let mut home = operator(&stack, &file);
    home.set("DOORBUSTER_URL", &url(&stack));
    home.set("DOORBUSTER_BUYERS", "20");
    let line = "doorbuster rehearse - --arrival-seconds 0 --pay-percent 100 --html report.html < sale.json";
    let text = home.shell(line).await.ok();
    for part in ["on a private stack", "turned away 16 of 20 honest buyers", "rate_limits.ip", "The numbers agree."] {
        assert!(text.contains(part), "no {part:?} in {text}");
    }
    assert_eq!(stack.database.number("SELECT count(*) FROM doorbuster.streams").await, 0);

    let page = std::fs::read_to_string(home.path().join("report.html")).unwrap();
    assert!(page.contains("<h1>&#60;script&#62;alert(1)") && !page.contains("<script"), "{page}");
    assert!(page.contains("default-src 'none'; style-src 'sha256-") && page.contains("<path class=\"limited\" d=\"M"));
    assert!(!page.contains("NaN") && !page.contains("http:"), "{page}");
}

#[tokio::test]
async fn bad_files_and_flags_are_named_before_any_crowd_comes() {
    let (stack, stranger) = tokio::join!(Stack::start(), Stack::start());
    let good = activity(1, json!({}));
    let home = operator(&stack, &good);
    let run = async |rest: &str| home.shell(&format!("doorbuster rehearse --url {} {rest}", url(&stack))).await;
    for (flags, cause) in [
        ("--buyers 0", "--buyers"),
        ("--pay-percent 101", "from 0 to 100"),
        ("--arrival-seconds NaN", "from 0 to 3600"),
        ("--url shop.example", "expected a URL"),
        ("--html missing/report.html", "cannot write missing/report.html"),
        ("--html ./sale.json", "would overwrite"),
    ] {
        run(&format!("sale.json {flags}")).await.fails(2, cause);
    }
    run("missing.toml").await.fails(2, "cannot read missing.toml");
    run(&format!("sale.json --key {}", stack.node.keys.shop)).await.fails(1, "forbidden");
    run(&format!("sale.json --url {}", url(&stranger))).await.fails(1, "unauthenticated");
    Home::new().shell(&format!("doorbuster rehearse sale.json --url {}", url(&stack))).await.fails(2, "--key");

    let phase = |id: &str, start, end| json!({"id": id, "starts_at": in_seconds(start), "ends_at": in_seconds(end)});
    home.write("kept.html", "an earlier report");
    for (settings, cause) in [
        (json!({"id": "no spaces"}), "id: must be"),
        (json!({"opens_at": "2027-01-15T10:00:00"}), "with an offset"),
        (json!({"opens_at": in_seconds(9), "closes_at": in_seconds(1)}), "closes_at"),
        (json!({"closes_at": "2020-01-15T10:00:00Z"}), "closes_at"),
        (json!({"admission": "draw"}), "opens_at"),
        (json!({"phases": [phase("a", 9, 1)]}), "phases[0].ends_at: must be after"),
        (json!({"phases": [phase("a", 1, 9)], "opens_at": in_seconds(5)}), "phases[0].starts_at: must not be before"),
        (json!({"phases": [phase("a", 1, 9), phase("b", 5, 20)]}), "must not overlap"),
        (json!({"carry_over": ["no spaces"]}), "carry_over[0]"),
        (json!({"hold_seconds": 99_999}), "hold_seconds"),
        (json!({"itmes": []}), "itmes"),
        (json!({"title": ""}), "title: must not be empty\n"),
    ] {
        home.write("bad.json", activity(1, settings).to_string());
        run("bad.json --html kept.html").await.fails(1, cause);
    }
    for (field, value) in [("currency", "\"EUR\""), ("stock", "2")] {
        let name = format!("\"{field}\":");
        home.write("bad.json", good.to_string().replace(&name, &format!("{name} {value},\n{name}")));
        run("bad.json").await.fails(1, &format!("duplicate field `{field}`"));
    }
    assert_eq!(std::fs::read_to_string(home.path().join("kept.html")).unwrap(), "an earlier report");
    assert_eq!(stack.database.number(COPIES).await, 0);
}

#[tokio::test]
async fn an_activity_is_a_rehearsal_exactly_when_its_id_says_so() {
    let stack = Stack::start().await;
    let create = |settings| stack.node.admin().post("/v1/activities", activity(1, settings));
    create(json!({"id": "rehearsal.drop"})).await.invalid("must be true for an id that begins with `rehearsal.`");
    create(json!({"rehearsal": true})).await.invalid("is only for an id that begins with `rehearsal.`");

    let copy = stack.sale(1, json!({"id": "rehearsal.drop", "rehearsal": true, "listed": true})).await;
    assert_eq!(copy.status().await["rehearsal"], true);
    assert_eq!(stack.node.admin().get(&copy.path("/settings")).await.ok()["rehearsal"], true);
    copy.edit(json!({"rehearsal": false})).await.invalid("rehearsal");
    stack.node.admin().get("/v1/orders?activity=rehearsal.drop&min_seq=1").await.ok();

    let real = stack.sale(1, json!({"id": "rehearsal-dinner", "rehearsal": false, "listed": true})).await;
    assert_eq!(real.status().await.get("rehearsal"), None);
    real.edit(json!({"rehearsal": true})).await.invalid("rehearsal");
    let listed = eventually("the real one is listed", async || {
        let page = stack.node.anyone().get("/v1/activities").await.ok();
        page["activities"].as_array().filter(|all| all.iter().any(|it| it["id"] == real.id)).cloned()
    });
    assert_eq!(listed.await.len(), 1);
}
