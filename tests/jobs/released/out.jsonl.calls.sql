PRAGMA journal_mode = wal;
PRAGMA user_version = 1;
BEGIN TRANSACTION;
CREATE TABLE calls (key TEXT PRIMARY KEY, result TEXT NOT NULL) WITHOUT ROWID;
INSERT INTO "calls" VALUES('bc3b9abe9ddd90d8d359495faf0318a1713aaf2307da3da3','{"text": "old 2", "finish": "stop", "input_tokens": 10, "output_tokens": 2, "usd": 1.2e-05, "seconds": 0.02213997999979256, "tool_calls": []}');
INSERT INTO "calls" VALUES('e449440c63fb9bc5220f77d3a212cfd3f718453da94e441e','{"text": "old 3", "finish": "stop", "input_tokens": 10, "output_tokens": 2, "usd": 1.2e-05, "seconds": 0.015093425000031857, "tool_calls": []}');
COMMIT;
