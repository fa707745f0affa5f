-- What the language model said, by a digest of the model and the prompt. `about` lists the memories in the
-- prompt by content hash, for `forget`; it is empty for a prompt made of events.
CREATE TABLE answers (prompt TEXT PRIMARY KEY, about TEXT NOT NULL, used INTEGER NOT NULL, answer TEXT NOT NULL);

-- What is being left alone: a server, by a digest of its address, model and key, or one prompt.
CREATE TABLE outages (key TEXT PRIMARY KEY, failures INTEGER NOT NULL, until INTEGER NOT NULL, cause TEXT NOT NULL);
