-- No table has the name of one of format 1, so an older korch that still has the file open fails
-- at its next statement.

-- A chat's turn adds a row here, and each index that it enters is one more page to write and sync.
CREATE TABLE run (
    -- Above those of `deleted_run` too. AUTOINCREMENT would keep its count on a page of its own.
    number    INTEGER PRIMARY KEY,
    id        TEXT NOT NULL UNIQUE,
    -- An interrupted run is 'running' here: only its holder's lock tells the two apart.
    status    TEXT NOT NULL,
    due_at    INTEGER,
    -- Only one of the two is set: a turn follows the one before it under its thread's key.
    follows   TEXT,
    thread    BLOB,
    holder    INTEGER,
    epoch     INTEGER,
    inbox_len INTEGER NOT NULL DEFAULT 0,
    -- Its keys in `run_key`, end to end, so that that table needs no second index.
    keys      BLOB NOT NULL DEFAULT x'',
    summary   TEXT NOT NULL
);
CREATE INDEX run_by_status ON run (status);
CREATE INDEX run_by_due_at ON run (due_at) WHERE due_at IS NOT NULL;
-- 10 is `DUE_BLOCK_BITS`.
CREATE INDEX run_by_block ON run (number >> 10, due_at) WHERE due_at IS NOT NULL;
CREATE INDEX run_by_follows ON run (follows, id) WHERE follows IS NOT NULL;

-- The runs of each thread and label.
CREATE TABLE run_key (key BLOB, run INTEGER, PRIMARY KEY (key, run)) WITHOUT ROWID;

-- A key is the run's number times 2^32, plus the position in the run. So a run's rows lie side by
-- side with no index, and an append changes one page.
CREATE TABLE record (key INTEGER PRIMARY KEY, json TEXT NOT NULL);

-- The files that records name by digest, and the runs that have each.
CREATE TABLE file (digest TEXT NOT NULL UNIQUE, data TEXT NOT NULL);
CREATE TABLE run_file (run INTEGER, digest TEXT, PRIMARY KEY (run, digest)) WITHOUT ROWID;
CREATE INDEX run_file_by_digest ON run_file (digest);

-- `sequence` only grows, so a watcher asks for what is above the last that it saw.
CREATE TABLE inbox (
    sequence INTEGER PRIMARY KEY AUTOINCREMENT,
    run      INTEGER NOT NULL,
    ordinal  INTEGER NOT NULL,
    record   INTEGER NOT NULL,
    UNIQUE (run, ordinal)
);

CREATE TABLE pause (
    raised    INTEGER PRIMARY KEY,
    run       INTEGER NOT NULL,
    id        TEXT NOT NULL,
    record    INTEGER NOT NULL,
    closed    INTEGER NOT NULL DEFAULT 0,
    run_ended INTEGER NOT NULL,
    is_asking INTEGER NOT NULL, -- Whether it needs a person.
    UNIQUE (run, id)
);
CREATE INDEX open_pause ON pause (raised) WHERE is_asking AND NOT closed AND NOT run_ended;
CREATE INDEX open_pause_by_run ON pause (run, raised) WHERE NOT closed AND NOT run_ended;

-- What agents remember. A deleted note leaves its id, so that a call which is tried again cannot
-- bring it back.
CREATE TABLE note (number INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, json TEXT);

-- The notes of each notebook and label.
CREATE TABLE note_key (key BLOB, note INTEGER, PRIMARY KEY (key, note)) WITHOUT ROWID;

-- The runs that are deleted, until their rows in the tables above are erased.
CREATE TABLE deleted_run (number INTEGER PRIMARY KEY);

-- The open stores that have made a lock file, so that the files of dead processes can be found.
CREATE TABLE holder (id INTEGER PRIMARY KEY);
