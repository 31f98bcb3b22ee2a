//! The checker of "Delivered". It works out from the thread before and after each step what must be
//! in the commit's events, and does not look at what the rules announced.

use turnq::{
    queue::{Command, FeedEvent, FeedKind, Item, Pause, Phase, StopReason, Thread, Wait},
    store::Write,
};

use super::replay::{Batch, Step};

pub fn delivered(write: &Write, batch: &Batch) {
    let (mut before, mut first) = (&*write.base, 0);
    for step in &batch.steps {
        check_step(before, step, &write.changes.feed[first..step.events_so_far]);
        (before, first) = (&step.after, step.events_so_far);
    }
    assert_eq!(first, write.changes.feed.len(), "delivered: an event has no cause");
}

fn check_step(before: &Thread, step: &Step, events: &[FeedEvent]) {
    let after = &step.after;
    let of_kind = |kind| events.iter().filter(move |event| event.kind == kind);
    let deletions = usize::from(before.deleting && !after.deleting);
    assert_eq!(of_kind(FeedKind::ThreadDeleted).count(), deletions, "delivered: {events:?}");
    if before.deleting || after.deleting {
        return assert_eq!(
            events.len(),
            deletions,
            "delivered: a deleted thread's content was told"
        );
    }

    let is_live = |item: &Item| after.live().any(|live| live.id == item.id);
    let endings = of_kind(FeedKind::RunEnded).chain(of_kind(FeedKind::MessageEnded));
    let told: Vec<_> = endings.flat_map(|event| &event.messages).collect();
    for item in before.live().filter(|item| item.schedule.is_none() && !is_live(item)) {
        let times = told.iter().filter(|it| it.id == item.id && it.generation == item.generation);
        let expected = usize::from(!is_being_erased(item, before, step));
        assert_eq!(times.count(), expected, "delivered: the ending of {} in {events:?}", item.id);
    }
    for item in told {
        let has_ended = item.outcome.is_some() && !is_live(item);
        assert!(has_ended, "delivered: {} was told as ended, and has not", item.id);
    }

    let parked: Vec<_> =
        of_kind(FeedKind::RunParked).filter_map(|event| event.wait.as_deref()).collect();
    let new_wait = wait(after).filter(|new| wait(before) != Some(new));
    assert_eq!(parked, Vec::from_iter(new_wait), "delivered: a park");

    let paused =
        of_kind(FeedKind::QueuePaused).next_back().and_then(|event| event.pause.as_deref());
    // Erasing an actor may empty the note of a pause that stands.
    let emptied = before.pause.clone().map(|pause| Pause { message: String::new(), ..pause });
    let is_new = after.pause.is_some() && after.pause != before.pause && after.pause != emptied;
    if paused.is_some() || is_new {
        assert_eq!(paused, after.pause.as_ref(), "delivered: a pause");
    }
}

/// Whether this step erases the message's actor, or an earlier one has told its run to stop for that.
fn is_being_erased(item: &Item, before: &Thread, step: &Step) -> bool {
    let stopped = (before.run.iter())
        .filter(|run| run.stop.is_some_and(|stop| stop.reason == StopReason::Deleted));
    stopped.flat_map(|run| run.members()).any(|member| member.id == item.id)
        || matches!(step.applied(), Some(Command::EraseActor { actor, .. }) if *actor == item.actor)
}

fn wait(thread: &Thread) -> Option<&Wait> {
    match &thread.run.as_ref()?.phase {
        Phase::Parked(wait) => Some(wait),
        _ => None,
    }
}
