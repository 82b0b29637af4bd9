-- What agents remember. A deleted note leaves its id, so that a call which is tried again cannot
-- bring it back.
create table korch_notes (
    id text primary key,
    number bigint generated always as identity,
    -- Those of its notebook and of its labels.
    keys bytea[],
    body text
);
-- Without `fastupdate`, since every query would go through its list of pending entries.
create index on korch_notes using gin (keys) with (fastupdate = off);
