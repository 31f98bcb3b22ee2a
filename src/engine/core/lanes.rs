//! Which lane a job joins.
//!
//! A lane by itself leaves Postgres idle while the pod answers one batch and drafts the next. So
//! each lane has a twin on the same connection, which takes half of its threads while batches are
//! large. Postgres then executes one's statement while the pod prepares the other's.
//!
//! That costs a second round trip, so with small batches or a distant Postgres the twin stays empty.
//! It also stays empty after any trouble. Two lanes that take turns would each wait for the same
//! lock, and the first would always beat the second to a capped tenant's gate.

use std::{
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    ops::{Index, IndexMut},
    time::{Duration, Instant},
};

use fastrand::Rng;

use super::{
    job::Job,
    lane::Lane,
    tuning::{SLOW_COMMIT, SMALL_BATCH, WHOLE_AFTER_TROUBLE},
};
use crate::store::Key;

/// All lanes by their number. The twin of an even number is the next one.
pub(super) struct Lanes {
    /// One for each connection.
    pairs: Vec<Pair>,
    /// Makes each pod divide the threads in its own way.
    salt: u64,
    /// About the least time that a commit takes. Until one has been timed, it is taken to be long.
    round_trip: Duration,
    /// About how long the pod works on each job between two statements. It is zero until timed.
    job_time: Duration,
}

/// All jobs of a thread are in one of the two lanes, which keeps them in order.
struct Pair {
    lanes: [Lane; 2],
    is_split: bool,
    whole_until: Instant,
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
    pub fn new(count: usize, rng: &mut Rng, now: Instant) -> Self {
        let pair = |_| {
            // Both have one name, so that a thread keeps its reservation when it changes lanes.
            let lanes = [rng.i64(..0); 2].map(|writer| Lane::new(writer, now));
            Pair { lanes, is_split: false, whole_until: now }
        };
        let pairs = (0..count.max(1)).map(pair).collect();
        Self { pairs, salt: rng.u64(..), round_trip: SLOW_COMMIT, job_time: Duration::ZERO }
    }

    pub fn iter(&self) -> impl Iterator<Item = &Lane> {
        self.pairs.iter().flat_map(|pair| &pair.lanes)
    }

    pub fn push(&mut self, job: Job) {
        let lane = place(self.salt, self.pairs.len(), &job.key);
        let pair = &mut self.pairs[connection_of(lane)];
        pair.lanes[if pair.is_split { lane % 2 } else { 0 }].push(job);
    }

    /// Takes in how long a commit took. Any commit lowers the estimate at once. Only small ones
    /// that had no twin to wait for raise it, and slowly, so that one late commit changes little.
    pub fn note_commit(&mut self, lane: usize, threads: usize, took: Duration, now: Instant) {
        let is_bare = threads <= SMALL_BATCH && !self.pairs[connection_of(lane)].is_split;
        let rise = if is_bare { self.round_trip / 16 } else { Duration::ZERO };
        self.round_trip = took.min(self.round_trip + rise);
        if took > SLOW_COMMIT {
            self.note_trouble(lane, now);
        }
    }

    /// Another server may be further away, and large commits would never show that.
    pub fn forget_round_trip(&mut self) {
        self.round_trip = SLOW_COMMIT;
    }

    /// After the first time, the estimate moves in small steps, and falls faster than it rises. A
    /// long time often means only that the pod was kept from running.
    pub fn note_job_time(&mut self, took: Duration) {
        let known = if self.job_time.is_zero() { took } else { self.job_time };
        self.job_time = took.clamp(known - known / 8, known + known / 16);
    }

    /// Takes in that a statement failed, or that a thread lost although it had just been loaded.
    pub fn note_trouble(&mut self, lane: usize, now: Instant) {
        self.pairs[connection_of(lane)].whole_until = now + WHOLE_AFTER_TROUBLE;
    }

    /// Splits each pair whose next batch has enough jobs to keep the pod busy for a round trip. It is
    /// joined again when the twin's next batch has less than a quarter of that number.
    pub fn rebalance(&mut self, now: Instant) {
        // The tasks that read a call and write its answer take about as long again as was timed.
        let enough = self.round_trip.div_duration_f64(2 * self.job_time).max(2.0);
        let (salt, pairs) = (self.salt, self.pairs.len());
        for Pair { lanes: [first, twin], is_split, whole_until } in &mut self.pairs {
            let is_worth = |lane: &Lane, share: f64| {
                *whole_until <= now && lane.arrivals() as f64 >= enough * share
            };
            if *is_split && twin.step.is_idle() && !twin.is_paused(now) && !is_worth(twin, 0.25) {
                first.absorb(twin);
                *is_split = false;
            }
            if !*is_split && first.has_only_arrivals() && is_worth(first, 1.0) {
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
        },
        queue::Command,
    };

    const JOB_TIME: Duration = Duration::from_micros(15);

    /// Lanes that have seen a commit take as long as the pod's work on `enough` jobs.
    fn lanes(count: usize, enough: u32, now: Instant) -> Lanes {
        let mut lanes = Lanes::new(count, &mut Rng::with_seed(1), now);
        lanes.note_job_time(JOB_TIME);
        lanes.note_commit(0, 1, 2 * JOB_TIME * enough, now);
        lanes
    }

    fn push(lanes: &mut Lanes, thread: usize, ticket: u64) {
        let key = Key::new("tenant", &thread.to_string());
        lanes.push(Job::new(key, Command::Read.into(), Asker::Caller(ticket), Instant::now()));
    }

    /// Gives one job to each of `threads`, and says how many the first lane and its twin then take.
    fn batches(lanes: &mut Lanes, threads: usize, now: Instant) -> [usize; 2] {
        (0..threads).for_each(|thread| push(lanes, thread, 0));
        lanes.rebalance(now);
        [0, 1].map(|lane| lanes[lane].next_batch(now).map_or(0, |batch| batch.len()))
    }

    #[test]
    fn a_lane_is_split_only_while_its_batches_are_large() {
        let now = Instant::now();
        let lanes = &mut lanes(1, 50, now);
        assert_eq!(batches(lanes, 45, now), [45, 0]);
        for threads in [200, 45] {
            let [first, twin] = batches(lanes, threads, now);
            assert!(first + twin == threads && first.min(twin) > threads / 4, "{first} and {twin}");
        }
        assert_eq!(batches(lanes, 12, now), [12, 0]);
    }

    #[test]
    fn a_lane_is_split_only_once_postgres_is_known_to_be_near() {
        let now = Instant::now();
        let lanes = &mut Lanes { job_time: JOB_TIME, ..Lanes::new(1, &mut Rng::with_seed(1), now) };
        let mut splits_after = |commits, threads, millis| {
            batches(lanes, 0, now);
            (0..commits)
                .for_each(|_| lanes.note_commit(0, threads, Duration::from_millis(millis), now));
            batches(lanes, 100, now)[1] > 0
        };
        assert!(!splits_after(100, 50, 5), "a pod that starts under load");
        assert!(splits_after(1, 1, 1), "one quick commit");
        assert!(splits_after(100, 50, 5), "large commits take longer anywhere");
        assert!(splits_after(1, 1, 50), "one late commit");
        assert!(!splits_after(100, 1, 4), "Postgres has moved away");
    }

    #[test]
    fn a_moment_in_which_the_pod_was_kept_from_running_splits_no_small_batch() {
        let now = Instant::now();
        let lanes = &mut lanes(1, 50, now);
        lanes.note_job_time(JOB_TIME * 100);
        assert_eq!(batches(lanes, 40, now), [40, 0]);
    }

    #[test]
    fn trouble_or_a_slow_commit_joins_a_lane_for_a_while() {
        let troubles: [fn(&mut Lanes, Instant); 2] = [
            |lanes, now| lanes.note_trouble(1, now),
            |lanes, now| lanes.note_commit(0, 50, SLOW_COMMIT * 2, now),
        ];
        for trouble in troubles {
            let now = Instant::now();
            let lanes = &mut lanes(1, 10, now);
            assert_ne!(batches(lanes, 100, now)[1], 0);
            trouble(lanes, now);
            assert_eq!(batches(lanes, 100, now), [100, 0]);
            assert_ne!(batches(lanes, 100, now + WHOLE_AFTER_TROUBLE)[1], 0);
        }
    }

    #[test]
    fn a_lane_is_whole_until_the_pods_work_has_been_timed() {
        let now = Instant::now();
        let lanes = &mut Lanes::new(1, &mut Rng::with_seed(1), now);
        lanes.note_commit(0, 1, JOB_TIME, now);
        assert_eq!(batches(lanes, 100, now), [100, 0]);
    }

    #[test]
    fn a_join_keeps_the_jobs_of_both_lanes_in_the_order_of_their_age() {
        let now = Instant::now();
        let lanes = &mut lanes(1, 10, now);
        assert_ne!(batches(lanes, 100, now)[1], 0);
        for thread in 0..100 {
            let (key, accepted) =
                (Key::new("tenant", &thread.to_string()), now + JOB_TIME * thread);
            lanes.push(Job::new(key, Command::Read.into(), Asker::Nobody, accepted));
        }
        lanes.note_trouble(0, now);
        lanes.rebalance(now);
        let batch = lanes[0].next_batch(now).unwrap();
        assert_eq!(batch.len(), 100);
        assert!(batch.is_sorted_by_key(|group| group.jobs[0].accepted));
    }

    #[test]
    fn a_threads_jobs_keep_their_order_and_one_lane_through_splits_and_lost_writes() {
        let (mut rng, mut now) = (Rng::with_seed(7), Instant::now());
        let lanes = &mut lanes(2, 8, now);
        let mut writing: [Vec<Group>; 4] = Default::default();
        let (mut last_tickets, mut used) = (HashMap::new(), HashSet::new());
        let (mut pushed, mut answered, mut joins) = (0, 0, 0);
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
            let was_split = lanes.pairs[0].is_split;
            lanes.rebalance(now);
            joins += u32::from(was_split && !lanes.pairs[0].is_split);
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
        assert!(joins > 100, "{joins} joins");
    }
}
