-- Named values; see `Property`.
CREATE TABLE properties (name TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;

-- Messages are kept for good, so expiry must not read them.
CREATE INDEX events_expiring ON events (outcome) WHERE event ->> 'event_type' LIKE 'tool.%';

-- `event_search` holds every event that has text, since a memory may hold only one of its sentences.
INSERT INTO event_search (rowid, body)
SELECT seq, coalesce(event ->> 'summary', '') || char(10) || (event ->> 'content') FROM events
WHERE outcome IN ('cited', 'repeated') AND json_valid(event) AND seq NOT IN (SELECT rowid FROM event_search);
