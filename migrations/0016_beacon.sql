-- A draw's verified beacon: `quicknet` or `other`, and its round. Both are null for every other activity.
ALTER TABLE doorbuster.activities ADD COLUMN beacon text, ADD COLUMN beacon_round bigint;

CREATE VIEW reporting.draws AS
SELECT s.activity, d.sealed_seq, d.seed IS NOT NULL AS drawn, coalesce(a.beacon, 'none') AS beacon, a.beacon_round
FROM doorbuster.draws d
JOIN doorbuster.real_streams s USING (stream)
JOIN doorbuster.activities a USING (stream);

CREATE OR REPLACE VIEW reporting.entries AS
SELECT s.activity, e.id AS entry_id, e.buyer,
    CASE WHEN e.status = 'waiting' AND (a.phase = 'closed' OR a.closes_at <= now()) THEN 'lost' ELSE e.status END AS status,
    CASE WHEN is_drawn THEN row_number() OVER lots ELSE e.rank END AS rank,
    e.reservation AS order_id, e.lines::jsonb, e.created_at, e.reason,
    CASE WHEN d.stream IS NOT NULL THEN coalesce(a.beacon, 'none') END AS beacon
FROM doorbuster.entries e
JOIN doorbuster.real_streams s USING (stream)
JOIN doorbuster.activities a USING (stream)
LEFT JOIN doorbuster.draws d USING (stream),
LATERAL (SELECT e.rank IS NULL AND d.seed IS NOT NULL AND (e.status = 'waiting' OR e.seq > d.sealed_seq) AS is_drawn) draw
WINDOW lots AS (PARTITION BY s.activity, is_drawn ORDER BY sha256(d.seed || uuid_send(e.id)));
