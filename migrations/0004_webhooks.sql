-- Webhooks. An event is owed to an endpoint while it is past the endpoint's cursor, or has a row in `deliveries`.
-- No table here holds an event's body. A rehearsal's events are owed to nobody.

CREATE TABLE doorbuster.webhooks (
    webhook       uuid PRIMARY KEY,
    url           text NOT NULL,
    -- Null: every type, later ones too.
    types         text[],
    secret        bytea NOT NULL,
    created_by    text NOT NULL,
    created_at    timestamptz NOT NULL DEFAULT now(),
    -- Both are null once it has accepted something.
    failing_since timestamptz,
    last_error    text
);

-- A stream that is newer than the endpoint has no row at first, and so starts at 0.
CREATE TABLE doorbuster.webhook_cursors (
    stream  bigint NOT NULL,
    webhook uuid NOT NULL REFERENCES doorbuster.webhooks ON DELETE CASCADE,
    seq     bigint NOT NULL,
    PRIMARY KEY (stream, webhook)
);

CREATE TABLE doorbuster.deliveries (
    stream     bigint NOT NULL,
    webhook    uuid NOT NULL REFERENCES doorbuster.webhooks ON DELETE CASCADE,
    seq        bigint NOT NULL,
    -- The event's time, or that of the last redelivery.
    owed_since timestamptz NOT NULL,
    -- When any node may claim it; a claim moves this on. Null: a dead letter.
    due_at     timestamptz,
    attempts   integer NOT NULL DEFAULT 0,
    -- Its place in the schedule of retries, which a redelivery starts again.
    step       integer NOT NULL DEFAULT 0,
    -- Null: it is fresh.
    last_error text,
    PRIMARY KEY (stream, webhook, seq)
);
CREATE INDEX deliveries_fresh ON doorbuster.deliveries (webhook, due_at) WHERE last_error IS NULL;
CREATE INDEX deliveries_fresh_by_stream ON doorbuster.deliveries (stream, webhook) WHERE last_error IS NULL;
CREATE INDEX deliveries_retried ON doorbuster.deliveries (webhook, due_at)
    WHERE last_error IS NOT NULL AND due_at IS NOT NULL;

-- Held alone while an endpoint is added, and shared by whoever must not overlook one.
CREATE FUNCTION doorbuster.webhooks_lock() RETURNS bigint LANGUAGE sql IMMUTABLE
    RETURN hashtextextended('doorbuster.webhooks', 0);

-- Moves each endpoint's cursor a page towards `head`, and makes rows of the events that it wants. An endpoint has
-- at most 1,000 fresh rows of a stream: the rest of its backlog waits in the log, and costs nothing.
-- Returns the lowest cursor, whether rows were made, and whether another call would get further at once.
CREATE FUNCTION doorbuster.queue_deliveries(of_stream bigint, head bigint,
    OUT lowest bigint, OUT queued boolean, OUT more boolean) LANGUAGE plpgsql AS $$
DECLARE
    hook record;
    room bigint;
    taken bigint;
    last_taken bigint;
    reach bigint;
BEGIN
    SELECT head, false, false INTO lowest, queued, more;
    -- A load that has lost its lease may not know it yet.
    PERFORM pg_advisory_xact_lock(hashtextextended('doorbuster.deliveries', of_stream));
    FOR hook IN
        SELECT w.webhook, w.types, coalesce(c.seq, 0) AS seq
        FROM doorbuster.webhooks w
        JOIN doorbuster.streams s ON s.stream = of_stream AND s.purged_at IS NULL AND NOT s.rehearsal
        LEFT JOIN doorbuster.webhook_cursors c ON c.stream = of_stream AND c.webhook = w.webhook
        WHERE coalesce(c.seq, 0) < head
    LOOP
        SELECT 1000 - count(*) INTO room FROM doorbuster.deliveries
        WHERE stream = of_stream AND webhook = hook.webhook AND last_error IS NULL;
        reach := hook.seq;
        IF room >= 250 THEN
            reach := least(head, hook.seq + 5000);
            WITH made AS (
                INSERT INTO doorbuster.deliveries (stream, webhook, seq, owed_since, due_at)
                SELECT stream, hook.webhook, seq, at, least(at, now()) FROM doorbuster.events
                WHERE stream = of_stream AND seq > hook.seq AND seq <= reach
                    AND (hook.types IS NULL OR type = ANY(hook.types))
                ORDER BY seq LIMIT room
                RETURNING seq
            )
            SELECT count(*), max(seq) INTO taken, last_taken FROM made;
            IF taken = room THEN
                reach := last_taken;
            END IF;
            INSERT INTO doorbuster.webhook_cursors VALUES (of_stream, hook.webhook, reach)
            ON CONFLICT (stream, webhook) DO UPDATE SET seq = excluded.seq;
            queued := queued OR taken > 0;
            more := more OR (taken < room AND reach < head);
        END IF;
        lowest := least(lowest, reach);
    END LOOP;
END
$$;

-- The endpoints that are owed events of a stream, and whether some of those are still past the cursor.
CREATE FUNCTION doorbuster.webhooks_owed(of_stream bigint) RETURNS TABLE (webhook uuid, behind boolean)
LANGUAGE sql AS $$
    SELECT pg_advisory_xact_lock_shared(doorbuster.webhooks_lock());
    SELECT w.webhook, coalesce(c.seq, 0) < s.seq
    FROM doorbuster.webhooks w
    JOIN doorbuster.streams s ON s.stream = of_stream AND NOT s.rehearsal
    LEFT JOIN doorbuster.webhook_cursors c ON c.stream = of_stream AND c.webhook = w.webhook
    WHERE coalesce(c.seq, 0) < s.seq
        OR EXISTS (SELECT FROM doorbuster.deliveries d WHERE d.stream = of_stream AND d.webhook = w.webhook);
$$;

CREATE FUNCTION doorbuster.refuse_purge_while_owed() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF EXISTS (SELECT FROM doorbuster.webhooks_owed(NEW.stream)) THEN
        RAISE EXCEPTION 'a webhook is still owed events of %', NEW.activity USING ERRCODE = 'object_in_use';
    END IF;
    DELETE FROM doorbuster.webhook_cursors WHERE stream = NEW.stream;
    RETURN NULL;
END
$$;

CREATE TRIGGER tell_before_purge AFTER UPDATE OF purged_at ON doorbuster.streams
    FOR EACH ROW WHEN (OLD.purged_at IS NULL AND NEW.purged_at IS NOT NULL)
    EXECUTE FUNCTION doorbuster.refuse_purge_while_owed();
