-- What the projections show of quotas, phases and a reservation's metadata.

-- Both are null for an order that has none.
ALTER TABLE doorbuster.orders
    -- The phase of the schedule in which the hold was made.
    ADD COLUMN phase text,
    ADD COLUMN metadata json;

-- The lists of the terms in force, as `created` and `edited` have them. A quota's use follows from its items' stock.
ALTER TABLE doorbuster.activities
    ADD COLUMN quotas jsonb NOT NULL DEFAULT '[]',
    ADD COLUMN phases jsonb NOT NULL DEFAULT '[]';

CREATE OR REPLACE VIEW reporting.orders AS
SELECT s.activity, o.id AS order_id, o.buyer, o.status, o.total, a.currency, o.created_at, o.expires_at,
    o.paid_at, paid.payment_ref, o.seq, (
        SELECT coalesce(sum(r.amount), 0) FROM doorbuster.refunds r
        WHERE r.stream = o.stream AND r.reservation = o.id AND r.payment_ref IS NULL
    ) AS refunded,
    coalesce(paid.discount, 0) AS discount, coalesce(paid.received, 0) AS received,
    o.phase, o.metadata::jsonb
FROM doorbuster.orders o
JOIN doorbuster.real_streams s USING (stream)
JOIN doorbuster.activities a USING (stream)
LEFT JOIN LATERAL (
    SELECT min(p.payment_ref) FILTER (WHERE NOT p.is_part) AS payment_ref,
        (array_agg(p.discount ORDER BY p.seq DESC))[1] AS discount, sum(p.received)::bigint AS received
    FROM doorbuster.payments p WHERE p.stream = o.stream AND p.reservation = o.id AND p.rejection IS NULL
) paid ON true;

CREATE VIEW reporting.quotas AS
SELECT s.activity, q.id AS quota, q.items, q.size, q.size - used.held - used.sold AS available, used.held, used.sold
FROM doorbuster.activities a
JOIN doorbuster.real_streams s USING (stream),
jsonb_to_recordset(a.quotas) AS q (id text, size bigint, items text[]),
LATERAL (
    SELECT sum(i.held)::bigint AS held, sum(i.sold)::bigint AS sold
    FROM unnest(q.items) AS covered (item) JOIN doorbuster.stock i ON i.stream = a.stream AND i.item = covered.item
) used;

CREATE VIEW reporting.phases AS
SELECT s.activity, p.id AS phase, p.starts_at, p.ends_at, p.position <= a.phases_begun AS has_begun, p.tiers,
    p.limit_per_buyer, p.add_stock, p.prices
FROM doorbuster.activities a
JOIN doorbuster.real_streams s USING (stream),
ROWS FROM (
    jsonb_to_recordset(a.phases) AS (id text, starts_at timestamptz, ends_at timestamptz, tiers text[],
        limit_per_buyer bigint, add_stock jsonb, prices jsonb)
) WITH ORDINALITY AS p (id, starts_at, ends_at, tiers, limit_per_buyer, add_stock, prices, position);
