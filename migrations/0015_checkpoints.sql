-- Each stream's Merkle tree, and its latest signed checkpoint. The signing key is never in the database.

-- The roots of the complete subtrees of 256 events or more. Smaller ones are computed from the log's own hashes.
CREATE TABLE doorbuster.subtrees (
    stream   bigint NOT NULL,
    -- The subtree's number, in the order in which subtrees of all sizes become complete.
    position bigint NOT NULL,
    hash     bytea NOT NULL,
    PRIMARY KEY (stream, position)
);

-- A purge keeps this row.
CREATE TABLE doorbuster.checkpoints (
    stream       bigint PRIMARY KEY,
    size         bigint NOT NULL,
    -- The hash of the event at that seq, which shows whether the log is still the one that was signed.
    last_hash    bytea NOT NULL,
    verifier_key text NOT NULL,
    note         text NOT NULL
) WITH (fillfactor = 50);

-- The seqs at which a checkpoint's origin begins anew, other than the first event and the halts.
CREATE TABLE doorbuster.origins (
    stream bigint NOT NULL,
    seq    bigint NOT NULL,
    PRIMARY KEY (stream, seq)
);

-- An entry's receipt is of its `entered` event, whose payload begins with the entry's id.
ALTER TABLE doorbuster.entries ADD COLUMN created_seq bigint;
UPDATE doorbuster.entries SET created_seq = entered.seq
FROM doorbuster.events AS entered
WHERE entered.type = 'entered' AND entered.stream = entries.stream
    AND substr(entered.payload, 1, 16) = uuid_send(entries.id);
