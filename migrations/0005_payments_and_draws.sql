-- Events of version 2, and what the projections show of them: part payments, discounts, money received, halts, and why
-- an entry was dropped. Each draw gets a secret of its own.

-- A node of format 1 would go on deciding by the old rules. It renews its row and its leases several times in the time
-- that they last, which tells it from one that has just stopped, and from the rows in a backup.
DO $$
DECLARE
    first_seen timestamptz;
    latest timestamptz;
BEGIN
    FOR look IN 1..45 LOOP
        latest := greatest(
            (SELECT max(alive_until) FROM doorbuster.nodes), (SELECT max(lease_until) FROM doorbuster.streams));
        EXIT WHEN latest IS NULL OR latest < clock_timestamp();
        IF latest > first_seen THEN
            RAISE 'a node of the earlier release is still running on this database; stop them all, then start this one';
        END IF;
        first_seen := coalesce(first_seen, latest);
        PERFORM pg_sleep(0.1);
    END LOOP;
END
$$;

-- This fences the commits of one that is only frozen.
UPDATE doorbuster.streams SET epoch = epoch + 1, owner = NULL, lease_until = '-infinity' WHERE NOT resting;

ALTER TABLE doorbuster.activities
    ADD COLUMN currency_decimals smallint,
    -- Of the `halted` event, while the activity is halted. `phase` is then what an admin has set meanwhile.
    ADD COLUMN halt_seq bigint;

UPDATE doorbuster.activities a SET phase = 'running', halt_seq = (
    SELECT max(e.seq) FROM doorbuster.events e JOIN doorbuster.cursors c USING (stream)
    WHERE e.stream = a.stream AND e.type = 'halted' AND c.projection = 'tables' AND e.seq <= c.seq
) WHERE phase = 'halted';

ALTER TABLE doorbuster.payments
    -- What it counts towards its order: its amount or, with none, what was still due. Zero once it is rejected.
    ADD COLUMN received bigint NOT NULL DEFAULT 0,
    ADD COLUMN discount bigint,
    -- Whether it left something due. Such a payment is rejected later if its hold ends unpaid.
    ADD COLUMN is_part boolean NOT NULL DEFAULT false,
    -- Null unless it is another than the activity's.
    ADD COLUMN currency text;

UPDATE doorbuster.payments p
SET received = coalesce(
    amount, (SELECT total FROM doorbuster.orders o WHERE o.stream = p.stream AND o.id = p.reservation), 0)
WHERE rejection IS NULL;

-- Why the line withdrew the entry at its turn.
ALTER TABLE doorbuster.entries ADD COLUMN reason text;

-- These two statements look at payloads' bytes and do not decode them, so a damaged event cannot stop the migration.
-- A `withdrawn` event ends with its optional reason: a 1, the length, and the text.
UPDATE doorbuster.entries SET reason = known.reason
FROM doorbuster.events e,
    unnest(ARRAY['blocked', 'challenge_required', 'price_changed', 'limit_reached', 'not_eligible']) AS known (reason)
WHERE entries.status = 'withdrawn' AND (e.stream, e.seq) = (entries.stream, entries.seq)
    AND substr(e.payload, length(e.payload) - length(known.reason) - 1)
        = convert_to(chr(1) || chr(length(known.reason)) || known.reason, 'UTF8');

-- Format 1 derived every draw's secret from one shared secret. The draws that have published a commitment keep theirs.
INSERT INTO doorbuster.secrets (name, value)
SELECT 'draw:' || s.activity, derived.secret
FROM doorbuster.secrets shared,
    (
        SELECT DISTINCT ON (stream) stream, payload FROM doorbuster.events
        WHERE type IN ('created', 'edited') ORDER BY stream, seq DESC
    ) AS terms
    JOIN doorbuster.streams s USING (stream),
    LATERAL (SELECT sha256(convert_to(s.activity, 'UTF8') || shared.value) AS secret) AS derived
WHERE shared.name = 'draws' AND position(sha256(derived.secret) IN terms.payload) > 0;

DELETE FROM doorbuster.secrets WHERE name = 'draws';

INSERT INTO doorbuster.layouts VALUES
    ('created/2', 'created/1 json_settings:text'),
    ('edited/2', 'edited/1 json_settings:text idempotency:?keyed2'),
    ('paused/2', 'why1 idempotency:?keyed2 ends_halt:?renewal2'),
    ('resumed/2', 'why1 idempotency:?keyed2 ends_halt:?renewal2'),
    ('closed/2', 'why1 idempotency:?keyed2 ends_halt:?renewal2'),
    ('blocked/2', 'blocked/1 idempotency:?keyed2'),
    ('unblocked/2', 'unblocked/1 idempotency:?keyed2'),
    ('change_requested/2', 'action:text why1 idempotency:keyed2'),
    ('holds_released/2', 'key:text count:u64 by:text'),
    ('part_paid/2', 'hold1 payment1 discount:?u64 shared:bool paid:u64 due:u64'),
    ('confirmed/2', 'confirmed/1 discount:?u64 shared:bool received:u64'),
    ('payment_rejected/2', 'payment_rejected/1 discount:?u64 shared:bool currency:?text'),
    ('refunded/2', 'refunded/1'),
    ('halted/2', 'halted/1 intact_seq:u64'),
    ('renewal2', 'decided_at:time holds_until:time'),
    ('keyed2', 'key:text digest:hex16 decided_at:time');

-- The field `json_settings` is the text of a JSON object, whose fields take its place.
CREATE OR REPLACE FUNCTION doorbuster.event_data(seq bigint, type text, version smallint, payload bytea) RETURNS jsonb
LANGUAGE plpgsql STABLE SECURITY DEFINER COST 10000 SET search_path = pg_catalog, pg_temp SET extra_float_digits = 1
AS $$
DECLARE
    whole record;
BEGIN
    -- The copy unpacks a compressed payload once, and not for every byte that is read.
    whole := doorbuster.decode(payload || ''::bytea, type || '/' || version, 0);
    IF whole.pos <> length(payload) THEN RAISE 'its payload has % bytes, not %', length(payload), whole.pos; END IF;
    RETURN (whole.value - 'json_settings') || coalesce(whole.value ->> 'json_settings', '{}')::jsonb;
EXCEPTION WHEN data_exception OR raise_exception THEN
    RAISE 'the log cannot be read at seq %: %', seq, SQLERRM USING ERRCODE = 'data_corrupted';
END
$$;

CREATE OR REPLACE VIEW reporting.activities AS
SELECT s.activity, a.title, a.currency, a.created_at, a.opens_at, a.closes_at, c.seq, s.seq AS head_seq,
    CASE WHEN a.halt_seq IS NULL THEN a.phase ELSE 'halted' END AS phase, a.currency_decimals
FROM doorbuster.activities a
JOIN doorbuster.real_streams s USING (stream)
JOIN doorbuster.cursors c ON c.stream = a.stream AND c.projection = 'tables';

CREATE OR REPLACE VIEW reporting.orders AS
SELECT s.activity, o.id AS order_id, o.buyer, o.status, o.total, a.currency, o.created_at, o.expires_at,
    o.paid_at, paid.payment_ref, o.seq, (
        SELECT coalesce(sum(r.amount), 0) FROM doorbuster.refunds r
        WHERE r.stream = o.stream AND r.reservation = o.id AND r.payment_ref IS NULL
    ) AS refunded,
    coalesce(paid.discount, 0) AS discount, coalesce(paid.received, 0) AS received
FROM doorbuster.orders o
JOIN doorbuster.real_streams s USING (stream)
JOIN doorbuster.activities a USING (stream)
LEFT JOIN LATERAL (
    SELECT min(p.payment_ref) FILTER (WHERE NOT p.is_part) AS payment_ref,
        (array_agg(p.discount ORDER BY p.seq DESC))[1] AS discount, sum(p.received)::bigint AS received
    FROM doorbuster.payments p WHERE p.stream = o.stream AND p.reservation = o.id AND p.rejection IS NULL
) paid ON true;

CREATE OR REPLACE VIEW reporting.sales_per_second AS
SELECT s.activity, date_trunc('second', o.paid_at) AS at, count(*) AS paid,
    sum((SELECT sum(quantity) FROM json_to_recordset(o.lines) AS l (quantity integer)))::bigint AS units_paid,
    sum(o.total) AS revenue,
    coalesce(sum((
        SELECT sum(p.received) FROM doorbuster.payments p WHERE p.stream = o.stream AND p.reservation = o.id
    )), 0) AS received
FROM doorbuster.orders o
JOIN doorbuster.real_streams s USING (stream)
WHERE o.paid_at IS NOT NULL
GROUP BY 1, 2;

CREATE OR REPLACE VIEW reporting.payments AS
SELECT s.activity, p.reservation AS order_id, p.payment_ref, p.at, p.amount, p.rejection,
    p.rejection IS NOT NULL AND NOT EXISTS (
        SELECT FROM doorbuster.refunds r
        WHERE r.stream = p.stream AND r.reservation = p.reservation AND r.payment_ref = p.payment_ref OFFSET 0
    ) AS refund_due,
    p.received, p.is_part, coalesce(p.currency, a.currency) AS currency
FROM doorbuster.payments p
JOIN doorbuster.real_streams s USING (stream)
JOIN doorbuster.activities a USING (stream);

CREATE OR REPLACE VIEW reporting.entries AS
SELECT s.activity, e.id AS entry_id, e.buyer,
    CASE WHEN e.status = 'waiting' AND (a.phase = 'closed' OR a.closes_at <= now()) THEN 'lost' ELSE e.status END AS status,
    CASE WHEN is_drawn THEN row_number() OVER lots ELSE e.rank END AS rank,
    e.reservation AS order_id, e.lines::jsonb, e.created_at, e.reason
FROM doorbuster.entries e
JOIN doorbuster.real_streams s USING (stream)
JOIN doorbuster.activities a USING (stream)
LEFT JOIN doorbuster.draws d USING (stream),
LATERAL (SELECT e.rank IS NULL AND d.seed IS NOT NULL AND (e.status = 'waiting' OR e.seq > d.sealed_seq) AS is_drawn) draw
WINDOW lots AS (PARTITION BY s.activity, is_drawn ORDER BY sha256(d.seed || uuid_send(e.id)));
