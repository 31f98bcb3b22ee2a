//! The virtual clock, and everything that runs on it.

use std::{
    cmp::Reverse,
    collections::BinaryHeap,
    time::{Duration, Instant},
};

use fastrand::Rng;
use turnq::{
    engine::core::{self, Settings},
    queue::{Limits, OnFailure, Time},
    store::Key,
};

use super::{
    Totals,
    checkers::Checkers,
    clients::{ClientEvent, Clients},
    faults::{Mix, Weather},
    pods::Pod,
    runners::{Runner, RunnerEvent},
    stores::{StoreEvent, Stores},
    streams::{Streams, Up},
};
use crate::workload;

pub const RUNNERS: usize = 4;
pub const THREADS: usize = 8;
/// They use the same ids for their threads and messages.
pub const TENANTS: [&str; 2] = ["capped", "free"];
/// The most runs that runners may hold for the first tenant.
pub const CAP: i64 = 2;
pub const LEASE: Duration = Duration::from_secs(3);
pub const OUTAGE_GRACE: Duration = Duration::from_secs(6);
pub const DATABASE_TIMEOUT: Duration = Duration::from_secs(2);
/// Some day in 2027.
const BEGINNING: Time = Time(1_800_000_000_000_000);
/// For how long faults are dealt.
const STORM: Duration = Duration::from_secs(150);
/// How long a healed world may take to come to rest.
const PATIENCE: Duration = Duration::from_secs(400);

pub enum Event {
    /// For the pod's core, unless the pod has been started again since.
    Core {
        pod: usize,
        start: u32,
        event: core::Event,
    },
    Timer {
        pod: usize,
        at: Time,
    },
    Restart {
        pod: usize,
    },
    Store(StoreEvent),
    /// From a runner, on one of its streams.
    Up {
        stream: usize,
        message: Up,
    },
    Runner(usize, RunnerEvent),
    Client(ClientEvent),
    Fault,
}

pub struct World {
    pub seed: u64,
    pub step: u64,
    /// The true time. Each store's clock differs from it by an offset that jumps.
    pub now: Time,
    pub rng: Rng,
    pub settings: Settings,
    pub keys: [Key; THREADS],
    pub mix: Mix,
    pub weather: Weather,
    pub healed: bool,
    pub stores: Stores,
    pub pods: Vec<Pod>,
    pub streams: Streams,
    pub runners: [Runner; RUNNERS],
    pub clients: Clients,
    pub checkers: Checkers,
    pub totals: Totals,
    /// Stands for [`BEGINNING`] on every pod's monotonic clock. Only differences from it matter.
    origin: Instant,
    /// What is to come: its time, a number that keeps the order of ties, and its place in `events`.
    calendar: BinaryHeap<Reverse<(Time, u64, usize)>>,
    scheduled: u64,
    events: Vec<Option<Event>>,
    vacant: Vec<usize>,
}

pub fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}

impl World {
    pub fn new(seed: u64, totals: Totals) -> Self {
        let mut rng = Rng::with_seed(seed);
        let mix = Mix::choose(seed, &mut rng);
        let policies = [OnFailure::PauseUnlessLost, OnFailure::Continue, OnFailure::Pause];
        let settings = Settings {
            limits: Limits { on_failure: policies[(seed % 3) as usize], ..workload::limits() },
            lease: LEASE,
            outage_grace: OUTAGE_GRACE,
            poll_interval: millis(500),
            patience: DATABASE_TIMEOUT,
            lanes: rng.usize(1..=2),
            sweeper: true,
            redis: mix.redis,
        };
        let mut world = Self {
            seed,
            step: 0,
            now: BEGINNING,
            settings,
            keys: std::array::from_fn(|at| Key::new(TENANTS[at % 2], &(at / 2).to_string())),
            mix,
            weather: Weather::default(),
            healed: false,
            stores: Stores::new(),
            pods: (0..rng.usize(2..=3)).map(|_| Pod::default()).collect(),
            streams: Streams::default(),
            runners: Default::default(),
            clients: Clients::new(&mut rng),
            checkers: Checkers::default(),
            totals,
            origin: Instant::now(),
            calendar: BinaryHeap::new(),
            scheduled: 0,
            events: Vec::new(),
            vacant: Vec::new(),
            rng,
        };
        (0..world.pods.len()).for_each(|pod| world.start_pod(pod));
        (0..RUNNERS).for_each(|runner| world.start_runner(runner));
        world.soon(200, Event::Client(ClientEvent::NewCall));
        world.after(LEASE, Event::Fault);
        world
    }

    pub fn run(&mut self) {
        self.run_for(STORM);
        self.heal();

        // With no further call, everything that may run does.
        self.come_to_rest();
        // What is left waits for a person, and drains once they act.
        let deadline = self.now + PATIENCE;
        while self.unblock() {
            self.come_to_rest();
            assert!(self.now < deadline, "never stranded: the queues do not drain");
        }
        self.run_for(LEASE);
        self.check_drained();
        self.totals.steps += self.step;
    }

    fn come_to_rest(&mut self) {
        let deadline = self.now + PATIENCE;
        while let Some(unfinished) = self.unfinished() {
            assert!(self.now < deadline, "never stranded: {unfinished}");
            self.delete_schedules();
            self.run_for(LEASE / 2);
        }
    }

    fn run_for(&mut self, span: Duration) {
        let end = self.now + span;
        while let Some(&Reverse((at, _, place))) = self.calendar.peek().filter(|it| it.0.0 <= end) {
            self.calendar.pop();
            self.vacant.push(place);
            (self.now, self.step) = (at, self.step + 1);
            match self.events[place].take().expect("an event happens once") {
                Event::Core { pod, start, event } => self.deliver(pod, start, event),
                Event::Timer { pod, at } => self.timer(pod, at),
                Event::Restart { pod } => self.start_pod(pod),
                Event::Store(event) => self.store_receives(event),
                Event::Up { stream, message } => self.stream_receives(stream, message),
                Event::Runner(runner, event) => self.runner_receives(runner, event),
                Event::Client(event) => self.client_event(event),
                Event::Fault => self.deal_faults(),
            }
        }
        self.now = end;
    }

    pub fn at(&mut self, time: Time, event: Event) {
        let place = self.vacant.pop().unwrap_or_else(|| {
            self.events.push(None);
            self.events.len() - 1
        });
        self.events[place] = Some(event);
        self.scheduled += 1;
        self.calendar.push(Reverse((time.max(self.now), self.scheduled, place)));
    }

    pub fn after(&mut self, delay: Duration, event: Event) {
        self.at(self.now + delay, event);
    }

    pub fn soon(&mut self, within_millis: u64, event: Event) {
        let delay = Duration::from_micros(self.rng.u64(1..within_millis * 1000));
        self.after(delay, event);
    }

    /// When something that is sent now arrives over a healthy network.
    pub fn arrival(&mut self) -> Time {
        self.now + Duration::from_micros(self.rng.u64(100..12_000))
    }

    pub fn instant(&self) -> Instant {
        self.origin + self.now.since(BEGINNING)
    }

    /// The first whole microsecond at which the instant has come.
    pub fn time_of(&self, instant: Instant) -> Time {
        BEGINNING + (instant - self.origin + Duration::from_nanos(999))
    }

    /// The thread's place in [`keys`](Self::keys).
    pub fn index_of(&self, thread: &Key) -> usize {
        self.keys.iter().position(|key| key == thread).expect("one of the world's threads")
    }
}
