-- Each event's personal parts are stored beside its payload, which has their hashes, so that they can be erased.

ALTER TABLE doorbuster.commits
    -- The events' personal parts, end to end.
    ADD COLUMN personal bytea NOT NULL DEFAULT '',
    -- The offset in `personal` at which each event's parts end. Null if the row has none.
    ADD COLUMN personal_ends integer[];

DROP TRIGGER append_only ON doorbuster.commits;
CREATE TRIGGER append_only
    BEFORE UPDATE OF stream, first_seq, last_seq, at, types, versions, ends, payloads, hashes OR TRUNCATE
    ON doorbuster.commits FOR EACH STATEMENT EXECUTE FUNCTION doorbuster.refuse_change();

CREATE INDEX commits_closings ON doorbuster.commits (stream, at) WHERE 'closed' = ANY(types);

ALTER TABLE doorbuster.streams
    -- The seq of the last `erased` event.
    ADD COLUMN erased_seq bigint NOT NULL DEFAULT 0,
    -- The seq as of which the retention period has been applied.
    ADD COLUMN retention_seq bigint NOT NULL DEFAULT 0;

CREATE OR REPLACE VIEW doorbuster.events AS
SELECT c.stream, c.first_seq + e.n - 1 AS seq, c.at, coalesce(c.versions[e.n], 0::smallint) AS version,
    coalesce(e.type, '') AS type, substr(c.payloads, part.start + 1, part.size) AS payload,
    substr(c.hashes, e.n::integer * 32 - 31, 32) AS hash, part.size + own.size AS size, c.last_seq,
    substr(c.personal, own.start + 1, own.size) AS personal
FROM doorbuster.commits c,
    unnest(c.types) WITH ORDINALITY AS e (type, n),
    LATERAL (
        SELECT coalesce(c.ends[e.n - 1], 0) AS start, greatest(c.ends[e.n] - coalesce(c.ends[e.n - 1], 0), 0) AS size
    ) AS part,
    LATERAL (
        SELECT coalesce(c.personal_ends[e.n - 1], 0) AS start,
            greatest(c.personal_ends[e.n] - coalesce(c.personal_ends[e.n - 1], 0), 0) AS size
    ) AS own;

UPDATE doorbuster.layouts SET fields = 'buyer:text ' || fields WHERE name = 'carried_identity2';

INSERT INTO doorbuster.layouts VALUES
    ('withdrawn/2', 'withdrawn/1'),
    ('erased/2', 'pseudonym:?text people:u64 by:text'),
    ('personal2', 'salt:hex16 buyer:?text key:?text payment_ref:?text refund_ref:?text reason:?text identities:*hex16 metadata:?text traits:*identity1');

-- Puts the values of `parts`, in order, into the objects of `list`: as `buyer`, and as `hash` if the part has one.
CREATE FUNCTION doorbuster.join_list(list jsonb, parts jsonb[]) RETURNS jsonb LANGUAGE sql IMMUTABLE PARALLEL SAFE AS $$
    SELECT coalesce(jsonb_agg(CASE jsonb_typeof(element)
        WHEN 'string' THEN coalesce(part -> 'buyer', element)
        ELSE element || jsonb_strip_nulls(jsonb_build_object('buyer', part -> 'buyer', 'hash', part #> '{identities, 0}'))
    END ORDER BY n), '[]')
    FROM ROWS FROM (jsonb_array_elements(list), unnest(parts)) WITH ORDINALITY AS listed (element, part, n)
    WHERE element IS NOT NULL
$$;

-- Fills an event's personal parts into its data. An erased part is `{}`, and no part has a null.
CREATE FUNCTION doorbuster.join_parts(data jsonb, parts jsonb[]) RETURNS jsonb LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE AS $$
DECLARE
    listed integer := coalesce(jsonb_array_length(data -> 'buyers'), 0);
    part jsonb := parts[listed + 1];
    identity record;
    owned record;
BEGIN
    IF data ? 'buyers' THEN
        data := data || jsonb_build_object('buyers', doorbuster.join_list(data -> 'buyers', parts[:listed]));
        IF data ? 'identities' THEN
            RETURN data || jsonb_build_object('identities', doorbuster.join_list(data -> 'identities', parts[listed + 1:]));
        END IF;
    END IF;
    FOR identity IN SELECT * FROM jsonb_array_elements(part -> 'identities') WITH ORDINALITY AS it (hash, n) LOOP
        data := jsonb_set(data, ARRAY['identities', (identity.n - 1)::text, 'hash'], identity.hash);
    END LOOP;
    IF part ? 'metadata' AND data ? 'items' THEN
        FOR owned IN SELECT * FROM jsonb_each((part ->> 'metadata')::jsonb) LOOP
            data := jsonb_set(data,
                CASE owned.key WHEN '' THEN ARRAY['metadata'] ELSE ARRAY['item_settings', owned.key, 'metadata'] END, owned.value);
        END LOOP;
        part := part - 'metadata';
    ELSIF part ? 'metadata' THEN
        part := jsonb_set(part, '{metadata}', (part ->> 'metadata')::jsonb);
    END IF;
    RETURN data || part - '{salt, identities, traits}'::text[];
END
$$;

-- It runs as its owner, since a reader of the views has no rights in this schema.
-- The field `json_settings` is the text of a JSON object, whose fields take its place.
CREATE FUNCTION doorbuster.event_data(seq bigint, type text, version smallint, payload bytea, personal bytea) RETURNS jsonb
LANGUAGE plpgsql STABLE SECURITY DEFINER COST 10000 SET search_path = pg_catalog, pg_temp SET extra_float_digits = 1
AS $$
DECLARE
    whole record;
    part record;
    pos integer := 0;
    parts jsonb[] := '{}';
    data jsonb;
BEGIN
    -- The copy unpacks a compressed value once, and not for every byte that is read.
    personal := personal || ''::bytea;
    whole := doorbuster.decode(payload || ''::bytea, type || '/' || version, 0);
    WHILE pos < length(personal) LOOP
        part := doorbuster.decode(personal, '?personal2', pos);
        pos := part.pos;
        parts := array_append(parts, jsonb_strip_nulls(coalesce(nullif(part.value, 'null'), '{}')));
    END LOOP;
    IF whole.pos + 32 * cardinality(parts) <> length(payload) THEN
        RAISE 'its payload has % bytes, not %', length(payload), whole.pos + 32 * cardinality(parts);
    END IF;
    data := (whole.value - 'json_settings') || coalesce(whole.value ->> 'json_settings', '{}')::jsonb;
    RETURN CASE cardinality(parts) WHEN 0 THEN data ELSE doorbuster.join_parts(data, parts) END;
EXCEPTION WHEN data_exception OR raise_exception THEN
    RAISE 'the log cannot be read at seq %: %', seq, SQLERRM USING ERRCODE = 'data_corrupted';
END
$$;

CREATE OR REPLACE VIEW reporting.events AS
SELECT s.activity, e.seq, e.at, e.type, encode(e.hash, 'hex') AS hash,
    doorbuster.event_data(e.seq, e.type, e.version, e.payload, e.personal) AS data
FROM doorbuster.events e
JOIN doorbuster.real_streams s USING (stream);

DROP FUNCTION doorbuster.event_data(bigint, text, smallint, bytea);
