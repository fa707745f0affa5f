-- A memory is named by its first path and its creation time, which survive moves.
CREATE TABLE uses (origin TEXT NOT NULL, created INTEGER NOT NULL, at INTEGER NOT NULL, PRIMARY KEY (origin, created, at)) WITHOUT ROWID;

CREATE TABLE runs (seq INTEGER PRIMARY KEY, id TEXT NOT NULL, started INTEGER NOT NULL, succeeded INTEGER NOT NULL, report TEXT NOT NULL);
CREATE INDEX runs_id ON runs (id);

CREATE TABLE questions (id TEXT PRIMARY KEY, phase TEXT NOT NULL, weight REAL NOT NULL, question TEXT NOT NULL);

CREATE TABLE marks (name TEXT PRIMARY KEY, at INTEGER NOT NULL);
