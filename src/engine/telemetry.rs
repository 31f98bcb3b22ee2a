//! Logs, metrics and spans of what has been committed. None of them holds message content.

use std::{
    collections::{BTreeMap, HashMap},
    time::{Duration, Instant, SystemTime},
};

use metrics::{Counter, Histogram, counter, histogram};
use opentelemetry::{
    Context, KeyValue, global,
    propagation::TextMapPropagator,
    trace::{Span, SpanBuilder, Tracer},
};
use opentelemetry_sdk::propagation::TraceContextPropagator;
use tokio::time::sleep;

use super::{Engine, core::Report};
use crate::{
    queue::{EventKind, Item, OutcomeKind, Phase, Run, Thread, Time, Trace},
    store::Key,
};

/// How many pool names become label values. The rest are summed under [`OTHER_POOLS`].
const MAX_POOL_LABELS: usize = 100;
const OTHER_POOLS: &str = "(other)";
const MAX_POOLS_MEASURED: usize = 1000;
const MEASURE_INTERVAL: Duration = Duration::from_secs(5);
/// The gauges of the pools are read so seldom that this takes at most one part in this many of a
/// connection's time.
const MEASURE_SHARE: u32 = 100;

/// The context in which spans continue a stored trace.
pub fn trace_context(trace: &Trace) -> Context {
    let headers = [("traceparent", &trace.traceparent), ("tracestate", &trace.tracestate)];
    let headers: HashMap<_, _> =
        headers.into_iter().map(|(name, value)| (name.to_owned(), value.clone())).collect();
    TraceContextPropagator::new().extract_with_context(&Context::new(), &headers)
}

/// A proto enum's value as logs and labels spell it: `EVENT_KIND_STARTED` is `started`.
fn word(name: &str) -> String {
    name.splitn(3, '_').last().unwrap_or(name).to_ascii_lowercase()
}

/// Logs and counts commits. It keeps the words and metrics that every turn needs, so that it does not
/// look them up each time. Each is made at its first use.
#[derive(Default)]
pub(super) struct Reporter {
    events: BTreeMap<EventKind, String>,
    outcomes: BTreeMap<OutcomeKind, (String, Counter)>,
    messages: Option<Counter>,
    wait_seconds: Option<Histogram>,
    run_seconds: Option<Histogram>,
}

impl Reporter {
    pub fn report(&mut self, Report { key, base, thread, changes }: &Report) {
        for event in &changes.events {
            let id = event.message_id.as_str();
            let lead = thread.run.as_ref().map(|run| run.lead()).filter(|lead| lead.id == id);
            let item = changes.items.get(id).or(lead);
            match event.kind {
                EventKind::Enqueued => {
                    self.messages
                        .get_or_insert_with(|| counter!("turnq_messages_total"))
                        .increment(1);
                    if let Some(due) = item.and_then(|item| item.due()) {
                        histogram!("turnq_timer_late_seconds").record(thread.updated.since(due));
                    }
                }
                EventKind::RunnerLost => counter!("turnq_takeovers_total").increment(1),
                EventKind::RetryLater => counter!("turnq_retries_later_total").increment(1),
                EventKind::HandedOut => {
                    self.waited(key, thread);
                    continue;
                }
                _ => {}
            }
            let outcome = item.and_then(|item| item.outcome.as_deref());
            let outcome = outcome.filter(|_| event.kind == EventKind::Ended).map(|outcome| {
                let (name, runs) = self.outcomes.entry(outcome.kind).or_insert_with_key(|kind| {
                    let name = word(kind.as_str_name());
                    (name.clone(), counter!("turnq_runs_total", "outcome" => name))
                });
                runs.increment(1);
                name.as_str()
            });
            let name =
                self.events.entry(event.kind).or_insert_with_key(|it| word(it.as_str_name()));
            let trace = item.and_then(|item| item.trace.as_deref());
            tracing::info!(
                target: "turnq::events",
                event = name.as_str(),
                tenant = key.tenant(),
                thread_id = key.id(),
                message_id = Some(id).filter(|id| !id.is_empty()),
                version = thread.version,
                outcome,
                trace_id = trace.and_then(|trace| trace.traceparent.get(3..35)),
            );
        }
        if let Some(run) = &base.run
            && let Phase::Held { deadline, .. } = run.phase
            && thread.held(run.id(), base.fence).is_none()
        {
            let began = Time(deadline.0 - run.time_left.as_micros() as i64);
            let seconds = self.run_seconds.get_or_insert_with(|| histogram!("turnq_run_seconds"));
            seconds.record(thread.updated.since(began));
            span("turnq.run", key, run.lead(), began, thread.updated);
        }
    }

    /// Reports the time from a message's send to the first hand-out of its run.
    fn waited(&mut self, key: &Key, thread: &Thread) {
        let is_first =
            |run: &&Run| run.attempt == 1 && run.resumption.is_none() && run.retries.is_none();
        let first = thread.run.iter().filter(is_first);
        for item in first.flat_map(|run| &run.items).filter(|item| item.generation == 1) {
            let seconds = self.wait_seconds.get_or_insert_with(|| histogram!("turnq_wait_seconds"));
            seconds.record(thread.updated.since(item.created));
            span("turnq.wait", key, item, item.created, thread.updated);
        }
    }
}

/// A wait or a run may begin on one pod and end on another, so its span is made at its end.
fn span(name: &'static str, key: &Key, item: &Item, start: Time, end: Time) {
    let Some(trace) = &item.trace else { return };
    let wall = |time: Time| SystemTime::UNIX_EPOCH + time.since(Time(0));
    let builder = SpanBuilder::from_name(name).with_start_time(wall(start)).with_attributes([
        KeyValue::new("turnq.tenant", key.tenant().to_owned()),
        KeyValue::new("turnq.thread_id", key.id().to_owned()),
        KeyValue::new("turnq.message_id", item.id.clone()),
    ]);
    let mut span = global::tracer("turnq").build_with_context(builder, &trace_context(trace));
    span.end_with_timestamp(wall(end));
}

/// Keeps the gauges of each pool current. They describe the whole deployment, on every pod.
pub(super) async fn measure_pools(engine: Engine) {
    const GAUGES: [&str; 4] = [
        "turnq_waiting_messages",
        "turnq_ready_threads",
        "turnq_running_threads",
        "turnq_oldest_ready_seconds",
    ];
    let mut pools = HashMap::from([("default".to_owned(), [0.0; 4])]);
    loop {
        let asked = Instant::now();
        let Ok(loads) = engine.store.pool_loads(MAX_POOLS_MEASURED).await else {
            sleep(MEASURE_INTERVAL).await;
            continue;
        };
        pools.values_mut().for_each(|values| *values = [0.0; 4]);
        for load in loads {
            let named = pools.len() < MAX_POOL_LABELS || pools.contains_key(&load.pool);
            let values =
                pools.entry(if named { load.pool } else { OTHER_POOLS.to_owned() }).or_default();
            let age = load.oldest_ready.map(|since| engine.now().since(since)).unwrap_or_default();
            values[0] += load.waiting as f64;
            values[1] += load.ready as f64;
            values[2] += load.running as f64;
            values[3] = age.as_secs_f64().max(values[3]);
        }
        for (pool, values) in &pools {
            for (name, value) in GAUGES.into_iter().zip(values) {
                metrics::gauge!(name, "pool" => pool.clone()).set(*value);
            }
        }
        let streams = engine.admission.streams.used();
        metrics::gauge!("turnq_streams").set(streams as f64);
        sleep(MEASURE_INTERVAL.max(asked.elapsed() * MEASURE_SHARE).min(MEASURE_INTERVAL * 12))
            .await;
    }
}
