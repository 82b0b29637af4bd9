-- The runs of each thread and label. A run's row lists its keys, so one index is enough.
create table korch_keys (key bytea, run bigint, primary key (key, run));

-- A thread has one first run, and each of its runs one next. So only the latest can be followed.
create unique index korch_runs_thread on korch_runs (thread, coalesce(follows, 0))
    where thread is not null;
