use serde_json::Value;

use super::replay::Subject;
use super::*;
use crate::audit::Source;
use crate::tools::rehearse::settings::{Item, Phase, Quota};

const OVERLAPPING: [(&str, &str); 4] =
    [("reserved", "ann"), ("reserved", "bob"), ("expired", "ann"), ("confirmed", "bob")];

/// A sale of one unit with this log. The other views say that Ann's hold lapsed and Bob bought.
fn views(log: &[(&str, &str)]) -> Views {
    let lines = || vec![Line { item: "cap".into(), quantity: 1, price: Some(0), codes: vec![] }];
    let event = |(&(kind, buyer), seq): (&(&str, &str), u64)| Event {
        seq,
        kind: kind.into(),
        data: Subject {
            reservation: buyer.into(),
            buyer: buyer.into(),
            lines: lines(),
            phase: None,
            entry: Value::Null,
        },
    };
    let seen = [("bob", Status::Confirmed), ("ann", Status::Expired)]
        .map(|(buyer, status)| Reservation {
            id: buyer.into(),
            buyer: buyer.into(),
            status,
            lines: lines(),
            phase: None,
        })
        .to_vec();
    let status = Units { available: 0, held: 0, sold: 1 };
    let log = log.iter().zip(1..).map(event).collect();
    let orders = seen.clone();
    let items = vec![Item { id: "cap".into(), stock: 1, ..Item::default() }];
    let settings = Settings { items, limit_per_buyer: Some(1), ..Settings::default() };
    Views { settings, log, seen, entries: vec![], status, quotas: vec![], orders, findings: vec![] }
}

fn faults(views: &Views) -> Vec<&'static str> {
    views.audit().checks.iter().filter(|check| !check.ok).map(|check| check.claim).collect()
}

fn faults_after(spoil: fn(&mut Views)) -> Vec<&'static str> {
    let mut views = views(&[("reserved", "ann"), ("expired", "ann"), ("reserved", "bob"), ("confirmed", "bob")]);
    spoil(&mut views);
    faults(&views)
}

#[test]
fn the_one_view_that_differs_is_named() {
    assert!(faults_after(|_| ()).is_empty());
    assert_eq!(faults_after(|views| views.log[3].seq = 5), ["the log has no gap"]);
    assert_eq!(faults_after(|views| views.status.held = 1), ["the public status has the log's counts"]);
    assert_eq!(
        faults_after(|views| views.seen[0].buyer = "eve".into()),
        ["the buyers saw the log's reservations, one by one"]
    );
    assert_eq!(faults_after(|views| views.orders.truncate(1)), ["the orders are the log's reservations, one by one"]);
}

#[test]
fn a_broken_limit_a_lost_entry_and_the_nodes_own_findings_are_faults() {
    assert_eq!(faults_after(|views| views.settings.limit_per_buyer = Some(0)), ["nobody bought more than the limit"]);
    assert_eq!(
        faults_after(|views| views.entries.push("lost".into())),
        ["every entry that a buyer was given is in the log"]
    );
    assert_eq!(
        faults_after(|views| views.findings.push(Finding { place: Source::Mirror, seq: 1, difference: "".into() })),
        ["the node's own audit finds no fault"]
    );
}

#[test]
fn a_passing_oversell_is_found_though_the_totals_agree() {
    let views = views(&OVERLAPPING);
    assert_eq!(faults(&views), ["at no event were more units taken than exist"]);
}

#[test]
fn a_hold_that_ends_twice_is_found() {
    let log = [("reserved", "ann"), ("released", "ann"), ("expired", "ann"), ("reserved", "bob"), ("confirmed", "bob")];
    assert_eq!(faults(&views(&log)), ["every hold ended exactly once"]);
}

#[test]
fn a_quota_that_was_exceeded_for_a_moment_is_found_and_what_it_keeps_back_is_not_obtainable() {
    let mut views = views(&OVERLAPPING);
    views.settings.items[0].stock = 5;
    views.status.available = 4;
    views.settings.quotas.push(Quota { id: "hall".into(), size: 1, items: vec!["cap".into()] });
    views.quotas.push(QuotaUse { id: "hall".into(), held: 0, sold: 1 });
    assert_eq!(faults(&views), ["at no event was a quota exceeded"]);
    assert_eq!(views.audit().obtainable, 0);
}

#[test]
fn a_missing_code_an_unpaid_one_and_one_given_twice_are_found() {
    let faults_with = |bob: &[&str], ann: &[&str]| {
        let mut views = views(&[("reserved", "ann"), ("expired", "ann"), ("reserved", "bob"), ("confirmed", "bob")]);
        views.settings.items[0].codes = Some("generated".into());
        for (order, codes) in views.seen.iter_mut().zip([bob, ann]) {
            order.lines[0].codes = codes.iter().map(|&code| code.into()).collect();
        }
        faults(&views)
    };
    let incomplete = "each paid unit has one code, and no other unit has any";
    assert!(faults_with(&["A"], &[]).is_empty());
    assert_eq!(faults_with(&[], &[]), [incomplete]);
    assert_eq!(faults_with(&["A"], &["A"]), [incomplete, "no code was given twice"]);
}

#[test]
fn a_phases_stock_price_and_limit_are_checked() {
    let faults_with = |spoil: fn(&mut Views)| {
        let log =
            [("phase_began", ""), ("reserved", "ann"), ("expired", "ann"), ("reserved", "bob"), ("confirmed", "bob")];
        let mut views = views(&log);
        views.log.iter_mut().for_each(|event| event.data.phase = Some("wave".into()));
        views.settings.items[0].stock = 0;
        views.settings.phases.push(Phase {
            id: "wave".into(),
            add_stock: [("cap".into(), 1)].into(),
            ..Phase::default()
        });
        spoil(&mut views);
        faults(&views)
    };
    assert!(faults_with(|_| ()).is_empty());
    assert_eq!(
        faults_with(|views| views.settings.phases[0].prices = [("cap".into(), 9)].into()),
        ["every hold was made in the current phase, at its prices"]
    );
    assert_eq!(
        faults_with(|views| views.settings.phases[0].limit_per_buyer = Some(0)),
        ["nobody bought more than the limit"]
    );
    assert_eq!(
        faults_with(|views| views.settings.phases.insert(0, Phase::default())),
        ["at no event were more units taken than exist", "each phase began once, in order"]
    );
}

#[test]
fn an_order_that_is_too_large_or_of_an_item_off_sale_is_found() {
    assert_eq!(
        faults_after(|views| views.settings.max_per_order = Some(0)),
        ["no order had more units than max_per_order"]
    );
    assert_eq!(
        faults_after(|views| views.settings.items[0].on_sale = Some(false)),
        ["nobody got an item that is off sale"]
    );
}
