//! The task that owns the core. It feeds it events and the time, and carries out its effects.
//! The simulation takes its place, so a decision that is made here is not simulated.

use std::{
    collections::HashMap,
    future::{pending, ready},
    iter,
    panic::AssertUnwindSafe,
    pin::pin,
    time::{Duration, Instant},
};

use futures_util::{FutureExt, StreamExt, future::BoxFuture, stream::FuturesUnordered};
use tokio::{
    sync::{OwnedSemaphorePermit, mpsc, oneshot},
    task::yield_now,
    time::sleep,
};
use tokio_util::sync::CancellationToken;

use super::{
    Engine,
    core::{
        Core, Done, Effect, Event, Instruction, Purpose, Report, StreamId, Ticket, connection_of,
        tuning::LOCK_TIMEOUT,
    },
    telemetry::Reporter,
};
use crate::{
    cluster::{RedisDown, Wakeups},
    queue::Refusal,
    shares::Permit,
    store::{Query, Rows, Store, StoreError},
};

/// How many messages are taken in before the stores' answers get their turn.
const MESSAGES_PER_TURN: usize = 1024;
/// Commits are logged and counted when there is nothing else to do, or once this many wait.
const MAX_UNREPORTED: usize = 1024;
/// The work on a smaller batch is not timed, because most of it does not grow with the batch.
const MIN_TIMED_JOBS: usize = 16;
/// If a job seems to take longer, the pod has probably been kept from running. This bounds the first
/// timing, which the estimate takes whole.
const MAX_JOB_TIME: Duration = Duration::from_micros(100);
/// A runner that is further behind gets no snapshots.
const MAX_UNREAD_FOR_SNAPSHOT: usize = 1024;

/// What the rest of the pod sends to the driver. Each sender bounds what it has under way.
pub(super) enum Message {
    Event(Event),
    /// An event whose room is given back once it has been taken in.
    Counted {
        event: Event,
        _room: OwnedSemaphorePermit,
    },
    /// An event with a ticket.
    Request(Event, Ticket, Waiter),
    /// Where a stream's instructions go. It is sent before the stream's hello.
    Outbox(StreamId, Outbox),
}

pub(super) struct Waiter {
    pub answer: Option<oneshot::Sender<Result<Vec<Done>, Refusal>>>,
    pub _room: Option<Permit>,
}

#[derive(Clone)]
pub(super) struct Outbox {
    pub instructions: mpsc::Sender<Instruction>,
    /// Ends the stream without waiting for its instructions to be read.
    pub evicted: CancellationToken,
}

impl Outbox {
    /// A runner that does not read its stream is cut off. When it connects again, it is told
    /// whatever it missed.
    pub fn send(&self, instruction: Instruction) {
        if self.instructions.try_send(instruction).is_err() {
            self.evicted.cancel();
        }
    }

    fn unread(&self) -> usize {
        self.instructions.max_capacity() - self.instructions.capacity()
    }
}

/// Connections to Postgres, so that one kind of work cannot hold up another.
struct Connections {
    lanes: Vec<Store>,
    poll: Store,
    scans: Store,
    sweeps: Store,
    erasure: Store,
    renewals: Store,
    reaper: Store,
    /// The pool of the pod's reads.
    shared: Store,
}

impl Connections {
    fn new(store: &Store, lanes: usize) -> Self {
        Self {
            lanes: (0..lanes.max(1)).map(|_| store.with_lock_timeout(LOCK_TIMEOUT)).collect(),
            poll: store.dedicated(),
            scans: store.dedicated(),
            sweeps: store.dedicated(),
            erasure: store.dedicated(),
            renewals: store.dedicated(),
            reaper: store.dedicated(),
            shared: store.clone(),
        }
    }

    fn of(&self, purpose: Purpose) -> &Store {
        match purpose {
            Purpose::Lane(lane) => &self.lanes[connection_of(lane)],
            Purpose::Poll => &self.poll,
            Purpose::Scan => &self.scans,
            Purpose::Sweep => &self.sweeps,
            Purpose::Erasure => &self.erasure,
            Purpose::Renewals => &self.renewals,
            Purpose::Reaper | Purpose::Declaration => &self.reaper,
            Purpose::Broadcast(_) | Purpose::Renewal { .. } | Purpose::Unheeded => &self.shared,
        }
    }
}

struct Driver<'a> {
    engine: &'a Engine,
    connections: &'a Connections,
    core: Core,
    wakeups: Option<Wakeups>,
    calls: FuturesUnordered<BoxFuture<'a, Event>>,
    waiters: HashMap<Ticket, Waiter>,
    outboxes: HashMap<StreamId, Outbox>,
    unreported: Vec<Report>,
    reporter: Reporter,
}

/// Runs until the core has stopped. Requests that come later are dropped unanswered.
pub(super) async fn run(engine: Engine, core: Core, mut inbox: mpsc::UnboundedReceiver<Message>) {
    let connections = Connections::new(&engine.store, engine.config.lanes);
    let mut driver = Driver {
        engine: &engine,
        connections: &connections,
        wakeups: engine.redis.as_ref().map(|redis| Wakeups::start(redis, core.pod())),
        core,
        calls: FuturesUnordered::new(),
        waiters: HashMap::new(),
        outboxes: HashMap::new(),
        unreported: Vec::new(),
        reporter: Reporter::default(),
    };
    let (mut timer, mut armed) = (pin!(sleep(Duration::ZERO)), None);
    let mut woke = Instant::now();
    loop {
        let deadline = driver.core.advance(Instant::now());
        driver.carry_out_effects();
        if driver.core.has_stopped() {
            return driver.report();
        }
        let answered = driver.poll_calls();
        driver.note_work(woke.elapsed());
        // Resetting the timer is costly and waking early is harmless, so the timer is only ever
        // moved to an earlier time.
        if let Some(deadline) = deadline.filter(|new| armed.is_none_or(|old| *new < old)) {
            timer.as_mut().reset(deadline.into());
            armed = Some(deadline);
        }
        let hints = async {
            match &mut driver.wakeups {
                Some(wakeups) => wakeups.receive().await,
                None => pending().await,
            }
        };
        let first = tokio::select! {
            biased;
            () = ready(()), if !answered.is_empty() => None,
            Some(answer) = driver.calls.next() => Some(Message::Event(answer)),
            () = &mut timer, if armed.is_some() => {
                armed = None;
                None
            }
            Some((from, hints)) = hints => Some(Message::Event(Event::Hints { from, hints })),
            message = inbox.recv() => message,
            // By now the next batch is with Postgres, and the last one's callers have been woken.
            () = yield_now(), if !driver.unreported.is_empty() => {
                driver.report();
                None
            }
        };
        woke = Instant::now();
        // An answer frees its connection. Polling again sends the statement that waits for it, so
        // that Postgres has work while the answer is taken in.
        let at_hand = answered.into_iter().chain(first).chain(driver.poll_calls());
        let waiting = (0..MESSAGES_PER_TURN).map_while(|_| inbox.try_recv().ok());
        at_hand.chain(waiting).for_each(|message| driver.take_in(message));
    }
}

impl Driver<'_> {
    /// Lets each call to a store go as far as it can without waiting, and gives the answers so far.
    fn poll_calls(&mut self) -> Vec<Message> {
        iter::from_fn(|| self.calls.next().now_or_never()?.map(Message::Event)).collect()
    }

    fn note_work(&mut self, took: Duration) {
        let jobs = self.core.take_jobs_begun();
        // Behind a pooler, a statement is sent only once its transaction is open. By then the pod
        // is busy with the twin's batch, so splitting a lane would gain nothing.
        if jobs >= MIN_TIMED_JOBS && !self.engine.store.is_behind_pooler() {
            self.core.note_job_time(MAX_JOB_TIME.min(took / jobs as u32));
        }
    }

    fn take_in(&mut self, message: Message) {
        let event = match message {
            Message::Event(event) | Message::Counted { event, .. } => event,
            Message::Request(event, ticket, waiter) => {
                self.waiters.insert(ticket, waiter);
                event
            }
            Message::Outbox(stream, outbox) => return drop(self.outboxes.insert(stream, outbox)),
        };
        if let Event::Left(stream) = &event {
            self.outboxes.remove(stream);
        }
        let clock = self.core.clock();
        self.core.handle(Instant::now(), event);
        if self.core.clock() != clock {
            *self.engine.clock.lock() = self.core.clock();
        }
    }

    fn carry_out_effects(&mut self) {
        while let Some(effect) = self.core.next_effect() {
            match effect {
                Effect::Postgres(purpose, query) => {
                    let answer = perform(self.engine, self.connections.of(purpose), query);
                    self.calls.push(answer.map(move |rows| Event::Postgres(purpose, rows)).boxed());
                }
                Effect::Redis(purpose, call) => {
                    let redis = self.engine.redis.as_ref().ok_or(RedisDown);
                    let reply = async move { redis?.perform(call).await };
                    self.calls.push(reply.map(move |reply| Event::Redis(purpose, reply)).boxed());
                }
                Effect::Answer(ticket, result) => {
                    if let Some(answer) = self.waiters.remove(&ticket).and_then(|it| it.answer) {
                        _ = answer.send(result);
                    }
                }
                Effect::Tell(stream, instruction) => self.tell(stream, instruction),
                Effect::Evict(stream) => {
                    self.outboxes.get(&stream).inspect(|outbox| outbox.evicted.cancel());
                }
                Effect::Publish(key, thread) => self.engine.watchers.publish(&key, &thread),
                Effect::Hint(hint) => {
                    if let Some(wakeups) = &self.wakeups {
                        wakeups.send(hint);
                    }
                }
                Effect::Report(report) => self.unreported.push(report),
            }
        }
        if self.unreported.len() >= MAX_UNREPORTED {
            self.report();
        }
    }

    fn tell(&mut self, stream: StreamId, instruction: Instruction) {
        let Some(outbox) = self.outboxes.get(&stream) else { return };
        match instruction {
            Instruction::Snapshot(thread, _) if outbox.unread() >= MAX_UNREAD_FOR_SNAPSHOT => {
                self.core.handle(Instant::now(), Event::SnapshotSkipped(thread));
            }
            instruction => outbox.send(instruction),
        }
    }

    fn report(&mut self) {
        self.unreported.drain(..).for_each(|report| self.reporter.report(&report));
    }
}

/// A panic over a stored row fails only this query, and a lane then halves its batch to find the row.
async fn perform(engine: &Engine, store: &Store, query: Query) -> Result<Rows, StoreError> {
    let answer = async {
        match query {
            Query::Erase { thread, seq } => {
                Ok(Rows::Erased { more: engine.erase_step(store, &thread, seq).await? })
            }
            query => store.perform(query).await,
        }
    };
    let panicked = |_| Err(StoreError::Corrupt("reading or writing it panicked".to_owned()));
    AssertUnwindSafe(answer).catch_unwind().await.unwrap_or_else(panicked)
}
