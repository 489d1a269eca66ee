-- Telling a database from a copy of its own past.

-- What a restore changes, and a restart or a failover does not: the cluster, the database and the log's table.
-- A migration that replaces `doorbuster.events` must also update every stored lineage.
CREATE FUNCTION doorbuster.lineage() RETURNS text LANGUAGE sql STABLE AS $$
    SELECT concat_ws('/', system_identifier, (SELECT oid FROM pg_database WHERE datname = current_database()),
        'doorbuster.events'::regclass::oid)
    FROM pg_control_system()
$$;

-- What the promotion of a standby changes, and so a recovery to a point in time too. The control file has it only from
-- the next checkpoint on, and the name of the current WAL file at once.
CREATE FUNCTION doorbuster.timeline() RETURNS bigint LANGUAGE sql
    RETURN ('x' || left(pg_walfile_name(pg_current_wal_lsn()), 8))::bit(32)::bigint;

-- Which copy of the database this is.
CREATE FUNCTION doorbuster.origin() RETURNS text LANGUAGE sql
    RETURN doorbuster.lineage() || '@' || doorbuster.timeline()::text;

-- The origin in which the endpoint was made or last enabled, or to which a failover has carried it. In any other, or
-- with none, it is suspended.
ALTER TABLE doorbuster.webhooks ADD COLUMN enabled_in text DEFAULT doorbuster.origin();

-- Whether the primary of each timeline made commits wait for a standby, when a node last looked.
CREATE TABLE doorbuster.timelines (
    timeline       bigint PRIMARY KEY,
    is_synchronous boolean NOT NULL
);

-- Where each stream was last loaded and found sound. A load that finds itself elsewhere may have to halt the activity.
CREATE TABLE doorbuster.loads (
    stream      bigint PRIMARY KEY,
    lineage     text NOT NULL DEFAULT doorbuster.lineage(),
    timeline    bigint NOT NULL DEFAULT doorbuster.timeline(),
    -- Set by `doorbuster restore`.
    is_restored boolean NOT NULL DEFAULT false,
    loaded_by   uuid,
    -- Its owner has seen it closed with no holds, so a later copy of it has lost no sale.
    is_over     boolean NOT NULL DEFAULT false
);

INSERT INTO doorbuster.loads (stream, is_over) SELECT stream, resting FROM doorbuster.streams;

CREATE FUNCTION doorbuster.note_new_stream() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO doorbuster.loads (stream) VALUES (NEW.stream) ON CONFLICT DO NOTHING;
    RETURN NULL;
END
$$;

CREATE TRIGGER note_new_stream AFTER INSERT ON doorbuster.streams
    FOR EACH ROW EXECUTE FUNCTION doorbuster.note_new_stream();

-- How many halts the log had at its last load. With `seq`, it tells any node how far the log has got.
ALTER TABLE doorbuster.streams ADD COLUMN era bigint NOT NULL DEFAULT 0;

-- How far the database's clock is ahead of the node's time, in microseconds. It is large only after a jump.
ALTER TABLE doorbuster.nodes ADD COLUMN clock_lead bigint NOT NULL DEFAULT 0;

-- Every node looks for these several times a second. A commit does not change `resting`, so it still touches no index.
CREATE INDEX streams_awake ON doorbuster.streams (stream) WHERE NOT resting;
CREATE INDEX events_halts ON doorbuster.events (stream, seq) WHERE type = 'halted';
