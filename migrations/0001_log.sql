-- The log: one stream of events for each activity. Everything else can be rebuilt from it.

-- A stream's head. Every commit moves it, in the statement that appends the events.
CREATE TABLE doorbuster.streams (
    stream      bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    activity    text COLLATE "C" NOT NULL UNIQUE,
    -- A throwaway copy of an activity, which webhooks, reports and lists leave out.
    rehearsal   boolean NOT NULL GENERATED ALWAYS AS (starts_with(activity, 'rehearsal.')) STORED,
    -- Raised by each load. A commit that names an older epoch writes nothing.
    epoch       bigint NOT NULL DEFAULT 0,
    seq         bigint NOT NULL,
    hash        bytea NOT NULL,
    -- The node that may raise the epoch, until its lease runs out.
    owner       uuid,
    owner_url   text,
    lease_until timestamptz NOT NULL DEFAULT '-infinity',
    -- Closed, with nothing left to do: loaded only when asked for.
    resting     boolean NOT NULL DEFAULT false,
    -- Its events are gone. The row stays, for the id and the last hash.
    purged_at   timestamptz
) WITH (fillfactor = 20); -- Room for a head's next versions on its own page, so that a commit touches no index.

-- No foreign key and no row trigger: either would run once for every event.
CREATE TABLE doorbuster.events (
    stream  bigint NOT NULL,
    seq     bigint NOT NULL,
    at      timestamptz NOT NULL,
    version smallint NOT NULL,
    type    text NOT NULL,
    payload bytea NOT NULL,
    hash    bytea NOT NULL,
    PRIMARY KEY (stream, seq)
);

CREATE FUNCTION doorbuster.refuse_change() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE EXCEPTION 'the log is append-only: % on %.% is refused', TG_OP, TG_TABLE_SCHEMA, TG_TABLE_NAME
        USING ERRCODE = 'insufficient_privilege';
END
$$;

CREATE TRIGGER append_only BEFORE UPDATE OR TRUNCATE ON doorbuster.events
    FOR EACH STATEMENT EXECUTE FUNCTION doorbuster.refuse_change();

-- The one DELETE that is allowed takes every event of a stream that `purge` has marked.
CREATE FUNCTION doorbuster.refuse_partial_delete() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF EXISTS (
        SELECT FROM (SELECT DISTINCT stream FROM gone) AS gone LEFT JOIN doorbuster.streams USING (stream)
        WHERE purged_at IS NULL OR EXISTS (SELECT FROM doorbuster.events WHERE events.stream = gone.stream)
    ) THEN
        RAISE EXCEPTION 'the log is append-only: only doorbuster.purge deletes events'
            USING ERRCODE = 'insufficient_privilege';
    END IF;
    RETURN NULL;
END
$$;

CREATE TRIGGER purge_only AFTER DELETE ON doorbuster.events REFERENCING OLD TABLE AS gone
    FOR EACH STATEMENT EXECUTE FUNCTION doorbuster.refuse_partial_delete();

CREATE TRIGGER keep_heads BEFORE DELETE OR TRUNCATE ON doorbuster.streams
    FOR EACH STATEMENT EXECUTE FUNCTION doorbuster.refuse_change();

-- The nodes that are running. Nothing that sells rests on it: the lease and the epoch do that.
CREATE TABLE doorbuster.nodes (
    node        uuid PRIMARY KEY,
    url         text NOT NULL,
    alive_until timestamptz NOT NULL,
    -- False while it starts or stops.
    is_willing  boolean NOT NULL
) WITH (fillfactor = 20);

-- Keys that all nodes share, such as the one that hashes identities. The log cannot rebuild them.
CREATE TABLE doorbuster.secrets (
    name  text PRIMARY KEY,
    value bytea NOT NULL
);
