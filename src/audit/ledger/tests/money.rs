//! Payments, refunds and admins' idempotency keys.

use std::sync::Arc;

use crate::audit::ledger::Ledger;
use crate::domain::*;
use crate::events::schema::stored::Data;

fn hold(buyer: &str) -> Hold {
    let buyer = BuyerId::stored(buyer);
    let lines = [OrderLine { item: ItemId::stored("shoe"), quantity: 1, price: 100 }].into();
    Hold { id: ReservationId::new(Time(0), buyer.unkeyed_shard(), 1), buyer, lines, details: SharedDetails::default() }
}

fn payment(payment_ref: &str, amount: Money) -> Payment {
    let payment_ref = Text::stored(payment_ref);
    Payment { payment_ref, amount: Some(amount), discount: None, currency: None, shared: false, by: why().by }
}

fn why() -> Attribution {
    Attribution { by: Text::stored("shop"), reason: None }
}

fn confirmed(buyer: &str, amount: Money) -> Event {
    Event::Confirmed { hold: hold(buyer), payment: Some(payment("pay-1", amount)), received: amount }
}

fn refunded(amount: Money) -> Event {
    let refund = Refund { refund_ref: Text::stored("re-1"), amount, restock: true, repays: None };
    Event::Refunded { hold: hold("ann"), refund, ends_order: true, why: why() }
}

/// What is wrong with these events, after Ann and Bob have each reserved a shoe at 100.
fn faults(events: &[Event]) -> String {
    let reserved = |buyer| Event::Reserved {
        hold: hold(buyer),
        key: None,
        decided_at: Time(0),
        expires_at: Time(0).plus_seconds(900),
        grace_seconds: 0,
        by: why().by,
        identities: Vec::new(),
        traits: Vec::new(),
        proof: None,
        turn: None,
    };
    let created = Event::Created { terms: Arc::new(Terms::example()), stock: vec![5], by: why().by };
    let start = [created, reserved("ann"), reserved("bob")];
    let mut ledger = Ledger::default();
    let faults =
        start.iter().chain(events).zip(1..).flat_map(|(event, seq)| ledger.apply(seq, 0, 2, Data::from(event)));
    Vec::from_iter(faults).join("; ")
}

#[test]
fn each_rule_about_money_and_keys_is_checked() {
    let part = |amount| Event::PartPaid { hold: hold("ann"), payment: payment("part", amount), paid: amount, due: 100 };
    let released = Event::Released { hold: hold("ann"), why: why() };
    let keyed = Keyed { key: ChangeKey { key: Text::stored("k"), digest: [0; 16] }, decided_at: Time(0) };
    let requested = Event::ChangeRequested { action: Text::stored("resume"), why: why(), keyed };

    assert_eq!(faults(&[confirmed("ann", 100), refunded(100)]), "");
    assert_eq!(faults(&[confirmed("ann", 1)]), "the hold is confirmed with 1 of 100 paid");
    assert_eq!(faults(&[part(100)]), "100 of 100 is paid, and the hold is not confirmed");
    assert_eq!(faults(&[part(40), confirmed("ann", 60)]), "it should say that 100 was received");
    assert_eq!(
        faults(&[part(40), released, confirmed("bob", 100)]),
        r#"the part payment "part" should have been rejected here"#
    );
    assert_eq!(
        faults(&[confirmed("ann", 100), confirmed("bob", 100)]),
        r#"the payment "pay-1" is used for two reservations, and is not shared"#
    );
    assert_eq!(faults(&[confirmed("ann", 100), refunded(101)]), "101 is refunded, and only 100 was left");
    assert_eq!(faults(&[requested.clone(), requested]), r#"the change with the key "k" is made twice"#);
}
