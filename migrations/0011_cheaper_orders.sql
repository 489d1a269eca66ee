-- Nearly every order changes once, when it is paid or ends. With room for that version on its own page, the change
-- touches no index, and the table is no larger afterwards. The new version is a little longer, hence less than half.
ALTER TABLE doorbuster.orders SET (fillfactor = 46);

-- Tells in one lookup that an activity has no part payments, so that none are looked for when an order is paid.
CREATE INDEX part_payments ON doorbuster.payments (stream, reservation, seq) WHERE is_part;
