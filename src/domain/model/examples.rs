//! Plain values for tests to start from.

use smallvec::smallvec;

use crate::domain::*;

impl Terms {
    /// One item, `shoe`, on sale for good.
    pub fn example() -> Self {
        let item = Item::example("Shoe", 100);
        Self {
            title: Text::stored("Sale"),
            opens_at: Time(0),
            closes_at: None,
            currency: Text::stored("CNY"),
            currency_decimals: None,
            items: [(ItemId::stored("shoe"), item)].into(),
            limit_per_buyer: Some(1),
            instant: false,
            hold_seconds: 900,
            grace_seconds: 0,
            max_hold_seconds: None,
            segments: None,
            rate_limits: RateLimits::default(),
            limit_per_identity: Default::default(),
            normalize_identities: true,
            tiers: None,
            challenge: false,
            draw: None,
            waiting_list: false,
            max_open_holds: None,
            show_stock: true,
            listed: false,
            max_per_order: None,
            quotas: Vec::new(),
            phases: Vec::new(),
            phases_begun: 0,
            carry_over: Vec::new(),
            metadata: Metadata::new(),
        }
    }
}

impl Item {
    pub fn example(title: &str, price: Money) -> Self {
        let title = Text::stored(title);
        Self { title, price, limit_per_buyer: None, on_sale: true, codes: None, metadata: Metadata::new() }
    }
}

impl Request {
    /// Ann wants one shoe, with a key.
    pub fn example(now: Time) -> Self {
        let buyer = BuyerId::stored("ann");
        Self {
            id: ReservationId::new(now, buyer.unkeyed_shard(), 1),
            buyer,
            wants: smallvec![RequestedLine { item: ItemId::stored("shoe"), quantity: 1, price: None }],
            key: Some(Text::stored("k")),
            by: Text::stored("buyer"),
            tier: None,
            identities: Vec::new(),
            proof: Proof::Missing,
            details: SharedDetails::default(),
        }
    }
}
