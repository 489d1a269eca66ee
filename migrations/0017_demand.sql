-- What buyers asked for, in aggregate. Refusals leave no event, so the log cannot rebuild any of this.
-- In these tables an empty `item` stands for the whole sale, and a `second` is a Unix time.

CREATE TABLE doorbuster.demand_calls (
    stream  bigint NOT NULL,
    item    text NOT NULL,
    second  bigint NOT NULL,
    outcome text NOT NULL,
    calls   bigint NOT NULL,
    PRIMARY KEY (stream, item, second, outcome)
);

-- The sums of `demand_calls`, so that reading them takes no longer as a sale goes on.
CREATE TABLE doorbuster.demand_totals (
    stream  bigint NOT NULL,
    item    text NOT NULL,
    outcome text NOT NULL,
    calls   bigint NOT NULL,
    PRIMARY KEY (stream, item, outcome)
) WITH (fillfactor = 50);

-- A histogram for each second: `calls[n]` calls took up to `micros[n]`. A latency may be listed more than once.
CREATE TABLE doorbuster.demand_latencies (
    stream bigint NOT NULL,
    second bigint NOT NULL,
    micros bigint[] NOT NULL,
    calls  bigint[] NOT NULL,
    PRIMARY KEY (stream, second)
);

-- Estimates of the buyers who `asked`, and of those whose call was answered with a hold (`held`).
CREATE TABLE doorbuster.demand_people (
    stream bigint NOT NULL,
    item   text NOT NULL,
    stage  text NOT NULL,
    people bigint NOT NULL,
    -- A HyperLogLog sketch of keyed hashes, in the format of Apache DataSketches. Null after the retention period.
    sketch bytea,
    PRIMARY KEY (stream, item, stage)
) WITH (fillfactor = 50);

-- The last batch of counts that each run of a node has stored, so that a batch which is sent again adds nothing.
CREATE TABLE doorbuster.demand_batches (
    writer uuid PRIMARY KEY,
    number bigint NOT NULL,
    at     timestamptz NOT NULL DEFAULT now()
) WITH (fillfactor = 50);

-- Whoever changes these tables holds this lock, so that sketches are merged in turn and nothing outlives a purge.
CREATE FUNCTION doorbuster.lock_demand() RETURNS void LANGUAGE sql AS $$
    SELECT pg_advisory_xact_lock(hashtextextended('doorbuster.demand', 0))
$$;

CREATE FUNCTION doorbuster.forget_demand() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM doorbuster.lock_demand();
    IF NEW.purged_at IS NULL THEN
        UPDATE doorbuster.demand_people SET sketch = NULL WHERE stream = NEW.stream;
    ELSE
        DELETE FROM doorbuster.demand_calls WHERE stream = NEW.stream;
        DELETE FROM doorbuster.demand_totals WHERE stream = NEW.stream;
        DELETE FROM doorbuster.demand_latencies WHERE stream = NEW.stream;
        DELETE FROM doorbuster.demand_people WHERE stream = NEW.stream;
    END IF;
    RETURN NULL;
END
$$;

CREATE TRIGGER forget_demand AFTER UPDATE OF purged_at, retention_seq ON doorbuster.streams
    FOR EACH ROW WHEN (NEW.purged_at IS NOT NULL OR NEW.retention_seq > 0) EXECUTE FUNCTION doorbuster.forget_demand();

-- The orders know of holds that answered no call, such as those from a queue. The sketch knows of holds that the orders
-- have not reached yet, and it errs as the sketch of those who asked does, so a sale that served everyone has lost nobody.
CREATE VIEW doorbuster.demand AS
SELECT s.stream, d.item, d.title, d.position, d.stock, greatest(d.asked, d.held) AS people,
    greatest(d.asked - d.held, 0) AS lost
FROM doorbuster.streams s, LATERAL (
    SELECT i.*, coalesce(asked.people, 0) AS asked, greatest(held.people, holders.people, 0) AS held
    FROM (
        SELECT coalesce(item, '') AS item, min(title) AS title, min(position) AS position,
            coalesce(sum(stock), 0)::bigint AS stock
        FROM doorbuster.stock WHERE stream = s.stream GROUP BY ROLLUP (stock.item)
    ) AS i
    LEFT JOIN (
        SELECT coalesce(l.item, '') AS item, count(DISTINCT o.buyer) AS people
        FROM doorbuster.orders o, json_to_recordset(o.lines) AS l (item text)
        WHERE o.stream = s.stream GROUP BY ROLLUP (l.item)
    ) AS holders USING (item)
    LEFT JOIN doorbuster.demand_people asked ON (asked.stream, asked.item, asked.stage) = (s.stream, i.item, 'asked')
    LEFT JOIN doorbuster.demand_people held ON (held.stream, held.item, held.stage) = (s.stream, i.item, 'held')
) AS d
WHERE s.purged_at IS NULL;

CREATE VIEW reporting.demand AS
SELECT s.activity, nullif(d.item, '') AS item, d.stock, d.people, d.lost, (
    SELECT coalesce(sum(t.calls), 0)::bigint FROM doorbuster.demand_totals t WHERE t.stream = d.stream AND t.item = d.item
) AS calls
FROM doorbuster.demand d
JOIN doorbuster.real_streams s USING (stream);

CREATE VIEW reporting.demand_per_second AS
SELECT s.activity, to_timestamp(c.second) AS at, nullif(c.item, '') AS item, c.outcome, c.calls
FROM doorbuster.demand_calls c
JOIN doorbuster.real_streams s USING (stream);
