//! Commits with many events, which give those their positions themselves when they can.

use std::collections::HashMap;

use futures_util::future::join_all;
use sqlx::{AssertSqlSafe, PgConnection};
use turnq::proto::*;

use super::{after, allowing_loopback, names, next, pause, read};
use crate::support::{Cluster, Pod, Receiver, eventually, message, within};

const THREADS: &str = "a b c d e f g h";
const LOCK_HEAD: &str = "begin; select from turnq.feed_heads for update";
const PLACED_BY_THEIR_COMMITS: &str =
    "select count(*) from turnq.events e join turnq.threads t on t.key = e.thread
    where e.position > 0 and e.xmin = t.xmin";

async fn execute(connection: &mut PgConnection, sql: &str) {
    sqlx::raw_sql(AssertSqlSafe(sql.to_owned())).execute(connection).await.unwrap();
}

async fn take_positions(connection: &mut PgConnection) -> Option<i64> {
    let take = sqlx::query_scalar("select turnq.take_positions('default', 8)");
    take.fetch_one(connection).await.unwrap()
}

/// Ends a run of each thread in one commit. The runs have the names of their threads.
async fn end_runs_together(pod: &Pod) {
    for thread in THREADS.split(' ') {
        pod.send(thread, thread, "Hi").await;
    }
    let message =
        Some(SendRequest { mode: SendMode::Interrupt.into(), ..message("", "x", "Stop") });
    let thread_ids = THREADS.split(' ').map(str::to_owned).collect();
    let client = pod.client();
    let broadcast = client.broadcast(BroadcastRequest { thread_ids, message });
    within("the commit ends", broadcast).await.unwrap();
}

#[tokio::test]
async fn a_commit_with_many_events_places_them_and_wakes_an_idle_webhook() {
    let cluster = allowing_loopback().pods(1).start().await;
    let (pod, receiver) = (cluster.pod(0), Receiver::start().await);
    pod.client().set_webhook(receiver.webhook("bot")).await.unwrap();
    until_the_webhook_is_idle(&cluster).await;

    end_runs_together(pod).await;
    assert_eq!(cluster.database.count(PLACED_BY_THEIR_COMMITS).await, 8);
    assert_eq!(names(&read(pod, "").await.events), THREADS);
    assert_eq!(receiver.until_accepted(8).await.len(), 8);
}

async fn until_the_webhook_is_idle(cluster: &Cluster) {
    let idle = "select count(*) from turnq.webhooks where holder is null and due_at is null";
    eventually("the webhook is idle", async || cluster.database.count(idle).await == 1).await;
}

#[tokio::test]
async fn a_commit_waits_for_no_locked_head_or_webhook_and_its_events_are_placed_later() {
    for lock in [LOCK_HEAD, "begin; select from turnq.webhooks for update"] {
        let cluster = allowing_loopback().pods(1).start().await;
        let (pod, receiver) = (cluster.pod(0), Receiver::start().await);
        pod.client().set_webhook(receiver.webhook("bot")).await.unwrap();
        until_the_webhook_is_idle(&cluster).await;
        let mut operator = cluster.database.connect().await;
        execute(&mut operator, lock).await;

        end_runs_together(pod).await;
        let unplaced = "select count(*) from turnq.events where position < 0";
        assert_eq!(cluster.database.count(unplaced).await, 8);
        execute(&mut operator, "rollback").await;
        assert_eq!(receiver.until_accepted(8).await.len(), 8);
        assert_eq!(names(&read(pod, "").await.events), THREADS);
    }
}

#[tokio::test]
async fn a_commit_places_earlier_events_first_unless_they_are_many_or_that_was_slow() {
    let cluster = Cluster::builder().pods(1).start().await;
    let (pod, mut commit) = (cluster.pod(0), cluster.database.connect().await);
    read(pod, "").await;
    // The lock keeps the pod from placing anything.
    execute(&mut commit, LOCK_HEAD).await;
    pause(&pod.client(), "chat", "earlier").await;

    execute(&mut commit, "savepoint one_unplaced").await;
    let base = take_positions(&mut commit).await.unwrap();
    let earlier = sqlx::query_scalar("select position from turnq.events");
    assert!((1..=base).contains(&earlier.fetch_one(&mut commit).await.unwrap()));

    let many = "rollback to one_unplaced;
        insert into turnq.events (tenant, thread, kind, bytes, record)
        select tenant, thread, kind, bytes, record from turnq.events, generate_series(1, 200)";
    execute(&mut commit, many).await;
    assert_eq!(take_positions(&mut commit).await, None);

    let slow = "rollback to one_unplaced;
        create function slow() returns trigger language plpgsql
        as 'begin perform pg_sleep(0.5); return new; end';
        create trigger slow before update on turnq.events for each row execute function slow()";
    execute(&mut commit, slow).await;
    assert!(take_positions(&mut commit).await.is_some());
    assert_eq!(take_positions(&mut commit).await, None);
}

#[tokio::test]
async fn a_reader_gets_each_threads_events_in_order_while_two_pods_commit_many() {
    const BUSY_THREADS: usize = 200;
    const NOTES: usize = 10;
    let cluster = Cluster::builder().start().await;
    let cursor = read(cluster.pod(0), "").await.cursor;
    let clients = [cluster.pod(0).client(), cluster.pod(1).client()];
    let write = join_all((0..BUSY_THREADS).map(async |thread| {
        for note in 0..NOTES {
            pause(&clients[(thread + note) % 2], &thread.to_string(), &note.to_string()).await;
        }
    }));
    let follow = async {
        let (mut events, mut counts) = (clients[0].events(after(&cursor)), HashMap::new());
        for _ in 0..BUSY_THREADS * NOTES {
            let event = next(&mut events).await;
            let count = counts.entry(event.thread_id.clone()).or_insert(0);
            assert_eq!(names(&[event]), count.to_string());
            *count += 1;
        }
    };
    tokio::join!(write, follow);
    let placed_later = "select coalesce(last_value - start_value + 1, 0) from pg_sequences
        where sequencename = 'events_position_seq'";
    let placed_later = cluster.database.count(placed_later).await;
    assert!(placed_later < (BUSY_THREADS * NOTES) as i64, "no commit placed its own events");
}
