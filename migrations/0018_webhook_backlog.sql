-- The events that an endpoint is still owed: those that are queued, and those in the log that its cursor has not reached.
CREATE FUNCTION doorbuster.webhook_backlog(of_webhook uuid, OUT backlog bigint, OUT dead_letters bigint)
LANGUAGE sql STABLE AS $$
    SELECT count(due_at) + (
        SELECT coalesce(sum(CASE WHEN w.types IS NULL THEN s.seq - behind.seq ELSE (
            SELECT count(*) FROM doorbuster.commits c, unnest(c.types) WITH ORDINALITY AS e (type, n)
            WHERE c.stream = s.stream AND c.last_seq > behind.seq AND c.types && w.types
                AND c.first_seq + e.n - 1 > behind.seq AND e.type = ANY(w.types)
        ) END), 0)::bigint
        FROM doorbuster.webhooks w
        JOIN doorbuster.streams s ON s.purged_at IS NULL AND NOT s.rehearsal
        LEFT JOIN doorbuster.webhook_cursors USING (stream, webhook),
        LATERAL (SELECT coalesce(webhook_cursors.seq, 0) AS seq) AS behind
        WHERE w.webhook = of_webhook AND behind.seq < s.seq
    ), count(*) - count(due_at)
    FROM doorbuster.deliveries WHERE webhook = of_webhook
$$;
