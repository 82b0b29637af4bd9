-- Each of these serves many runs in one call. It answers with the place of a run among its arguments,
-- from 1. It waits for no row: a run that is locked, or that needs anything more, is left out, and its
-- writer then takes a transaction of its own.
--
-- A session keeps its plans, so these must not depend on how small a table once was.

-- Makes runs with their first records, and claims them. A name that another transaction is changing
-- cannot be skipped, so the call then fails, sooner than the server looks for a deadlock.
create function korch_create_runs(
    claimer bigint, earlier_names text[], threads bytea[], packed_keys bytea[],
    searched_names text[], searched_objectives text[], names text[], epochs bigint[], counts bigint[],
    statuses text[], are_final boolean[], due_ats bigint[], summaries text[], usages text[],
    record_runs integer[], record_places bigint[], topics text[], bodies text[]
) returns table (nth integer) language plpgsql set lock_timeout = '500ms'
set enable_seqscan = off set plan_cache_mode = force_generic_plan set jit = off as $$
declare
    ids bigint[] = array_fill(0::bigint, array[cardinality(names)]);
    made record;
begin
    -- The lock keeps the earlier run from being deleted. The order keeps two calls from a deadlock.
    for made in with new as (
        insert into korch_runs (
            name, follows, thread, keys, search, records, holder, epoch, status, is_final, due_at, summary, usage
        )
        select w.name, earlier.id, w.thread,
            array(select substr(w.keys, start, 16) from generate_series(1, length(w.keys), 16) as start),
            array[w.searched_name, w.searched_objective], w.count, claimer, w.epoch,
            w.status, w.is_final, w.due_at, w.summary, w.usage::numeric[]
        from unnest(
            names, epochs, earlier_names, threads, packed_keys, searched_names, searched_objectives, counts,
            statuses, are_final, due_ats, summaries, usages
        ) as w (
            name, epoch, earlier_name, thread, keys, searched_name, searched_objective, count,
            status, is_final, due_at, summary, usage
        ) left join lateral (
            select id, thread from korch_runs where name = w.earlier_name for share skip locked
        ) as earlier on w.thread is null or w.thread = earlier.thread
        where w.earlier_name is null or earlier.id is not null
        order by w.thread, w.name
        on conflict do nothing returning id, epoch, keys
    ), indexed as (
        insert into korch_keys select unnest(keys), id from new
    ) select id, epoch from new loop
        nth = array_position(epochs, made.epoch);
        ids[nth] = made.id;
        return next;
    end loop;
    insert into korch_records select ids[b.run], b.place, null, b.topic, b.body
        from unnest(record_runs, record_places, topics, bodies) as b (run, place, topic, body)
        where ids[b.run] <> 0;
end
$$;

-- Adds the next write of leases on whole runs. A summary is null if it stays, and is otherwise taken
-- only if the inbox is as long as its writer knew it to be.
create function korch_write_runs(
    numbers bigint[], are_last boolean[], inbox_lens bigint[], names text[], epochs bigint[], counts bigint[],
    statuses text[], are_final boolean[], due_ats bigint[], summaries text[], usages text[],
    record_runs integer[], record_places bigint[], topics text[], bodies text[]
) returns table (nth integer, first_position bigint, delivered bigint) language plpgsql
set enable_seqscan = off set plan_cache_mode = force_generic_plan set jit = off as $$
declare
    ids bigint[] = array_fill(0::bigint, array[cardinality(names)]);
    firsts bigint[] = ids;
    ended bigint[] = '{}';
    written record;
begin
    for written in
        update korch_runs r set
            records = r.records + w.count, writes = w.number, written_at = r.records,
            holder = case when not w.is_last then r.holder end,
            usage = w.usage::numeric[],
            summary = coalesce(w.summary, r.summary),
            status = case when w.summary is null then r.status else w.status end,
            is_final = case when w.summary is null then r.is_final else w.is_final end,
            due_at = case when w.summary is null then r.due_at else w.due_at end
        from unnest(
            names, epochs, numbers, are_last, inbox_lens, counts, statuses, are_final, due_ats, summaries, usages
        ) with ordinality as w (
            name, epoch, number, is_last, inbox_len, count, status, is_final, due_at, summary, usage, place
        ), lateral (
            select ctid from korch_runs where name = w.name for no key update skip locked
        ) as locked
        where r.ctid = locked.ctid and r.epoch = w.epoch and r.writes = w.number - 1
            and (w.summary is null or r.inbox_len = w.inbox_len)
        returning w.place, r.id, r.written_at, r.inbox_len, r.is_final
    loop
        nth = written.place;
        first_position = written.written_at;
        delivered = written.inbox_len;
        ids[nth] = written.id;
        firsts[nth] = first_position;
        if written.is_final then ended = ended || written.id; end if;
        return next;
    end loop;
    insert into korch_records select ids[b.run], firsts[b.run] + b.place, null, b.topic, b.body
        from unnest(record_runs, record_places, topics, bodies) as b (run, place, topic, body)
        where ids[b.run] <> 0;
    if cardinality(ended) > 0 then
        update korch_pauses set open = false where run = any (ended) and open;
    end if;
end
$$;

-- The newest runs of threads, newest first.
create function korch_latest_runs(threads bytea[], limits bigint[])
returns table (nth integer, summary text, usage text[], is_held boolean) language plpgsql
set enable_seqscan = off set plan_cache_mode = force_generic_plan set jit = off as $$
begin
    return query select w.place::integer, r.summary, r.usage::text[], r.ticket is not null or korch_is_alive(r.holder)
        from unnest(threads, limits) with ordinality as w (thread, most, place),
            lateral (select run from korch_keys where key = w.thread order by run desc limit w.most) as k,
            lateral (select * from korch_runs where id = k.run offset 0) as r
        order by k.run desc;
end
$$;
