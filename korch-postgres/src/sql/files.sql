-- The files that records name by digest. Writers and deleters meet at the row's count of runs, so
-- neither can miss the other.
create table korch_files (digest text collate "C" primary key, runs bigint not null, data text not null);
create table korch_run_files (run bigint, digest text collate "C", primary key (run, digest));
