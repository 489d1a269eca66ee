-- Suspending a webhook, and replacing its secret without a gap.

CREATE FUNCTION doorbuster.webhook_is_enabled(id uuid) RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN EXISTS (SELECT FROM doorbuster.webhooks WHERE webhook = id AND enabled_in = doorbuster.origin());
END
$$;

-- The secret that was last replaced. Deliveries are signed with it too, until it expires.
ALTER TABLE doorbuster.webhooks ADD COLUMN old_secret bytea, ADD COLUMN old_secret_expires_at timestamptz;
