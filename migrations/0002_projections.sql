-- Read models. A stream's rows and its cursor change in one transaction.

CREATE TABLE doorbuster.cursors (
    stream     bigint NOT NULL,
    projection text NOT NULL,
    seq        bigint NOT NULL,
    PRIMARY KEY (stream, projection)
);

CREATE TABLE doorbuster.activities (
    stream     bigint PRIMARY KEY,
    title      text NOT NULL,
    currency   text NOT NULL,
    created_at timestamptz NOT NULL,
    opens_at   timestamptz NOT NULL,
    closes_at  timestamptz,
    listed     boolean NOT NULL,
    -- running, paused, halted or closed, whatever the window.
    phase      text NOT NULL,
    -- The event that holds the terms in force.
    terms_seq  bigint NOT NULL
);

CREATE TABLE doorbuster.stock (
    stream    bigint NOT NULL,
    item      text NOT NULL,
    position  integer NOT NULL,
    title     text NOT NULL,
    price     bigint NOT NULL,
    stock     bigint NOT NULL,
    available bigint NOT NULL,
    held      bigint NOT NULL,
    sold      bigint NOT NULL,
    PRIMARY KEY (stream, item)
);

CREATE TABLE doorbuster.orders (
    stream      bigint NOT NULL,
    id          uuid NOT NULL,
    -- Of the event that made the order, and of the last that changed it.
    created_seq bigint NOT NULL,
    seq         bigint NOT NULL,
    total       bigint NOT NULL,
    created_at  timestamptz NOT NULL,
    expires_at  timestamptz NOT NULL,
    paid_at     timestamptz,
    status      text NOT NULL,
    buyer       text COLLATE "C" NOT NULL,
    -- [{item, title, quantity, price}], as they were when the hold was made.
    lines       json NOT NULL,
    PRIMARY KEY (stream, id)
);
CREATE INDEX orders_in_order ON doorbuster.orders (stream, created_seq);
CREATE INDEX orders_by_buyer ON doorbuster.orders (buyer, stream);

CREATE TABLE doorbuster.payments (
    stream      bigint NOT NULL,
    reservation uuid NOT NULL,
    seq         bigint NOT NULL,
    at          timestamptz NOT NULL,
    -- Null if the shop did not say.
    amount      bigint,
    payment_ref text COLLATE "C" NOT NULL,
    -- Why the payment bought nothing; null if it was accepted.
    rejection   text,
    PRIMARY KEY (stream, reservation, payment_ref)
);
CREATE INDEX payments_by_ref ON doorbuster.payments (payment_ref);

CREATE TABLE doorbuster.refunds (
    stream      bigint NOT NULL,
    reservation uuid NOT NULL,
    seq         bigint NOT NULL,
    at          timestamptz NOT NULL,
    amount      bigint NOT NULL,
    restock     boolean NOT NULL,
    refund_ref  text COLLATE "C" NOT NULL,
    -- The rejected payment that it repays, if any.
    payment_ref text COLLATE "C",
    -- [{item, quantity, price}]
    lines       json NOT NULL,
    PRIMARY KEY (stream, reservation, refund_ref)
);

CREATE TABLE doorbuster.entries (
    stream      bigint NOT NULL,
    id          uuid NOT NULL,
    -- Of the last event that changed the entry.
    seq         bigint NOT NULL,
    created_at  timestamptz NOT NULL,
    -- Null for an entry that came before a draw. The view works its rank out, so a draw rewrites no row.
    rank        bigint,
    reservation uuid,
    status      text NOT NULL,
    buyer       text COLLATE "C" NOT NULL,
    -- [{item, quantity, price}]
    lines       json NOT NULL,
    PRIMARY KEY (stream, id)
);

CREATE TABLE doorbuster.draws (
    stream     bigint PRIMARY KEY,
    sealed_seq bigint NOT NULL,
    seed       bytea
);

-- Whoever writes a stream's rows holds this advisory lock until they commit.
CREATE FUNCTION doorbuster.rows_lock(stream bigint) RETURNS bigint LANGUAGE sql IMMUTABLE
    RETURN hashtextextended('doorbuster.rows', stream);

CREATE FUNCTION doorbuster.forget_rows(of_stream bigint) RETURNS void LANGUAGE sql AS $$
    SELECT pg_advisory_xact_lock(doorbuster.rows_lock(of_stream));
    DELETE FROM doorbuster.cursors WHERE stream = of_stream AND projection = 'tables';
    DELETE FROM doorbuster.activities WHERE stream = of_stream;
    DELETE FROM doorbuster.stock WHERE stream = of_stream;
    DELETE FROM doorbuster.orders WHERE stream = of_stream;
    DELETE FROM doorbuster.payments WHERE stream = of_stream;
    DELETE FROM doorbuster.refunds WHERE stream = of_stream;
    DELETE FROM doorbuster.entries WHERE stream = of_stream;
    DELETE FROM doorbuster.draws WHERE stream = of_stream;
$$;

-- Deletes a stream that the projections, being up to date, show as closed with no holds and no payment owed back.
-- Returns whether it did. Raising the epoch fences the stream's owner.
CREATE FUNCTION doorbuster.purge(of_stream bigint) RETURNS boolean LANGUAGE plpgsql AS $$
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
    DELETE FROM doorbuster.events WHERE stream = of_stream;
    RETURN true;
END
$$;
