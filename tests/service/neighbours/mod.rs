//! Bad neighbours. Each abuse takes all that it can of one resource, as an end user and as a whole
//! tenant, through each door. Meanwhile another tenant must get a turn with no call refused, and so
//! must another end user of the same tenant.
//!
//! Streams and connections are filled under small limits, which takes little time.
//! `TURNQ_NEIGHBOURS_FULL=1` leaves those limits at their defaults too.

mod abuses;
mod benchmark;
mod caller;
mod caps;
mod watchers;

use std::fs;

use nix::sys::signal::Signal;
use tokio::{io::AsyncReadExt, net::TcpStream};
use turnq::proto::*;

use crate::support::{
    Cluster, ClusterBuilder, Pod, RawRunner, eventually, message, setting, within,
};
use abuses::Abuse;
pub use caller::{Caller, SECRET};

const MEMORY_LIMIT_MIB: u64 = 512;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Door {
    Grpc,
    Multiplex,
    Http,
}

fn cluster(pods: usize) -> ClusterBuilder {
    Cluster::builder().pods(pods).flags(&["--jwt-secret", SECRET, "--log-level", "warn"])
}

fn small_limits() -> &'static [&'static str] {
    match setting("TURNQ_NEIGHBOURS_FULL", 0) {
        0 => &["--max-streams", "96", "--max-connections", "256"],
        _ => &[],
    }
}

/// The most that the pod has ever had resident.
fn peak_mib(pod: &Pod) -> u64 {
    let status = fs::read_to_string(format!("/proc/{}/status", pod.id())).unwrap();
    let line = status.lines().find(|line| line.starts_with("VmHWM")).unwrap();
    line.split_whitespace().nth(1).unwrap().parse::<u64>().unwrap() / 1024
}

/// A whole turn that needs some of every resource, on new connections and with no retries.
async fn take_a_turn(pod: &Pod, caller: &Caller) {
    let (id, text) = (uuid::Uuid::new_v4().to_string(), "x".repeat(100 * 1024));
    let runner = RawRunner::builder().pool(&id);
    let runner = runner.try_connect(&Caller::runner(&caller.tenant).client(pod)).await.unwrap();
    let mut queue = caller.client(pod).queue_stub();
    let mut watch = queue.watch(WatchRequest { thread_id: id.clone() }).await.unwrap().into_inner();
    queue.send(SendRequest { pool: id.clone(), ..message(&id, &id, &text) }).await.unwrap();
    let run = runner.next_start().await;
    assert_eq!(run.text(), text);
    runner.complete(&run, &text).await;

    let ended = queue.r#await(AwaitRequest { message_id: id.clone(), generation: 0 }).await;
    assert_eq!(ended.unwrap().into_inner().outcome.unwrap().result, text);
    let outcome = |it: WatchResponse| it.update?.queue?.last_outcome;
    while outcome(within("an update", watch.message()).await.unwrap().unwrap()).is_none() {}
    let next = serde_json::json!({"threadId": id, "text": text, "pool": "nobody"});
    caller.post(pod, "Send", &next).await.unwrap();
    let read = caller.post(pod, "GetMessage", &serde_json::json!({"messageId": id})).await;
    assert_eq!(read.unwrap()["message"]["content"]["text"], text);
}

async fn withstands(abuse: Abuse, door: Door, hog: Caller) {
    let cluster = cluster(1).flags(abuse.flags()).start().await;
    let pod = cluster.pod(0);
    let mut ongoing = abuse.begin(&cluster, door, &hog).await;
    take_a_turn(pod, &Caller::backend("shop")).await;
    if hog.end_user.is_some() {
        take_a_turn(pod, &Caller::end_user(&hog.tenant, "bob")).await;
    }

    let (resource, limit) = abuse.resource(door);
    let (whose, share) = match &hog.end_user {
        Some(_) => (r#"End user "mal" of tenant "hog" holds "#, "end_user"),
        None => (r#"Tenant "hog" holds "#, "tenant"),
    };
    // A refusal that came over HTTP is still JSON.
    let refusal = ongoing.refusal().await.replace('\\', "");
    assert!(refusal.contains(whose) && refusal.contains(limit), "{refusal}");
    let counted = format!(r#"turnq_share_refusals_total{{resource="{resource}",share="{share}"}}"#);
    assert!(pod.metric(&counted).await > 0.0);
    assert!(pod.logged("a share is used up").await.contains("hog"));

    if abuse == Abuse::UnreadReplies {
        // A reply that still waits for room could yet take memory.
        let waiting = r#"turnq_share_used{resource="waiting_calls"}"#;
        eventually("no call waits", async || pod.metric(waiting).await == 0.0).await;
    }
    let peak = peak_mib(pod);
    println!("{abuse:?} over {door:?} as {share}: a peak of {peak} MiB");
    assert!(peak < MEMORY_LIMIT_MIB, "{peak} MiB");

    drop(ongoing);
    eventually("all room is given back", async || pod.metric("turnq_share_used").await == 0.0)
        .await;
}

macro_rules! abuses {
    ($($name:ident: $abuse:ident over $door:ident;)*) => {$(
        mod $name {
            use super::*;

            #[tokio::test]
            async fn by_an_end_user() {
                withstands(Abuse::$abuse, Door::$door, Caller::end_user("hog", "mal")).await;
            }

            #[tokio::test]
            async fn by_a_tenant() {
                withstands(Abuse::$abuse, Door::$door, Caller::backend("hog")).await;
            }
        }
    )*};
}

abuses! {
    grpc_streams: Streams over Grpc;
    multiplexed_streams: Streams over Multiplex;
    http_streams: Streams over Http;
    grpc_connections: Connections over Grpc;
    http_connections: Connections over Http;
    grpc_uploads: StalledUploads over Grpc;
    http_uploads: StalledUploads over Http;
    grpc_replies: UnreadReplies over Grpc;
    multiplexed_replies: UnreadReplies over Multiplex;
    http_replies: UnreadReplies over Http;
    grpc_reads: SlowReads over Grpc;
    http_reads: SlowReads over Http;
    grpc_sends: Sends over Grpc;
    multiplexed_sends: Sends over Multiplex;
    http_sends: Sends over Http;
}

#[tokio::test]
async fn a_runner_moves_to_a_pod_whose_streams_and_connections_are_all_taken() {
    let cluster =
        cluster(2).flags(&["--max-streams", "16", "--max-connections", "32"]).start().await;
    let (full, leaving) = (cluster.pod(0), cluster.pod(1));
    let (shop, runners) = (Caller::backend("shop"), Caller::runner("shop"));
    let runner = RawRunner::builder().try_connect(&runners.client(leaving)).await.unwrap();
    shop.client(leaving).send(message("chat", "turn", "Hello")).await.unwrap();
    let run = runner.next_start().await;

    // No one tenant can take everything, but enough of them together can.
    let mut held = Vec::new();
    for (abuse, hogs) in
        [(Abuse::Streams, &["a", "b", "c"][..]), (Abuse::Connections, &["a", "d", "e", "f"])]
    {
        for hog in hogs {
            held.push(abuse.begin(&cluster, Door::Grpc, &Caller::backend(hog)).await);
        }
    }
    let used = async |resource| {
        full.metric(&format!(r#"turnq_share_used{{resource="{resource}"}}"#)).await
    };
    assert_eq!((used("streams").await, used("grpc_connections").await), (16.0, 32.0));
    let named = r#"turnq_share_tenant_used{resource="streams",room="common",tenant="a"}"#;
    assert_eq!(full.metric(named).await, 14.0, "a lone tenant gets seven eighths");

    leaving.signal(Signal::SIGTERM);
    runner.closed().await;
    runner.try_reconnect(&runners.client(full)).await.unwrap();
    runner.heartbeat().await;
    runner.complete(&run, "Done").await;
    let ended = shop.post(full, "Await", &serde_json::json!({"messageId": "turn"})).await.unwrap();
    assert_eq!(ended["outcome"]["kind"], "OUTCOME_KIND_COMPLETED");
}

async fn a_turn_outlives_a_rollout(door: Door, hog: Caller) {
    let cluster = cluster(2).flags(small_limits()).start().await;
    let (full, leaving) = (cluster.pod(0), cluster.pod(1));
    let (shop, runners) = (Caller::backend("shop"), Caller::runner("shop"));
    let runner = RawRunner::builder().try_connect(&runners.client(leaving)).await.unwrap();
    shop.client(leaving).send(message("chat", "turn", "Hello")).await.unwrap();
    let run = runner.next_start().await;
    let _streams = Abuse::Streams.begin(&cluster, door, &hog).await;
    let _connections = Abuse::Connections.begin(&cluster, door, &hog).await;

    leaving.signal(Signal::SIGTERM);
    runner.closed().await;
    runner.try_reconnect(&runners.client(full)).await.unwrap();
    runner.complete(&run, "Done").await;
    let ended = shop.post(full, "Await", &serde_json::json!({"messageId": "turn"})).await.unwrap();
    assert_eq!(ended["outcome"]["kind"], "OUTCOME_KIND_COMPLETED");
}

#[tokio::test]
async fn a_turn_outlives_a_rollout_beside_a_greedy_end_user_or_tenant_at_either_door() {
    for door in [Door::Grpc, Door::Http] {
        a_turn_outlives_a_rollout(door, Caller::end_user("hog", "mal")).await;
        a_turn_outlives_a_rollout(door, Caller::backend("hog")).await;
    }
}

#[tokio::test]
async fn a_tenants_runners_cannot_keep_another_tenants_out() {
    let cluster = cluster(1).flags(&["--max-streams", "48"]).start().await;
    let (pod, mut runners) = (cluster.pod(0), Vec::new());
    let client = Caller::runner("hog").client(pod);
    let refused = loop {
        match RawRunner::builder().try_connect(&client).await {
            Ok(runner) => runners.push(runner),
            Err(status) => break status,
        }
        assert!(runners.len() <= 64, "nothing was refused");
    };
    assert!(refused.message().starts_with("Tenant \"hog\" holds"), "{refused}");
    take_a_turn(pod, &Caller::backend("shop")).await;
}

#[tokio::test]
async fn connections_that_never_call_give_way_to_callers_and_probes() {
    let cluster = cluster(1).flags(&["--max-connections", "32"]).start().await;
    let (pod, mut silent) = (cluster.pod(0), Vec::new());
    for _ in 0..100 {
        silent.push(TcpStream::connect(pod.grpc.address()).await.unwrap());
        silent.push(TcpStream::connect(pod.http.address()).await.unwrap());
    }
    take_a_turn(pod, &Caller::backend("shop")).await;
    assert!(pod.is_ready().await);
    for oldest in &mut silent[..2] {
        _ = within("the pod hangs up", oldest.read_to_end(&mut Vec::new())).await;
    }
    assert!(pod.metric("turnq_connections_refused_total").await >= 2.0 * (100.0 - 16.0));
}

#[tokio::test]
async fn a_caller_that_reads_its_replies_gets_more_of_them_than_its_share_holds() {
    let cluster = cluster(1).flags(&["--database-timeout", "60s"]).start().await;
    let (pod, ann) = (cluster.pod(0), Caller::end_user("shop", "ann"));
    let text = "x".repeat(3_000_000);
    ann.client(pod).send(message("chat", "long", &text)).await.unwrap();
    let stub = ann.client(pod).queue_stub();
    let reads = (0..30).map(|_| async {
        let reply =
            stub.clone().get_message(GetMessageRequest { message_id: "long".to_owned() }).await;
        reply.unwrap().into_inner().message.unwrap().content.unwrap().text.len()
    });
    assert_eq!(futures_util::future::join_all(reads).await, [text.len(); 30]);
}

#[tokio::test]
async fn unread_files_do_not_hold_up_their_own_tenants_calls() {
    let cluster = cluster(1).start().await;
    let (pod, shop) = (cluster.pod(0), Caller::backend("shop"));
    let attachments =
        vec![Attachment { data: Some(vec![0; 1 << 20].into()), ..Default::default() }];
    let client = shop.client(pod);
    client.send(SendRequest { attachments, ..message("files", "file", "") }).await.unwrap();
    let sent = client.get_message(GetMessageRequest { message_id: "file".to_owned() }).await;
    let media_id = sent.unwrap().message.unwrap().content.unwrap().attachments.remove(0).media_id;

    let mut stub = queue_service_client::QueueServiceClient::new(caller::channel(pod));
    let mut unread = Vec::new();
    for _ in 0..400 {
        let request = shop.request(ReadFileRequest { media_id: media_id.clone() });
        unread.push(stub.read_file(request).await.unwrap());
    }
    let refused = r#"turnq_share_refusals_total{resource="reply_bytes"}"#;
    eventually("a read gives up waiting", async || pod.metric(refused).await > 0.0).await;
    // The tenant's share is 84 MiB, and its other streams pause at 63.
    let mib = pod.metric(r#"turnq_share_used{resource="reply_bytes"}"#).await / f64::from(1 << 20);
    assert!((50.0..60.0).contains(&mib), "unread files hold {mib} MiB");
    take_a_turn(pod, &shop).await;
}
