-- The Idempotency-Key of each recent change to the webhooks. A row is written in the transaction of its change.
CREATE TABLE doorbuster.webhook_keys (
    key         text COLLATE "C" PRIMARY KEY,
    -- The SHA-256 of the route and the body.
    request     bytea NOT NULL,
    -- What the change answered, less any secret.
    answer      jsonb NOT NULL,
    -- The SHA-256 of the secret that the answer showed. A retry finds the secret by it in `webhooks`, so one that has
    -- been replaced or deleted is stored nowhere.
    secret_hash bytea,
    created_at  timestamptz NOT NULL DEFAULT now()
);
