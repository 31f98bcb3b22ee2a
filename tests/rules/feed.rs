//! Which events of the feed a commit causes.

use crate::harness::*;

/// Asserts the last commit's events, such as `run.ended A+B, queue.paused`.
#[track_caller]
fn told(scene: &Scene, expected: &str) {
    let name = |event: &FeedEvent| {
        format!("{} {}", event.kind.name(), ids(&event.messages).replace(' ', "+"))
            .trim()
            .to_owned()
    };
    assert_eq!(scene.written.feed.iter().map(name).collect::<Vec<_>>().join(", "), expected);
}

#[test]
fn an_ending_has_all_the_messages_of_its_run_and_comes_before_its_pause() {
    let mut scene = Scene::running_with(message("A").by("bob"), "C");
    told(&scene, "");
    scene.ok(steer("B").by("bob"));
    scene.ok(scene.taking(0));
    scene.settle(failed("boom"));
    told(&scene, "run.ended A+B, queue.paused");
    let [ended, paused] = &scene.written.feed[..] else { unreachable!() };
    assert_eq!(ended.messages[0].outcome.as_deref(), Some(scene.outcome("A")));
    assert_eq!(
        (paused.actor.as_str(), paused.pause.as_deref()),
        ("bob", scene.thread.pause.as_ref())
    );
}

#[test]
fn an_event_keeps_what_a_later_command_of_its_commit_changes() {
    let mut scene = Scene::running("A");
    let result = "x".repeat(RESULT_PREVIEW_BYTES + 1);
    let requests = [scene.settling(completed(&result), 0), retry("A"), cancel("A")];
    scene.batch(&requests.map(Request::from));
    let endings = scene.written.feed.iter().map(|event| {
        let outcome = event.messages[0].outcome.as_deref().unwrap();
        (outcome.generation, outcome.kind, event.result_bytes)
    });
    let expected = [(1, OutcomeKind::Completed, result.len()), (2, OutcomeKind::Cancelled, 0)];
    assert_eq!(endings.collect::<Vec<_>>(), expected);
}

#[test]
fn parks_removals_and_what_time_causes_are_told() {
    let mut scene = Scene::running("A B");
    scene.settle(parked("approve", None));
    told(&scene, "run.parked A");
    assert_eq!(scene.written.feed[0].wait.as_ref().unwrap().id, "approve");
    scene.ok(remove("B"));
    told(&scene, "message.ended B");
    scene.ok(message("C").ttl(seconds(1)));
    scene.pass(seconds(1));
    told(&scene, "message.ended C");
    scene.ok(resolve("A", "approve", "yes"));
    scene.hand_out();
    scene.lose_runner();
    told(&scene, "run.ended A");
}

#[test]
fn a_repeated_settle_tells_nothing_again() {
    let mut scene = Scene::running("A");
    let settle = scene.settling(completed("done"), 0);
    scene.batch(&[settle.clone().into(), settle.into()]);
    told(&scene, "run.ended A");
}

#[test]
fn of_a_deleted_thread_only_the_deletion_is_told() {
    let mut scene = Scene::running("A B");
    scene.ok(Command::Delete);
    told(&scene, "");
    scene.settle(cancelled());
    told(&scene, "");
    scene.erase();
    told(&scene, "thread.deleted");
}

#[test]
fn erasing_a_guest_tells_nothing_of_their_messages() {
    let mut scene = Scene::running("A");
    scene.ok(message("B").by("bob"));
    scene.ok(message("C").by("bob"));
    scene.complete();
    scene.hand_out();
    scene.ok(Command::EraseActor { actor: "bob".to_owned(), ended: Vec::new() });
    scene.ended("C", OutcomeKind::Deleted);
    told(&scene, "");
    scene.settle(completed("quotes Bob"));
    scene.ended("B", OutcomeKind::Deleted);
    told(&scene, "");
}

#[test]
fn the_pause_after_a_decline_is_of_the_declined_messages_actor() {
    let mut scene = Scene::running("A");
    scene.ok(message("B").by("bob"));
    scene.ok(message("C"));
    scene.ok(interrupt("C"));
    scene.ok(interrupt("B"));
    scene.settle(cancelled());
    scene.hand_out();
    scene.settle(declined());
    assert_eq!(ids(&scene.thread.waiting), "C B");
    told(&scene, "queue.paused");
    assert_eq!(scene.written.feed[0].actor, "bob");
}
