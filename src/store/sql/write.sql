-- Commits a batch of threads, and gives the keys of those that lost.
--
-- A thread wins if its row is still as it was loaded, and if everything else that its draft relied
-- on is still true. Its messages, blobs and usage are written only if it wins. One thread that loses
-- does not affect the others.
--
-- template.rs explains the notation, and write.rs gives the arguments. To store another column of a
-- thread or a message, add it to its list below and give it a value in write.rs.
--let thread_columns = version, active_run, state, depth, owner, pool, runner
--let thread_columns = ready_at, due_at, idle_at, head
--let message_columns = seq, version, ended_at, record
--let run_columns = tenant, outcome, ended_at, key, generation, error_code, actor, agent, pool
--let losers = (select keys from lost)::text[]
--
-- Writers cannot deadlock, because they all take their locks in the same order: gates, new threads,
-- old threads, and then the other tables. Within each of those, the rows are sorted by key.
--
-- Postgres plans this statement once for each connection. If a table is empty at that moment, it
-- may choose to read the whole table on every run. To prevent that, a join says `between x and x`
-- instead of `= x`.
with
--if gates
-- A tenant with a cap has a gate: a number that rises with every commit that hands out its runs. If
-- the gate has not moved since the load, then nobody else has used the free turns that were counted.
opened as (
    update turnq.tenant_caps c set gate = c.gate + 1
    from $gates g
    where c.tenant between g.tenant and g.tenant and c.gate = g.gate
    returning c.tenant
),
--end
--if unfed
-- The events of these tenants were left out, on the guess that their feeds are off.
feeds_found as materialized (
    select u.tenant from $unfed u where (select true from turnq.feeds f where f.tenant = u.tenant)
),
--end
-- The threads that may try their compare-and-set.
proposed as (
    select * from $threads p
    -- After a restart or a failover, Postgres may have lost the commits that a draft builds on.
    where turnq.server() = $server
--if gates
        -- A hand-out needs its tenant's gate to have opened. The gate is tested first, so that it is
        -- locked before any thread is.
        and (p.tenant <> all (array(select tenant from $gates(tenant) g except select tenant from opened))
            or not p.hands_out)
--end
--if assumed
        -- A draft that was made without a load assumed that its tenant has no cap and no quota.
        and p.tenant <> all (array(
            select a.tenant from $assumed a
            where (select true from turnq.tenant_caps c where c.tenant = a.tenant)
                or (select true from turnq.quotas q where q.tenant = a.tenant limit 1)
        ))
--end
--if unfed
        and p.tenant <> all (array(select tenant from feeds_found))
--end
--if new_messages
        -- A draft that adds a message assumed that no message has its id yet.
        and p.key <> all (array(
            select n.thread from $new_messages(key, thread) n,
                lateral (select from turnq.messages m where m.key = n.key limit 1) known
        ))
--end
),
--if new_threads
created as (
    insert into turnq.threads (key, tenant, live, $thread_columns)
    select key, tenant, live::int8multirange, $thread_columns
    from proposed p
    -- A new thread has no old version, so that column holds its floor with a minus sign. If the floor
    -- has risen since, a row of this key may have been deleted, and the draft could repeat its fences.
    where -old_version >= (select version from turnq.floor where singleton)
        and (select true from turnq.threads t where t.key = p.key) is null
    on conflict do nothing
    returning key
),
--end
--if old_threads
updated as (
    update turnq.threads t set
        ($thread_columns) = row($p.thread_columns),
        live = p.live::int8multirange, reserved_by = null, reserved_until = null
    from proposed p
    where p.old_version > 0 and t.key between p.key and p.key
        and t.version = p.old_version and t.active_run is not distinct from p.old_run
        -- A writer that kept losing may have reserved the row for a moment.
        and (t.reserved_by is null or t.reserved_by = $writer or t.reserved_until < $now)
--if skip_locked
        and (select true from turnq.threads l where l.key = p.key for no key update skip locked)
--end
    returning t.key
),
--end
-- This list is nearly always empty, so testing a row against it costs less than looking up a winner.
-- A test walks the whole list, which the bound on a batch keeps cheaper than writing the row.
lost as materialized (
    select array(
        select t.key from $threads(key) t
        where cardinality(won.keys) < $thread_count and t.key <> all (won.keys)
    ) as keys
    from (
        select array(
            select null::text collate "C" where false
--if new_threads
            union all select key from created
--end
--if old_threads
            union all select key from updated
--end
        ) as keys
        -- This keeps Postgres from making the array once for each use.
        offset 0
    ) won
)
-- The rows of every table below name their thread, and are written only if that has won.
--if new_messages
, new_messages as (
    insert into turnq.messages (key, thread, digest, check_at, media, $message_columns)
    select
        key, thread, digest, (select turnq.now()), string_to_array(nullif(media, ''), chr(30)),
        $message_columns
    from $new_messages n
    where n.thread <> all ($losers)
)
--end
--if old_messages
-- `media` is null unless the message's content was edited.
, old_messages as (
    update turnq.messages m set
        ($message_columns) = row($o.message_columns),
        check_at = case when o.media is null then m.check_at else turnq.now() end,
        media = case when o.media is null then m.media
            else string_to_array(nullif(o.media, ''), chr(30)) end
    from $old_messages o
    where m.key between o.key and o.key and o.thread <> all ($losers)
)
--end
--if blobs
, blobs as (
    insert into turnq.blobs (message, name, data)
    select message, name, data from $blobs b
    where b.thread <> all ($losers)
    on conflict (message, name) do update set data = excluded.data
)
--end
--if ended_runs
, ended_runs as (
    insert into turnq.runs ($run_columns)
    select $run_columns from $ended_runs r
    where r.thread <> all ($losers)
)
--end
--if retried_runs
, retried_runs as (
    delete from turnq.runs where ctid = any (array(
        select turnq.run_row(r.key, r.ended_at) from $retried_runs r
        where r.thread <> all ($losers)
    ))
)
--end
--if guests
-- Two threads may take one message id at once. Then `new_messages` fails the statement.
, guests as (
    insert into turnq.guest_messages (key, actor)
    select distinct on (key) key, actor from $guests g
    where g.thread <> all ($losers)
    on conflict (key) do update set actor = excluded.actor
)
--end
--if erased
-- An erased message keeps its list of files until drop_erased_files.sql has dealt with them.
, erased as (
    update turnq.messages m set seq = null, record = null
    from $erased e
    where m.key between e.key and e.key and e.thread <> all ($losers)
    returning m.key, m.ended_at
)
, erased_blobs as (
    delete from turnq.blobs b using erased where b.message between erased.key and erased.key
)
, erased_runs as (
    delete from turnq.runs where ctid = any (array(select turnq.run_row(key, ended_at) from erased))
)
--end
--if usage
-- This repeats `Tally::add` of src/queue/quota.rs, because commits of different threads add to one
-- actor's row at the same time. tests/service/conformance/quotas.rs checks that the two agree.
, usage as (
    insert into turnq.usage as u
    select
        tenant, actor, date 'epoch' + $today,
        sum(tokens), sum(cost_micros), sum(tokens), sum(cost_micros)
    from $usage spent
    where spent.thread <> all ($losers)
    group by tenant, actor
    order by tenant, actor
    on conflict (tenant, actor) do update set
        day = greatest(u.day, excluded.day),
        day_tokens = excluded.day_tokens + u.day_tokens * (u.day >= excluded.day)::int,
        day_cost = excluded.day_cost + u.day_cost * (u.day >= excluded.day)::int,
        month_tokens = excluded.month_tokens
            + u.month_tokens * (u.day >= date 'epoch' + $first_of_month)::int,
        month_cost = excluded.month_cost
            + u.month_cost * (u.day >= date 'epoch' + $first_of_month)::int
    returning 1
)
-- Counting the rows of `usage` makes this wait until those are locked. Then no other commit can hold
-- the rows that this one adds to.
, daily_usage as (
    insert into turnq.daily_usage as d (tenant, actor, day, model, tokens, cost_micros)
    select tenant, tenant || chr(31) || actor, date 'epoch' + $today, model, sum(tokens), sum(cost_micros)
    from $usage spent
    where (select count(*) from usage) > 0 and spent.thread <> all ($losers)
    group by tenant, spent.actor, model
    on conflict (actor, day, model) do update set
        tokens = d.tokens + excluded.tokens, cost_micros = d.cost_micros + excluded.cost_micros
)
--end
--if events
-- Rows are inserted in the order given, which their first, negative positions then keep.
, events as (
    insert into turnq.events (tenant, thread, actor, kind, bytes, record)
    select tenant, thread, nullif(actor, ''), kind, bytes, record from $events e
    where e.thread <> all ($losers)
        and e.tenant = any (array(
            select g.tenant from $fed g where (select true from turnq.feeds f where f.tenant = g.tenant)
        ))
)
--end
select $losers
--if unfed
    , array(select tenant from feeds_found) as feeds_found
--end
--if all_or_none
where turnq.require(cardinality($losers) = 0)
--end
