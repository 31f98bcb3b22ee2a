//! Runs the state machine against the stores. Any pod serves any thread, and nothing is
//! acknowledged or delivered before its commit.
//!
//! [`core`] makes every decision about commits, dispatch and leases, with no I/O. `driver` is the
//! task that runs it against Postgres and Redis, and [`Engine`] is the way in for the service.
//!
//! The engine may use both stores. It knows nothing of credentials or transports, and it changes a
//! thread only through the state machine.

mod actor_erasure;
mod admission;
pub mod core;
mod driver;
mod erasure;
mod session;
mod telemetry;
mod upkeep;
mod usage_reports;
mod watch;

use std::{
    ops::Deref,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    thread::available_parallelism,
    time::{Duration, Instant, SystemTime},
};

use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

pub use self::core::{Done, HeldRun, Instruction};
pub use erasure::Erasure;
pub use session::Session;
pub use telemetry::trace_context;
pub use watch::Watch;

use self::core::{Clock, Core, Event, Settings, Ticket};
use crate::{
    cluster::{Output, OutputLimits, Redis},
    queue::{Command, ErrorReason, Limits, Refusal, Request, Time},
    shares::Permit,
    store::{Key, Store},
    task,
};
use admission::{Admission, Author};
use driver::{Message, Waiter};

#[derive(Clone, Debug)]
pub struct Config {
    pub limits: Limits,
    pub lease_ttl: Duration,
    /// How long runs go on while their pod cannot reach Postgres.
    pub outage_grace: Duration,
    /// How long ended messages and idle threads are kept.
    pub retention: Duration,
    /// How long a file that no message has is kept.
    pub upload_ttl: Duration,
    pub output: OutputLimits,
    /// How often a pod looks in Postgres for what no wake-up has told it.
    pub poll_interval: Duration,
    /// Whether this pod reaps runners, repairs overdue threads and applies retention.
    pub sweeper: bool,
    /// How many commits may be under way at once. On few CPUs, fewer and fuller batches are faster.
    pub lanes: usize,
    /// Watches, awaits, follows and file reads together. Runners have their own room too.
    pub max_streams: usize,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            limits: Limits::default(),
            lease_ttl: Duration::from_secs(15),
            outage_grace: Duration::from_secs(180),
            retention: Duration::from_secs(7 * 24 * 3600),
            upload_ttl: Duration::from_secs(3600),
            output: OutputLimits::default(),
            poll_interval: Duration::from_millis(500),
            sweeper: true,
            lanes: available_parallelism().map_or(1, |cpus| (cpus.get() / 2).clamp(1, 4)),
            max_streams: 20_000,
        }
    }
}

#[derive(Clone)]
pub struct Engine(Arc<Shared>);

pub struct Shared {
    pub config: Config,
    /// For reads. Every change to a thread goes through [`Engine::submit`].
    pub store: Store,
    pub redis: Option<Redis>,
    pub output: Output,
    settings: Settings,
    inbox: mpsc::UnboundedSender<Message>,
    /// The last number that was given to a request or a runner's stream.
    numbers: AtomicU64,
    /// A copy of the core's clock, so that the service can read the time without asking the driver.
    clock: Mutex<Clock>,
    watchers: watch::Watchers,
    admission: Admission,
    draining: CancellationToken,
    stopping: CancellationToken,
    tasks: TaskTracker,
}

impl Deref for Engine {
    type Target = Shared;

    fn deref(&self) -> &Shared {
        &self.0
    }
}

impl Engine {
    pub fn start(store: Store, redis: Option<Redis>, config: Config) -> Self {
        let settings = Settings {
            limits: config.limits.clone(),
            lease: config.lease_ttl,
            outage_grace: config.outage_grace,
            poll_interval: config.poll_interval,
            patience: store.timeout(),
            lanes: config.lanes,
            sweeper: config.sweeper,
            redis: redis.is_some(),
        };
        let wall = Time(0) + SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let core = Core::new(settings.clone(), fastrand::u64(..), Instant::now(), wall);
        let (inbox, messages) = mpsc::unbounded_channel();
        let engine = Self(Arc::new(Shared {
            store,
            output: Output::start(redis.clone(), config.output),
            redis,
            settings,
            inbox,
            numbers: AtomicU64::new(0),
            clock: Mutex::new(core.clock()),
            watchers: watch::Watchers::default(),
            admission: Admission::new(config.max_streams),
            draining: CancellationToken::new(),
            stopping: CancellationToken::new(),
            tasks: TaskTracker::new(),
            config,
        }));
        let driver = driver::run(engine.clone(), core, messages);
        task::spawn_essential("the engine", engine.tasks.track_future(driver));
        engine.in_background("the pools' gauges", telemetry::measure_pools(engine.clone()));
        if engine.config.sweeper {
            engine.in_background("upkeep", upkeep::keep_up(engine.clone()));
        }
        engine
    }

    /// Runs work until the pod stops.
    pub fn in_background(
        &self,
        name: &'static str,
        work: impl Future<Output = ()> + Send + 'static,
    ) {
        self.until_done(name, self.stopping.clone().run_until_cancelled_owned(work));
    }

    /// Runs work that a [shutdown](Self::shutdown) waits for.
    pub fn until_done(&self, name: &'static str, work: impl Future<Output: Send> + Send + 'static) {
        task::spawn_essential(name, self.tasks.track_future(async move { _ = work.await }));
    }

    /// Drops the message if the pod has stopped.
    fn send(&self, message: Message) {
        _ = self.inbox.send(message);
    }

    fn next_number(&self) -> u64 {
        self.numbers.fetch_add(1, Relaxed)
    }

    /// Gives the core an event with a new ticket, and waits for its answer. The room is kept until
    /// then, even if the caller goes away.
    async fn ask(
        &self,
        room: Option<Permit>,
        event: impl FnOnce(Ticket) -> Event,
    ) -> Result<Vec<Done>, Refusal> {
        let (ticket, (answer, answered)) = (self.next_number(), oneshot::channel());
        let waiter = Waiter { answer: Some(answer), _room: room };
        self.send(Message::Request(event(ticket), ticket, waiter));
        answered.await.unwrap_or_else(|_| Err(draining()))
    }

    /// Applies a request to a thread, and answers once that is on disk.
    pub async fn submit(&self, key: Key, request: Request) -> Result<Done, Refusal> {
        self.submit_within(Author::Caller, key, request).await
    }

    /// The same for a runner's request.
    pub async fn submit_for_runner(&self, key: Key, command: Command) -> Result<Done, Refusal> {
        self.submit_within(Author::Runner, key, command.into()).await
    }

    async fn submit_within(
        &self,
        author: Author,
        key: Key,
        request: Request,
    ) -> Result<Done, Refusal> {
        let room = Some(self.admission.admit(author, &key, &request)?);
        let done = self.ask(room, |ticket| Event::Submit { ticket, thread: key, request }).await;
        Ok(done?.swap_remove(0))
    }

    /// Applies each request to its own thread. If one is refused, none is applied.
    pub async fn broadcast(&self, requests: &[(Key, Request)]) -> Result<Vec<Done>, Refusal> {
        let room = self.admission.admit_all(requests)?;
        self.ask(room, |ticket| Event::Broadcast { ticket, requests: requests.to_vec() }).await
    }

    /// The database's clock, as closely as this pod knows it.
    pub fn now(&self) -> Time {
        self.clock.lock().at(Instant::now())
    }

    /// Resolves, with what to tell a stream, once the pod has begun to drain.
    pub fn drained(&self) -> impl Future<Output = Refusal> + Send + use<> {
        let cancelled = self.draining.clone().cancelled_owned();
        async move {
            cancelled.await;
            draining()
        }
    }

    /// Tells every stream to move to another pod. Other calls are still served.
    pub fn begin_drain(&self) {
        self.draining.cancel();
    }

    /// Finishes the commits that have been accepted, and stops.
    pub async fn shutdown(&self) {
        self.begin_drain();
        self.stopping.cancel();
        self.send(Message::Event(Event::Stop));
        self.tasks.close();
        self.tasks.wait().await;
    }
}

fn draining() -> Refusal {
    Refusal::new(ErrorReason::Draining, "This pod is shutting down. Connect to another.")
}
