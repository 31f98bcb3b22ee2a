//! The events of a tenant's durable feed. `rules/feed.rs` decides which ones a commit causes.

use std::sync::Arc;

use super::{Item, Pause, Time, Wait};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FeedKind {
    RunEnded,
    RunParked,
    QueuePaused,
    /// A message left the queue without running.
    MessageEnded,
    ThreadDeleted,
}

impl FeedKind {
    pub const ALL: [Self; 5] = [
        Self::RunEnded,
        Self::RunParked,
        Self::QueuePaused,
        Self::MessageEnded,
        Self::ThreadDeleted,
    ];

    /// The event's `type`, in the API and in the store.
    pub fn name(self) -> &'static str {
        match self {
            Self::RunEnded => "run.ended",
            Self::RunParked => "run.parked",
            Self::QueuePaused => "queue.paused",
            Self::MessageEnded => "message.ended",
            Self::ThreadDeleted => "thread.deleted",
        }
    }
}

/// An event to write with the commit, if the tenant's feed is on.
#[derive(Clone, Debug, PartialEq)]
pub struct FeedEvent {
    pub kind: FeedKind,
    pub at: Time,
    /// Whose words it holds. Erasing that person erases the event.
    pub actor: String,
    /// As they were at that moment. If they have ended, the first has the outcome.
    pub messages: Vec<Arc<Item>>,
    /// The size of a result that is stored apart from its message, and otherwise 0.
    pub result_bytes: usize,
    pub wait: Option<Box<Wait>>,
    pub pause: Option<Box<Pause>>,
}
