-- `happened`, `ends`, `served_until` and the times in `record` are Time::to_bits. Every file is read again.
ALTER TABLE files ADD COLUMN served_until INTEGER; -- searchable::get_served_until

DELETE FROM files;
DELETE FROM texts;
DELETE FROM labels;
DELETE FROM label_lists;
INSERT INTO search (search) VALUES ('delete-all');
UPDATE scanned SET head = NULL;
