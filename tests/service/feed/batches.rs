//! Commits that hold the events of many threads.

use std::{collections::HashMap, sync::Arc};

use futures_util::future::join_all;
use turnq::{
    queue::{Command, Draft, Facts, Limits, Thread},
    store::{Batch, Key, Load, Query, Rows, Wanted, Write},
};

use super::{after, names, next, pause, read, store_of};
use crate::support::Cluster;

#[tokio::test]
async fn a_thread_that_loses_writes_no_event_and_the_others_in_its_commit_do() {
    let cluster = Cluster::builder().pods(0).start().await;
    let store = store_of(&cluster);
    store.migrate().await.unwrap();
    let key = Key::new("acme", "0");
    let wanted = vec![Wanted { key, cached: None, lookups: Vec::new(), senders: Vec::new() }];
    let load = Query::Load(Load { wanted, reservation: None, known_floor: 0 });
    let Ok(Rows::Snapshot(snapshot)) = store.perform(load).await else { panic!("no snapshot") };
    let (base, limits) = (Arc::new(Thread::new(snapshot.floor)), Limits::default());
    let mut batch = Batch { server: snapshot.epoch.server, ..Batch::default() };
    for (tenant, threads) in [("acme", 5), ("beta", 2)] {
        store.open_feed(tenant).await.unwrap();
        for thread in 0..threads {
            let mut draft =
                Draft::new(Thread::clone(&base), Facts::default(), &limits, snapshot.now);
            let (actor, message) = Default::default();
            draft.apply(&Command::Pause { actor, message, until: None }.into()).unwrap();
            let (key, (thread, changes)) =
                (Key::new(tenant, &thread.to_string()), draft.finish().unwrap());
            let (thread, changes) = (Arc::new(thread), Arc::new(changes));
            batch.writes.push(Write { key, base: base.clone(), thread, changes });
        }
    }
    // The first write finds the feeds and loses. The second makes a thread that the third then loses.
    let one = Batch { writes: batch.writes[3..4].to_vec(), ..batch.clone() };
    for batch in [batch.clone(), one, batch] {
        store.perform(Query::Write(batch)).await.unwrap();
    }

    let order = sqlx::query_scalar(
        "select tenant || ' ' || string_agg(right(thread, 1), '' order by position)
        from turnq.events group by tenant order by 1",
    );
    let order: Vec<String> = order.fetch_all(&mut cluster.database.connect().await).await.unwrap();
    assert_eq!(order, ["acme 30124", "beta 01"]);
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
}
