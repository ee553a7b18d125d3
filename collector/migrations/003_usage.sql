-- What each failed launch cost. A row outlives its record, so a later job can have the same id.
CREATE TABLE charges (
    id {text} NOT NULL,
    at_us BIGINT NOT NULL,
    cause {text} NOT NULL,
    -- In these, a name that is not known is empty.
    user_name {text} NOT NULL,
    account {text} NOT NULL,
    program {text} NOT NULL,
    partition_name {text} NOT NULL,
    host {text} NOT NULL,
    cluster {text} NOT NULL,
    node_seconds BIGINT NOT NULL,
    core_seconds BIGINT NOT NULL,
    gpu_seconds BIGINT NOT NULL,
    PRIMARY KEY (id, at_us)
);
CREATE INDEX charges_by_time ON charges (at_us);

-- Sums of the charges in the `span_us` after `start_us` whose column `dimension` holds `name`.
CREATE TABLE usage (
    dimension {text} NOT NULL,
    span_us BIGINT NOT NULL,
    start_us BIGINT NOT NULL,
    name {text} NOT NULL,
    failures BIGINT NOT NULL,
    node_seconds BIGINT NOT NULL,
    core_seconds BIGINT NOT NULL,
    gpu_seconds BIGINT NOT NULL,
    PRIMARY KEY (dimension, span_us, start_us, name)
);

-- Its sums charged a step for all of its job's nodes. They are worked out anew from the records.
DROP TABLE losses;

ALTER TABLE entries DROP COLUMN node_seconds;
-- It is a task of an array whose tasks all have one id, as they do outside Slurm.
ALTER TABLE entries ADD COLUMN shares_id BIGINT NOT NULL DEFAULT 0;
ALTER TABLE entries ADD COLUMN cluster {text};
ALTER TABLE entries ADD COLUMN account {text};
ALTER TABLE entries ADD COLUMN partition_name {text};
ALTER TABLE entries ADD COLUMN program {text};

-- Entries that lack the above. A running collector fills them in from their records.
CREATE TABLE outdated (launch {key});
INSERT INTO outdated SELECT launch FROM entries;

ALTER TABLE incidents ADD COLUMN resolved_us BIGINT;
UPDATE incidents SET resolved_us = last_us WHERE state = 'resolved';
CREATE INDEX incidents_resolved ON incidents (resolved_us, number) WHERE resolved_us IS NOT NULL;
CREATE INDEX incidents_resolved_by_kind ON incidents (kind, resolved_us, number) WHERE resolved_us IS NOT NULL;
