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

struct EventRow<'a> {
    thread: &'a Key,
    event: &'a FeedEvent,
    record: Vec<u8>,
    bytes: usize,
}

impl<'a> EventRow<'a> {
    fn new(thread: &'a Key, event: &'a FeedEvent) -> Self {
        let record = EventRecord::new(event);
        let long_bytes: usize = record.long_parts().map(|(.., bytes)| bytes).sum();
        let record = codec::to_cbor(record);
        Self { thread, event, bytes: record.len() + long_bytes, record }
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
        let mut rows = Vec::new();
        for Write { key, changes, .. } in eventful() {
            if fed.binary_search(&key.tenant()).is_ok() {
                rows.extend(changes.feed.iter().map(|event| EventRow::new(key, event)));
            }
        }
        let call = call.rows("unfed", &unfed, |unfed| unfed.column("tenant", |tenant| *tenant));
        let call = call.rows("fed", &fed, |fed| fed.column("tenant", |tenant| *tenant));
        let call = call.rows("events", &rows, |events| {
            events
                .column("tenant", |it| it.thread.tenant())
                .column("thread", |it| it.thread.as_str())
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
