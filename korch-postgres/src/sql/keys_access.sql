-- The table that format 1 lacks gets the owner and the grants of the records.
do $$
declare
    records pg_class = (select c from pg_class c where oid = 'korch_records'::regclass);
    given record;
begin
    execute format('alter table korch_keys owner to %s', records.relowner::regrole);
    for given in select * from aclexplode(records.relacl) loop
        execute format('grant %s on korch_keys to %s', given.privilege_type,
            case given.grantee when 0 then 'public' else given.grantee::regrole::text end);
    end loop;
end
$$;
