//! The event feed and its webhooks.

mod batches;
mod faults;
mod groups;
mod reading;
mod safety;
mod webhooks;

use std::time::Duration;

use turnq::{
    client::Client,
    proto::*,
    store::{Store, StoreConfig},
};

use crate::support::{Cluster, ClusterBuilder, PATIENCE, Pod, RawRunner, within};

/// Pods whose webhooks may reach the tests' receivers.
fn allowing_loopback() -> ClusterBuilder {
    Cluster::builder().env("TURNQ_WEBHOOK_ALLOW_HOSTS", "127.0.0.1")
}

fn store_of(cluster: &Cluster) -> Store {
    let (url, transaction_pooler) = (cluster.database.url(), cluster.database.is_pooled());
    let config = StoreConfig { url, max_connections: 1, transaction_pooler, timeout: PATIENCE };
    Store::new(&config).unwrap()
}

/// Takes a step of retention that keeps no event, as a pod would this many hours from now.
async fn expire_events(cluster: &Cluster, hours: u64) {
    let store = store_of(cluster);
    let then = store.now().await.unwrap() + Duration::from_secs(hours * 3600);
    store.retain_events(then, Duration::ZERO).await.unwrap();
}

fn after(cursor: &str) -> ReadEventsRequest {
    ReadEventsRequest { cursor: cursor.to_owned(), ..ReadEventsRequest::default() }
}

async fn read(pod: &Pod, cursor: &str) -> ReadEventsResponse {
    pod.client().read_events(after(cursor)).await.unwrap()
}

async fn next(events: &mut turnq::client::Events) -> FeedEvent {
    within("an event comes", events.next()).await.unwrap()
}

/// Runs one turn for each id, whose result is "re: " and the id.
async fn turns(pod: &Pod, runner: &RawRunner, thread: &str, ids: &[&str]) {
    for id in ids {
        pod.send(thread, id, id).await;
        runner.complete(&runner.next_start().await, &format!("re: {id}")).await;
    }
}

/// Causes one event, with no runner.
async fn pause(client: &Client, thread: &str, note: &str) {
    let (thread_id, message) = (thread.to_owned(), note.to_owned());
    client.pause(PauseRequest { thread_id, message, ..PauseRequest::default() }).await.unwrap();
}

/// A word for each event: its run, or else its pause's note, or else its type.
fn names(events: &[FeedEvent]) -> String {
    let name = |event: &FeedEvent| match (&event.pause, event.run_id.as_str()) {
        (Some(pause), _) => pause.message.clone(),
        (None, "") => event.r#type.clone(),
        (None, run) => run.to_owned(),
    };
    events.iter().map(name).collect::<Vec<_>>().join(" ")
}

async fn status(client: &Client, id: &str) -> WebhookStatus {
    let webhooks = client.list_webhooks(ListWebhooksRequest {}).await.unwrap().webhooks;
    webhooks.into_iter().find(|webhook| webhook.id == id).unwrap().status.unwrap()
}
