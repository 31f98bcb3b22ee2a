//! Every decision that a pod makes about commits, dispatch and leases.
//!
//! Nothing here does I/O, reads a clock or draws from a global random source. [`Event`]s and the
//! time go in, and [`Effect`]s and the next deadline come out. A pod runs this against Postgres and
//! Redis, and the simulation runs the same code against models of them. So that a seed replays
//! exactly, a map that is iterated must have a fixed order: use `IndexMap` or `BTreeMap`.

mod broadcast;
mod cache;
mod clock;
mod commit;
mod dispatch;
mod drafting;
mod events;
mod job;
mod lane;
mod lanes;
mod leases;
mod news;
mod poll;
mod sweeper;
pub mod tuning;

use std::{
    collections::{HashSet, VecDeque},
    time::{Duration, Instant},
};

use fastrand::Rng;
use indexmap::IndexMap;

pub use clock::Clock;
pub use drafting::Drafted;
pub use events::{
    Done, Effect, Event, HeldRun, Hello, Instruction, Purpose, Receipt, Report, StreamId, Ticket,
};
pub use job::{overloaded, weight};
pub use lanes::connection_of;

use crate::{
    cluster::{LeaseCall, LeaseReply, PodId},
    queue::{Command, Limits, Time},
    store::{Epoch, Key, Query, Rows, StoreError},
};
use job::{Asker, Job};

#[derive(Clone, Debug)]
pub struct Settings {
    pub limits: Limits,
    pub lease: Duration,
    /// How long runs go on while this pod cannot reach Postgres.
    pub outage_grace: Duration,
    pub poll_interval: Duration,
    /// How long a request may wait for its commit to begin.
    pub patience: Duration,
    /// How many lanes there are, not counting their twins.
    pub lanes: usize,
    /// Whether this pod reaps runners, repairs overdue threads and erases deleted ones.
    pub sweeper: bool,
    pub redis: bool,
}

pub struct Core {
    settings: Settings,
    pod: PodId,
    now: Instant,
    rng: Rng,
    clock: Clock,
    effects: VecDeque<Effect>,
    stopping: bool,
    /// `None` until Postgres has first answered.
    epoch: Option<Epoch>,
    /// When the epoch last changed.
    epoch_since: Option<Instant>,
    /// The number above which a new thread's versions begin. `None` until the first load of an
    /// epoch.
    floor: Option<i64>,
    /// Tenants that had a cap or a quota when they were last loaded.
    governed: HashSet<String>,
    cache: cache::Cache,
    lanes: lanes::Lanes,
    /// How many jobs that nobody waits for are in the lanes.
    unattended: usize,
    jobs_begun: usize,
    broadcasts: IndexMap<Ticket, broadcast::Broadcast>,
    dispatch: dispatch::Dispatch,
    /// The threads that callers watch on this pod.
    watched: IndexMap<Key, news::Watched>,
    leases: leases::Leases,
    poll: poll::Poll,
    sweeper: sweeper::Sweeper,
    drafts: Option<Vec<Drafted>>,
}

impl Core {
    /// `wall` is the pod's own clock, which stands in for the database's until that has answered.
    pub fn new(settings: Settings, seed: u64, now: Instant, wall: Time) -> Self {
        let mut rng = Rng::with_seed(seed);
        let pod = rng.u64(..);
        Self {
            pod,
            now,
            clock: Clock::new(now, wall),
            effects: VecDeque::new(),
            stopping: false,
            epoch: None,
            epoch_since: None,
            floor: None,
            governed: HashSet::new(),
            cache: cache::Cache::default(),
            lanes: lanes::Lanes::new(settings.lanes, &mut rng, now),
            unattended: 0,
            jobs_begun: 0,
            broadcasts: IndexMap::new(),
            dispatch: dispatch::Dispatch::new(pod, rng.fork(), now),
            watched: IndexMap::new(),
            leases: leases::Leases::new(now),
            poll: poll::Poll::new(now),
            sweeper: sweeper::Sweeper::new(now),
            drafts: None,
            rng,
            settings,
        }
    }

    pub fn pod(&self) -> PodId {
        self.pod
    }

    pub fn clock(&self) -> Clock {
        self.clock
    }

    /// Takes in one event. Call [`advance`](Self::advance) after the last that is at hand, so
    /// that requests which arrive together share a commit.
    pub fn handle(&mut self, now: Instant, event: Event) {
        self.set_time(now);
        match event {
            Event::Submit { ticket, thread, request } => {
                self.enqueue(Job::new(thread, request, Asker::Caller(ticket), now));
            }
            Event::Broadcast { ticket, requests } => self.begin_broadcast(ticket, requests),
            Event::Watch(thread) => self.watch(thread),
            Event::Unwatch(thread) => self.unwatch(&thread),
            Event::Hello { ticket, stream, hello } => self.hello(ticket, stream, hello),
            Event::Renew { ticket, stream, slots, heard } => {
                self.renew(ticket, stream, slots, heard);
            }
            Event::Heartbeat { stream, slots, held } => self.compare_holdings(stream, slots, &held),
            Event::Settle { ticket, runner, run, request } => {
                // The settle goes first, so that a hand-out for the freed slot can share its commit.
                let asker = Asker::Settle { ticket, runner: runner.clone(), run: run.clone() };
                self.enqueue(Job::new(run.thread.clone(), request, asker, now));
                self.dispatch.begin_settle(&runner, &run);
            }
            Event::Flush { runner, stream, receipt } => {
                self.dispatch.flush(&runner, stream, receipt);
            }
            Event::SnapshotSkipped(thread) => self.dispatch.snapshot_skipped(&thread),
            Event::Left(stream) => self.left(stream),
            Event::Hints { from, hints } => self.hear(from, hints),
            Event::Postgres(purpose, result) => self.postgres_answered(purpose, result),
            Event::Redis(purpose, result) => self.redis_answered(purpose, result.ok()),
            Event::Stop => {
                self.stopping = true;
                self.declare_farewell();
            }
        }
        self.take_from_dispatch();
    }

    /// Does whatever is due, and says when to call it again if no event comes first.
    pub fn advance(&mut self, now: Instant) -> Option<Instant> {
        self.set_time(now);
        let mut background = None;
        if !self.stopping {
            self.dispatch.advance();
            self.take_from_dispatch();
        }
        self.advance_renewals();
        let commits = earliest([self.advance_lanes(), self.advance_broadcasts()]);
        if !self.stopping {
            self.advance_scans();
            background = earliest([
                self.dispatch.deadline(),
                self.advance_poll(),
                self.advance_sweeper(),
                self.advance_declarations(),
                self.advance_reaper(),
            ]);
        }
        earliest([commits, background])
    }

    /// How many jobs have gone into batches since the last call.
    pub fn take_jobs_begun(&mut self) -> usize {
        std::mem::take(&mut self.jobs_begun)
    }

    /// Takes in how long the pod has just worked on each job of a large batch, from the events
    /// before it until its statement was sent. Lanes are split only once this has been called.
    pub fn note_job_time(&mut self, took: Duration) {
        self.lanes.note_job_time(took);
    }

    pub fn next_effect(&mut self) -> Option<Effect> {
        self.effects.pop_front()
    }

    /// Whether it was told to stop, and has answered every request since.
    pub fn has_stopped(&self) -> bool {
        self.stopping
            && self.lanes.iter().all(lane::Lane::is_empty)
            && self.broadcasts.is_empty()
            && !self.leases.is_declaring()
    }

    /// How each version since the last call was drafted. Nothing is kept until the first call, so
    /// only the simulation, which checks every step of a draft, pays for this.
    pub fn take_drafts(&mut self) -> Vec<Drafted> {
        self.drafts.replace(Vec::new()).unwrap_or_default()
    }

    fn set_time(&mut self, now: Instant) {
        self.now = now;
        self.dispatch.now = now;
    }

    /// The database's clock, as closely as this pod knows it.
    fn time(&self) -> Time {
        self.clock.at(self.now)
    }

    fn epoch_floor(&self) -> i64 {
        self.epoch.map_or(0, |epoch| epoch.floor)
    }

    fn ask_postgres(&mut self, purpose: Purpose, query: Query) {
        self.effects.push_back(Effect::Postgres(purpose, query));
    }

    fn ask_redis(&mut self, purpose: Purpose, call: LeaseCall) {
        self.effects.push_back(Effect::Redis(purpose, call));
    }

    fn postgres_answered(&mut self, purpose: Purpose, result: Result<Rows, StoreError>) {
        match purpose {
            Purpose::Lane(lane) => self.lane_answered(lane, result),
            Purpose::Broadcast(ticket) => self.broadcast_answered(ticket, result),
            Purpose::Poll => self.poll_answered(result),
            Purpose::Scan => self.scan_answered(result),
            Purpose::Sweep => self.sweep_answered(result),
            Purpose::Erasure => self.erasure_answered(result),
            Purpose::Renewals => self.renewals_answered(result),
            Purpose::Declaration => self.declaration_answered(result),
            Purpose::Reaper => self.reaper_heard_postgres(result),
            Purpose::Renewal { .. } | Purpose::Unheeded => {}
        }
    }

    fn redis_answered(&mut self, purpose: Purpose, reply: Option<LeaseReply>) {
        match purpose {
            Purpose::Renewal { stream, heard } => self.renewed_in_redis(stream, heard, reply),
            Purpose::Declaration => self.pulse_answered(reply),
            Purpose::Reaper => self.reaper_heard_redis(reply),
            Purpose::Poll => self.polls_counted(reply),
            _ => {}
        }
    }

    /// Sends on what dispatch has decided: hand-outs to the lanes, and instructions to runners.
    fn take_from_dispatch(&mut self) {
        self.effects.append(&mut self.dispatch.effects);
        while let Some(claim) = self.dispatch.claims.pop_front() {
            let runner = claim.slot.runner.as_str().to_owned();
            let request = Command::HandOut { runner, pool: claim.pool.clone() }.into();
            self.enqueue(Job::new(claim.thread.clone(), request, Asker::Claim(claim), self.now));
        }
    }
}

fn earliest(times: impl IntoIterator<Item = Option<Instant>>) -> Option<Instant> {
    times.into_iter().flatten().min()
}
