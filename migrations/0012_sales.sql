-- Phases, unit codes, access codes, purchases that are carried over, and changes of a hold.

-- The codes that admins have imported. They are secret, so the log has only their numbers, and cannot rebuild this.
CREATE TABLE doorbuster.codes (
    stream bigint NOT NULL,
    -- An item's codes are numbered from 0, with no gap, and are given out in that order.
    number bigint NOT NULL,
    item   text COLLATE "C" NOT NULL,
    -- The phase that the code's unit was imported for.
    phase  text,
    code   text COLLATE "C" NOT NULL,
    PRIMARY KEY (stream, item, number),
    UNIQUE (stream, code)
);

CREATE FUNCTION doorbuster.purge_codes() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM doorbuster.codes WHERE stream = NEW.stream;
    RETURN NULL;
END
$$;

CREATE TRIGGER purge_codes AFTER UPDATE OF purged_at ON doorbuster.streams
    FOR EACH ROW WHEN (NEW.purged_at IS NOT NULL) EXECUTE FUNCTION doorbuster.purge_codes();

ALTER TABLE doorbuster.activities ADD COLUMN phases_begun integer NOT NULL DEFAULT 0;

-- Every event about a reservation or an entry ends with its optional details.
UPDATE doorbuster.layouts SET fields = fields || ' json_settings:text'
WHERE name IN ('part_paid/2', 'confirmed/2', 'payment_rejected/2', 'refunded/2');

INSERT INTO doorbuster.layouts VALUES
    ('reserved/2', 'reserved/1 json_settings:text'),
    ('expired/2', 'expired/1 json_settings:text'),
    ('released/2', 'released/1 json_settings:text'),
    ('extended/2', 'extended/1 json_settings:text'),
    ('reinstated/2', 'reinstated/1 json_settings:text'),
    ('entered/2', 'entered/1 json_settings:text'),
    ('changed/2', 'hold1 from:*line1 key:?text decided_at:time by:text json_settings:text'),
    ('phase_began/2', 'phase:text add_stock:*item_units2 prices:*item_price2'),
    ('codes_added/2', 'item:text count:u64 phase:?text why1'),
    ('access_codes_added/2', 'hashes:*hex16 uses:u32 tier:text why1'),
    ('carried_over/2', 'from:text normalized:bool buyers:*carried_buyer2 identities:*carried_identity2'),
    ('item_units2', 'item:text units:u64'),
    ('item_price2', 'item:text price:u64'),
    ('carried_buyer2', 'buyer:text item:text units:u64'),
    ('carried_identity2', 'identity1 units:u64');
