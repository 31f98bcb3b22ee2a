//! A commit lane: which jobs make up the next batch, and when those that lost try again.
//!
//! A batch forms while the one before it commits. A thread's jobs stay together in one group from
//! their first try to their answer, and later jobs join that group, so they keep their order.

use std::{collections::VecDeque, mem, time::Instant};

use indexmap::IndexMap;

use super::{
    drafting::Proposal,
    job::{Job, weight},
    tuning::{BATCH_BYTES, CONTENDED_DELAY, LOSSES_TO_RESERVE, STAND_BACK},
};
use crate::{
    queue::Request,
    store::{Epoch, Key},
};

/// One thread's jobs in a batch, in order.
pub(super) struct Group {
    pub key: Key,
    pub jobs: Vec<Job>,
    /// The thread must be loaded before the next try, because a write of it has lost or was given
    /// up.
    pub must_load: bool,
    /// How often its write has lost the compare-and-set although the thread had just been loaded.
    pub losses: u32,
    /// It seems to wait for another transaction's lock.
    pub locked: bool,
    /// That lock holds up a whole statement, so the group gets a batch to itself.
    pub alone: bool,
}

impl Group {
    fn new(key: Key) -> Self {
        // Nearly every group has one job, and a first push would make room for four.
        Self {
            key,
            jobs: Vec::with_capacity(1),
            must_load: false,
            losses: 0,
            locked: false,
            alone: false,
        }
    }

    pub fn requests(&self) -> impl Iterator<Item = &Request> + Clone {
        self.jobs.iter().map(|job| &job.request)
    }
}

/// What a lane is waiting for.
#[derive(Default)]
pub(super) enum Step {
    #[default]
    Idle,
    /// Waits for the threads of the `unknown` groups to be loaded. The `guessed` groups need no
    /// load, and wait so that both can share one write.
    Loading {
        guessed: Vec<(Group, Proposal)>,
        unknown: Vec<Group>,
        asked: Instant,
    },
    Writing {
        proposals: Vec<(Group, Proposal)>,
        epoch: Option<Epoch>,
        asked: Instant,
    },
}

impl Step {
    pub fn is_idle(&self) -> bool {
        matches!(self, Self::Idle)
    }
}

pub(super) struct Lane {
    /// Names the lane in reservations. A lane has a negative number and a broadcast a positive one,
    /// which is how `reserve.sql` tells them apart.
    pub writer: i64,
    pub step: Step,
    /// Until this time, its writes skip a thread whose row is locked instead of waiting for it.
    pub skip_locked_until: Instant,
    /// Whether its latest statement does so. A join can move that time while one is under way.
    pub is_skipping: bool,
    arrivals: VecDeque<Job>,
    /// Parts of a batch that failed as a whole. They go before anything else.
    parts: Vec<Vec<Group>>,
    /// Groups that go first in the next batch.
    losers: IndexMap<Key, Group>,
    /// Groups that sit out until their time.
    resting: IndexMap<Key, (Instant, Group)>,
    /// The earliest of those times.
    rest_ends: Option<Instant>,
    /// The lane leaves its threads to another pod until then, unless a caller comes first.
    paused_until: Option<Instant>,
}

impl Lane {
    pub fn new(writer: i64, now: Instant) -> Self {
        Self {
            writer,
            step: Default::default(),
            skip_locked_until: now,
            is_skipping: false,
            arrivals: VecDeque::new(),
            parts: Vec::new(),
            losers: IndexMap::new(),
            resting: IndexMap::new(),
            rest_ends: None,
            paused_until: None,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.has_only_arrivals() && self.arrivals.is_empty()
    }

    pub fn push(&mut self, job: Job) {
        self.paused_until.take_if(|_| !job.moves_a_run());
        self.arrivals.push_back(job);
    }

    /// How many jobs wait for their first try.
    pub fn arrivals(&self) -> usize {
        self.arrivals.len()
    }

    pub fn has_only_arrivals(&self) -> bool {
        self.step.is_idle()
            && self.parts.is_empty()
            && self.losers.is_empty()
            && self.resting.is_empty()
    }

    /// Whether it leaves its threads to another pod just now.
    pub fn is_paused(&self, now: Instant) -> bool {
        self.paused_until.is_some_and(|until| now < until)
    }

    /// Decides whether the statement that it is about to send skips locked rows.
    pub fn decide_skipping(&mut self, now: Instant) -> bool {
        self.is_skipping = now < self.skip_locked_until;
        self.is_skipping
    }

    /// Takes all that an idle lane has. The two have no thread in common. Their arrivals are merged
    /// by age, so that the other's do not wait behind younger ones.
    pub fn absorb(&mut self, other: &mut Self) {
        let mut own = mem::take(&mut self.arrivals);
        for job in other.arrivals.drain(..) {
            let older = own.iter().take_while(|it| it.accepted <= job.accepted).count();
            self.arrivals.extend(own.drain(..older));
            self.push(job);
        }
        self.arrivals.append(&mut own);
        self.parts.append(&mut other.parts);
        self.losers.append(&mut other.losers);
        other.resting.drain(..).for_each(|(_, (at, group))| self.retry_at(at, group));
        (other.rest_ends, other.paused_until) = (None, None);
        self.skip_locked_until = self.skip_locked_until.max(other.skip_locked_until);
    }

    /// Moves the arrivals of the chosen threads. An earlier job that stayed here could be overtaken,
    /// so the caller must see to it that there is none.
    pub fn hand_over(&mut self, other: &mut Self, is_chosen: impl Fn(&Key) -> bool) {
        for job in mem::take(&mut self.arrivals) {
            if is_chosen(&job.key) { other.push(job) } else { self.arrivals.push_back(job) }
        }
    }

    pub fn retry(&mut self, group: Group) {
        self.losers.insert(group.key.clone(), group);
    }

    pub fn retry_at(&mut self, at: Instant, group: Group) {
        self.rest_ends = Some(self.rest_ends.map_or(at, |ends| ends.min(at)));
        self.resting.insert(group.key.clone(), (at, group));
    }

    /// One bad row fails a whole statement. Halving the batch again and again finds it.
    pub fn retry_in_halves(&mut self, mut groups: Vec<Group>) {
        self.parts.push(groups.split_off(groups.len() / 2));
        self.parts.push(groups);
    }

    /// Splits a batch that waited for a lock on some other row than a thread's, such as an actor's
    /// usage. Each try that meets the lock stalls the lane. Such a row belongs to one tenant, so
    /// the batch is first halved by tenant. Once one tenant is left, its threads are tried one at a
    /// time, between other batches.
    pub fn retry_apart(&mut self, now: Instant, mut groups: Vec<Group>) {
        groups.sort_by(|a, b| a.key.cmp(&b.key));
        let tenants: Vec<_> = groups.chunk_by(|a, b| a.key.tenant() == b.key.tenant()).collect();
        match tenants[..tenants.len() / 2].iter().map(|groups| groups.len()).sum() {
            0 => groups.into_iter().for_each(|it| self.retry_at(now, Group { alone: true, ..it })),
            half => self.parts.extend([groups.split_off(half), groups]),
        }
    }

    /// After a write: pauses if trying the losers again at once would only get in another pod's way.
    pub fn give_way(&mut self, now: Instant) {
        let mut jobs = self.losers.values().flat_map(|group| &group.jobs).chain(&self.arrivals);
        let reserved_by_another = |group: &Group| group.losses > LOSSES_TO_RESERVE;
        self.paused_until = if self.losers.is_empty() {
            None
        } else if self.arrivals.is_empty() && self.losers.values().all(reserved_by_another) {
            Some(now + CONTENDED_DELAY)
        } else if self.losers.len() > 1 && jobs.all(Job::moves_a_run) {
            Some(now + STAND_BACK)
        } else {
            None
        };
    }

    /// When an idle lane may next have a batch.
    pub fn deadline(&self) -> Option<Instant> {
        self.paused_until.or(self.rest_ends).filter(|_| self.step.is_idle())
    }

    /// The groups to commit next, if the lane is idle and there are any.
    pub fn next_batch(&mut self, now: Instant) -> Option<Vec<Group>> {
        if !self.step.is_idle() {
            return None;
        }
        if let Some(part) = self.parts.pop() {
            return Some(part);
        }
        self.paused_until.take_if(|until| *until <= now);
        if self.paused_until.is_some() {
            return None;
        }
        let mut batch = mem::take(&mut self.losers);
        let mut bytes = 0;
        while bytes < BATCH_BYTES
            && let Some(job) = self.arrivals.pop_front()
        {
            let group = match self.resting.get_mut(&job.key) {
                Some((_, group)) => group,
                None => {
                    bytes += weight(&job.request);
                    batch.entry(job.key.clone()).or_insert_with_key(|key| Group::new(key.clone()))
                }
            };
            group.jobs.push(job);
        }
        let mut batch: Vec<_> = batch.into_values().collect();
        if self.rest_ends.is_some_and(|ends| ends <= now) {
            self.wake(now, &mut batch);
        }
        Some(batch).filter(|batch| !batch.is_empty()).or_else(|| self.parts.pop())
    }

    /// Brings back the resting groups whose time has come. At most one group that must go alone is
    /// let in after each batch, because each of those may stall the lane.
    fn wake(&mut self, now: Instant, batch: &mut Vec<Group>) {
        self.rest_ends = None;
        for (at, group) in mem::take(&mut self.resting).into_values() {
            if now < at || (group.alone && !self.parts.is_empty()) {
                self.retry_at(at, group);
            } else if group.alone {
                self.parts.push(vec![group]);
            } else {
                batch.push(group);
            }
        }
    }
}
