//! Committing a batch of threads in one statement.

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    sync::Arc,
    time::Duration,
};

use sqlx::Row;

use super::{
    Key, Store, StoreError, codec,
    connections::micros,
    key::join,
    labels::{label, preview},
    runs::{RunRow, run_columns},
    template::{Call, Columns, sql},
};
use crate::queue::{Changes, Day, EventKind, Item, Thread, ThreadState, Time};

/// One thread's commit.
#[derive(Clone, Debug)]
pub struct Write {
    pub key: Key,
    /// What the draft began with.
    pub base: Arc<Thread>,
    pub thread: Arc<Thread>,
    pub changes: Arc<Changes>,
}

#[derive(Clone, Debug, Default)]
pub struct Batch {
    pub writes: Vec<Write>,
    /// Tenants that were assumed to have no cap and no quota. If one has, its threads lose.
    pub assumed: BTreeSet<String>,
    /// The loaded gate of each capped tenant with a hand-out. If one has moved, its hand-outs lose.
    pub gates: BTreeMap<String, i64>,
    /// If any thread loses, write none and fail with [`StoreError::Conflict`].
    pub all_or_none: bool,
    /// A thread whose row another transaction has locked loses, and the statement does not wait.
    pub skip_locked: bool,
    /// Who writes, as named in a [`Reservation`].
    pub writer: i64,
    /// The server of the [`Epoch`](super::Epoch) that the drafts are of. On another, all lose.
    pub server: i64,
    pub now: Time,
}

/// Makes every other writer of these threads lose, until `writer` has written them or `span` has
/// passed. Without this, a pod that has a thread cached could beat the others for ever.
#[derive(Clone, Debug)]
pub struct Reservation {
    pub threads: Vec<Key>,
    pub writer: i64,
    pub span: Duration,
    /// Leave out the rows that another transaction has locked.
    pub skip_locked: bool,
}

impl Store {
    /// Gives the keys of the threads that won their compare-and-set.
    pub(super) async fn write(&self, mut batch: Batch) -> Result<HashSet<String>, StoreError> {
        batch.writes.sort_unstable_by(|a, b| a.key.cmp(&b.key));
        let (call, fed) = self.with_events(call_for(&batch), &batch);
        let row = self.fetch_one(call.statement()?).await?;
        self.feeds().committed(fed, row.try_get("feeds_found").unwrap_or_default());
        let lost: HashSet<_> = row.try_get::<Vec<String>, _>(0)?.into_iter().collect();
        let keys = batch.writes.iter().map(|write| write.key.as_str());
        Ok(keys.filter(|key| !lost.contains(*key)).map(str::to_owned).collect())
    }

    pub(super) async fn reserve(&self, reservation: &Reservation) -> Result<(), StoreError> {
        let mut threads = Key::texts(&reservation.threads);
        threads.sort_unstable();
        let statement = sql!("reserve.sql")
            .value("threads", threads)
            .value("writer", reservation.writer)
            .value("span", micros(reservation.span))
            .part("skip_locked", reservation.skip_locked)
            .statement()?;
        self.fetch(statement).await.map(drop)
    }
}

fn call_for(batch: &Batch) -> Call {
    let call = with_threads(sql!("write.sql"), &batch.writes);
    let call = with_messages(call, &batch.writes);
    let call = with_blobs(call, &batch.writes);
    let call = with_runs(call, &batch.writes);
    let call = with_guest_messages(call, &batch.writes);
    let call = with_usage(call, batch);
    with_conditions(call, batch)
}

struct ThreadRow<'a> {
    key: &'a Key,
    base: &'a Thread,
    thread: &'a Thread,
    head: Vec<u8>,
    live: String,
}

impl<'a> ThreadRow<'a> {
    fn new(Write { key, base, thread, .. }: &'a Write) -> Self {
        let (head, live) = codec::encode_thread(thread);
        Self { key, base, thread, head, live }
    }

    fn is_new(&self) -> bool {
        self.base.version == 0
    }

    fn old_version(&self) -> i64 {
        if self.is_new() { -self.base.fence } else { self.base.version }
    }

    fn idle_at(&self) -> Option<i64> {
        (self.thread.summary.state == ThreadState::Idle).then_some(self.thread.updated.0)
    }
}

fn with_threads(call: Call, writes: &[Write]) -> Call {
    let rows: Vec<_> = writes.iter().map(ThreadRow::new).collect();
    call.part("new_threads", rows.iter().any(ThreadRow::is_new))
        .part("old_threads", !rows.iter().all(ThreadRow::is_new))
        .value("thread_count", rows.len() as i32)
        .rows("threads", &rows, |threads| {
            threads
                .column("key", |it| it.key.as_str())
                .column("tenant", |it| it.key.tenant())
                .column("old_version", ThreadRow::old_version)
                .column("old_run", |it| it.base.run.as_ref().map(|run| run.id()))
                .column("hands_out", |it| it.thread.was_handed_out_since(it.base))
                .column("version", |it| it.thread.version)
                .column("active_run", |it| it.thread.run.as_ref().map(|run| run.id()))
                .column("state", |it| it.thread.summary.state as i16)
                .column("depth", |it| it.thread.summary.depth as i32)
                .column("owner", |it| it.thread.owner.as_deref())
                .column("pool", |it| it.thread.pool())
                .column("runner", |it| it.thread.holder())
                .column("ready_at", |it| it.thread.rank().map(|rank| rank.0))
                .column("due_at", |it| it.thread.due.map(|due| due.0))
                .column("idle_at", ThreadRow::idle_at)
                .column("live", |it| it.live.as_str())
                .column("head", |it| it.head.as_slice())
        })
}

struct MessageRow<'a> {
    key: String,
    write: &'a Write,
    item: &'a Item,
}

impl MessageRow<'_> {
    /// The keys of the message's files as one text, or `None` if its content has not changed.
    fn media(&self) -> Option<String> {
        let ids = self.write.changes.media.get(&self.item.id)?;
        let keys: Vec<_> = ids.iter().map(|id| join(self.write.key.tenant(), id)).collect();
        Some(keys.join("\u{1e}"))
    }
}

fn with_messages(call: Call, writes: &[Write]) -> Call {
    let (mut new, mut old) = (Vec::new(), Vec::new());
    for write in writes {
        for (id, item) in &write.changes.items {
            let row = MessageRow { key: join(write.key.tenant(), id), write, item };
            if write.changes.created.contains(id) { &mut new } else { &mut old }.push(row);
        }
    }
    new.sort_unstable_by(|a, b| a.key.cmp(&b.key));
    call.rows("new_messages", &new, |new| {
        message_columns(new).column("digest", |it| it.item.digest)
    })
    .rows("old_messages", &old, message_columns)
}

fn message_columns<'r, 'a>(messages: Columns<'r, MessageRow<'a>>) -> Columns<'r, MessageRow<'a>> {
    messages
        .column("key", |it| it.key.as_str())
        .column("thread", |it| it.write.key.as_str())
        .column("seq", |it| it.item.seq)
        .column("version", |it| it.write.thread.version)
        .column("ended_at", |it| it.item.outcome.as_ref().map(|outcome| outcome.ended.0))
        .column("media", MessageRow::media)
        .column("record", |it| codec::to_cbor(it.item))
}

fn with_blobs(call: Call, writes: &[Write]) -> Call {
    let blobs = writes.iter().flat_map(|Write { key, changes, .. }| {
        changes.blobs.iter().map(move |((id, blob), data)| (key, id, *blob, data))
    });
    call.rows("blobs", &Vec::from_iter(blobs), |blobs| {
        blobs
            .column("thread", |(thread, ..)| thread.as_str())
            .column("message", |(thread, id, ..)| join(thread.tenant(), id))
            .column("name", |(_, _, blob, _)| codec::blob_name(*blob))
            .column("data", |(.., data)| &data[..])
    })
}

/// Adds the runs that have ended to their index, and takes out those that were retried.
fn with_runs(call: Call, writes: &[Write]) -> Call {
    let (mut ended, mut retried) = (Vec::new(), Vec::new());
    for Write { key, changes, .. } in writes {
        let has_event =
            |kind, id: &str| changes.events.iter().any(|it| it.kind == kind && it.message_id == id);
        let runs = changes.items.values().filter_map(|item| {
            RunRow::of(key.tenant(), item).filter(|_| has_event(EventKind::Ended, &item.id))
        });
        ended.extend(runs.map(|run| (key, run)));
        for event in changes.events.iter().filter(|event| event.kind == EventKind::Retried) {
            let earlier = changes.items.get(&event.message_id).and_then(|it| it.earlier.as_ref());
            retried
                .extend(earlier.into_iter().flatten().map(|it| (key, &event.message_id, it.ended)));
        }
    }
    call.rows("ended_runs", &ended, |runs| {
        run_columns(runs).column("thread", |(key, _)| key.as_str())
    })
    .rows("retried_runs", &retried, |runs| {
        runs.column("thread", |(thread, ..)| thread.as_str())
            .column("key", |(thread, id, _)| join(thread.tenant(), id))
            .column("ended_at", |(.., ended)| ended.0)
    })
}

/// Lists the messages that actors send to other owners' threads, and erases such messages.
fn with_guest_messages(call: Call, writes: &[Write]) -> Call {
    let (mut guests, mut erased) = (Vec::new(), Vec::new());
    for Write { key, thread, changes, .. } in writes {
        let sent =
            changes.items.values().filter(|item| item.is_from_guest(thread.owner.as_deref()));
        // A schedule that is set again may pass to another actor.
        let new = sent.filter(|item| item.schedule.is_some() || changes.created.contains(&item.id));
        guests.extend(new.map(|item| (key, item)));
        erased.extend(changes.erased.iter().map(|id| (key, id)));
    }
    call.rows("guests", &guests, |guests| {
        guests
            .column("thread", |(thread, _)| thread.as_str())
            .column("key", |(thread, item)| join(thread.tenant(), &item.id))
            .column("actor", |(thread, item)| join(thread.tenant(), &item.actor))
    })
    .rows("erased", &erased, |erased| {
        erased
            .column("thread", |(thread, _)| thread.as_str())
            .column("key", |(thread, id)| join(thread.tenant(), id))
    })
}

fn with_usage(call: Call, batch: &Batch) -> Call {
    let spent = batch.writes.iter().flat_map(|Write { key, changes, .. }| {
        changes.charges.iter().map(move |charge| (key, charge))
    });
    let today = Day::of(batch.now);
    call.value("today", today.0).value("first_of_month", today.first_of_month().0).rows(
        "usage",
        &Vec::from_iter(spent),
        |spent| {
            spent
                .column("thread", |(thread, ..)| thread.as_str())
                .column("tenant", |(thread, ..)| thread.tenant())
                .column("actor", |(_, charge)| charge.message.actor.as_str())
                .column("model", |(_, charge)| label(&preview(&charge.message).model))
                .column("tokens", |(_, charge)| charge.usage.tokens)
                .column("cost_micros", |(_, charge)| charge.usage.cost_micros)
        },
    )
}

/// Adds what decides, beside each thread's own row, whether a thread wins.
fn with_conditions(call: Call, batch: &Batch) -> Call {
    let (assumed, gates) = (Vec::from_iter(&batch.assumed), Vec::from_iter(&batch.gates));
    call.rows("assumed", &assumed, |assumed| assumed.column("tenant", |tenant| tenant.as_str()))
        .rows("gates", &gates, |gates| {
            gates.column("tenant", |(tenant, _)| tenant.as_str()).column("gate", |(_, gate)| **gate)
        })
        .value("server", batch.server)
        .value("writer", batch.writer)
        .value("now", batch.now.0)
        .part("all_or_none", batch.all_or_none)
        .part("skip_locked", batch.skip_locked)
}
