-- A row of the log holds a run of one commit's events, because Postgres's cost is in rows and not in bytes.
-- The table is changed in place: its oid is part of every stored lineage.

-- A column's type cannot change under a view, and dropping this one would drop its grants and the views built on it.
CREATE OR REPLACE VIEW reporting.events AS
SELECT activity, seq, NULL::timestamptz AS at, NULL::text AS type, NULL::text AS hash, NULL::jsonb AS data
FROM doorbuster.real_streams;

DROP INDEX doorbuster.events_halts;
ALTER TABLE doorbuster.events RENAME TO commits;
ALTER INDEX doorbuster.events_pkey RENAME TO commits_pkey;
ALTER TABLE doorbuster.commits RENAME seq TO last_seq;
ALTER TABLE doorbuster.commits RENAME type TO types;
ALTER TABLE doorbuster.commits RENAME version TO versions;
-- These two are the events' bytes, end to end.
ALTER TABLE doorbuster.commits RENAME payload TO payloads;
ALTER TABLE doorbuster.commits RENAME hash TO hashes;

ALTER TABLE doorbuster.commits
    ADD COLUMN first_seq bigint,
    -- The offset in `payloads` at which each event's payload ends.
    ADD COLUMN ends integer[],
    -- A row that fits in a page is not compressed, and stays in that page.
    SET (toast_tuple_target = 8160);

-- Each event becomes a run of one. Nothing is decoded, so a damaged event cannot stop the migration.
ALTER TABLE doorbuster.commits
    ALTER first_seq TYPE bigint USING last_seq,
    ALTER types TYPE text[] USING ARRAY[types],
    ALTER versions TYPE smallint[] USING ARRAY[versions],
    ALTER ends TYPE integer[] USING ARRAY[octet_length(payloads)],
    ALTER first_seq SET NOT NULL,
    ALTER ends SET NOT NULL;

CREATE INDEX commits_halts ON doorbuster.commits (stream, last_seq) WHERE 'halted' = ANY(types);

-- One row for each event. What a malformed row lacks reads as empty, which no reader can decode.
CREATE VIEW doorbuster.events AS
SELECT c.stream, c.first_seq + e.n - 1 AS seq, c.at, coalesce(c.versions[e.n], 0::smallint) AS version,
    coalesce(e.type, '') AS type, substr(c.payloads, part.start + 1, part.size) AS payload,
    substr(c.hashes, e.n::integer * 32 - 31, 32) AS hash, part.size, c.last_seq
FROM doorbuster.commits c,
    unnest(c.types) WITH ORDINALITY AS e (type, n),
    LATERAL (
        SELECT coalesce(c.ends[e.n - 1], 0) AS start, greatest(c.ends[e.n] - coalesce(c.ends[e.n - 1], 0), 0) AS size
    ) AS part;

-- A row has at most 64 events, so a range of seqs is a range of the primary key. The planner inlines this function.
CREATE FUNCTION doorbuster.events_between(of_stream bigint, after bigint, last bigint)
RETURNS SETOF doorbuster.events LANGUAGE sql STABLE AS $$
    SELECT * FROM doorbuster.events
    WHERE stream = of_stream AND last_seq > after AND last_seq < last + 64 AND seq > after AND seq <= last
$$;

CREATE OR REPLACE VIEW reporting.events AS
SELECT s.activity, e.seq, e.at, e.type, encode(e.hash, 'hex') AS hash,
    doorbuster.event_data(e.seq, e.type, e.version, e.payload) AS data
FROM doorbuster.events e
JOIN doorbuster.real_streams s USING (stream);

-- The functions below differ from their earlier forms only in how they name the log.

CREATE OR REPLACE FUNCTION doorbuster.lineage() RETURNS text LANGUAGE sql STABLE AS $$
    SELECT concat_ws('/', system_identifier, (SELECT oid FROM pg_database WHERE datname = current_database()),
        'doorbuster.commits'::regclass::oid)
    FROM pg_control_system()
$$;

CREATE OR REPLACE FUNCTION doorbuster.refuse_partial_delete() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF EXISTS (
        SELECT FROM (SELECT DISTINCT stream FROM gone) AS gone LEFT JOIN doorbuster.streams USING (stream)
        WHERE purged_at IS NULL OR EXISTS (SELECT FROM doorbuster.commits WHERE commits.stream = gone.stream)
    ) THEN
        RAISE EXCEPTION 'the log is append-only: only doorbuster.purge deletes events'
            USING ERRCODE = 'insufficient_privilege';
    END IF;
    RETURN NULL;
END
$$;

CREATE OR REPLACE FUNCTION doorbuster.purge(of_stream bigint) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    UPDATE doorbuster.streams SET purged_at = now(), epoch = epoch + 1, owner = NULL, resting = true
    WHERE stream = of_stream
        AND seq = (SELECT seq FROM doorbuster.cursors WHERE stream = of_stream AND projection = 'tables')
        AND (SELECT phase = 'closed' OR closes_at <= now() FROM doorbuster.activities WHERE stream = of_stream)
        AND NOT EXISTS (SELECT FROM doorbuster.stock WHERE stream = of_stream AND held > 0)
        AND NOT EXISTS (
            SELECT reservation, payment_ref FROM doorbuster.payments WHERE stream = of_stream AND rejection IS NOT NULL
            EXCEPT SELECT reservation, payment_ref FROM doorbuster.refunds WHERE stream = of_stream
        );
    IF NOT FOUND THEN
        RETURN false;
    END IF;
    PERFORM doorbuster.forget_rows(of_stream);
    DELETE FROM doorbuster.cursors WHERE stream = of_stream;
    DELETE FROM doorbuster.commits WHERE stream = of_stream;
    RETURN true;
END
$$;

CREATE OR REPLACE FUNCTION doorbuster.queue_deliveries(of_stream bigint, head bigint,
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
                SELECT stream, hook.webhook, seq, at, least(at, now())
                FROM doorbuster.events_between(of_stream, hook.seq, reach)
                WHERE (hook.types IS NULL OR type = ANY(hook.types))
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
