-- Times are microseconds since 1970. Empty text and 0 stand for "none".

-- No index beyond the key: every tool call waits for two inserts here.
CREATE TABLE audit (
    seq {ROW_KEY},
    at BIGINT NOT NULL,
    kind TEXT NOT NULL,
    call BIGINT NOT NULL,
    outcome TEXT NOT NULL,
    connection TEXT NOT NULL,
    tool TEXT NOT NULL,
    agent TEXT NOT NULL,
    micros BIGINT NOT NULL,
    rule TEXT NOT NULL,
    scope TEXT NOT NULL,
    actor TEXT NOT NULL,
    operation TEXT NOT NULL,
    detail TEXT NOT NULL,
    hash {BYTES} NOT NULL
);

-- Small JSON documents: controls, approvers, access requests, tokens.
CREATE TABLE documents (name TEXT PRIMARY KEY, body TEXT NOT NULL);

-- `body` is the whole proposal; the other columns repeat what is searched for.
CREATE TABLE proposals (
    id TEXT PRIMARY KEY,
    scope TEXT NOT NULL,
    agent TEXT NOT NULL,
    config TEXT NOT NULL,
    state TEXT NOT NULL,
    dedupe_key TEXT NOT NULL,
    digest TEXT NOT NULL,
    recipient TEXT NOT NULL,
    after_id TEXT NOT NULL,
    created BIGINT NOT NULL,
    expires BIGINT NOT NULL,
    sent BIGINT NOT NULL,
    body TEXT NOT NULL
);
CREATE INDEX proposals_by_key ON proposals (dedupe_key);
CREATE INDEX proposals_by_digest ON proposals (digest);
CREATE INDEX proposals_by_state ON proposals (state, expires);
CREATE INDEX proposals_by_created ON proposals (created);
CREATE INDEX proposals_by_sent ON proposals (sent);

CREATE TABLE spent (
    scope TEXT NOT NULL,
    budget TEXT NOT NULL,
    hash TEXT NOT NULL,
    at BIGINT NOT NULL,
    PRIMARY KEY (scope, budget, hash)
);

CREATE TABLE vault (
    token TEXT NOT NULL,
    scope TEXT NOT NULL,
    origin TEXT NOT NULL,
    sealed {BYTES} NOT NULL,
    PRIMARY KEY (token, scope, origin)
);
