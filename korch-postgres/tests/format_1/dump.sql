-- A database that korch 0.1.0 wrote for swarm.yaml, by pg_dump --inserts. It must never change.

SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;

CREATE FUNCTION public.korch_append(run_name text, lease_part text, lease_epoch bigint, write bigint, topics text[], bodies text[], are_signals boolean[], are_skippable boolean[], cost double precision[], pause_ids text[], pause_bodies text[], decided_ids text[]) RETURNS text
    LANGUAGE plpgsql
    AS $$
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

CREATE FUNCTION public.korch_claim_part(run_name text, run_ticket text, lease_part text, lease_epoch bigint, OUT outcome text, OUT signal_count bigint) RETURNS record
    LANGUAGE plpgsql
    AS $$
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

CREATE FUNCTION public.korch_is_alive(holder bigint) RETURNS boolean
    LANGUAGE sql
    AS $$select holder is not null and not pg_try_advisory_xact_lock_shared(holder)$$;

SET default_tablespace = '';

SET default_table_access_method = heap;

CREATE TABLE public.korch_format (
    version integer NOT NULL
);

CREATE TABLE public.korch_leases (
    run bigint NOT NULL,
    part text NOT NULL,
    epoch bigint NOT NULL,
    writes bigint DEFAULT 0 NOT NULL
);

CREATE TABLE public.korch_pauses (
    run bigint NOT NULL,
    id text NOT NULL,
    raised bigint NOT NULL,
    decided boolean DEFAULT false NOT NULL,
    open boolean DEFAULT true NOT NULL,
    body text NOT NULL
);

ALTER TABLE public.korch_pauses ALTER COLUMN raised ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.korch_pauses_raised_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);

CREATE TABLE public.korch_records (
    run bigint NOT NULL,
    "position" bigint NOT NULL,
    signal bigint,
    topic text NOT NULL,
    body text NOT NULL
);

CREATE TABLE public.korch_runs (
    id bigint NOT NULL,
    name text NOT NULL,
    follows bigint,
    status text NOT NULL,
    summary text NOT NULL,
    search text[] DEFAULT '{}'::text[] NOT NULL,
    records bigint DEFAULT 0 NOT NULL,
    signals bigint DEFAULT 0 NOT NULL,
    spent double precision[] DEFAULT '{0,0,0,0}'::double precision[] NOT NULL,
    holder bigint,
    queue text,
    ticket text,
    job text,
    announced bigint
);

ALTER TABLE public.korch_runs ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.korch_runs_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);

INSERT INTO public.korch_format VALUES (1);

INSERT INTO public.korch_pauses OVERRIDING SYSTEM VALUE VALUES (1, 'a3c0dee40e98715e', 1, true, false, '{"id":"a3c0dee40e98715e","kind":"question","agent":"each","tool":"ask_human","args":{"question":"Which colour?"},"question":"Which colour?","path":"each[0]","step":3}');
INSERT INTO public.korch_pauses OVERRIDING SYSTEM VALUE VALUES (1, 'dadd60f447a3e9c0', 2, true, false, '{"id":"dadd60f447a3e9c0","kind":"question","agent":"each","tool":"ask_human","args":{"question":"Which colour?"},"question":"Which colour?","path":"each[1]","step":3}');
INSERT INTO public.korch_pauses OVERRIDING SYSTEM VALUE VALUES (1, '325e98394f57e8aa', 3, true, false, '{"id":"325e98394f57e8aa","kind":"question","agent":"each","tool":"ask_human","args":{"question":"Which colour?"},"question":"Which colour?","path":"each[2]","step":3}');
INSERT INTO public.korch_pauses OVERRIDING SYSTEM VALUE VALUES (2, 'a3c0dee40e98715e', 4, false, true, '{"id":"a3c0dee40e98715e","kind":"question","agent":"each","tool":"ask_human","args":{"question":"Which colour?"},"question":"Which colour?","path":"each[0]","step":3}');
INSERT INTO public.korch_pauses OVERRIDING SYSTEM VALUE VALUES (2, 'dadd60f447a3e9c0', 5, false, true, '{"id":"dadd60f447a3e9c0","kind":"question","agent":"each","tool":"ask_human","args":{"question":"Which colour?"},"question":"Which colour?","path":"each[1]","step":3}');
INSERT INTO public.korch_pauses OVERRIDING SYSTEM VALUE VALUES (2, '325e98394f57e8aa', 6, false, true, '{"id":"325e98394f57e8aa","kind":"question","agent":"each","tool":"ask_human","args":{"question":"Which colour?"},"question":"Which colour?","path":"each[2]","step":3}');
INSERT INTO public.korch_pauses OVERRIDING SYSTEM VALUE VALUES (3, 'a3c0dee40e98715e', 7, false, false, '{"id":"a3c0dee40e98715e","kind":"question","agent":"each","tool":"ask_human","args":{"question":"Which colour?"},"question":"Which colour?","path":"each[0]","step":3}');
INSERT INTO public.korch_pauses OVERRIDING SYSTEM VALUE VALUES (3, 'dadd60f447a3e9c0', 8, false, false, '{"id":"dadd60f447a3e9c0","kind":"question","agent":"each","tool":"ask_human","args":{"question":"Which colour?"},"question":"Which colour?","path":"each[1]","step":3}');
INSERT INTO public.korch_pauses OVERRIDING SYSTEM VALUE VALUES (3, '325e98394f57e8aa', 9, false, false, '{"id":"325e98394f57e8aa","kind":"question","agent":"each","tool":"ask_human","args":{"question":"Which colour?"},"question":"Which colour?","path":"each[2]","step":3}');
INSERT INTO public.korch_pauses OVERRIDING SYSTEM VALUE VALUES (4, 'dadd60f447a3e9c0', 11, false, true, '{"id":"dadd60f447a3e9c0","kind":"question","agent":"each","tool":"ask_human","args":{"question":"Which colour?"},"question":"Which colour?","path":"each[1]","step":3}');
INSERT INTO public.korch_pauses OVERRIDING SYSTEM VALUE VALUES (4, '325e98394f57e8aa', 12, true, false, '{"id":"325e98394f57e8aa","kind":"question","agent":"each","tool":"ask_human","args":{"question":"Which colour?"},"question":"Which colour?","path":"each[2]","step":3}');
INSERT INTO public.korch_pauses OVERRIDING SYSTEM VALUE VALUES (4, 'a3c0dee40e98715e', 10, true, false, '{"id":"a3c0dee40e98715e","kind":"question","agent":"each","tool":"ask_human","args":{"question":"Which colour?"},"question":"Which colour?","path":"each[0]","step":3}');
INSERT INTO public.korch_pauses OVERRIDING SYSTEM VALUE VALUES (5, 'a3c0dee40e98715e', 13, false, true, '{"id":"a3c0dee40e98715e","kind":"question","agent":"each","tool":"ask_human","args":{"question":"Which colour?"},"question":"Which colour?","path":"each[0]","step":3}');
INSERT INTO public.korch_pauses OVERRIDING SYSTEM VALUE VALUES (5, '325e98394f57e8aa', 15, false, true, '{"id":"325e98394f57e8aa","kind":"question","agent":"each","tool":"ask_human","args":{"question":"Which colour?"},"question":"Which colour?","path":"each[2]","step":3}');
INSERT INTO public.korch_pauses OVERRIDING SYSTEM VALUE VALUES (5, 'dadd60f447a3e9c0', 14, true, false, '{"id":"dadd60f447a3e9c0","kind":"question","agent":"each","tool":"ask_human","args":{"question":"Which colour?"},"question":"Which colour?","path":"each[1]","step":3}');

INSERT INTO public.korch_records VALUES (1, 0, NULL, '/origin', '{"at":1798898298189,"step":0,"entry":{"created":{"objective":{"text":"Paint the fence"},"nonce":"85f885a69414525d"}}}');
INSERT INTO public.korch_records VALUES (1, 1, NULL, '', '{"at":1798898298189,"step":0,"entry":{"opened":{"shape":{"agents":[{"id":"list"},{"id":"each","for_each":"list.items"}],"edges":[{"from":"list","to":"each"}]},"labels":{"file":"/srv/swarm.yaml"}}}}');
INSERT INTO public.korch_records VALUES (1, 2, NULL, 'list', '{"at":1798898298237,"path":"list","step":0,"entry":{"began":"list"}}');
INSERT INTO public.korch_records VALUES (1, 3, NULL, 'list', '{"at":1798898298237,"path":"list","step":1,"entry":{"told":{"text":"Paint the fence"}}}');
INSERT INTO public.korch_records VALUES (1, 4, NULL, '#4f53cda18c2baa0c', '{"at":1798898298237,"step":0,"entry":{"tools":{"digest":"4f53cda18c2baa0c","tools":[]}}}');
INSERT INTO public.korch_records VALUES (1, 5, NULL, '#6d8a11dae01a81b0', '{"at":1798898298237,"step":0,"entry":{"setup":{"digest":"6d8a11dae01a81b0","agent":"list","model":"scripted","instructions":"Give your final answer as JSON alone, fitting this JSON Schema:\n{\"type\":\"object\"}","mounts":[],"tools":"4f53cda18c2baa0c","output":{"type":"object"}}}}');
INSERT INTO public.korch_records VALUES (1, 6, NULL, 'list', '{"at":1798898298237,"path":"list","step":2,"entry":{"uses":"6d8a11dae01a81b0"}}');
INSERT INTO public.korch_records VALUES (1, 7, NULL, 'list', '{"at":1798898298246,"path":"list","step":2,"entry":{"replied":{"reply":{"text":"{\"items\":[\"a\",\"b\",\"c\"]}","reasoning":{"origin":"scripted/list","data":0}},"ms":9}}}');
INSERT INTO public.korch_records VALUES (1, 8, NULL, 'list/end', '{"at":1798898298254,"path":"list","step":0,"entry":{"ended":{"output":{"items":["a","b","c"]},"matched":[0]}}}');
INSERT INTO public.korch_records VALUES (1, 9, NULL, 'each[0]', '{"at":1798898298260,"path":"each[0]","step":0,"entry":{"began":"each"}}');
INSERT INTO public.korch_records VALUES (1, 10, NULL, 'each[0]', '{"at":1798898298260,"path":"each[0]","step":1,"entry":{"told":{"text":"Paint the fence\n\n## Your item from list\n\na"}}}');
INSERT INTO public.korch_records VALUES (1, 11, NULL, '#5cc0f869a06630af', '{"at":1798898298260,"step":0,"entry":{"tools":{"digest":"5cc0f869a06630af","tools":[{"name":"ask_human","description":"Ask a person a question, and wait for the answer.","schema":{"type":"object","properties":{"question":{"type":"string"}},"required":["question"]},"hints":{}}]}}}');
INSERT INTO public.korch_records VALUES (1, 12, NULL, '#c5e2de4ca5b865c2', '{"at":1798898298260,"step":0,"entry":{"setup":{"digest":"c5e2de4ca5b865c2","agent":"each","model":"scripted","instructions":"","mounts":["ask_human"],"tools":"5cc0f869a06630af"}}}');
INSERT INTO public.korch_records VALUES (1, 13, NULL, 'each[0]', '{"at":1798898298260,"path":"each[0]","step":2,"entry":{"uses":"c5e2de4ca5b865c2"}}');
INSERT INTO public.korch_records VALUES (1, 14, NULL, 'each[1]', '{"at":1798898298261,"path":"each[1]","step":0,"entry":{"began":"each"}}');
INSERT INTO public.korch_records VALUES (1, 15, NULL, 'each[1]', '{"at":1798898298261,"path":"each[1]","step":1,"entry":{"told":{"text":"Paint the fence\n\n## Your item from list\n\nb"}}}');
INSERT INTO public.korch_records VALUES (1, 16, NULL, 'each[1]', '{"at":1798898298261,"path":"each[1]","step":2,"entry":{"uses":"c5e2de4ca5b865c2"}}');
INSERT INTO public.korch_records VALUES (1, 17, NULL, 'each[2]', '{"at":1798898298261,"path":"each[2]","step":0,"entry":{"began":"each"}}');
INSERT INTO public.korch_records VALUES (1, 18, NULL, 'each[2]', '{"at":1798898298261,"path":"each[2]","step":1,"entry":{"told":{"text":"Paint the fence\n\n## Your item from list\n\nc"}}}');
INSERT INTO public.korch_records VALUES (1, 19, NULL, 'each[2]', '{"at":1798898298261,"path":"each[2]","step":2,"entry":{"uses":"c5e2de4ca5b865c2"}}');
INSERT INTO public.korch_records VALUES (1, 20, NULL, 'each[0]', '{"at":1798898298265,"path":"each[0]","step":2,"entry":{"replied":{"reply":{"calls":[{"id":"call_1","name":"ask_human","arguments":"{\"question\":\"Which colour?\"}"}],"reasoning":{"origin":"scripted/each","data":0}},"ms":5}}}');
INSERT INTO public.korch_records VALUES (1, 21, NULL, 'each[1]', '{"at":1798898298273,"path":"each[1]","step":2,"entry":{"replied":{"reply":{"calls":[{"id":"call_1","name":"ask_human","arguments":"{\"question\":\"Which colour?\"}"}],"reasoning":{"origin":"scripted/each","data":0}},"ms":12}}}');
INSERT INTO public.korch_records VALUES (1, 22, NULL, 'each[2]', '{"at":1798898298274,"path":"each[2]","step":2,"entry":{"replied":{"reply":{"calls":[{"id":"call_1","name":"ask_human","arguments":"{\"question\":\"Which colour?\"}"}],"reasoning":{"origin":"scripted/each","data":0}},"ms":13}}}');
INSERT INTO public.korch_records VALUES (1, 23, NULL, 'each[0]', '{"at":1798898298275,"path":"each[0]","step":3,"entry":{"paused":{"id":"a3c0dee40e98715e","kind":"question","agent":"each","tool":"ask_human","args":{"question":"Which colour?"},"question":"Which colour?","path":"each[0]","step":3}}}');
INSERT INTO public.korch_records VALUES (1, 24, NULL, 'each[1]', '{"at":1798898298281,"path":"each[1]","step":3,"entry":{"paused":{"id":"dadd60f447a3e9c0","kind":"question","agent":"each","tool":"ask_human","args":{"question":"Which colour?"},"question":"Which colour?","path":"each[1]","step":3}}}');
INSERT INTO public.korch_records VALUES (1, 25, NULL, 'each[2]', '{"at":1798898298282,"path":"each[2]","step":3,"entry":{"paused":{"id":"325e98394f57e8aa","kind":"question","agent":"each","tool":"ask_human","args":{"question":"Which colour?"},"question":"Which colour?","path":"each[2]","step":3}}}');
INSERT INTO public.korch_records VALUES (1, 26, NULL, '', '{"at":1798898298291,"step":0,"entry":{"stopped":{"status":"paused","usage":{"input_tokens":0,"output_tokens":0}}}}');
INSERT INTO public.korch_records VALUES (1, 27, 0, 'each[0]', '{"at":1798898298857,"path":"each[0]","step":3,"entry":{"decided":{"pause":"a3c0dee40e98715e","decision":{"answer":"red"}}}}');
INSERT INTO public.korch_records VALUES (1, 28, 1, 'each[1]', '{"at":1798898299397,"path":"each[1]","step":3,"entry":{"decided":{"pause":"dadd60f447a3e9c0","decision":{"answer":"red"}}}}');
INSERT INTO public.korch_records VALUES (1, 29, 2, 'each[2]', '{"at":1798898299852,"path":"each[2]","step":3,"entry":{"decided":{"pause":"325e98394f57e8aa","decision":{"answer":"red"}}}}');
INSERT INTO public.korch_records VALUES (1, 30, NULL, '', '{"at":1798898300050,"step":0,"entry":{"opened":{"labels":{"file":"/srv/swarm.yaml"}}}}');
INSERT INTO public.korch_records VALUES (1, 31, NULL, 'each[0]', '{"at":1798898300075,"path":"each[0]","step":3,"entry":{"result":{"result":{"call_id":"call_1","tool":"ask_human","content":{"text":"red"}},"ms":0}}}');
INSERT INTO public.korch_records VALUES (1, 32, NULL, 'each[1]', '{"at":1798898300075,"path":"each[1]","step":3,"entry":{"result":{"result":{"call_id":"call_1","tool":"ask_human","content":{"text":"red"}},"ms":0}}}');
INSERT INTO public.korch_records VALUES (1, 33, NULL, 'each[2]', '{"at":1798898300075,"path":"each[2]","step":3,"entry":{"result":{"result":{"call_id":"call_1","tool":"ask_human","content":{"text":"red"}},"ms":0}}}');
INSERT INTO public.korch_records VALUES (1, 34, NULL, 'each[0]', '{"at":1798898300089,"path":"each[0]","step":4,"entry":{"replied":{"reply":{"text":"painted","reasoning":{"origin":"scripted/each","data":1}},"ms":4}}}');
INSERT INTO public.korch_records VALUES (1, 35, NULL, 'each[1]', '{"at":1798898300089,"path":"each[1]","step":4,"entry":{"replied":{"reply":{"text":"painted","reasoning":{"origin":"scripted/each","data":1}},"ms":0}}}');
INSERT INTO public.korch_records VALUES (1, 36, NULL, 'each[2]', '{"at":1798898300089,"path":"each[2]","step":4,"entry":{"replied":{"reply":{"text":"painted","reasoning":{"origin":"scripted/each","data":1}},"ms":0}}}');
INSERT INTO public.korch_records VALUES (1, 37, NULL, 'each[0]/end', '{"at":1798898300093,"path":"each[0]","step":0,"entry":{"ended":{"output":"painted"}}}');
INSERT INTO public.korch_records VALUES (1, 38, NULL, 'each[1]/end', '{"at":1798898300093,"path":"each[1]","step":0,"entry":{"ended":{"output":"painted"}}}');
INSERT INTO public.korch_records VALUES (1, 39, NULL, 'each[2]/end', '{"at":1798898300093,"path":"each[2]","step":0,"entry":{"ended":{"output":"painted"}}}');
INSERT INTO public.korch_records VALUES (1, 40, NULL, 'each/end', '{"at":1798898300097,"path":"each","step":0,"entry":{"ended":{"output":["painted","painted","painted"]}}}');
INSERT INTO public.korch_records VALUES (1, 41, NULL, '', '{"at":1798898300101,"step":0,"entry":{"stopped":{"status":"completed","answer":["each"],"usage":{"input_tokens":0,"output_tokens":0}}}}');
INSERT INTO public.korch_records VALUES (2, 0, NULL, '/origin', '{"at":1798898300217,"step":0,"entry":{"created":{"objective":{"text":"And the gate"},"nonce":"85ee8dbe43c90035","after":"done"}}}');
INSERT INTO public.korch_records VALUES (2, 1, NULL, '', '{"at":1798898300217,"step":0,"entry":{"opened":{"shape":{"agents":[{"id":"list"},{"id":"each","for_each":"list.items"}],"edges":[{"from":"list","to":"each"}]},"labels":{"file":"/srv/swarm.yaml"}}}}');
INSERT INTO public.korch_records VALUES (2, 2, NULL, 'list', '{"at":1798898300245,"path":"list","step":0,"entry":{"began":"list"}}');
INSERT INTO public.korch_records VALUES (2, 3, NULL, 'list', '{"at":1798898300245,"path":"list","step":1,"entry":{"told":{"text":"And the gate"}}}');
INSERT INTO public.korch_records VALUES (2, 4, NULL, '#4f53cda18c2baa0c', '{"at":1798898300245,"step":0,"entry":{"tools":{"digest":"4f53cda18c2baa0c","tools":[]}}}');
INSERT INTO public.korch_records VALUES (2, 5, NULL, '#6d8a11dae01a81b0', '{"at":1798898300245,"step":0,"entry":{"setup":{"digest":"6d8a11dae01a81b0","agent":"list","model":"scripted","instructions":"Give your final answer as JSON alone, fitting this JSON Schema:\n{\"type\":\"object\"}","mounts":[],"tools":"4f53cda18c2baa0c","output":{"type":"object"}}}}');
INSERT INTO public.korch_records VALUES (2, 6, NULL, 'list', '{"at":1798898300245,"path":"list","step":2,"entry":{"uses":"6d8a11dae01a81b0"}}');
INSERT INTO public.korch_records VALUES (2, 7, NULL, 'list', '{"at":1798898300261,"path":"list","step":2,"entry":{"replied":{"reply":{"text":"{\"items\":[\"a\",\"b\",\"c\"]}","reasoning":{"origin":"scripted/list","data":1}},"ms":16}}}');
INSERT INTO public.korch_records VALUES (2, 8, NULL, 'list/end', '{"at":1798898300265,"path":"list","step":0,"entry":{"ended":{"output":{"items":["a","b","c"]},"matched":[0]}}}');
INSERT INTO public.korch_records VALUES (2, 9, NULL, 'each[0]', '{"at":1798898300273,"path":"each[0]","step":0,"entry":{"began":"each"}}');
INSERT INTO public.korch_records VALUES (2, 10, NULL, 'each[0]', '{"at":1798898300273,"path":"each[0]","step":1,"entry":{"told":{"text":"And the gate\n\n## Your item from list\n\na"}}}');
INSERT INTO public.korch_records VALUES (2, 11, NULL, '#5cc0f869a06630af', '{"at":1798898300273,"step":0,"entry":{"tools":{"digest":"5cc0f869a06630af","tools":[{"name":"ask_human","description":"Ask a person a question, and wait for the answer.","schema":{"type":"object","properties":{"question":{"type":"string"}},"required":["question"]},"hints":{}}]}}}');
INSERT INTO public.korch_records VALUES (2, 12, NULL, '#c5e2de4ca5b865c2', '{"at":1798898300273,"step":0,"entry":{"setup":{"digest":"c5e2de4ca5b865c2","agent":"each","model":"scripted","instructions":"","mounts":["ask_human"],"tools":"5cc0f869a06630af"}}}');
INSERT INTO public.korch_records VALUES (2, 13, NULL, 'each[0]', '{"at":1798898300273,"path":"each[0]","step":2,"entry":{"uses":"c5e2de4ca5b865c2"}}');
INSERT INTO public.korch_records VALUES (2, 14, NULL, 'each[1]', '{"at":1798898300274,"path":"each[1]","step":0,"entry":{"began":"each"}}');
INSERT INTO public.korch_records VALUES (2, 15, NULL, 'each[1]', '{"at":1798898300274,"path":"each[1]","step":1,"entry":{"told":{"text":"And the gate\n\n## Your item from list\n\nb"}}}');
INSERT INTO public.korch_records VALUES (2, 16, NULL, 'each[1]', '{"at":1798898300274,"path":"each[1]","step":2,"entry":{"uses":"c5e2de4ca5b865c2"}}');
INSERT INTO public.korch_records VALUES (2, 17, NULL, 'each[2]', '{"at":1798898300274,"path":"each[2]","step":0,"entry":{"began":"each"}}');
INSERT INTO public.korch_records VALUES (2, 18, NULL, 'each[2]', '{"at":1798898300274,"path":"each[2]","step":1,"entry":{"told":{"text":"And the gate\n\n## Your item from list\n\nc"}}}');
INSERT INTO public.korch_records VALUES (2, 19, NULL, 'each[2]', '{"at":1798898300274,"path":"each[2]","step":2,"entry":{"uses":"c5e2de4ca5b865c2"}}');
INSERT INTO public.korch_records VALUES (2, 20, NULL, 'each[0]', '{"at":1798898300280,"path":"each[0]","step":2,"entry":{"replied":{"reply":{"calls":[{"id":"call_1","name":"ask_human","arguments":"{\"question\":\"Which colour?\"}"}],"reasoning":{"origin":"scripted/each","data":0}},"ms":7}}}');
INSERT INTO public.korch_records VALUES (2, 21, NULL, 'each[1]', '{"at":1798898300285,"path":"each[1]","step":2,"entry":{"replied":{"reply":{"calls":[{"id":"call_1","name":"ask_human","arguments":"{\"question\":\"Which colour?\"}"}],"reasoning":{"origin":"scripted/each","data":0}},"ms":11}}}');
INSERT INTO public.korch_records VALUES (2, 22, NULL, 'each[2]', '{"at":1798898300285,"path":"each[2]","step":2,"entry":{"replied":{"reply":{"calls":[{"id":"call_1","name":"ask_human","arguments":"{\"question\":\"Which colour?\"}"}],"reasoning":{"origin":"scripted/each","data":0}},"ms":11}}}');
INSERT INTO public.korch_records VALUES (2, 23, NULL, 'each[0]', '{"at":1798898300286,"path":"each[0]","step":3,"entry":{"paused":{"id":"a3c0dee40e98715e","kind":"question","agent":"each","tool":"ask_human","args":{"question":"Which colour?"},"question":"Which colour?","path":"each[0]","step":3}}}');
INSERT INTO public.korch_records VALUES (2, 24, NULL, 'each[1]', '{"at":1798898300293,"path":"each[1]","step":3,"entry":{"paused":{"id":"dadd60f447a3e9c0","kind":"question","agent":"each","tool":"ask_human","args":{"question":"Which colour?"},"question":"Which colour?","path":"each[1]","step":3}}}');
INSERT INTO public.korch_records VALUES (2, 25, NULL, 'each[2]', '{"at":1798898300294,"path":"each[2]","step":3,"entry":{"paused":{"id":"325e98394f57e8aa","kind":"question","agent":"each","tool":"ask_human","args":{"question":"Which colour?"},"question":"Which colour?","path":"each[2]","step":3}}}');
INSERT INTO public.korch_records VALUES (2, 26, NULL, '', '{"at":1798898300303,"step":0,"entry":{"stopped":{"status":"paused","usage":{"input_tokens":0,"output_tokens":0}}}}');
INSERT INTO public.korch_records VALUES (3, 0, NULL, '/origin', '{"at":1798898300455,"step":0,"entry":{"created":{"objective":{"text":"Paint the shed"},"nonce":"3f3e10a8c2857f40"}}}');
INSERT INTO public.korch_records VALUES (3, 1, NULL, '', '{"at":1798898300455,"step":0,"entry":{"opened":{"shape":{"agents":[{"id":"list"},{"id":"each","for_each":"list.items"}],"edges":[{"from":"list","to":"each"}]},"labels":{"file":"/srv/swarm.yaml"}}}}');
INSERT INTO public.korch_records VALUES (3, 2, NULL, 'list', '{"at":1798898300507,"path":"list","step":0,"entry":{"began":"list"}}');
INSERT INTO public.korch_records VALUES (3, 3, NULL, 'list', '{"at":1798898300507,"path":"list","step":1,"entry":{"told":{"text":"Paint the shed"}}}');
INSERT INTO public.korch_records VALUES (3, 4, NULL, '#4f53cda18c2baa0c', '{"at":1798898300507,"step":0,"entry":{"tools":{"digest":"4f53cda18c2baa0c","tools":[]}}}');
INSERT INTO public.korch_records VALUES (3, 5, NULL, '#6d8a11dae01a81b0', '{"at":1798898300507,"step":0,"entry":{"setup":{"digest":"6d8a11dae01a81b0","agent":"list","model":"scripted","instructions":"Give your final answer as JSON alone, fitting this JSON Schema:\n{\"type\":\"object\"}","mounts":[],"tools":"4f53cda18c2baa0c","output":{"type":"object"}}}}');
INSERT INTO public.korch_records VALUES (3, 6, NULL, 'list', '{"at":1798898300507,"path":"list","step":2,"entry":{"uses":"6d8a11dae01a81b0"}}');
INSERT INTO public.korch_records VALUES (3, 7, NULL, 'list', '{"at":1798898300513,"path":"list","step":2,"entry":{"replied":{"reply":{"text":"{\"items\":[\"a\",\"b\",\"c\"]}","reasoning":{"origin":"scripted/list","data":0}},"ms":6}}}');
INSERT INTO public.korch_records VALUES (3, 8, NULL, 'list/end', '{"at":1798898300517,"path":"list","step":0,"entry":{"ended":{"output":{"items":["a","b","c"]},"matched":[0]}}}');
INSERT INTO public.korch_records VALUES (3, 9, NULL, 'each[0]', '{"at":1798898300521,"path":"each[0]","step":0,"entry":{"began":"each"}}');
INSERT INTO public.korch_records VALUES (3, 10, NULL, 'each[0]', '{"at":1798898300521,"path":"each[0]","step":1,"entry":{"told":{"text":"Paint the shed\n\n## Your item from list\n\na"}}}');
INSERT INTO public.korch_records VALUES (5, 33, NULL, 'each[1]/end', '{"at":1798898846869,"path":"each[1]","step":0,"entry":{"ended":{"output":"painted"}}}');
INSERT INTO public.korch_records VALUES (3, 11, NULL, '#5cc0f869a06630af', '{"at":1798898300521,"step":0,"entry":{"tools":{"digest":"5cc0f869a06630af","tools":[{"name":"ask_human","description":"Ask a person a question, and wait for the answer.","schema":{"type":"object","properties":{"question":{"type":"string"}},"required":["question"]},"hints":{}}]}}}');
INSERT INTO public.korch_records VALUES (3, 12, NULL, '#c5e2de4ca5b865c2', '{"at":1798898300521,"step":0,"entry":{"setup":{"digest":"c5e2de4ca5b865c2","agent":"each","model":"scripted","instructions":"","mounts":["ask_human"],"tools":"5cc0f869a06630af"}}}');
INSERT INTO public.korch_records VALUES (3, 13, NULL, 'each[0]', '{"at":1798898300521,"path":"each[0]","step":2,"entry":{"uses":"c5e2de4ca5b865c2"}}');
INSERT INTO public.korch_records VALUES (3, 14, NULL, 'each[1]', '{"at":1798898300522,"path":"each[1]","step":0,"entry":{"began":"each"}}');
INSERT INTO public.korch_records VALUES (3, 15, NULL, 'each[1]', '{"at":1798898300522,"path":"each[1]","step":1,"entry":{"told":{"text":"Paint the shed\n\n## Your item from list\n\nb"}}}');
INSERT INTO public.korch_records VALUES (3, 16, NULL, 'each[1]', '{"at":1798898300522,"path":"each[1]","step":2,"entry":{"uses":"c5e2de4ca5b865c2"}}');
INSERT INTO public.korch_records VALUES (3, 17, NULL, 'each[2]', '{"at":1798898300522,"path":"each[2]","step":0,"entry":{"began":"each"}}');
INSERT INTO public.korch_records VALUES (3, 18, NULL, 'each[2]', '{"at":1798898300522,"path":"each[2]","step":1,"entry":{"told":{"text":"Paint the shed\n\n## Your item from list\n\nc"}}}');
INSERT INTO public.korch_records VALUES (3, 19, NULL, 'each[2]', '{"at":1798898300522,"path":"each[2]","step":2,"entry":{"uses":"c5e2de4ca5b865c2"}}');
INSERT INTO public.korch_records VALUES (3, 20, NULL, 'each[0]', '{"at":1798898300529,"path":"each[0]","step":2,"entry":{"replied":{"reply":{"calls":[{"id":"call_1","name":"ask_human","arguments":"{\"question\":\"Which colour?\"}"}],"reasoning":{"origin":"scripted/each","data":0}},"ms":8}}}');
INSERT INTO public.korch_records VALUES (3, 21, NULL, 'each[1]', '{"at":1798898300537,"path":"each[1]","step":2,"entry":{"replied":{"reply":{"calls":[{"id":"call_1","name":"ask_human","arguments":"{\"question\":\"Which colour?\"}"}],"reasoning":{"origin":"scripted/each","data":0}},"ms":15}}}');
INSERT INTO public.korch_records VALUES (3, 22, NULL, 'each[2]', '{"at":1798898300537,"path":"each[2]","step":2,"entry":{"replied":{"reply":{"calls":[{"id":"call_1","name":"ask_human","arguments":"{\"question\":\"Which colour?\"}"}],"reasoning":{"origin":"scripted/each","data":0}},"ms":15}}}');
INSERT INTO public.korch_records VALUES (3, 23, NULL, 'each[0]', '{"at":1798898300538,"path":"each[0]","step":3,"entry":{"paused":{"id":"a3c0dee40e98715e","kind":"question","agent":"each","tool":"ask_human","args":{"question":"Which colour?"},"question":"Which colour?","path":"each[0]","step":3}}}');
INSERT INTO public.korch_records VALUES (3, 24, NULL, 'each[1]', '{"at":1798898300545,"path":"each[1]","step":3,"entry":{"paused":{"id":"dadd60f447a3e9c0","kind":"question","agent":"each","tool":"ask_human","args":{"question":"Which colour?"},"question":"Which colour?","path":"each[1]","step":3}}}');
INSERT INTO public.korch_records VALUES (3, 25, NULL, 'each[2]', '{"at":1798898300545,"path":"each[2]","step":3,"entry":{"paused":{"id":"325e98394f57e8aa","kind":"question","agent":"each","tool":"ask_human","args":{"question":"Which colour?"},"question":"Which colour?","path":"each[2]","step":3}}}');
INSERT INTO public.korch_records VALUES (3, 26, NULL, '', '{"at":1798898300551,"step":0,"entry":{"stopped":{"status":"paused","usage":{"input_tokens":0,"output_tokens":0}}}}');
INSERT INTO public.korch_records VALUES (3, 27, 0, '', '{"at":1798898300734,"step":0,"entry":"cancelled"}');
INSERT INTO public.korch_records VALUES (4, 0, NULL, '/origin', '{"at":1798898300881,"step":0,"entry":{"created":{"objective":{"text":"Paint the door"},"nonce":"0fe3b88ef078fc83"}}}');
INSERT INTO public.korch_records VALUES (4, 1, NULL, '', '{"at":1798898300881,"step":0,"entry":{"opened":{"shape":{"agents":[{"id":"list"},{"id":"each","for_each":"list.items"}],"edges":[{"from":"list","to":"each"}]},"labels":{"file":"/srv/swarm.yaml"}}}}');
INSERT INTO public.korch_records VALUES (4, 2, NULL, 'list', '{"at":1798898300917,"path":"list","step":0,"entry":{"began":"list"}}');
INSERT INTO public.korch_records VALUES (4, 3, NULL, 'list', '{"at":1798898300918,"path":"list","step":1,"entry":{"told":{"text":"Paint the door"}}}');
INSERT INTO public.korch_records VALUES (4, 4, NULL, '#4f53cda18c2baa0c', '{"at":1798898300918,"step":0,"entry":{"tools":{"digest":"4f53cda18c2baa0c","tools":[]}}}');
INSERT INTO public.korch_records VALUES (4, 5, NULL, '#6d8a11dae01a81b0', '{"at":1798898300918,"step":0,"entry":{"setup":{"digest":"6d8a11dae01a81b0","agent":"list","model":"scripted","instructions":"Give your final answer as JSON alone, fitting this JSON Schema:\n{\"type\":\"object\"}","mounts":[],"tools":"4f53cda18c2baa0c","output":{"type":"object"}}}}');
INSERT INTO public.korch_records VALUES (4, 6, NULL, 'list', '{"at":1798898300918,"path":"list","step":2,"entry":{"uses":"6d8a11dae01a81b0"}}');
INSERT INTO public.korch_records VALUES (4, 7, NULL, 'list', '{"at":1798898300925,"path":"list","step":2,"entry":{"replied":{"reply":{"text":"{\"items\":[\"a\",\"b\",\"c\"]}","reasoning":{"origin":"scripted/list","data":0}},"ms":7}}}');
INSERT INTO public.korch_records VALUES (4, 8, NULL, 'list/end', '{"at":1798898300933,"path":"list","step":0,"entry":{"ended":{"output":{"items":["a","b","c"]},"matched":[0]}}}');
INSERT INTO public.korch_records VALUES (4, 9, NULL, 'each[0]', '{"at":1798898300937,"path":"each[0]","step":0,"entry":{"began":"each"}}');
INSERT INTO public.korch_records VALUES (4, 10, NULL, 'each[0]', '{"at":1798898300938,"path":"each[0]","step":1,"entry":{"told":{"text":"Paint the door\n\n## Your item from list\n\na"}}}');
INSERT INTO public.korch_records VALUES (4, 11, NULL, '#5cc0f869a06630af', '{"at":1798898300938,"step":0,"entry":{"tools":{"digest":"5cc0f869a06630af","tools":[{"name":"ask_human","description":"Ask a person a question, and wait for the answer.","schema":{"type":"object","properties":{"question":{"type":"string"}},"required":["question"]},"hints":{}}]}}}');
INSERT INTO public.korch_records VALUES (4, 12, NULL, '#c5e2de4ca5b865c2', '{"at":1798898300938,"step":0,"entry":{"setup":{"digest":"c5e2de4ca5b865c2","agent":"each","model":"scripted","instructions":"","mounts":["ask_human"],"tools":"5cc0f869a06630af"}}}');
INSERT INTO public.korch_records VALUES (4, 13, NULL, 'each[0]', '{"at":1798898300938,"path":"each[0]","step":2,"entry":{"uses":"c5e2de4ca5b865c2"}}');
INSERT INTO public.korch_records VALUES (4, 14, NULL, 'each[1]', '{"at":1798898300938,"path":"each[1]","step":0,"entry":{"began":"each"}}');
INSERT INTO public.korch_records VALUES (4, 15, NULL, 'each[1]', '{"at":1798898300938,"path":"each[1]","step":1,"entry":{"told":{"text":"Paint the door\n\n## Your item from list\n\nb"}}}');
INSERT INTO public.korch_records VALUES (4, 16, NULL, 'each[1]', '{"at":1798898300938,"path":"each[1]","step":2,"entry":{"uses":"c5e2de4ca5b865c2"}}');
INSERT INTO public.korch_records VALUES (4, 17, NULL, 'each[2]', '{"at":1798898300938,"path":"each[2]","step":0,"entry":{"began":"each"}}');
INSERT INTO public.korch_records VALUES (4, 18, NULL, 'each[2]', '{"at":1798898300938,"path":"each[2]","step":1,"entry":{"told":{"text":"Paint the door\n\n## Your item from list\n\nc"}}}');
INSERT INTO public.korch_records VALUES (4, 19, NULL, 'each[2]', '{"at":1798898300938,"path":"each[2]","step":2,"entry":{"uses":"c5e2de4ca5b865c2"}}');
INSERT INTO public.korch_records VALUES (4, 20, NULL, 'each[0]', '{"at":1798898300945,"path":"each[0]","step":2,"entry":{"replied":{"reply":{"calls":[{"id":"call_1","name":"ask_human","arguments":"{\"question\":\"Which colour?\"}"}],"reasoning":{"origin":"scripted/each","data":0}},"ms":7}}}');
INSERT INTO public.korch_records VALUES (4, 21, NULL, 'each[1]', '{"at":1798898300953,"path":"each[1]","step":2,"entry":{"replied":{"reply":{"calls":[{"id":"call_1","name":"ask_human","arguments":"{\"question\":\"Which colour?\"}"}],"reasoning":{"origin":"scripted/each","data":0}},"ms":15}}}');
INSERT INTO public.korch_records VALUES (5, 32, NULL, 'each[1]', '{"at":1798898846849,"path":"each[1]","step":4,"entry":{"replied":{"reply":{"text":"painted","reasoning":{"origin":"scripted/each","data":1}},"ms":0}}}');
INSERT INTO public.korch_records VALUES (4, 22, NULL, 'each[2]', '{"at":1798898300953,"path":"each[2]","step":2,"entry":{"replied":{"reply":{"calls":[{"id":"call_1","name":"ask_human","arguments":"{\"question\":\"Which colour?\"}"}],"reasoning":{"origin":"scripted/each","data":0}},"ms":15}}}');
INSERT INTO public.korch_records VALUES (4, 23, NULL, 'each[0]', '{"at":1798898300954,"path":"each[0]","step":3,"entry":{"paused":{"id":"a3c0dee40e98715e","kind":"question","agent":"each","tool":"ask_human","args":{"question":"Which colour?"},"question":"Which colour?","path":"each[0]","step":3}}}');
INSERT INTO public.korch_records VALUES (4, 24, NULL, 'each[1]', '{"at":1798898300961,"path":"each[1]","step":3,"entry":{"paused":{"id":"dadd60f447a3e9c0","kind":"question","agent":"each","tool":"ask_human","args":{"question":"Which colour?"},"question":"Which colour?","path":"each[1]","step":3}}}');
INSERT INTO public.korch_records VALUES (4, 25, NULL, 'each[2]', '{"at":1798898300962,"path":"each[2]","step":3,"entry":{"paused":{"id":"325e98394f57e8aa","kind":"question","agent":"each","tool":"ask_human","args":{"question":"Which colour?"},"question":"Which colour?","path":"each[2]","step":3}}}');
INSERT INTO public.korch_records VALUES (4, 26, NULL, '', '{"at":1798898300976,"step":0,"entry":{"stopped":{"status":"paused","usage":{"input_tokens":0,"output_tokens":0}}}}');
INSERT INTO public.korch_records VALUES (4, 27, 0, 'each[2]', '{"at":1798898301522,"path":"each[2]","step":3,"entry":{"decided":{"pause":"325e98394f57e8aa","decision":{"answer":"green"}}}}');
INSERT INTO public.korch_records VALUES (4, 28, 1, 'each[0]', '{"at":1798898302260,"path":"each[0]","step":3,"entry":{"decided":{"pause":"a3c0dee40e98715e","decision":{"answer":"blue"}}}}');
INSERT INTO public.korch_records VALUES (5, 0, NULL, '/origin', '{"at":1798898844083,"step":0,"entry":{"created":{"objective":{"text":"Paint the roof"},"nonce":"c01fc8f7ca3ace77"}}}');
INSERT INTO public.korch_records VALUES (5, 1, NULL, '', '{"at":1798898844083,"step":0,"entry":{"opened":{"shape":{"agents":[{"id":"list"},{"id":"each","for_each":"list.items"}],"edges":[{"from":"list","to":"each"}]},"labels":{"file":"/srv/swarm.yaml"}}}}');
INSERT INTO public.korch_records VALUES (5, 2, NULL, 'list', '{"at":1798898844270,"path":"list","step":0,"entry":{"began":"list"}}');
INSERT INTO public.korch_records VALUES (5, 3, NULL, 'list', '{"at":1798898844270,"path":"list","step":1,"entry":{"told":{"text":"Paint the roof"}}}');
INSERT INTO public.korch_records VALUES (5, 4, NULL, '#4f53cda18c2baa0c', '{"at":1798898844270,"step":0,"entry":{"tools":{"digest":"4f53cda18c2baa0c","tools":[]}}}');
INSERT INTO public.korch_records VALUES (5, 5, NULL, '#6d8a11dae01a81b0', '{"at":1798898844270,"step":0,"entry":{"setup":{"digest":"6d8a11dae01a81b0","agent":"list","model":"scripted","instructions":"Give your final answer as JSON alone, fitting this JSON Schema:\n{\"type\":\"object\"}","mounts":[],"tools":"4f53cda18c2baa0c","output":{"type":"object"}}}}');
INSERT INTO public.korch_records VALUES (5, 6, NULL, 'list', '{"at":1798898844270,"path":"list","step":2,"entry":{"uses":"6d8a11dae01a81b0"}}');
INSERT INTO public.korch_records VALUES (5, 7, NULL, 'list', '{"at":1798898844273,"path":"list","step":2,"entry":{"replied":{"reply":{"text":"{\"items\":[\"a\",\"b\",\"c\"]}","reasoning":{"origin":"scripted/list","data":0}},"ms":3}}}');
INSERT INTO public.korch_records VALUES (5, 8, NULL, 'list/end', '{"at":1798898844297,"path":"list","step":0,"entry":{"ended":{"output":{"items":["a","b","c"]},"matched":[0]}}}');
INSERT INTO public.korch_records VALUES (5, 9, NULL, 'each[0]', '{"at":1798898844319,"path":"each[0]","step":0,"entry":{"began":"each"}}');
INSERT INTO public.korch_records VALUES (5, 10, NULL, 'each[0]', '{"at":1798898844319,"path":"each[0]","step":1,"entry":{"told":{"text":"Paint the roof\n\n## Your item from list\n\na"}}}');
INSERT INTO public.korch_records VALUES (5, 11, NULL, '#5cc0f869a06630af', '{"at":1798898844319,"step":0,"entry":{"tools":{"digest":"5cc0f869a06630af","tools":[{"name":"ask_human","description":"Ask a person a question, and wait for the answer.","schema":{"type":"object","properties":{"question":{"type":"string"}},"required":["question"]},"hints":{}}]}}}');
INSERT INTO public.korch_records VALUES (5, 12, NULL, '#c5e2de4ca5b865c2', '{"at":1798898844319,"step":0,"entry":{"setup":{"digest":"c5e2de4ca5b865c2","agent":"each","model":"scripted","instructions":"","mounts":["ask_human"],"tools":"5cc0f869a06630af"}}}');
INSERT INTO public.korch_records VALUES (5, 13, NULL, 'each[0]', '{"at":1798898844319,"path":"each[0]","step":2,"entry":{"uses":"c5e2de4ca5b865c2"}}');
INSERT INTO public.korch_records VALUES (5, 14, NULL, 'each[1]', '{"at":1798898844319,"path":"each[1]","step":0,"entry":{"began":"each"}}');
INSERT INTO public.korch_records VALUES (5, 15, NULL, 'each[1]', '{"at":1798898844321,"path":"each[1]","step":1,"entry":{"told":{"text":"Paint the roof\n\n## Your item from list\n\nb"}}}');
INSERT INTO public.korch_records VALUES (5, 16, NULL, 'each[1]', '{"at":1798898844321,"path":"each[1]","step":2,"entry":{"uses":"c5e2de4ca5b865c2"}}');
INSERT INTO public.korch_records VALUES (5, 17, NULL, 'each[2]', '{"at":1798898844321,"path":"each[2]","step":0,"entry":{"began":"each"}}');
INSERT INTO public.korch_records VALUES (5, 18, NULL, 'each[2]', '{"at":1798898844321,"path":"each[2]","step":1,"entry":{"told":{"text":"Paint the roof\n\n## Your item from list\n\nc"}}}');
INSERT INTO public.korch_records VALUES (5, 19, NULL, 'each[2]', '{"at":1798898844321,"path":"each[2]","step":2,"entry":{"uses":"c5e2de4ca5b865c2"}}');
INSERT INTO public.korch_records VALUES (5, 20, NULL, 'each[0]', '{"at":1798898844337,"path":"each[0]","step":2,"entry":{"replied":{"reply":{"calls":[{"id":"call_1","name":"ask_human","arguments":"{\"question\":\"Which colour?\"}"}],"reasoning":{"origin":"scripted/each","data":0}},"ms":18}}}');
INSERT INTO public.korch_records VALUES (5, 21, NULL, 'each[1]', '{"at":1798898844349,"path":"each[1]","step":2,"entry":{"replied":{"reply":{"calls":[{"id":"call_1","name":"ask_human","arguments":"{\"question\":\"Which colour?\"}"}],"reasoning":{"origin":"scripted/each","data":0}},"ms":28}}}');
INSERT INTO public.korch_records VALUES (5, 22, NULL, 'each[2]', '{"at":1798898844349,"path":"each[2]","step":2,"entry":{"replied":{"reply":{"calls":[{"id":"call_1","name":"ask_human","arguments":"{\"question\":\"Which colour?\"}"}],"reasoning":{"origin":"scripted/each","data":0}},"ms":28}}}');
INSERT INTO public.korch_records VALUES (5, 23, NULL, 'each[0]', '{"at":1798898844357,"path":"each[0]","step":3,"entry":{"paused":{"id":"a3c0dee40e98715e","kind":"question","agent":"each","tool":"ask_human","args":{"question":"Which colour?"},"question":"Which colour?","path":"each[0]","step":3}}}');
INSERT INTO public.korch_records VALUES (5, 24, NULL, 'each[1]', '{"at":1798898844367,"path":"each[1]","step":3,"entry":{"paused":{"id":"dadd60f447a3e9c0","kind":"question","agent":"each","tool":"ask_human","args":{"question":"Which colour?"},"question":"Which colour?","path":"each[1]","step":3}}}');
INSERT INTO public.korch_records VALUES (5, 25, NULL, 'each[2]', '{"at":1798898844367,"path":"each[2]","step":3,"entry":{"paused":{"id":"325e98394f57e8aa","kind":"question","agent":"each","tool":"ask_human","args":{"question":"Which colour?"},"question":"Which colour?","path":"each[2]","step":3}}}');
INSERT INTO public.korch_records VALUES (5, 26, NULL, '', '{"at":1798898844385,"step":0,"entry":{"stopped":{"status":"paused","usage":{"input_tokens":0,"output_tokens":0}}}}');
INSERT INTO public.korch_records VALUES (5, 27, NULL, '', '{"at":1798898844711,"step":0,"entry":{"opened":{"labels":{"file":"/srv/swarm.yaml"}}}}');
INSERT INTO public.korch_records VALUES (5, 28, NULL, '', '{"at":1798898845302,"step":0,"entry":{"stopped":{"status":"paused","usage":{"input_tokens":0,"output_tokens":0}}}}');
INSERT INTO public.korch_records VALUES (5, 29, 0, 'each[1]', '{"at":1798898846366,"path":"each[1]","step":3,"entry":{"decided":{"pause":"dadd60f447a3e9c0","decision":{"answer":"black"}}}}');
INSERT INTO public.korch_records VALUES (5, 30, NULL, '', '{"at":1798898846373,"step":0,"entry":{"opened":{}}}');
INSERT INTO public.korch_records VALUES (5, 31, NULL, 'each[1]', '{"at":1798898846823,"path":"each[1]","step":3,"entry":{"result":{"result":{"call_id":"call_1","tool":"ask_human","content":{"text":"black"}},"ms":0}}}');
INSERT INTO public.korch_records VALUES (5, 34, NULL, '', '{"at":1798898846973,"step":0,"entry":{"stopped":{"status":"paused","usage":{"input_tokens":0,"output_tokens":0}}}}');

INSERT INTO public.korch_runs OVERRIDING SYSTEM VALUE VALUES (4, 'decided', NULL, 'paused', '{"run_id":"decided","status":"paused","objective":"Paint the door","created_at":1798898300881,"updated_at":1798898300976,"usage":{"input_tokens":0,"output_tokens":0},"after":null,"labels":{"file":"/srv/swarm.yaml"}}', '{decided,"paint the door"}', 29, 2, '{0,0,0,0}', NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.korch_runs OVERRIDING SYSTEM VALUE VALUES (1, 'done', NULL, 'completed', '{"run_id":"done","status":"completed","objective":"Paint the fence","created_at":1798898298189,"updated_at":1798898300101,"usage":{"input_tokens":0,"output_tokens":0},"after":null,"labels":{"file":"/srv/swarm.yaml"}}', '{done,"paint the fence"}', 42, 3, '{0,0,0,0}', NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.korch_runs OVERRIDING SYSTEM VALUE VALUES (2, 'follow-up', 1, 'paused', '{"run_id":"follow-up","status":"paused","objective":"And the gate","created_at":1798898300217,"updated_at":1798898300303,"usage":{"input_tokens":0,"output_tokens":0},"after":"done","labels":{"file":"/srv/swarm.yaml"}}', '{follow-up,"and the gate"}', 27, 0, '{0,0,0,0}', NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.korch_runs OVERRIDING SYSTEM VALUE VALUES (3, 'cancelled', NULL, 'cancelled', '{"run_id":"cancelled","status":"cancelled","objective":"Paint the shed","created_at":1798898300455,"updated_at":1798898300734,"usage":{"input_tokens":0,"output_tokens":0},"after":null,"labels":{"file":"/srv/swarm.yaml"}}', '{cancelled,"paint the shed"}', 28, 1, '{0,0,0,0}', NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.korch_runs OVERRIDING SYSTEM VALUE VALUES (5, 'on-temporal', NULL, 'paused', '{"run_id":"on-temporal","status":"paused","objective":"Paint the roof","created_at":1798898844083,"updated_at":1798898846973,"usage":{"input_tokens":0,"output_tokens":0},"after":null,"labels":{"file":"/srv/swarm.yaml"}}', '{on-temporal,"paint the roof"}', 35, 1, '{0,0,0,0}', NULL, 'format-1', '499f3fd5250f4617', '{"ticket":{"run":"on-temporal","id":"499f3fd5250f4617","version":"5d5b66406362975b","since":28},"queue":"format-1","graph":{"nodes":[{"incoming":[],"outgoing":[0],"releases":[0],"on_call":false},{"incoming":[0],"outgoing":[],"releases":[],"on_call":false}],"edges":[{"from":0,"to":1,"repeats":null}],"loops":[]},"concurrency":32,"progress":{"schedule":{"width":32,"agents":[{"unsettled":0,"rounds":1,"kept_output":false},{"unsettled":0,"rounds":1,"kept_output":false}],"edges":["Seen"],"ready":[],"fans":{"1":{"whole":{"agent":1,"round":1,"part":"Whole","inputs":[{"agent":0,"round":1,"new":true}]},"items":3,"issued":3,"active":0,"done":1,"woken":[]}}},"parked":{"1":[{"agent":1,"round":1,"part":{"Item":0},"inputs":[{"agent":0,"round":1,"new":true}]},[{"Item":0},{"Item":2}]]},"failure":null},"signals":1,"given_up":null,"void":false}', 1);

SELECT pg_catalog.setval('public.korch_pauses_raised_seq', 15, true);

SELECT pg_catalog.setval('public.korch_runs_id_seq', 5, true);

ALTER TABLE ONLY public.korch_leases
    ADD CONSTRAINT korch_leases_pkey PRIMARY KEY (run, part);

ALTER TABLE ONLY public.korch_pauses
    ADD CONSTRAINT korch_pauses_pkey PRIMARY KEY (run, id);

ALTER TABLE ONLY public.korch_records
    ADD CONSTRAINT korch_records_pkey PRIMARY KEY (run, "position");

ALTER TABLE ONLY public.korch_runs
    ADD CONSTRAINT korch_runs_name_key UNIQUE (name);

ALTER TABLE ONLY public.korch_runs
    ADD CONSTRAINT korch_runs_pkey PRIMARY KEY (id);

CREATE INDEX korch_pauses_raised_idx ON public.korch_pauses USING btree (raised) WHERE open;

CREATE INDEX korch_records_run_signal_idx ON public.korch_records USING btree (run, signal) WHERE (signal IS NOT NULL);

CREATE INDEX korch_records_run_topic_idx ON public.korch_records USING btree (run, topic);

CREATE INDEX korch_runs_follows_idx ON public.korch_runs USING btree (follows) WHERE (follows IS NOT NULL);

CREATE INDEX korch_runs_queue_idx ON public.korch_runs USING btree (queue) WHERE (announced < signals);

CREATE INDEX korch_runs_status_id_idx ON public.korch_runs USING btree (status, id);

ALTER TABLE ONLY public.korch_leases
    ADD CONSTRAINT korch_leases_run_fkey FOREIGN KEY (run) REFERENCES public.korch_runs(id) ON DELETE CASCADE;

ALTER TABLE ONLY public.korch_pauses
    ADD CONSTRAINT korch_pauses_run_fkey FOREIGN KEY (run) REFERENCES public.korch_runs(id) ON DELETE CASCADE;

ALTER TABLE ONLY public.korch_records
    ADD CONSTRAINT korch_records_run_fkey FOREIGN KEY (run) REFERENCES public.korch_runs(id) ON DELETE CASCADE;

ALTER TABLE ONLY public.korch_runs
    ADD CONSTRAINT korch_runs_follows_fkey FOREIGN KEY (follows) REFERENCES public.korch_runs(id);

