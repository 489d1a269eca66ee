-- Views for analysts. Their names and columns are a public contract: later migrations only add to them.
-- Nothing here runs when an event is written.

-- One row for each struct of src/events/stored.rs; that of an event is named `type/version`.
-- A field is `name:type`, or a bare struct whose fields are merged in. `?type` is an option and `*type` a list.
CREATE TABLE doorbuster.layouts (name text PRIMARY KEY, fields text NOT NULL);

INSERT INTO doorbuster.layouts VALUES
    ('created/1', 'terms1 by:text'),
    ('edited/1', 'terms1 why1'),
    ('paused/1', 'why1'),
    ('resumed/1', 'why1'),
    ('closed/1', 'why1'),
    ('halted/1', 'acknowledged_seq:u64 era:u32 reason:text'),
    ('stock_adjusted/1', 'item:text change:i64 key:text why1'),
    ('blocked/1', 'buyers:*text why1'),
    ('unblocked/1', 'buyers:*text why1'),
    ('reserved/1', 'hold1 decided_at:time expires_at:time grace_seconds:u32 key:?text by:text identities:*identity1 proof:?hex16 entry:?turn1'),
    ('confirmed/1', 'hold1 payment_ref:?text amount:?u64 by:?text'),
    ('expired/1', 'hold1'),
    ('released/1', 'hold1 why1'),
    ('extended/1', 'hold1 expires_at:time by:text'),
    ('reinstated/1', 'hold1 decided_at:time by:text'),
    ('payment_rejected/1', 'hold1 payment1 cause:text'),
    ('refunded/1', 'hold1 refund_ref:text amount:u64 restock:bool payment_ref:?text ends_order:bool why1'),
    ('entered/1', 'entry:uuid buyer:text lines:*want1 rank:?u32 decided_at:time key:?text by:text tier:?text identities:*identity1 proof:?hex16 proof_waived:bool'),
    ('withdrawn/1', 'entry:uuid buyer:text why1'),
    ('sealed/1', 'entries:u32 digest:hex32'),
    ('drawn/1', 'secret:hex32 randomness:?text seed:hex32 by:text'),
    ('turn1', 'id:uuid rank:u32'),
    ('want1', 'item:text quantity:u64 price:?u64'),
    ('draw1', 'commitment:hex32 randomness_source:?text'),
    ('hold1', 'reservation:uuid buyer:text lines:*line1'),
    ('why1', 'by:text reason:?text'),
    ('identity1', 'kind:text hash:hex16'),
    ('identity_limit1', 'kind:text limit:u64'),
    ('line1', 'item:text quantity:u64 price:u64'),
    ('payment1', 'payment_ref:text amount:?u64 by:text'),
    ('terms1', 'title:text opens_at:time closes_at:?time currency:text items:*item1 limit_per_buyer:?u64 checkout:text hold_seconds:u32 grace_seconds:u32 max_hold_seconds:?u32 segments:?u16 rate_limits:rate_limits1 limit_per_identity:*identity_limit1 tiers:?*text challenge:bool draw:?draw1 waiting_list:bool max_open_holds:?u32 show_stock:bool listed:bool'),
    ('item1', 'id:text title:text price:u64 stock:u64 limit_per_buyer:?u64'),
    ('rate_limits1', 'buyer:?rate1 device:?rate1 ip:?rate1 activity:?rate1'),
    ('rate1', 'per_second:f64 burst:u32');

-- Reads one value in bincode's standard format, from the offset `pos`, which it moves past the value.
CREATE FUNCTION doorbuster.decode(bytes bytea, kind text, INOUT pos integer, OUT value jsonb)
LANGUAGE plpgsql STABLE PARALLEL SAFE AS $$
DECLARE
    n numeric;
    width integer;
    bits bigint := 0;
    exponent integer;
    field text;
    layout text;
    part record;
    list jsonb[] := '{}';
BEGIN
    -- These begin with a varint: one byte below 251, or a marker and 2, 4 or 8 bytes, least significant first.
    IF kind IN ('text', 'u16', 'u32', 'u64', 'i64', 'time', 'bool') OR left(kind, 1) IN ('?', '*') THEN
        n := get_byte(bytes, pos);
        pos := pos + 1;
        IF n > 250 THEN
            width := 1 << (n::integer - 250);
            n := 0;
            FOR i IN REVERSE width - 1..0 LOOP n := n * 256 + get_byte(bytes, pos + i); END LOOP;
            pos := pos + width;
        END IF;
        IF kind IN ('i64', 'time') THEN
            n := CASE mod(n, 2) WHEN 0 THEN div(n, 2) ELSE -div(n + 1, 2) END;
        END IF;
    END IF;

    IF kind = 'text' THEN
        value := to_jsonb(convert_from(substr(bytes, pos + 1, n::integer), 'UTF8'));
        pos := pos + n;
    ELSIF kind IN ('u16', 'u32', 'u64', 'i64') THEN
        value := to_jsonb(n);
    ELSIF kind = 'bool' THEN
        value := to_jsonb(n = 1);
    ELSIF kind = 'time' THEN
        -- Seconds apart from their fraction: an interval is multiplied as a float, which would lose microseconds.
        field := to_char(timestamp 'epoch' + div(n, 1000000) * interval '1 s' + mod(n, 1000000) * interval '1 us',
            'YYYY-MM-DD"T"HH24:MI:SS.US');
        value := to_jsonb(regexp_replace(field, '(\.000)?000$', '') || 'Z');
    ELSIF kind = 'uuid' THEN
        value := to_jsonb(encode(substr(bytes, pos + 1, 16), 'hex')::uuid);
        pos := pos + 16;
    ELSIF kind IN ('hex16', 'hex32') THEN
        width := substr(kind, 4);
        value := to_jsonb(encode(substr(bytes, pos + 1, width), 'hex'));
        pos := pos + width;
    ELSIF kind = 'f64' THEN
        FOR i IN REVERSE 7..0 LOOP bits := (bits << 8) | get_byte(bytes, pos + i); END LOOP;
        exponent := (bits >> 52) & 2047;
        value := to_jsonb(sign(bits | 1) * ((bits & ((1::bigint << 52) - 1)) | (least(exponent, 1)::bigint << 52))
            * 2::float8 ^ (greatest(exponent, 1) - 1075));
        pos := pos + 8;
    ELSIF left(kind, 1) IN ('?', '*') THEN
        -- An option is a list of at most one.
        FOR i IN 1..n LOOP
            part := doorbuster.decode(bytes, substr(kind, 2), pos);
            pos := part.pos;
            list := array_append(list, part.value);
        END LOOP;
        value := CASE left(kind, 1) WHEN '*' THEN to_jsonb(list) ELSE coalesce(list[1], 'null') END;
    ELSE
        SELECT fields INTO layout FROM doorbuster.layouts WHERE name = kind;
        IF NOT FOUND THEN RAISE 'there is no layout %', kind; END IF;
        value := '{}';
        FOREACH field IN ARRAY string_to_array(layout, ' ') LOOP
            part := doorbuster.decode(bytes, substr(field, strpos(field, ':') + 1), pos);
            pos := part.pos;
            value := value || CASE strpos(field, ':')
                WHEN 0 THEN part.value ELSE jsonb_build_object(split_part(field, ':', 1), part.value) END;
        END LOOP;
    END IF;
END
$$;

-- It runs as its owner, since a reader of the views has no rights in this schema.
CREATE FUNCTION doorbuster.event_data(seq bigint, type text, version smallint, payload bytea) RETURNS jsonb
LANGUAGE plpgsql STABLE SECURITY DEFINER COST 10000 SET search_path = pg_catalog, pg_temp SET extra_float_digits = 1
AS $$
DECLARE
    whole record;
BEGIN
    -- The copy unpacks a compressed payload once, and not for every byte that is read.
    whole := doorbuster.decode(payload || ''::bytea, type || '/' || version, 0);
    IF whole.pos <> length(payload) THEN RAISE 'its payload has % bytes, not %', length(payload), whole.pos; END IF;
    RETURN whole.value;
EXCEPTION WHEN data_exception OR raise_exception THEN
    RAISE 'the log cannot be read at seq %: %', seq, SQLERRM USING ERRCODE = 'data_corrupted';
END
$$;

CREATE VIEW doorbuster.real_streams AS SELECT stream, activity, seq FROM doorbuster.streams WHERE NOT rehearsal;

CREATE SCHEMA IF NOT EXISTS reporting;

CREATE VIEW reporting.activities AS
SELECT s.activity, a.title, a.currency, a.created_at, a.opens_at, a.closes_at, c.seq, s.seq AS head_seq, a.phase
FROM doorbuster.activities a
JOIN doorbuster.real_streams s USING (stream)
JOIN doorbuster.cursors c ON c.stream = a.stream AND c.projection = 'tables';

CREATE VIEW reporting.stock AS
SELECT s.activity, i.item, i.title, i.price, i.stock, i.available, i.held, i.sold
FROM doorbuster.stock i
JOIN doorbuster.real_streams s USING (stream);

-- Subqueries, here and below, force one index lookup for each row, whatever the statistics say after a rush.
CREATE VIEW reporting.orders AS
SELECT s.activity, o.id AS order_id, o.buyer, o.status, o.total, a.currency, o.created_at, o.expires_at,
    o.paid_at, paid.payment_ref, o.seq, (
        SELECT coalesce(sum(r.amount), 0) FROM doorbuster.refunds r
        WHERE r.stream = o.stream AND r.reservation = o.id AND r.payment_ref IS NULL
    ) AS refunded
FROM doorbuster.orders o
JOIN doorbuster.real_streams s USING (stream)
JOIN doorbuster.activities a USING (stream)
LEFT JOIN LATERAL (
    SELECT p.payment_ref FROM doorbuster.payments p
    WHERE p.stream = o.stream AND p.reservation = o.id AND p.rejection IS NULL LIMIT 1
) paid ON true;

CREATE VIEW reporting.order_lines AS
SELECT s.activity, o.id AS order_id, o.buyer, o.status, l.item, l.title, l.quantity, l.price,
    l.quantity * l.price AS total, (
        SELECT coalesce(sum(back.quantity), 0)
        FROM doorbuster.refunds r, json_to_recordset(r.lines) AS back (item text, quantity integer)
        WHERE r.stream = o.stream AND r.reservation = o.id AND back.item = l.item
    ) AS units_refunded
FROM doorbuster.orders o
JOIN doorbuster.real_streams s USING (stream),
json_to_recordset(o.lines) AS l (item text, title text, quantity bigint, price bigint);

CREATE VIEW reporting.sales_per_second AS
SELECT s.activity, date_trunc('second', o.paid_at) AS at, count(*) AS paid,
    sum((SELECT sum(quantity) FROM json_to_recordset(o.lines) AS l (quantity integer)))::bigint AS units_paid,
    sum(o.total) AS revenue
FROM doorbuster.orders o
JOIN doorbuster.real_streams s USING (stream)
WHERE o.paid_at IS NOT NULL
GROUP BY 1, 2;

CREATE VIEW reporting.payments AS
SELECT s.activity, p.reservation AS order_id, p.payment_ref, p.at, p.amount, p.rejection,
    p.rejection IS NOT NULL AND NOT EXISTS (
        SELECT FROM doorbuster.refunds r
        WHERE r.stream = p.stream AND r.reservation = p.reservation AND r.payment_ref = p.payment_ref OFFSET 0
    ) AS refund_due
FROM doorbuster.payments p
JOIN doorbuster.real_streams s USING (stream);

CREATE VIEW reporting.refunds AS
SELECT s.activity, r.reservation AS order_id, r.refund_ref, r.at, r.amount, r.restock, r.payment_ref,
    (SELECT coalesce(sum(quantity), 0) FROM json_to_recordset(r.lines) AS l (quantity integer)) AS units
FROM doorbuster.refunds r
JOIN doorbuster.real_streams s USING (stream);

CREATE VIEW reporting.entries AS
SELECT s.activity, e.id AS entry_id, e.buyer,
    CASE WHEN e.status = 'waiting' AND (a.phase = 'closed' OR a.closes_at <= now()) THEN 'lost' ELSE e.status END AS status,
    CASE WHEN is_drawn THEN row_number() OVER lots ELSE e.rank END AS rank,
    e.reservation AS order_id, e.lines::jsonb, e.created_at
FROM doorbuster.entries e
JOIN doorbuster.real_streams s USING (stream)
JOIN doorbuster.activities a USING (stream)
LEFT JOIN doorbuster.draws d USING (stream),
LATERAL (SELECT e.rank IS NULL AND d.seed IS NOT NULL AND (e.status = 'waiting' OR e.seq > d.sealed_seq) AS is_drawn) draw
WINDOW lots AS (PARTITION BY s.activity, is_drawn ORDER BY sha256(d.seed || uuid_send(e.id)));

CREATE VIEW reporting.events AS
SELECT s.activity, e.seq, e.at, e.type, encode(e.hash, 'hex') AS hash,
    doorbuster.event_data(e.seq, e.type, e.version, e.payload) AS data
FROM doorbuster.events e
JOIN doorbuster.real_streams s USING (stream);
