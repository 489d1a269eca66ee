-- Commits that set their own durability, and a table to try one on.

-- Runs inside the writing statement, so it costs no round trip, and what it sets lasts through that commit.
CREATE FUNCTION doorbuster.commit_durably() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    ignored text;
BEGIN
    IF current_setting('fsync') = 'off' THEN
        RAISE EXCEPTION 'fsync is off, so a power cut could lose acknowledged sales; turn it on'
            USING ERRCODE = 'object_not_in_prerequisite_state';
    ELSIF current_setting('full_page_writes') = 'off' THEN
        RAISE EXCEPTION 'full_page_writes is off, so a power cut could damage the log; turn it on'
            USING ERRCODE = 'object_not_in_prerequisite_state';
    END IF;
    IF current_setting('synchronous_commit') NOT IN ('on', 'remote_apply') THEN
        ignored := set_config('synchronous_commit', 'on', true);
    END IF;
    -- A warning is the only sign that the wait for a standby was cancelled.
    IF current_setting('client_min_messages') = 'error' THEN
        ignored := set_config('client_min_messages', 'warning', true);
    END IF;
    RETURN NULL;
END
$$;

-- Nodes write here to learn whether they can commit. There are several rows, so that they seldom wait for each other.
CREATE TABLE doorbuster.probes (
    slot integer PRIMARY KEY,
    at   timestamptz NOT NULL
) WITH (fillfactor = 20);

-- Every statement that appends events or takes a lease also writes the stream's head.
CREATE TRIGGER durable BEFORE INSERT OR UPDATE ON doorbuster.streams
    FOR EACH STATEMENT EXECUTE FUNCTION doorbuster.commit_durably();
CREATE TRIGGER durable BEFORE INSERT OR UPDATE ON doorbuster.secrets
    FOR EACH STATEMENT EXECUTE FUNCTION doorbuster.commit_durably();
CREATE TRIGGER durable BEFORE INSERT OR UPDATE ON doorbuster.probes
    FOR EACH STATEMENT EXECUTE FUNCTION doorbuster.commit_durably();

-- Whatever the role's `session_replication_role` is.
ALTER TABLE doorbuster.streams ENABLE ALWAYS TRIGGER durable;
ALTER TABLE doorbuster.secrets ENABLE ALWAYS TRIGGER durable;
ALTER TABLE doorbuster.probes ENABLE ALWAYS TRIGGER durable;
