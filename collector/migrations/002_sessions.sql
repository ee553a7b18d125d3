-- Sessions that were signed out of, until they would have ended anyway.
CREATE TABLE ended_sessions (id {text} PRIMARY KEY, expires_us BIGINT NOT NULL);

-- Padding that is written and deleted, to learn whether a database that refused a post takes writes again.
CREATE TABLE probes (body {text} NOT NULL);
