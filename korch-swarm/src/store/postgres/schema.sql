create table korch_format (version integer not null);

create table korch_runs (
    id bigint generated always as identity primary key,
    name text not null unique,
    follows bigint references korch_runs,
    status text not null,
    summary text not null,
    -- What a search looks in, in lower case.
    search text[] not null default '{}',
    records bigint not null default 0,
    signals bigint not null default 0,
    -- Input, output and cached tokens, and nanodollars: whole numbers, so their sums are exact.
    spent float8[] not null default '{0,0,0,0}',
    -- The advisory lock that shows whether the process that claimed the run is alive.
    holder bigint,
    -- Set while an engine has the run. `announced` is how many signals it has been told of.
    queue text,
    ticket text,
    job text,
    announced bigint
);
create index on korch_runs (status, id);
create index on korch_runs (follows) where follows is not null;
create index on korch_runs (queue) where announced < signals;

create table korch_records (
    run bigint not null references korch_runs on delete cascade,
    position bigint not null,
    signal bigint,
    topic text not null,
    body text not null,
    primary key (run, position)
);
create index on korch_records (run, topic);
create index on korch_records (run, signal) where signal is not null;

create table korch_pauses (
    run bigint not null references korch_runs on delete cascade,
    id text not null,
    raised bigint generated always as identity,
    decided boolean not null default false,
    -- Undecided, in a run that has not ended for good.
    open boolean not null default true,
    body text not null,
    primary key (run, id)
);
create index on korch_pauses (raised) where open;

-- Who may write: to a whole run (part '') or to one of its activations.
create table korch_leases (
    run bigint not null references korch_runs on delete cascade,
    part text not null,
    epoch bigint not null,
    writes bigint not null default 0,
    primary key (run, part)
);

create function korch_is_alive(holder bigint) returns boolean language sql as
    'select holder is not null and not pg_try_advisory_xact_lock_shared(holder)';

-- One call, so that a client that freezes never holds the run's row. A write has a number, so that
-- one whose answer was lost can be sent again. With no lease, the caller holds the row.
create function korch_append(
    run_name text, lease_part text, lease_epoch bigint, write bigint,
    topics text[], bodies text[], are_signals boolean[], are_skippable boolean[], cost float8[],
    pause_ids text[], pause_bodies text[], decided_ids text[]
) returns text language plpgsql as $$
declare
    r record;
    written bigint;
    added record;
begin
    select id, status, records, signals into r from korch_runs where name = run_name for no key update;
    if not found then return 'missing'; end if;
    if lease_part is not null then
        select writes into written from korch_leases
            where run = r.id and part = lease_part and epoch = lease_epoch;
        if written = write then return 'repeated'; end if;
        if r.status = 'cancelled' and (found or lease_part <> '') then return 'cancelled'; end if;
        if written is distinct from write - 1 then return 'busy'; end if;
        update korch_leases set writes = write where run = r.id and part = lease_part;
    end if;

    with new as (
        insert into korch_records
        select r.id, r.records + row_number() over earlier - 1,
            case when b.is_signal then r.signals + count(*) filter (where b.is_signal) over earlier - 1 end,
            b.topic, b.body
        from unnest(topics, bodies, are_signals, are_skippable)
            with ordinality as b (topic, body, is_signal, is_skippable, nth)
        where not b.is_skippable
            or not exists (select from korch_records k where k.run = r.id and k.topic = b.topic offset 0)
        window earlier as (order by b.nth)
        returning signal
    )
    select count(*) as records, count(signal) as signals into added from new;
    update korch_runs set records = r.records + added.records, signals = r.signals + added.signals,
        spent = array[spent[1] + cost[1], spent[2] + cost[2], spent[3] + cost[3], spent[4] + cost[4]]
        where id = r.id;

    if cardinality(pause_ids) > 0 then
        insert into korch_pauses (run, id, body)
            select r.id, p.id, p.body from unnest(pause_ids, pause_bodies) as p (id, body)
            on conflict do nothing;
    end if;
    if cardinality(decided_ids) > 0 then
        update korch_pauses set decided = true, open = false where run = r.id and id = any (decided_ids);
    end if;
    return 'written';
end
$$;

create function korch_claim_part(run_name text, run_ticket text, lease_part text, lease_epoch bigint,
    out outcome text, out signal_count bigint) language plpgsql as $$
declare
    r record;
begin
    select id, ticket, signals into r from korch_runs where name = run_name for no key update;
    if not found then outcome = 'missing'; return; end if;
    if r.ticket is distinct from run_ticket then outcome = 'void'; return; end if;
    insert into korch_leases as l values (r.id, lease_part, lease_epoch)
        on conflict (run, part) do update set epoch = lease_epoch, writes = 0
        where l.epoch < lease_epoch or (l.epoch = lease_epoch and l.writes = 0);
    outcome = case when found then 'written' else 'busy' end;
    signal_count = r.signals;
end
$$;
