CREATE TABLE runs (
    number  INTEGER PRIMARY KEY,
    id      TEXT NOT NULL UNIQUE,
    -- An interrupted run is 'running' here: only its holder's lock tells the two apart.
    status  TEXT NOT NULL,
    follows TEXT,
    holder  INTEGER,
    epoch   INTEGER,
    summary TEXT NOT NULL
);
CREATE INDEX runs_by_status ON runs (status);
CREATE INDEX followers ON runs (follows, id) WHERE follows IS NOT NULL;

-- A key is the run's number times 2^32, plus the position in the run. So a run's rows lie side by
-- side with no index, and an append changes one page.
CREATE TABLE records (key INTEGER PRIMARY KEY, json TEXT NOT NULL);
CREATE TABLE signals (key INTEGER PRIMARY KEY, record INTEGER NOT NULL);

CREATE TABLE pauses (
    raised  INTEGER PRIMARY KEY,
    run     INTEGER NOT NULL,
    id      TEXT NOT NULL,
    record  INTEGER NOT NULL,
    decided INTEGER NOT NULL DEFAULT 0,
    ended   INTEGER NOT NULL,
    UNIQUE (run, id)
);
CREATE INDEX open_pauses ON pauses (raised) WHERE NOT decided AND NOT ended;

-- The stores that have made a lock file, so that the files of dead processes can be found.
CREATE TABLE holders (holder INTEGER PRIMARY KEY);
