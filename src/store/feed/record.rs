//! An event as it is stored. It holds previews only. Long content and a long result are read from
//! their message's blobs when the event is read, so a commit writes them once.

use std::collections::HashMap;

use minicbor::{Decode, Encode};
use sqlx::{Row, postgres::PgRow};

use crate::{
    queue::{Blob, FeedEvent, Item, Pause, Time, Wait},
    store::{Key, Store, StoreError, codec, key::join, template::sql},
};

/// How much an event may carry beyond its previews. The result has the first claim on it.
const LONG_PARTS_BYTES: usize = 256 * 1024;
/// The most that encoding adds to the size of content, and again for each attachment.
const ENCODING_BYTES: usize = 64;

#[derive(Default, Encode, Decode)]
pub struct EventRecord {
    #[n(0)]
    pub id: (u64, u64),
    #[n(1)]
    pub at: Time,
    /// If they have ended, only the first has the outcome.
    #[n(2)]
    pub messages: Vec<Item>,
    #[n(3)]
    result_bytes: usize,
    #[n(4)]
    pub wait: Option<Wait>,
    #[n(5)]
    pub pause: Option<Pause>,
}

pub struct StoredEvent {
    pub position: i64,
    pub thread: Key,
    pub kind: String,
    pub record: EventRecord,
    /// Whole contents and the whole result, by the index of their message.
    pub long_parts: HashMap<(usize, Blob), Vec<u8>>,
}

impl EventRecord {
    pub(super) fn new(event: &FeedEvent) -> Self {
        let messages = event.messages.iter().enumerate().map(|(index, item)| {
            let mut item = Item::clone(item);
            (item.earlier, item.decisions) = (None, None);
            item.outcome = item.outcome.filter(|_| index == 0);
            item
        });
        Self {
            id: uuid::Uuid::now_v7().as_u64_pair(),
            at: event.at,
            messages: messages.collect(),
            result_bytes: event.result_bytes,
            wait: event.wait.as_deref().cloned(),
            pause: event.pause.as_deref().cloned(),
        }
    }

    /// The blobs that fit in the event, each with the index of its message and its greatest size.
    pub(super) fn long_parts(&self) -> impl Iterator<Item = (usize, Blob, usize)> {
        let outcome = self.messages.first().and_then(|lead| lead.outcome.as_deref());
        let result = outcome.and_then(|outcome| outcome.result_blob);
        let result = result.map(|generation| (0, Blob::Result { generation }, self.result_bytes));
        let previews = self.messages.iter().enumerate().filter(|(_, item)| item.body.truncated);
        let contents = previews.map(|(index, Item { body, .. })| {
            (index, Blob::Content, body.size + ENCODING_BYTES * (body.attachments + 1))
        });
        let mut room = LONG_PARTS_BYTES;
        result.into_iter().chain(contents).filter(move |&(.., bytes)| {
            let fits = bytes <= room;
            room -= if fits { bytes } else { 0 };
            fits
        })
    }
}

impl StoredEvent {
    /// `None` for a row that has no record.
    pub(super) fn from_row(row: &PgRow) -> Result<Option<Self>, StoreError> {
        let Some(bytes) = row.try_get::<Option<&[u8]>, _>("record")? else { return Ok(None) };
        let (position, thread): (i64, _) =
            (row.try_get("position")?, Key::stored(row.try_get("thread")?));
        // One bad row must not stop its tenant's feed, so it is told with only its type and thread.
        let record = minicbor::decode(bytes).unwrap_or_else(|_| {
            tracing::error!(?thread, "an event cannot be read");
            EventRecord { id: (0, position as u64), at: Time(position), ..EventRecord::default() }
        });
        let kind = row.try_get("kind")?;
        Ok(Some(Self { position, thread, kind, record, long_parts: HashMap::new() }))
    }
}

impl Store {
    pub(super) async fn add_long_parts(
        &self,
        mut events: Vec<&mut StoredEvent>,
    ) -> Result<(), StoreError> {
        let mut wanted = Vec::new();
        for (of_event, event) in events.iter().enumerate() {
            for (index, blob, bytes) in event.record.long_parts() {
                let message = join(event.thread.tenant(), &event.record.messages[index].id);
                wanted.push((wanted.len(), message, (of_event, index, blob), bytes));
            }
        }
        if wanted.is_empty() {
            return Ok(());
        }
        let statement = sql!("feed/long_parts.sql").rows("wanted", &wanted, |wanted| {
            wanted
                .column("number", |(number, ..)| *number as i32)
                .column("message", |(_, message, ..)| message.as_str())
                .column("name", |(_, _, (.., blob), _)| codec::blob_name(*blob))
                .column("max_bytes", |(.., bytes)| *bytes as i32)
        });
        for row in self.fetch(statement.statement()?).await? {
            let (of_event, index, blob) = wanted[row.try_get::<i32, _>("number")? as usize].2;
            let record = row.try_get::<Option<&[u8]>, _>("record")?;
            let present = record.and_then(|bytes| minicbor::decode::<Item>(bytes).ok());
            let (Some(present), Some(data)) = (present, row.try_get("data")?) else { continue };
            // Since the event, the message may have been retried and edited, or its id used anew.
            let told = &events[of_event].record.messages[index];
            let is_edited = blob == Blob::Content && present.revision != told.revision;
            if present.created == told.created && !is_edited {
                events[of_event].long_parts.insert((index, blob), data);
            }
        }
        Ok(())
    }
}
