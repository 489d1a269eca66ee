//! Quotas, phases, changes, codes and purchases that are carried over. Each forged log stands beside a sound one.

use serde_json::{Value, json};

use super::forged::{Forged, Lines, WHY};
use crate::domain::{Text, Time};
use crate::events::schema::stored::*;

const A: &Lines = &[("a", 1, 100)];
const TWO_A: &Lines = &[("a", 2, 100)];
const B: &Lines = &[("b", 1, 100)];
const TWO_B: &Lines = &[("b", 2, 100)];
const C: &Lines = &[("c", 1, 100)];

fn hall(size: u64) -> Value {
    json!({"quotas": [{"id": "hall", "size": size, "items": ["a", "b"]}]})
}

/// A phase of 10 seconds, with these fields besides.
fn phase(id: &str, start: u32, fields: Value) -> Value {
    let [starts_at, ends_at] = [start, start + 10].map(|second| Time(0).plus_seconds(second));
    let mut phase = json!({"id": id, "starts_at": starts_at, "ends_at": ends_at, "add_stock": {}, "prices": {}});
    phase.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    phase
}

fn two_phases(first: Value) -> Value {
    json!({"phases": [phase("one", 10, first), phase("two", 30, json!({}))]})
}

#[test]
fn a_quota_is_exceeded_by_a_hold_a_change_a_late_payment_or_an_edit() {
    let full = || Forged::new(hall(2)).reserve("ann", A).reserve("bob", B);
    full().change("ann", A, B).release("bob", B).reserve("cy", A).passes();
    full().confirm("ann", A).refund("ann", A, false).reserve("cy", A).passes();
    full().reserve("cy", A).fails("the quota hall is exceeded: size 2, held or sold 3");
    full().change("ann", A, TWO_B).fails("the quota hall is exceeded");
    full().expire("ann", A).reserve("cy", A).reinstate("ann", A).fails("the quota hall is exceeded");
    full().edit(hall(1)).fails("the quota hall is exceeded: size 1");
    Forged::new(json!({})).reserve("ann", TWO_A).edit(hall(1)).fails("the quota hall is exceeded");
}

#[test]
fn an_order_is_too_large_or_for_an_item_that_is_off_sale() {
    let small = || Forged::new(json!({"max_per_order": 1}));
    small().reserve("ann", A).reserve("ann 2", A).passes();
    small().reserve("ann", &[A[0], B[0]]).fails("it is for 2 units, and max_per_order is 1");
    small().reserve("ann", A).change("ann", A, TWO_A).fails("max_per_order");
    small().enter("ann", 1, TWO_A).fails("max_per_order");

    let off = || Forged::new(json!({})).reserve("ann", A).edit(json!({"item_settings": {"a": {"off_sale": true}}}));
    off().change("ann", A, &[A[0], B[0]]).passes();
    off().confirm("ann", A).passes();
    off().reserve("bob", A).fails("a is off sale");
    off().change("ann", A, TWO_A).fails("a is off sale");
    off().enter("bob", 1, A).fails("a is off sale");
}

#[test]
fn a_phase_begins_twice_early_out_of_turn_or_with_other_stock_or_prices() {
    let due = || Forged::new(two_phases(json!({"add_stock": {"c": 1}, "prices": {"c": 7}}))).at_second(10);
    let begin = |forged: Forged| forged.begin("one", &[("c", 1)], &[("c", 7)]);
    begin(due()).in_phase("one").reserve("ann", &[("c", 1, 7)]).passes();
    begin(due()).in_phase("one").reserve("ann", C).fails("c was sold at 100, not 7");
    begin(begin(due())).fails("the phase one begins twice");
    begin(due().at_second(9)).fails("begins before its time");
    due().at_second(30).begin("two", &[], &[]).fails("out of its turn");
    due().begin("one", &[("c", 2)], &[("c", 7)]).fails("other stock");
    due().begin("one", &[("c", 1)], &[]).fails("other prices");
    let closed = Data::Closed(SwitchedV2 { why: WHY, idempotency: None, ends_halt: None });
    begin(due().log(closed)).fails("after the close");
}

#[test]
fn an_edit_rewrites_a_phase_that_has_begun() {
    let begun = || Forged::new(two_phases(json!({}))).at_second(10).begin("one", &[], &[]);
    let only = |fields, begun: usize| json!({"phases": [phase("one", 10, fields)], "phases_begun": begun});
    begun().edit(only(json!({}), 1)).passes();
    begun().edit(only(json!({"limit_per_buyer": 1}), 1)).fails("changes a phase that has begun");
    begun().edit(only(json!({}), 0)).fails("the terms say that 0 phases have begun, not 1");
    Forged::new(json!({"phases": [phase("one", 10, json!({})), phase("two", 19, json!({}))]})).fails("overlap");
}

#[test]
fn a_hold_is_decided_outside_a_phase_or_before_its_start_is_logged() {
    let scheduled = || Forged::new(two_phases(json!({})));
    let begun = || scheduled().at_second(10).begin("one", &[], &[]).in_phase("one");
    begun().at_second(19).reserve("ann", A).at_second(25).confirm("ann", A).passes();
    scheduled().reserve("ann", A).fails("outside all phases");
    scheduled().at_second(10).reserve("ann", A).fails("the start of the phase one is not logged");
    begun().at_second(20).reserve("ann", A).fails("outside all phases");
    begun().at_second(20).enter("ann", 1, A).fails("outside all phases");
    begun().reserve("ann", A).at_second(30).change("ann", A, B).fails("the start of the phase two is not logged");
    begun().in_phase("two").reserve("ann", A).fails("does not name the phase");
}

#[test]
fn a_buyer_passes_the_limit_of_the_phase_that_their_hold_was_made_in() {
    let taken = || {
        let begun = Forged::new(two_phases(json!({"limit_per_buyer": 1}))).at_second(10).begin("one", &[], &[]);
        begun.in_phase("one").reserve("ann", A)
    };
    let later = || taken().at_second(30).begin("two", &[], &[]);
    taken().release("ann", A).reserve("ann 2", B).passes();
    later().in_phase("two").reserve("ann 2", TWO_A).passes();
    taken().reserve("ann 2", B).fails(r#""ann" has 2 units of the phase one, whose limit is 1"#);
    later().change("ann", A, TWO_A).fails("of the phase one");
    later().in_phase("two").change("ann", A, B).fails("has another phase");
}

#[test]
fn purchases_that_are_carried_over_count_against_the_limits() {
    let carried = || {
        let identity = IdentityV1 { kind: "phone", hash: Hex([9; 16]) };
        Data::CarriedOver(CarriedOverV2 {
            from: "old",
            normalized: true,
            buyers: vec![CarriedBuyerV2 { buyer: "ann", item: "a", units: 1 }],
            identities: vec![CarriedIdentityV2 { buyer: "cat", identity, units: 2 }],
        })
    };
    let created = || {
        let forged = Forged::under(json!({"carry_over": ["old"]}), |terms| {
            terms.limit_per_buyer = Some(2);
            terms.items[0].limit_per_buyer = Some(1);
            terms.limit_per_identity.insert(Text::stored("phone"), 2);
        });
        forged.known_by(&[("phone", 1)])
    };
    let ready = || created().log(carried());
    ready().reserve("ann", B).reserve("bob", A).passes();
    ready().edit(json!({})).reserve("ann", TWO_B).passes();
    ready().reserve("ann", TWO_B).fails(r#""ann" has 3 units, and limit_per_buyer is 2"#);
    ready().reserve("ann", A).fails(r#""ann" has 2 of a, whose limit_per_buyer is 1"#);
    ready().known_by(&[("phone", 1), ("phone@old", 9)]).reserve("bob", B).fails("more units than its limit of 2");
    created().reserve("bob", B).fails("before the purchases of old are carried over");
    ready().reserve("bob", B).log(carried()).fails("carried over twice");
    Forged::new(json!({})).log(carried()).fails("the terms do not name");
}

#[test]
fn a_change_misstates_its_lines_or_prices_or_follows_a_payment() {
    let held = || Forged::under(json!({}), |terms| terms.limit_per_buyer = Some(2)).reserve("ann", A);
    held().change("ann", A, B).confirm("ann", B).passes();
    held().change("ann", TWO_A, B).fails("from lines that it did not have");
    held().change("ann", A, B).release("ann", A).fails("has other lines");
    held().change("ann", A, &[("b", 1, 1)]).fails("b was sold at 1, not 100");
    held().change("ann", A, &[("a", 1, 1)]).fails("gains no unit, and has another price");
    held().change("ann", A, &[("b", 3, 100)]).fails("limit_per_buyer is 2");
    held().change("ann", A, C).fails("c is oversold");
    held().change("ann", A, B).change("ann", B, A).fails("twice for one idempotency key");
    held().pay_part("ann", A).change("ann", A, B).fails("with a part payment");
    held().confirm("ann", A).change("ann", A, B).fails("that is confirmed is changed");
    held().change("ann", A, TWO_A).confirm("ann", TWO_A).fails("confirmed with no amount");
}

#[test]
fn a_change_or_a_newcomer_passes_those_who_wait() {
    let waited_for = || Forged::new(hall(2)).reserve("ann", A).enter("bob", 1, TWO_B);
    waited_for().change("ann", A, A).passes();
    waited_for().edit(hall(4)).reserve("cy", A).passes();
    waited_for().change("ann", A, B).fails("units go past 1 who wait in the queue for b");
    waited_for().change("ann", A, TWO_A).fails("units of the quota hall go past entries that wait for 2");
    waited_for().reserve("cy", A).fails("units of the quota hall go past");

    let mut off_sale = hall(2);
    off_sale["item_settings"] = json!({"b": {"off_sale": true}});
    waited_for().edit(off_sale).reserve("cy", A).passes();
}

#[test]
fn an_entry_is_passed_over_although_it_is_on_sale_and_fits_its_quota() {
    let queued = || Forged::new(hall(1)).enter("ann", 1, TWO_A).enter("bob", 2, B);
    queued().serve("bob", 2, B).passes();
    queued().edit(json!({"item_settings": {"a": {"off_sale": true}}})).serve("bob", 2, B).passes();
    queued().edit(hall(2)).serve("bob", 2, B).fails("rank 2 is served before rank 1");
}

fn numbered(item: &str, first: u64) -> Value {
    json!({"code_numbers": [{"item": item, "first": first, "imported": item == "c"}]})
}

#[test]
fn a_code_number_is_given_twice_skipped_left_out_or_changed() {
    let generated = || Forged::new(json!({"item_settings": {"a": {"codes": "generated"}}}));
    let held = || generated().reserve("ann", TWO_A).reserve("bob", A).reserve("cy", B);
    let paid = || held().with(numbered("a", 0)).confirm("ann", TWO_A);
    paid().refund("ann", TWO_A, true).with(numbered("a", 2)).confirm("bob", A).passes();
    for first in [1, 3] {
        paid().with(numbered("a", first)).confirm("bob", A).fails("should begin with number 2");
    }
    held().confirm("bob", A).fails("should begin with number 0");
    held().with(numbered("b", 0)).confirm("cy", B).fails("an item that has none");
    paid().with(numbered("a", 2)).refund("ann", TWO_A, true).fails("metadata or codes");
    generated().with(numbered("a", 0)).reserve("ann", A).fails("before it is paid for");
    held().edit(json!({})).fails("where the codes of a come from");
}

#[test]
fn an_imported_item_gets_a_unit_that_has_no_code() {
    let imported = json!({"c": {"codes": "imported"}});
    let two = || Forged::new(json!({"item_settings": imported})).import("c", 2, None);
    let paid = || two().reserve("ann", C).with(numbered("c", 0)).confirm("ann", C);
    paid().refund("ann", C, false).passes();
    two().adjust("c", -1).reserve("ann", C).with(numbered("c", 1)).confirm("ann", C).passes();
    paid().refund("ann", C, true).fails("c is restocked");
    two().adjust("c", 1).fails("added with no codes");
    two().import("a", 1, None).fails("which takes none");
    Forged::new(json!({"item_settings": {"a": {"codes": "imported"}}})).fails("before any code is imported");

    let scheduled = |fields| Forged::new(json!({"item_settings": imported, "phases": [phase("one", 10, fields)]}));
    let promised = || scheduled(json!({})).import("c", 2, Some("one")).at_second(10);
    let begun = promised().begin("one", &[("c", 2)], &[]).import("c", 1, Some("one"));
    begun.in_phase("one").reserve("ann", &[("c", 3, 100)]).passes();
    promised().begin("one", &[("c", 3)], &[]).fails("other stock");
    promised().edit(json!({"item_settings": imported})).fails("removes a phase that has imported codes");
    scheduled(json!({"add_stock": {"c": 1}})).fails("a phase adds units of c with no codes");
}

#[test]
fn an_access_code_is_used_too_often_or_was_never_added() {
    let add = |tier| Data::AccessCodesAdded(AccessCodesAddedV2 { hashes: vec![Hex([7; 16])], uses: 1, tier, why: WHY });
    let presented = || {
        let forged = Forged::under(json!({}), |terms| terms.tiers = Some(vec![Text::stored("vip")]));
        forged.with(json!({"access_code_hash": "07".repeat(16)}))
    };
    let added = || presented().log(add("vip"));
    added().reserve("ann", A).release("ann", A).enter("bob", 1, A).withdraw("bob").reserve("cy", A).passes();
    added().enter("ann", 1, A).serve("ann", 1, A).expire("ann", A).reinstate("ann", A).passes();
    added().reserve("ann", A).confirm("ann", A).reserve("bob", A).fails("has no use left");
    added().enter("ann", 1, A).reserve("bob", B).fails("has no use left");
    added().reserve("ann", A).expire("ann", A).reserve("bob", A).reinstate("ann", A).fails("has no use left");
    added().enter("ann", 1, A).with(json!({})).serve("ann", 1, A).fails("another access code");
    added().log(add("vip")).fails("added twice");
    presented().reserve("ann", A).fails("was never added");
    presented().log(add("guest")).reserve("ann", A).fails("is not admitted");
    presented().log(add("guest")).enter("ann", 1, A).fails("the tier of its access code");
}
