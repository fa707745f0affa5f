-- `seq` is the order of arrival, which is the order of work: a backdated event is as pending as any other.
CREATE TABLE events (
  seq INTEGER PRIMARY KEY AUTOINCREMENT,
  id TEXT NOT NULL UNIQUE,
  dedupe_digest TEXT UNIQUE, -- of the key as sent, because redaction could make two keys equal
  session_id TEXT,
  occurred_at INTEGER NOT NULL,
  created_at INTEGER NOT NULL,
  outcome TEXT NOT NULL,     -- see `Outcome`
  revisit INTEGER NOT NULL,  -- see `Revisit`
  event TEXT NOT NULL        -- Event, in JSON
);
CREATE INDEX events_outcome ON events (outcome, seq);
CREATE INDEX events_revisit ON events (seq) WHERE revisit != 0;
CREATE INDEX events_time ON events (occurred_at);
CREATE INDEX events_session ON events (session_id, occurred_at);

-- The rowid is events.seq. Text goes in through `words::spaced`.
CREATE VIRTUAL TABLE event_search USING fts5(body, tokenize = 'porter unicode61 remove_diacritics 2');
INSERT INTO event_search (event_search, rank) VALUES ('secure-delete', 1);

CREATE TABLE transcripts (path TEXT PRIMARY KEY, cursor TEXT NOT NULL);
