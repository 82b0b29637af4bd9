-- The tables that format 1 lacks get the owner and the grants of the records.
do $$
declare
    records pg_class = (select c from pg_class c where oid = 'korch_records'::regclass);
    added text;
    given record;
begin
    foreach added in array array['korch_keys', 'korch_notes', 'korch_files', 'korch_run_files'] loop
        execute format('alter table %s owner to %s', added, records.relowner::regrole);
        for given in select * from aclexplode(records.relacl) loop
            execute format('grant %s on %s to %s',
                -- Whoever adds a file counts its runs.
                case when added = 'korch_files' and given.privilege_type = 'INSERT'
                    then 'INSERT, UPDATE'
                -- A note is deleted by emptying its row.
                when added = 'korch_notes' and given.privilege_type = 'DELETE'
                    then 'DELETE, UPDATE' else given.privilege_type end,
                added, case given.grantee when 0 then 'public' else given.grantee::regrole::text end);
        end loop;
    end loop;
end
$$;
