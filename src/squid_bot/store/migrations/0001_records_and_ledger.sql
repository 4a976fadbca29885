-- The repository that this database belongs to: one row.
CREATE TABLE owner (
    repository TEXT NOT NULL
);

-- Typed JSON documents. `shelf` is the one attribute that each kind is looked up by.
CREATE TABLE records (
    kind TEXT NOT NULL,
    key NOT NULL,
    shelf TEXT NOT NULL,
    body TEXT NOT NULL,
    PRIMARY KEY (kind, key)
);
CREATE INDEX records_by_shelf ON records (kind, shelf, key);

CREATE TABLE counters (
    name TEXT PRIMARY KEY,
    value INTEGER NOT NULL
);

CREATE TABLE ledger (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    at REAL NOT NULL,
    kind TEXT NOT NULL,
    number INTEGER,
    message TEXT NOT NULL,
    data TEXT NOT NULL
);
CREATE INDEX ledger_by_number ON ledger (number, id);
CREATE INDEX ledger_by_kind ON ledger (kind, at);

CREATE TRIGGER ledger_is_append_only BEFORE UPDATE ON ledger
BEGIN
    SELECT RAISE(ABORT, 'the ledger is append-only');
END;
