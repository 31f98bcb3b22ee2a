//! Pods: each is the core that ships, with this file in the place of the task that drives it.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
    time::Duration,
};

use turnq::{
    cluster::Hint,
    engine::core::{self, Core, Done, Drafted, Effect, Ticket},
    queue::{Refusal, Thread, Time},
};

use super::{
    clients::ClientEvent,
    faults::Fault,
    world::{Event, THREADS, World, millis},
};
use crate::workload::percent;

#[derive(Default)]
pub struct Pod {
    /// `None` while the process is down.
    pub core: Option<Core>,
    /// How often the process has been started.
    pub start: u32,
    pub stopping: bool,
    pub frozen_until: Time,
    /// By thread: the last version that a watcher here has seen.
    pub watched: BTreeMap<usize, i64>,
    /// By the address of the version: how it was drafted, until it is sent to Postgres.
    pub drafts: HashMap<*const Thread, Drafted>,
    /// Requests that are not answered yet, each with when it was made.
    pub waiters: BTreeMap<Ticket, (Waiter, Time)>,
    tickets: Ticket,
    timer: Option<Time>,
}

pub enum Waiter {
    Client {
        call: usize,
    },
    /// A hello or a heartbeat, with when the runner sent it.
    Lease {
        stream: usize,
        sent: Time,
    },
    Nobody,
}

impl World {
    pub fn start_pod(&mut self, pod: usize) {
        // Its own wall clock is wrong by up to a minute.
        let wall = Time(self.now.0 + self.rng.i64(-60_000_000..60_000_000));
        let mut core = Core::new(self.settings.clone(), self.rng.u64(..), self.instant(), wall);
        core.take_drafts();
        // Half of the pods seem so slow that two jobs are enough to split a lane.
        if self.rng.bool() {
            core.note_job_time(Duration::from_secs(1));
        }
        let watched = BTreeMap::from([0, self.rng.usize(1..THREADS)].map(|thread| (thread, 0)));
        for &thread in watched.keys() {
            core.handle(self.instant(), core::Event::Watch(self.keys[thread].clone()));
        }
        let start = self.pods[pod].start;
        self.pods[pod] = Pod { core: Some(core), start, watched, ..Pod::default() };
        self.advance(pod);
    }

    /// Ends the process. What it has sent to the stores may still arrive.
    pub fn end_pod(&mut self, pod: usize, restart_at: Time) {
        if self.pods[pod].core.is_some() {
            self.pods[pod] = Pod { start: self.pods[pod].start + 1, ..Pod::default() };
            self.break_streams(pod);
            self.at(restart_at, Event::Restart { pod });
        }
    }

    /// What a SIGTERM does: the streams end, and the core finishes what it has accepted.
    pub fn stop_pod(&mut self, pod: usize) {
        if self.is_serving(pod) && self.pods[pod].frozen_until <= self.now {
            self.pods[pod].stopping = true;
            self.drain_streams(pod);
            self.handle(pod, core::Event::Stop);
        }
    }

    pub fn is_serving(&self, pod: usize) -> bool {
        self.pods[pod].core.is_some() && !self.pods[pod].stopping
    }

    pub fn send_to_core(&mut self, at: Time, pod: usize, start: u32, event: core::Event) {
        self.at(at, Event::Core { pod, start, event });
    }

    pub fn deliver(&mut self, pod: usize, start: u32, event: core::Event) {
        let Pod { frozen_until, start: present, .. } = self.pods[pod];
        if start == present && self.now < frozen_until {
            self.send_to_core(frozen_until, pod, start, event);
        } else if start == present {
            self.handle(pod, event);
        }
    }

    pub fn timer(&mut self, pod: usize, at: Time) {
        let state = &mut self.pods[pod];
        if state.timer == Some(at) && self.now < state.frozen_until {
            let thaw = state.frozen_until;
            self.at(thaw, Event::Timer { pod, at });
        } else if state.timer.take_if(|timer| *timer == at).is_some() {
            self.advance(pod);
        }
    }

    pub fn ticket(&mut self, pod: usize, waiter: Waiter) -> Ticket {
        let state = &mut self.pods[pod];
        state.tickets += 1;
        state.waiters.insert(state.tickets, (waiter, self.now));
        state.tickets
    }

    pub fn handle(&mut self, pod: usize, event: core::Event) {
        let now = self.instant();
        let Some(core) = &mut self.pods[pod].core else { return };
        core.handle(now, event);
        // A busy pod takes in several events before it acts on them.
        match percent(&mut self.rng, 15) {
            true => self.wake_by(pod, self.now + millis(2)),
            false => self.advance(pod),
        }
    }

    fn wake_by(&mut self, pod: usize, at: Time) {
        if self.pods[pod].timer.is_none_or(|timer| at < timer) {
            self.pods[pod].timer = Some(at);
            self.at(at, Event::Timer { pod, at });
        }
    }

    fn advance(&mut self, pod: usize) {
        let now = self.instant();
        let Pod { core: Some(core), drafts, .. } = &mut self.pods[pod] else { return };
        let (deadline, id, stopped) = (core.advance(now), core.pod(), core.has_stopped());
        assert!(deadline.is_none_or(|it| now < it), "the core left undone what was due");
        drafts.extend(core.take_drafts().into_iter().map(|it| (Arc::as_ptr(&it.thread), it)));
        let effects: Vec<_> = std::iter::from_fn(|| core.next_effect()).collect();
        if let Some(deadline) = deadline {
            self.wake_by(pod, self.time_of(deadline));
        }

        let (mut hints, mut answers) = (Vec::new(), Vec::new());
        for effect in effects {
            match effect {
                Effect::Postgres(purpose, query) => self.ask_postgres(pod, purpose, query),
                Effect::Redis(purpose, call) => self.ask_redis(pod, purpose, call),
                Effect::Answer(ticket, result) => answers.push((ticket, result)),
                Effect::Tell(stream, instruction) => self.tell(stream as usize, instruction),
                Effect::Evict(stream) => self.end_stream(stream as usize, None),
                Effect::Publish(key, thread) => {
                    let index = self.index_of(&key);
                    let seen = self.pods[pod].watched.insert(index, thread.version);
                    assert!(seen < Some(thread.version), "a watcher's version did not rise");
                }
                Effect::Hint(hint) => hints.push(hint),
                Effect::Report(_) => {}
            }
        }
        self.publish(pod, id, hints);
        // Last, because an answer may lead straight to the next event for this core.
        answers.into_iter().for_each(|(ticket, result)| self.answered(pod, ticket, result));
        if stopped {
            let restart_at = self.now + millis(self.rng.u64(..5000));
            self.end_pod(pod, restart_at);
        }
    }

    fn answered(&mut self, pod: usize, ticket: Ticket, result: Result<Vec<Done>, Refusal>) {
        match self.pods[pod].waiters.remove(&ticket).expect("a ticket is answered once").0 {
            Waiter::Client { call } if !self.strikes(Fault::LostCall) => {
                let replies = result.map(|done| done.into_iter().map(|it| it.reply).collect());
                self.soon(20, Event::Client(ClientEvent::Answer { call, replies }));
            }
            Waiter::Lease { stream, sent } => self.lease_answered(stream, sent, result.map(drop)),
            _ => {}
        }
    }

    fn publish(&mut self, pod: usize, from: u64, hints: Vec<Hint>) {
        for other in (0..self.pods.len()).filter(|other| *other != pod && !hints.is_empty()) {
            if self.carries_hints(pod, other) && !self.strikes(Fault::LostHint) {
                let (at, event) =
                    (self.arrival(), core::Event::Hints { from, hints: hints.clone() });
                self.send_to_core(at, other, self.pods[other].start, event);
            }
        }
    }
}
