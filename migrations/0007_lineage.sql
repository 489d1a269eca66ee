-- Telling a database from a copy of its own past.

-- What a restore changes, and a restart or a failover does not: the cluster, the database and the log's table.
-- A migration that replaces `doorbuster.events` must also update every stored lineage.
CREATE FUNCTION doorbuster.lineage() RETURNS text LANGUAGE sql STABLE AS $$
    SELECT concat_ws('/', system_identifier, (SELECT oid FROM pg_database WHERE datname = current_database()),
        'doorbuster.events'::regclass::oid)
    FROM pg_control_system()
$$;

-- The lineage in which the endpoint was made or last enabled. In any other, or with none, it is suspended.
ALTER TABLE doorbuster.webhooks ADD COLUMN enabled_in text DEFAULT doorbuster.lineage();
