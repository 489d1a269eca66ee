//! Pins the bytes, the JSON and the hash of every event. `golden.jsonl` only ever gains lines: they are what users
//! have stored. Each must decode for good, and the samples here must still encode to lines that are in it.

use std::sync::Arc;

use rand::SeedableRng;
use rand::rngs::Xoshiro256PlusPlus;
use serde_json::{Value, json};
use smallvec::smallvec;

use super::split::Splitter;
use super::stored::Data;
use crate::domain::*;
use crate::events::{Chain, Record};

const GOLDEN: &str = include_str!("golden.jsonl");
const AT: Time = Time(1_800_000_000_123_456);

fn samples() -> Vec<Event> {
    let text = Text::stored;
    let size = || ItemId::stored("size-42");
    let metadata = || Metadata::from([(text("sku"), text("WR-42"))]);
    let item = Item {
        limit_per_buyer: Some(2),
        on_sale: false,
        codes: Some(CodeSource::Generated),
        metadata: metadata(),
        ..Item::example("四十二码", 89_900)
    };
    let phase = Phase {
        id: PhaseId::stored("early"),
        starts_at: AT,
        ends_at: Some(AT.plus_seconds(1_800)),
        tiers: Some(vec![text("member")]),
        add_stock: [(size(), 20)].into(),
        prices: [(size(), 79_900)].into(),
        limit_per_buyer: Some(1),
    };
    let early = || Some(PhaseId::stored("early"));
    let details = Details {
        phase: early(),
        access_code: Some([5; 16]),
        metadata: metadata(),
        codes: vec![CodeRange { item: size(), first: 300, is_imported: false }],
    };
    let rate = |per_second| Some(Rate { per_second, burst: 10 });
    let terms = Arc::new(Terms {
        title: text("Winter runner"),
        opens_at: AT,
        closes_at: Some(AT.plus_seconds(7_200)),
        currency: text("CNY"),
        currency_decimals: Some(2),
        items: [(ItemId::stored("size-42"), item)].into(),
        limit_per_buyer: Some(3),
        instant: false,
        hold_seconds: 900,
        grace_seconds: 30,
        max_hold_seconds: Some(1_800),
        segments: Some(8),
        rate_limits: RateLimits { buyer: rate(0.5), device: None, ip: rate(50.0), activity: rate(20_000.0) },
        limit_per_identity: [(text("phone"), 1)].into(),
        normalize_identities: true,
        tiers: Some(vec![text("verified")]),
        challenge: true,
        draw: Some(queue::draw::Draw {
            commitment: [1; 32],
            source: Some(text("round 5000 of a public beacon")),
            beacon: None,
        }),
        waiting_list: false,
        max_open_holds: Some(20),
        show_stock: false,
        listed: true,
        max_per_order: Some(2),
        quotas: vec![Quota { id: QuotaId::stored("all"), size: 80, items: vec![0] }],
        phases: vec![phase],
        phases_begun: 1,
        carry_over: vec![ActivityId::stored("last-week")],
        metadata: metadata(),
    });
    let buyer = BuyerId::stored("u-1001");
    let line = OrderLine { item: ItemId::stored("size-42"), quantity: 2, price: 89_900 };
    let id = ReservationId::new(AT, buyer.unkeyed_shard(), 0x0123_4567_89ab_cdef);
    let from = vec![OrderLine { quantity: 1, ..line.clone() }];
    let hold = Hold { id, buyer, lines: smallvec![line], details: details.into() };
    let hold = || hold.clone();
    let payment = || Payment {
        payment_ref: text("pay-1"),
        amount: Some(170_000),
        discount: Some(9_800),
        currency: None,
        shared: true,
        by: text("shop"),
    };
    let part = Payment { amount: Some(70_000), ..payment() };
    let foreign = Payment { currency: Some(text("SEK")), ..payment() };
    let keyed = || Keyed { key: ChangeKey { key: text("k"), digest: [9; 16] }, decided_at: AT };
    let key = Some(text("k"));
    let expires_at = AT.plus_seconds(900);
    let why = |by, reason| Attribution { by: text(by), reason: Some(text(reason)) };
    let buyers = || vec![BuyerId::stored("bot-1"), BuyerId::stored("bot-2")];
    let identities = vec![Identity { kind: text("phone"), hash: [0xab; 16] }];
    let traits = vec![Identity { kind: text("client_ip"), hash: [0xcd; 16] }];
    let proof = Some([7; 16]);
    let refund = Refund { refund_ref: text("re-1"), amount: 179_800, restock: true, repays: None };
    let entry = EntryId::new(AT, 0x0123_4567_89ab_cdef_0123_4567_89ab_cdef);
    let entered = queue::Entered {
        id: entry,
        buyer: hold().buyer,
        wants: [RequestedLine { item: ItemId::stored("size-42"), quantity: 2, price: Some(89_900) }].into(),
        rank: Some(300),
        decided_at: AT,
        key: key.clone(),
        tier: Some(text("verified")),
        identities: identities.clone(),
        traits: traits.clone(),
        proof: Proof::Solved([7; 16]),
        by: text("buyer"),
        details: Details { access_code: Some([5; 16]), ..Details::default() }.into(),
    };
    vec![
        Event::Created { terms: terms.clone(), stock: vec![100], by: text("admin") },
        Event::Edited { terms, stock: vec![100], why: why("admin", "wrong price"), keyed: Some(keyed()) },
        Event::Switched {
            mode: Mode::Paused,
            why: why("admin", "checkout is down"),
            keyed: Some(keyed()),
            ends_halt: None,
        },
        Event::Switched {
            mode: Mode::Running,
            why: why("admin", "it is back"),
            keyed: Some(keyed()),
            ends_halt: Some(Renewal { decided_at: AT, holds_until: expires_at }),
        },
        Event::Switched { mode: Mode::Closed, why: why("admin", "enough"), keyed: None, ends_halt: None },
        Event::Erased { pseudonym: Some(pseudonym::pseudonym(&[6; 12])), people: 1, by: text("admin") },
        Event::Halted(Halt { acknowledged: 300, era: 1, reason: text("it was restored"), intact: Some(280) }),
        Event::StockAdjusted { item: ItemId::stored("size-42"), change: -3, key: text("k"), why: why("admin", "lost") },
        Event::PhaseBegan {
            phase: PhaseId::stored("early"),
            add_stock: vec![(size(), 20)],
            prices: vec![(size(), 79_900)],
        },
        Event::CodesAdded { item: size(), count: 10_000, phase: early(), why: why("admin", "the first batch") },
        Event::AccessCodesAdded { hashes: vec![[5; 16]], uses: 1, tier: text("member"), why: why("admin", "guests") },
        Event::CarriedOver(CarriedOver {
            from: ActivityId::stored("last-week"),
            is_normalized: true,
            buyers: vec![(hold().buyer, size(), 1)],
            identities: vec![(hold().buyer, identities[0].clone(), 1)],
        }),
        Event::Blocked { buyers: buyers(), why: why("admin", "scalpers"), keyed: Some(keyed()) },
        Event::Unblocked { buyers: buyers(), why: why("admin", "a mistake"), keyed: None },
        Event::ChangeRequested { action: text("release_holds"), why: why("admin", "bots"), keyed: keyed() },
        Event::HoldsReleased { key: text("k"), count: 300, by: text("admin") },
        Event::Reserved {
            hold: hold(),
            key,
            decided_at: AT,
            expires_at,
            grace_seconds: 30,
            by: text("buyer"),
            identities,
            traits,
            proof,
            turn: Some(queue::Turn { entry, rank: 300 }),
        },
        Event::Changed { hold: hold(), from, key: Some(text("c")), decided_at: AT, by: text("buyer") },
        Event::PartPaid { hold: hold(), payment: part, paid: 70_000, due: 170_000 },
        Event::Confirmed { hold: hold(), payment: Some(payment()), received: 240_000 },
        Event::Expired { hold: hold() },
        Event::Released { hold: hold(), why: why("buyer", "wrong size") },
        Event::Extended { hold: hold(), expires_at, by: text("shop") },
        Event::Reinstated { hold: hold(), decided_at: AT, by: text("shop") },
        Event::PaymentRejected { hold: hold(), payment: foreign, cause: RejectionCause::WrongCurrency },
        Event::Refunded { hold: hold(), refund, ends_order: true, why: why("shop", "returned") },
        Event::Entered(entered),
        Event::Withdrawn { id: entry, buyer: hold().buyer, why: why("line", "blocked") },
        Event::Sealed { entries: 1_000_000, digest: [2; 32] },
        Event::Drawn { secret: [3; 32], randomness: Some(text("9f2c")), seed: [4; 32], by: text("admin") },
    ]
}

/// The type, the version, the payload and the personal parts.
fn split(event: &Event) -> (&'static str, i16, Vec<u8>, Vec<u8>) {
    let key = ActivityKey::new(&[7; 32], &ActivityId::stored("drop"));
    let mut payload = Vec::new();
    let mut personal = Vec::new();
    let mut splitter = Splitter::new(key, Xoshiro256PlusPlus::seed_from_u64(1));
    let (kind, version) = splitter.split(event, &mut payload, &mut personal);
    (kind, version, payload, personal)
}

/// An event as the first of a stream.
fn line(kind: &str, version: i16, payload: Vec<u8>, personal: Vec<u8>) -> (Record, Value) {
    let activity = ActivityId::stored("drop");
    let hash = Chain::start(activity.clone()).extend(AT, kind, version, &payload);
    let record =
        Record { seq: 1, at: AT, kind: kind.into(), version, payload: payload.into(), personal: personal.into(), hash };
    let mut json =
        json!({"version": version, "payload": hex::encode(&record.payload), "event": record.json(&activity).unwrap()});
    if !record.personal.is_empty() {
        json["personal"] = hex::encode(&record.personal).into();
    }
    (record, json)
}

fn golden() -> Vec<Value> {
    GOLDEN.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn every_type_of_event_is_written_as_its_golden_bytes() {
    let mut kinds = Vec::new();
    let mut new = String::new();
    for event in samples() {
        let (kind, version, payload, personal) = split(&event);
        let (record, json) = line(kind, version, payload, personal);
        assert_eq!(record.event().unwrap(), event);
        kinds.push(kind);
        if !golden().contains(&json) {
            new += &format!("{json}\n");
        }
    }
    assert_eq!(kinds, Data::TYPES);
    assert!(new.is_empty(), "these lines are not in golden.jsonl:\n{new}");
}

#[test]
fn every_golden_line_is_read_as_it_always_was() {
    for expected in golden() {
        let kind = expected["event"]["type"].as_str().unwrap();
        let version = expected["version"].as_i64().unwrap();
        let bytes = |field: &str| hex::decode(expected[field].as_str().unwrap_or_default()).unwrap();
        let (record, json) = line(kind, version as i16, bytes("payload"), bytes("personal"));
        record.event().unwrap();
        assert_eq!(json, expected);
    }
}

#[test]
fn a_payload_that_is_cut_padded_or_of_an_unknown_version_is_refused() {
    for event in samples() {
        let (kind, version, payload, personal) = split(&event);
        let error =
            |version, payload: &[u8], personal: &[u8]| Data::join(kind, version, payload, personal, |_, _| {}).err();
        assert!(error(version, &payload[..payload.len() - 1], &personal).is_some());
        assert!(error(version, &[&payload[..], &[0]].concat(), &personal).is_some());
        assert!(error(version, &[&payload[..], &[0; 32]].concat(), &[]).is_some());
        assert!(error(version, &payload, &[&personal[..], &[0]].concat()).is_some());
        assert!(error(99, &payload, &personal).unwrap().contains("version 99"));
        for index in 1..personal.len() {
            let mut changed = personal.clone();
            changed[index] ^= 1;
            assert!(error(version, &payload, &changed).is_some(), "{kind}: byte {index}");
        }
    }
}

#[test]
fn no_payload_has_anything_personal() {
    let personal: [&[u8]; 11] = [
        b"u-1001",
        b"bot-",
        b"pay-1",
        b"re-1",
        b"wrong size",
        b"returned",
        b"scalpers",
        &[0xab; 16],
        &[0xcd; 16],
        b"WR-42",
        b"wrong price",
    ];
    for event in &samples() {
        let (kind, _, payload, _) = split(event);
        for text in personal {
            assert!(!payload.windows(text.len()).any(|window| window == text), "{kind} has {}", text.escape_ascii());
        }
    }
}
