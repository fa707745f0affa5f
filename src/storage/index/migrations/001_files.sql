-- One row for every working file that is named like a memory.
CREATE TABLE files (
  id INTEGER PRIMARY KEY,
  path TEXT NOT NULL UNIQUE,
  stamp INTEGER NOT NULL, -- a hash of the path and what stat says about it
  blob BLOB,
  blob_with_lf BLOB,
  problem TEXT,           -- why it is unreadable, or, with a record, why the stock CLI objects
  hash INTEGER,           -- ContentHash::prefix
  state TEXT,
  kind TEXT,              -- the memory type, or 'person' for a person file
  happened INTEGER,
  ends INTEGER,           -- when it stopped, or will stop, being true
  holds INTEGER,          -- Memory::still_holds, and not superseded
  importance INTEGER,
  record BLOB             -- Memory, in postcard
);
CREATE INDEX files_stamp ON files (stamp);
CREATE INDEX files_hash ON files (hash);
CREATE INDEX files_state ON files (state, kind, happened);
CREATE INDEX files_important ON files (importance, happened) WHERE importance >= 7;
CREATE INDEX files_problem ON files (path) WHERE problem IS NOT NULL;

CREATE TABLE texts (id INTEGER PRIMARY KEY, body TEXT NOT NULL);

-- See `Label`. `label_lists` says which rows a file has, which is cheaper than a second index.
CREATE TABLE labels (label TEXT NOT NULL, file INTEGER NOT NULL, PRIMARY KEY (label, file)) WITHOUT ROWID;
CREATE TABLE label_lists (id INTEGER PRIMARY KEY, list TEXT NOT NULL);

-- The rowid is files.id. Text goes in through `searchable::tokens`.
CREATE VIRTUAL TABLE search USING fts5(
  title, body, names, content = '', contentless_delete = 1, tokenize = 'porter unicode61 remove_diacritics 2'
);

CREATE TABLE scanned (head TEXT);
INSERT INTO scanned VALUES (NULL);
