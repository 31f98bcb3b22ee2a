//! Which lane a job joins.
//!
//! A lane by itself leaves Postgres idle while the pod answers one batch and drafts the next. So
//! each lane has a twin on the same connection, which takes half of its threads while batches are
//! large. Postgres then executes one's statement while the pod prepares the other's. That costs a
//! second round trip, so with small batches or a distant Postgres the twin stays empty.

use std::{
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    ops::{Index, IndexMut},
    time::{Duration, Instant},
};

use fastrand::Rng;

use super::{
    job::Job,
    lane::Lane,
    tuning::{FIRST_ROUND_TRIP, SMALL_BATCH},
};
use crate::store::Key;

/// All lanes by their number. The twin of an even number is the next one.
pub(super) struct Lanes {
    pairs: Vec<Pair>,
    /// Makes each pod divide the threads in its own way.
    salt: u64,
    /// About the least time that a commit takes.
    round_trip: Duration,
    job_time: Duration,
}

/// All jobs of a thread are in one of the two lanes, which keeps them in order.
struct Pair {
    lanes: [Lane; 2],
    is_split: bool,
}

/// Which of the pod's connections for commits carries this lane's statements.
pub fn connection_of(lane: usize) -> usize {
    lane / 2
}

/// The number of a thread's lane while its pair is split.
fn place(salt: u64, pairs: usize, thread: &Key) -> usize {
    BuildHasherDefault::<DefaultHasher>::new().hash_one((salt, thread)) as usize % (2 * pairs)
}

impl Lanes {
    pub fn new(count: usize, job_time: Duration, rng: &mut Rng, now: Instant) -> Self {
        let pair =
            |_| Pair { lanes: [(); 2].map(|()| Lane::new(rng.i64(..0), now)), is_split: false };
        let pairs = (0..count.max(1)).map(pair).collect();
        Self { pairs, salt: rng.u64(..), round_trip: FIRST_ROUND_TRIP, job_time }
    }

    pub fn iter(&self) -> impl Iterator<Item = &Lane> {
        self.pairs.iter().flat_map(|pair| &pair.lanes)
    }

    pub fn push(&mut self, job: Job) {
        let lane = place(self.salt, self.pairs.len(), &job.key);
        let pair = &mut self.pairs[connection_of(lane)];
        pair.lanes[if pair.is_split { lane % 2 } else { 0 }].push(job);
    }

    /// Takes in how long a commit took. The estimate falls at once and rises slowly, so that one
    /// slow commit changes little.
    pub fn note_commit(&mut self, threads: usize, took: Duration) {
        if threads <= SMALL_BATCH {
            self.round_trip = took.min(self.round_trip + self.round_trip / 16);
        }
    }

    /// Splits each pair whose next batch would keep the pod busy for longer than a round trip, and
    /// joins it again once the twin's batch is half of what a split would give it.
    pub fn rebalance(&mut self) {
        let worth = self.round_trip.div_duration_f64(self.job_time).max(2.0);
        let (salt, pairs) = (self.salt, self.pairs.len());
        for Pair { lanes: [first, twin], is_split } in &mut self.pairs {
            if *is_split && twin.movable_jobs().is_some_and(|jobs| (jobs as f64) < worth / 4.0) {
                twin.hand_over(first, |_| true);
                *is_split = false;
            }
            if !*is_split && first.movable_jobs().is_some_and(|jobs| jobs as f64 >= worth) {
                first.hand_over(twin, |thread| place(salt, pairs, thread) % 2 == 1);
                *is_split = true;
            }
        }
    }
}

impl Index<usize> for Lanes {
    type Output = Lane;

    fn index(&self, lane: usize) -> &Lane {
        &self.pairs[connection_of(lane)].lanes[lane % 2]
    }
}

impl IndexMut<usize> for Lanes {
    fn index_mut(&mut self, lane: usize) -> &mut Lane {
        &mut self.pairs[connection_of(lane)].lanes[lane % 2]
    }
}

#[cfg(test)]
mod tests {
    use std::collections::{HashMap, HashSet};

    use super::*;
    use crate::{
        engine::core::{
            job::Asker,
            lane::{Group, Step},
            tuning::JOB_TIME,
        },
        queue::Command,
    };

    fn lanes(count: usize, job_time: Duration) -> Lanes {
        Lanes::new(count, job_time, &mut Rng::with_seed(1), Instant::now())
    }

    fn push(lanes: &mut Lanes, thread: usize, ticket: u64) {
        let key = Key::new("tenant", &thread.to_string());
        lanes.push(Job::new(key, Command::Read.into(), Asker::Caller(ticket), Instant::now()));
    }

    /// Gives one job to each of `threads`, and says how many the first lane and its twin then take.
    fn batches(lanes: &mut Lanes, threads: usize) -> [usize; 2] {
        (0..threads).for_each(|thread| push(lanes, thread, 0));
        lanes.rebalance();
        [0, 1].map(|lane| lanes[lane].next_batch(Instant::now()).map_or(0, |batch| batch.len()))
    }

    #[test]
    fn a_lane_is_split_only_while_its_batches_are_large() {
        let lanes = &mut lanes(1, JOB_TIME);
        assert_eq!(batches(lanes, 20), [20, 0]);
        for threads in [200, 40] {
            let [first, twin] = batches(lanes, threads);
            assert!(first + twin == threads && first.min(twin) > threads / 4, "{first} and {twin}");
        }
        assert_eq!(batches(lanes, 8), [8, 0]);
    }

    #[test]
    fn a_distant_postgres_keeps_a_lane_whole_and_slow_large_commits_do_not() {
        let lanes = &mut lanes(1, JOB_TIME);
        let splits_after = |lanes: &mut Lanes, commits, threads, millis| {
            (0..commits).for_each(|_| lanes.note_commit(threads, Duration::from_millis(millis)));
            batches(lanes, 0);
            batches(lanes, 100)[1] > 0
        };
        assert!(splits_after(lanes, 100, 50, 3));
        assert!(splits_after(lanes, 1, 1, 1000));
        assert!(!splits_after(lanes, 100, 1, 3));
        assert!(splits_after(lanes, 1, 1, 1));
    }

    #[test]
    fn a_threads_jobs_keep_their_order_and_one_lane_through_splits_and_lost_writes() {
        let (mut rng, mut now) = (Rng::with_seed(7), Instant::now());
        let lanes = &mut lanes(2, FIRST_ROUND_TRIP / 8);
        let mut writing: [Vec<Group>; 4] = Default::default();
        let (mut last_tickets, mut used) = (HashMap::new(), HashSet::new());
        let (mut pushed, mut answered) = (0, 0);
        for step in 0..20_000 {
            now += Duration::from_millis(1);
            for _ in 0..if step < 19_000 && rng.u8(..4) == 0 { rng.u8(..24) } else { 0 } {
                pushed += 1;
                push(lanes, rng.usize(..12), pushed);
            }
            let lane = rng.usize(..4);
            lanes[lane].step = Step::Idle;
            let groups = std::mem::take(&mut writing[lane]);
            if groups.len() > 1 && rng.u8(..10) == 0 {
                lanes[lane].retry_in_halves(groups);
            } else {
                for group in groups {
                    match rng.u8(..20) {
                        0 => lanes[lane].retry(group),
                        1 => lanes[lane].retry_at(now + Duration::from_millis(9), group),
                        _ => group.jobs.iter().for_each(|job| {
                            let Asker::Caller(ticket) = job.asker else { unreachable!() };
                            assert!(last_tickets.insert(job.key.clone(), ticket) < Some(ticket));
                            answered += 1;
                        }),
                    }
                }
            }
            lanes.rebalance();
            for (lane, writing) in writing.iter_mut().enumerate() {
                let Some(batch) = lanes[lane].next_batch(now) else { continue };
                lanes[lane].step = Step::Writing { proposals: Vec::new(), epoch: None, asked: now };
                *writing = batch;
                used.insert(lane);
            }
            let mut threads = HashSet::new();
            assert!(writing.iter().flatten().all(|group| threads.insert(&group.key)));
        }
        assert_eq!((answered, used.len()), (pushed, 4));
    }
}
