//! The feed's share in a commit.
//!
//! A pod sends events only for tenants whose feed it knows to be on, so that the others pay for one
//! index lookup and no more. If that lookup finds a feed, the tenant's threads lose their
//! compare-and-set, and the engine's next try has their events.

use std::collections::{BTreeSet, HashSet};

use super::EventRecord;
use crate::{
    queue::FeedEvent,
    store::{Batch, Key, Store, Write, codec, template::Call},
};

/// A commit with this many events of a tenant tries to give them their positions. With fewer, that
/// would save little work, and the commit's other threads would wait for it.
const MIN_PLACED_EVENTS: i32 = 8;

struct EventRow<'a> {
    thread: &'a Key,
    /// Counts its tenant's events in the commit, from 1.
    number: i32,
    event: &'a FeedEvent,
    record: Vec<u8>,
    bytes: usize,
}

impl<'a> EventRow<'a> {
    fn new(thread: &'a Key, number: i32, event: &'a FeedEvent) -> Self {
        let record = EventRecord::new(event);
        let long_bytes: usize = record.long_parts().map(|(.., bytes)| bytes).sum();
        let record = codec::to_cbor(record);
        Self { thread, number, event, bytes: record.len() + long_bytes, record }
    }
}

impl Store {
    /// Adds a batch's events to its statement, and gives the tenants for which it did.
    pub(in crate::store) fn with_events(&self, call: Call, batch: &Batch) -> (Call, Vec<String>) {
        let eventful = || batch.writes.iter().filter(|write| !write.changes.feed.is_empty());
        let tenants: BTreeSet<_> = eventful().map(|write| write.key.tenant()).collect();
        // A statement that fails as a whole could not say which feed it had found.
        let is_fed = |tenant: &&str| batch.all_or_none || self.feeds().is_on(tenant);
        let (fed, unfed): (Vec<_>, Vec<_>) = tenants.into_iter().partition(is_fed);
        let (mut rows, mut counts) = (Vec::new(), vec![0; fed.len()]);
        for Write { key, changes, .. } in eventful() {
            let Ok(tenant) = fed.binary_search(&key.tenant()) else { continue };
            for event in &changes.feed {
                counts[tenant] += 1;
                rows.push(EventRow::new(key, counts[tenant], event));
            }
        }
        let placing = fed.iter().zip(counts).filter(|(_, count)| *count >= MIN_PLACED_EVENTS);
        let call = call.rows("placing", &Vec::from_iter(placing), |placing| {
            placing.column("tenant", |(tenant, _)| **tenant).column("events", |(_, count)| *count)
        });
        let call = call.rows("unfed", &unfed, |unfed| unfed.column("tenant", |tenant| *tenant));
        let call = call.rows("fed", &fed, |fed| fed.column("tenant", |tenant| *tenant));
        let call = call.rows("events", &rows, |events| {
            events
                .column("tenant", |it| it.thread.tenant())
                .column("thread", |it| it.thread.as_str())
                .column("number", |it| it.number)
                .column("actor", |it| it.event.actor.as_str())
                .column("kind", |it| it.event.kind.name())
                .column("bytes", |it| it.bytes as i32)
                .column("record", |it| it.record.as_slice())
        });
        (call, fed.into_iter().map(str::to_owned).collect())
    }

    /// Waits until this pod has written events, and gives their tenants. It is safe to cancel.
    pub async fn events_written(&self) -> HashSet<String> {
        self.feeds().written().await
    }
}
