-- A commit with many events of one tenant gives them their positions itself, if it can do so without
-- waiting. They are then written once and not twice. docs/internals/feed.md explains the design.

-- Until this time, commits leave the tenant's events to the pump.
alter table turnq.feed_heads add rests_until bigint not null default 0;

-- Gives a position after which the calling commit may use the next `wanted`, or null if its events
-- must be placed later. Other tenants share that commit, so this never waits for a lock.
create function turnq.take_positions(of_tenant text, wanted integer)
returns bigint language plpgsql as $$
declare
    most_earlier constant integer := 200;
    began constant bigint := turnq.now();
    earlier integer;
    took bigint;
    base bigint;
begin
    perform from turnq.feed_heads where tenant = of_tenant and rests_until < began
    for no key update skip locked;
    if not found then
        return null;
    end if;
    -- This locks the webhooks that must be woken. While the head is locked, no other becomes idle.
    perform from turnq.webhooks w
    where tenant = of_tenant and holder is null and coalesce(due_at > began, true)
        and (select true from turnq.webhooks l where l.number = w.number for no key update skip locked) is null;
    if found then
        return null;
    end if;
    -- A thread's earlier events may have no positions yet, and must get the lower ones.
    earlier := turnq.place_events(of_tenant, most_earlier, false);
    -- That is slow once a long transaction has let old row versions pile up. If it takes over 5 ms,
    -- commits do not try again for 100 times as long.
    took := turnq.now() - began;
    update turnq.feed_heads set
        head = greatest(head, began + 60000000 * (server <> turnq.server())::int) + wanted,
        server = turnq.server(),
        rests_until = case when took > 5000 then began + 100 * took else 0 end
    where tenant = of_tenant
    returning head - wanted into base;
    update turnq.webhooks set due_at = began
    where tenant = of_tenant and holder is null and coalesce(due_at > began, true);
    return case when earlier < most_earlier then base end;
end
$$;
