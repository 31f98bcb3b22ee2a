//! The way between a pod and each store, on which a call may be late, lost or left unanswered.

use std::{sync::Arc, time::Duration};

use turnq::{
    cluster::{LeaseCall, RedisDown},
    engine::core::{self, Drafted, Purpose, tuning::LOCK_TIMEOUT},
    queue::Time,
    store::{Query, Rows, StoreError},
};

use super::{
    faults::Fault,
    world::{CAP, DATABASE_TIMEOUT, Event, LEASE, TENANTS, World, millis},
};
use crate::models::{Postgres, Redis};

const REDIS_TIMEOUT: Duration = Duration::from_millis(500);

pub struct Stores {
    pub postgres: Postgres,
    /// The second is the old primary, which some pods still use after a failover.
    pub redis: [Redis; 2],
}

/// Who waits for the answer to a call, and until when.
#[derive(Clone, Copy)]
pub struct Caller {
    pod: usize,
    start: u32,
    purpose: Purpose,
    /// `None` if the pod has given up before the call arrives.
    deadline: Option<Time>,
}

pub enum StoreEvent {
    Postgres { caller: Caller, query: Query, drafts: Vec<Drafted> },
    Redis { caller: Caller, server: usize, call: LeaseCall },
}

impl Stores {
    pub fn new() -> Self {
        let mut postgres = Postgres::default();
        postgres.tables.caps.insert(TENANTS[0].to_owned(), (CAP, 0));
        Self { postgres, redis: Default::default() }
    }
}

fn postgres_down(purpose: Purpose) -> core::Event {
    core::Event::Postgres(purpose, Err(StoreError::Unavailable(String::new())))
}

fn redis_down(purpose: Purpose) -> core::Event {
    core::Event::Redis(purpose, Err(RedisDown))
}

impl World {
    /// When a call reaches its store, if it ever does. The pod is told of a failure if that is not
    /// within the timeout. A call that meets a cut may still get through when the cut ends.
    fn dispatch(
        &mut self,
        mut caller: Caller,
        (cut_until, timeout): (Time, Duration),
        failure: fn(Purpose) -> core::Event,
    ) -> Option<(Time, Caller)> {
        let (mut arrival, deadline) = (self.arrival(), self.now + timeout);
        if self.strikes(Fault::StalledCall) {
            arrival = arrival + millis(self.rng.u64(..LEASE.as_millis() as u64 * 3));
        }
        let Caller { pod, start, purpose, .. } = caller;
        if self.now < cut_until && self.mix.refuses {
            self.send_to_core(arrival.min(deadline), pod, start, failure(purpose));
            return None;
        }
        arrival = arrival.max(cut_until);
        caller.deadline = Some(deadline).filter(|deadline| arrival < *deadline);
        if caller.deadline.is_none() {
            self.send_to_core(deadline, pod, start, failure(purpose));
        }
        (caller.deadline.is_some() || self.rng.bool()).then_some((arrival, caller))
    }

    /// Sends the answer back. If it is held up until after the deadline, the pod gets the failure.
    fn reply(
        &mut self,
        caller: Caller,
        held_until: Time,
        answer: core::Event,
        failure: fn(Purpose) -> core::Event,
    ) {
        let Caller { pod, start, purpose, deadline: Some(deadline) } = caller else { return };
        match self.arrival().max(held_until) {
            at if at < deadline => self.send_to_core(at, pod, start, answer),
            _ => self.send_to_core(deadline, pod, start, failure(purpose)),
        }
    }

    fn caller(&self, pod: usize, purpose: Purpose) -> Caller {
        Caller { pod, start: self.pods[pod].start, purpose, deadline: None }
    }

    pub fn ask_postgres(&mut self, pod: usize, purpose: Purpose, query: Query) {
        self.totals.of_twins += u64::from(matches!(purpose, Purpose::Lane(lane) if lane % 2 == 1));
        let mut drafts = Vec::new();
        if let Query::Write(batch) = &query {
            let known = &mut self.pods[pod].drafts;
            let drafted = batch.writes.iter().map(|it| known.remove(&Arc::as_ptr(&it.thread)));
            drafts.extend(drafted.map(|drafted| drafted.expect("every version was drafted")));
        }
        let way = (self.weather.links[pod].to_postgres, DATABASE_TIMEOUT);
        if let Some((at, caller)) = self.dispatch(self.caller(pod, purpose), way, postgres_down) {
            self.at(at, Event::Store(StoreEvent::Postgres { caller, query, drafts }));
        }
    }

    pub fn ask_redis(&mut self, pod: usize, purpose: Purpose, call: LeaseCall) {
        let (server, way) = (self.redis_of(pod), (self.weather.links[pod].to_redis, REDIS_TIMEOUT));
        if let Some((at, caller)) = self.dispatch(self.caller(pod, purpose), way, redis_down) {
            self.at(at, Event::Store(StoreEvent::Redis { caller, server, call }));
        }
    }

    pub fn store_receives(&mut self, event: StoreEvent) {
        match event {
            StoreEvent::Postgres { caller, .. } if self.now < self.weather.postgres_down => {
                self.reply(caller, self.now, postgres_down(caller.purpose), postgres_down);
            }
            StoreEvent::Postgres { caller, query, drafts } => {
                let result = self.run_query(&query, &drafts);
                let mut held_until = self.weather.links[caller.pod].from_postgres;
                if let Err(StoreError::Locked(_)) = result {
                    held_until = held_until.max(self.now + LOCK_TIMEOUT);
                }
                let answer = match self.strikes(Fault::UnknownOutcome) {
                    true => postgres_down(caller.purpose),
                    false => core::Event::Postgres(caller.purpose, result),
                };
                self.reply(caller, held_until, answer, postgres_down);
            }
            StoreEvent::Redis { caller, .. } if self.now < self.weather.redis_down => {
                self.reply(caller, self.now, redis_down(caller.purpose), redis_down);
            }
            StoreEvent::Redis { caller, server, call } => {
                let (redis, weather) = (&mut self.stores.redis[server], &self.weather);
                if self.now < weather.redis_full {
                    redis.leases.retain(|_, _| self.rng.u32(..10) > 1);
                    redis.beats.retain(|_, _| self.rng.u32(..10) > 1);
                }
                let mut reply = redis.perform(&call, Time(self.now.0 + weather.redis_clock));
                if self.mix.nameless_redis {
                    reply.server.clear();
                }
                let held_until = weather.links[caller.pod].from_redis;
                self.reply(
                    caller,
                    held_until,
                    core::Event::Redis(caller.purpose, Ok(reply)),
                    redis_down,
                );
            }
        }
    }

    pub fn postgres_time(&self) -> Time {
        Time(self.now.0 + self.weather.postgres_clock + self.weather.restore_time)
    }

    /// Runs a query in the model, with the checkers around whatever it changes.
    fn run_query(&mut self, query: &Query, drafts: &[Drafted]) -> Result<Rows, StoreError> {
        let mut winners = Vec::new();
        if let Query::Write(batch) = query {
            winners = self.stores.postgres.winners(batch)?;
            for (write, drafted) in batch.writes.iter().zip(drafts) {
                match winners.iter().any(|winner| winner.key == write.key) {
                    true => self.check_commit(write, drafted),
                    false => self.totals.lost += 1,
                }
            }
        }
        let now = self.postgres_time();
        let rows = self.stores.postgres.perform(query, now)?;
        winners.into_iter().for_each(|write| self.check_stored(write));
        if let (Query::Revoke(_), Rows::Keys(revoked)) = (query, &rows) {
            revoked.iter().for_each(|runner| self.check_revoked(runner));
        }
        Ok(rows)
    }

    fn redis_of(&self, pod: usize) -> usize {
        usize::from(self.now < self.weather.links[pod].on_old_redis)
    }

    pub fn carries_hints(&self, from: usize, to: usize) -> bool {
        let (links, down) = (&self.weather.links, self.weather.redis_down);
        links[from].to_redis.max(links[to].from_redis).max(down) <= self.now
            && self.redis_of(from) == self.redis_of(to)
    }
}
