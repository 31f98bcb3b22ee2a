//! Which events of the tenant's durable feed a commit causes.
//!
//! They follow from what the rules have announced, so a new rule that ends a run or pauses a queue
//! reaches the feed without knowing of it.

use std::sync::Arc;

use crate::queue::{
    Blob, Command, Draft, Event, EventKind, FeedEvent, FeedKind, Item, OutcomeKind, Phase,
};

impl Draft<'_> {
    /// Adds the events for what has been announced from the index `first` on. It runs after each
    /// command, since the next one in the same commit may change the same messages again.
    pub(in crate::queue) fn add_to_feed(&mut self, first: usize, command: Option<&Command>) {
        let (announced, known) = (&self.changes.events[first..], self.changes.feed.len());
        // A deleted thread's content is about to be erased, so only the deletion is told.
        for event in announced.iter().filter(|_| self.thread.shows_content()) {
            self.changes.feed.extend(self.feed_event(event));
        }
        let has_paused = announced.iter().any(|event| event.kind == EventKind::Paused);
        if let Some(pause) = self.thread.pause.as_ref().filter(|_| has_paused) {
            // A pause quotes its caller, the error of the run that ended, or why a run was declined.
            // A declined message goes back behind any interrupts, so it need not be the head.
            let declined = announced.iter().rfind(|event| event.kind == EventKind::Declined);
            let declined = declined.and_then(|event| self.changes.items.get(&event.message_id));
            let ended = self.changes.feed[known..].iter().rfind(|it| it.kind == FeedKind::RunEnded);
            let actor = match (command, ended, declined.or(self.thread.waiting.front())) {
                (Some(Command::Pause { actor, .. }), ..) => actor.clone(),
                (_, Some(ended), _) => ended.actor.clone(),
                (.., next) => next.map(|next| next.actor.clone()).unwrap_or_default(),
            };
            let event = self.about(FeedKind::QueuePaused, Vec::new());
            self.changes.feed.push(FeedEvent { actor, pause: Some(pause.clone().into()), ..event });
        }
    }

    fn feed_event(&self, event: &Event) -> Option<FeedEvent> {
        let item = |id: &String| self.changes.items.get(id).cloned();
        match event.kind {
            // Its sender is being erased, and a consumer could read the event before that is done.
            EventKind::Ended | EventKind::Removed
                if item(&event.message_id)?.outcome.as_ref()?.kind == OutcomeKind::Deleted =>
            {
                None
            }
            EventKind::Ended => {
                let lead = item(&event.message_id)?;
                let outcome = lead.outcome.as_deref()?;
                let result = outcome.result_blob.and_then(|generation| {
                    self.changes.blobs.get(&(lead.id.clone(), Blob::Result { generation }))
                });
                let others = outcome.companions.iter().flatten().filter_map(item);
                let messages = [lead.clone()].into_iter().chain(others).collect();
                let result_bytes = result.map_or(0, |result| result.len());
                Some(FeedEvent { result_bytes, ..self.about(FeedKind::RunEnded, messages) })
            }
            EventKind::Removed | EventKind::Expired => {
                Some(self.about(FeedKind::MessageEnded, vec![item(&event.message_id)?]))
            }
            EventKind::Parked => {
                let run = self.thread.run.as_ref()?;
                let Phase::Parked(wait) = &run.phase else { return None };
                let event = self.about(FeedKind::RunParked, run.members().cloned().collect());
                Some(FeedEvent { wait: Some(wait.clone().into()), ..event })
            }
            EventKind::Deleted => Some(self.about(FeedKind::ThreadDeleted, Vec::new())),
            _ => None,
        }
    }

    /// The messages of one run are all of one actor.
    fn about(&self, kind: FeedKind, messages: Vec<Arc<Item>>) -> FeedEvent {
        let actor = messages.first().map(|lead| lead.actor.clone()).unwrap_or_default();
        FeedEvent { kind, at: self.now, actor, messages, result_bytes: 0, wait: None, pause: None }
    }
}
