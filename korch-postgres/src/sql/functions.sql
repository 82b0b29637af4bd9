create or replace function korch_is_alive(holder bigint) returns boolean language sql as
    'select holder is not null and not pg_try_advisory_xact_lock_shared(holder)';

-- One call, so that a client that freezes never holds the run's row. A write has a number, so that
-- one whose answer was lost can be sent again. With no lease, the caller holds the row.
create function korch_write(
    run_name text, lease_part text, lease_epoch bigint, write bigint,
    topics text[], bodies text[], are_delivered boolean[], are_skippable boolean[], cost numeric[],
    pause_ids text[], pause_bodies text[], need_people boolean[], closed_ids text[],
    file_digests text[], file_data text[],
    out result text, out first_position bigint, out delivered bigint
) language plpgsql as $$
declare
    r record;
    lease record;
    added record;
begin
    select id, records, inbox_len, is_final, epoch, writes, written_at into r
        from korch_runs where name = run_name for no key update;
    if not found then result = 'missing'; return; end if;
    first_position = r.records;
    delivered = r.inbox_len;
    if lease_part is not null then
        if lease_part = '' then
            select r.writes, r.written_at as position into lease where r.epoch = lease_epoch;
        else
            select writes, position into lease from korch_leases
                where run = r.id and part = lease_part and epoch = lease_epoch;
        end if;
        if lease.writes = write then result = 'repeated'; first_position = lease.position; return; end if;
        if lease.writes is distinct from write - 1 then result = 'busy'; return; end if;
        if lease_part = '' then
            r.writes = write;
            r.written_at = r.records;
        else
            update korch_leases set writes = write, position = r.records where run = r.id and part = lease_part;
        end if;
    end if;

    with new as (
        insert into korch_records
        select r.id, r.records + row_number() over earlier - 1,
            case when b.is_delivered then r.inbox_len + count(*) filter (where b.is_delivered) over earlier - 1 end,
            b.topic, b.body
        from unnest(topics, bodies, are_delivered, are_skippable)
            with ordinality as b (topic, body, is_delivered, is_skippable, nth)
        where not b.is_skippable
            or not exists (select from korch_records k where k.run = r.id and k.topic = b.topic offset 0)
        window earlier as (order by b.nth)
        returning inbox
    )
    select count(*) as records, count(inbox) as inbox into added from new;
    delivered = r.inbox_len + added.inbox;
    update korch_runs set records = r.records + added.records, inbox_len = delivered,
        writes = r.writes, written_at = r.written_at,
        usage = array[usage[1] + cost[1], usage[2] + cost[2], usage[3] + cost[3], usage[4] + cost[4], usage[5] + cost[5]]
        where id = r.id;

    if cardinality(file_digests) > 0 then
        with linked as (
            insert into korch_run_files select r.id, unnest(file_digests) on conflict do nothing returning digest
        )
        insert into korch_files as known
            select linked.digest, 1, given.data
            from linked join unnest(file_digests, file_data) as given (digest, data) on given.digest = linked.digest
            order by linked.digest
            on conflict (digest) do update set runs = known.runs + 1;
    end if;
    if cardinality(pause_ids) > 0 then
        insert into korch_pauses (run, id, open, body, needs_person)
            select r.id, p.id, not r.is_final, p.body, p.needs_person from (
                select distinct on (id) * from unnest(pause_ids, pause_bodies, need_people)
                    with ordinality as p (id, body, needs_person, nth)
                order by id, nth desc
            ) as p order by nth
            on conflict (run, id) do update set raised = excluded.raised, closed = false, open = excluded.open,
                body = excluded.body, needs_person = excluded.needs_person;
    end if;
    if cardinality(closed_ids) > 0 then
        update korch_pauses set closed = true, open = false where run = r.id and id = any (closed_ids);
    end if;
    result = 'written';
end
$$;

create function korch_lease_part(run_name text, run_ticket text, lease_part text, lease_epoch bigint,
    out result text, out delivered bigint) language plpgsql as $$
declare
    r record;
begin
    select id, ticket, inbox_len into r from korch_runs where name = run_name for no key update;
    if not found then result = 'missing'; return; end if;
    if r.ticket is distinct from run_ticket then result = 'void'; return; end if;
    insert into korch_leases as l values (r.id, lease_part, lease_epoch)
        on conflict (run, part) do update set epoch = lease_epoch, writes = 0
        where l.epoch < lease_epoch or (l.epoch = lease_epoch and l.writes = 0);
    result = case when found then 'written' else 'busy' end;
    delivered = r.inbox_len;
end
$$;

-- A session keeps its plans, so those of the next four must not depend on how small a table once was.
create function korch_change_keys(run_id bigint, removed bytea[], added bytea[]) returns void
language plpgsql set enable_seqscan = off as $$
declare
    removed_key bytea;
begin
    foreach removed_key in array removed loop
        delete from korch_keys where key = removed_key and run = run_id;
    end loop;
    if cardinality(added) > 0 then
        insert into korch_keys select unnest(added), run_id;
    end if;
end
$$;

-- The newest run before this one that has all of the keys, and one of the statuses unless they are
-- null. Each index skips to where the last one stood, so the rarest condition sets the cost.
create function korch_newest(wanted bytea[], statuses text[], before bigint) returns bigint
language plpgsql stable set enable_seqscan = off set enable_sort = off set jit = off as $$
declare
    lists integer = cardinality(wanted) + (statuses is not null)::integer;
    list integer = 0;
    agreeing integer = 0;
    candidate bigint;
begin
    while agreeing < lists loop
        list = list % lists + 1;
        if list <= cardinality(wanted) then
            select run into candidate from korch_keys
                where key = wanted[list] and run < before order by run desc limit 1;
        else
            -- Compared as rows, which the primary key cannot serve.
            select max(r.id) into candidate from unnest(statuses) as s (status), lateral (
                select k.status, k.id from korch_runs k where (k.status, k.id) < (s.status, before)
                order by k.status desc, k.id desc limit 1
            ) as r where r.status = s.status;
        end if;
        if candidate is null then return null; end if;
        agreeing = case when candidate + 1 = before then agreeing + 1 else 1 end;
        before = candidate + 1;
    end loop;
    return candidate;
end
$$;

-- The next of the runs that are due by a time, newest first, or null. Few are sorted at once. Many
-- are read in blocks of 1,024 ids, so that each page of a listing does not read them all.
create function korch_due(due_by bigint, before bigint) returns bigint[]
language plpgsql stable set enable_seqscan = off set enable_sort = off set jit = off as $$
declare
    due bigint[] = array(select id from korch_runs where due_at <= due_by order by due_at limit 1025);
    block bigint = (before >> 10) + 1;
begin
    if cardinality(due) > 1024 then
        due = '{}';
        while cardinality(due) < 1024 loop
            select id >> 10 into block from korch_runs
                where id >> 10 < block and due_at is not null order by id >> 10 desc limit 1;
            exit when not found;
            due = due || array(
                select id from (
                    select id from korch_runs
                    where id >> 10 = block and -due_at >= -due_by and due_at is not null order by -due_at offset 0
                ) as runs where id < before
            );
        end loop;
    end if;
    return (select array_agg(run order by run desc) from unnest(due) as run where run < before);
end
$$;

-- Ends claims. It locks their runs in the order that a deletion does.
create function korch_release_runs(names text[], epochs bigint[]) returns void
language plpgsql set enable_seqscan = off as $$
declare
    claim record;
begin
    for claim in select r.id, w.epoch from unnest(names, epochs) as w (name, epoch),
        lateral (select id from korch_runs where name = w.name offset 0) as r order by r.id desc
    loop
        update korch_runs set holder = null, epoch = null where id = claim.id and epoch = claim.epoch;
    end loop;
end
$$;
