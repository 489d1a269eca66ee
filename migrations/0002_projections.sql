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
