//! The engine's timings and bounds, each with its reason.

use std::time::Duration;

use super::Settings;

const MIB: usize = 1024 * 1024;

const fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}

// Leases

impl Settings {
    /// A runner can miss one heartbeat, and still has time to reach another pod.
    pub fn heartbeat_interval(&self) -> Duration {
        self.lease / 3
    }

    /// A runner whose heartbeat is half an interval late gets no new work.
    pub fn fresh_for(&self) -> Duration {
        self.lease / 2
    }

    /// How often leases are looked at. A takeover is late by two of these at most.
    pub fn lease_tick(&self) -> Duration {
        self.lease / 8
    }

    /// How often a pod repeats its declaration. A reaper that cannot ask Redis waits for two.
    pub fn declaration_interval(&self) -> Duration {
        self.lease / 2
    }

    /// How long after a declaration the leases that rest on it may last. That is the outage grace
    /// and two leases more. One is the last lease that is granted within the grace, and the other
    /// covers the declaration's age and the time to reconnect.
    pub fn trust(&self) -> Duration {
        self.outage_grace + self.lease * 2
    }

    /// A reaper that has not seen Postgres for this long may have missed an outage, in which no
    /// runner could renew. It then gives every runner a whole lease again.
    pub fn longest_reaper_gap(&self) -> Duration {
        self.lease * 2 / 3
    }
}

/// One look at this many runners keeps Redis busy for about a millisecond.
pub const RUNNERS_PER_ROLL: usize = 500;
/// Renewals in Postgres share a statement, which takes a few milliseconds for this many.
pub const RENEWALS_PER_STATEMENT: usize = 500;
/// How soon a pod asks again for a Redis that did not answer. Such a call fails at once.
pub const PULSE_RETRY: Duration = millis(250);
/// A pod that cannot reach Postgres sends its runners away once it has seen this many signs that
/// another pod can. When Postgres is down for every pod there can still be three signs: one at the
/// first look, one as the outage begins and one as it ends.
pub const SIGNS_OF_ISOLATION: u32 = 4;

// Commits

/// What every job weighs beside its content, so that a bound on bytes is also one on jobs.
pub const JOB_BYTES: usize = 12 * 1024;
/// About what an ended message takes that has to be loaded for a request.
pub const LOADED_MESSAGE_BYTES: usize = 2048;
/// The size of a batch, which fits about 680 small jobs. A larger statement saves nothing more, and
/// keeps its rows locked longer.
pub const BATCH_BYTES: usize = 8 * MIB;
/// A commit of this few threads takes little more than a round trip and a flush.
pub const SMALL_BATCH: usize = 4;
/// A lane whose commit takes longer is not split, because the wait for a twin's statement counts
/// against the deadline of its own.
pub const SLOW_COMMIT: Duration = millis(100);
/// How long a lane is not split after trouble. Each new split may cost one lost write or one wait
/// for a lock.
pub const WHOLE_AFTER_TROUBLE: Duration = millis(5000);
/// Loads that nobody waits for. Further ones are dropped, and the next poll asks for them again.
pub const MAX_UNATTENDED_JOBS: usize = 4096;
/// A writer reserves a thread after this many lost writes in a row, each made after a load. A
/// single loss is ordinary when pods share a thread.
pub const LOSSES_TO_RESERVE: u32 = 2;
/// How long a first reservation lasts, which is enough for a load and a write. It grows with each
/// further loss, in case Postgres is distant or busy.
pub const FIRST_RESERVATION: Duration = millis(25);
/// The longest that a pod which dies can keep the others off a thread.
pub const MAX_RESERVATION: Duration = millis(1000);
/// How long a lane with nothing else to do leaves a thread to the writer that has reserved it.
pub const CONTENDED_DELAY: Duration = millis(1);
/// How long a lane with only hand-outs and settles waits for another pod that is writing the same
/// threads. That pod's sends then win at their first try, and a settle finds the next message
/// already there, so one commit can hand it out too.
pub const STAND_BACK: Duration = millis(4);
/// How long a lane waits for a lock. Another pod's commit is over well within this, so whoever
/// holds the lock longer is taken to be a transaction that may stay open.
pub const LOCK_TIMEOUT: Duration = millis(100);
/// How long a lane skips locked rows once a wait for a lock has timed out. It does not always skip
/// them, because that makes each write a little slower.
pub const SKIP_LOCKED_FOR: Duration = millis(5000);
/// The longest pause between tries on a thread whose row is locked.
pub const MAX_LOCKED_DELAY: Duration = millis(250);
/// The pause between tries on a thread that waits for a lock which cannot be skipped. Each try
/// costs its lane a [`LOCK_TIMEOUT`].
pub const BLOCKED_DELAY: Duration = millis(1000);
/// Broadcasts that meet wait for a random time up to this, so that they do not meet again.
pub const MAX_BROADCAST_JITTER: Duration = millis(20);
/// How many tenants with a cap or a quota a pod remembers. Past that it forgets them all, which
/// costs each of them one lost write.
pub const MAX_GOVERNED_TENANTS: usize = 10_000;
/// The size of the cache, which fits about 6,000 short queues. A thread that is not cached costs
/// one load.
pub const CACHE_BYTES: usize = 12 * MIB;

// The poll and the sweeper

/// While Redis carries wake-ups, the poll is only a safety net and runs this many times slower.
pub const POLL_SLOWDOWN_WITH_REDIS: u32 = 2;
/// Runners that connect within this time of each other share one poll.
pub const POLL_GATHERING: Duration = millis(20);
/// How many watched threads one statement of the poll looks up, in a few milliseconds.
pub const KEYS_PER_POLL: usize = 2000;
/// Overdue threads are repaired this many at a time, so that they fill only part of a batch.
pub const THREADS_PER_SWEEP: usize = 256;
/// Times that come within this of the last look wait for the next. So hundreds of timers a second
/// share their statements, and a lone one is not late.
pub const SWEEP_GATHERING: Duration = millis(20);
/// Repairs that may be waiting, as for locked rows, before the sweeper begins no more.
pub const MAX_REPAIRS: usize = 4 * THREADS_PER_SWEEP;

// Dispatch

/// Tenants in one pool that may be given a slot. Further ones wait until these have had their turn.
pub const MAX_OPEN_LINES: usize = 4096;
/// The same, with the tenants that are at their cap. Those make way for any that have room.
pub const MAX_LINES: usize = 2 * MAX_OPEN_LINES;
/// While a tenant has both kinds of work ready, its background work gets one turn after this many.
pub const NORMAL_TURNS_PER_BACKGROUND: usize = 9;
/// The ready threads of one priority that a pod keeps of one tenant. The rest stay in Postgres.
pub const LINE_CAPACITY: usize = 1024;
/// A line is refilled when this few are left, which is before busy runners have emptied it.
pub const LINE_LOW_WATER: usize = 64;
pub const REFILL_THREADS: usize = 512;
/// One page of a survey takes a few threads of many tenants, so that each gets a turn soon.
pub const SURVEY_TENANTS: usize = 256;
pub const SURVEY_THREADS: usize = 8;
/// After this many pages on which every tenant is at its cap, a survey waits for the next poll. So
/// its cost does not grow with the number of such tenants.
pub const BARREN_PAGES_PER_POLL: u32 = 2;
/// How many threads that change during a scan are remembered. Past that, the scan may put a thread
/// back in line that is no longer ready, which wastes a load.
pub const MAX_NEWER_THAN_SCAN: usize = 8192;
/// The freed turns that a line at its cap remembers.
pub const MAX_CREDITS: usize = 1024;
/// After this many hand-outs in a row, whatever throttled a line is taken to be gone.
pub const STREAK_TO_RECOVER: usize = 16;
/// Among how many of the oldest threads a claim may choose while other pods keep taking them.
pub const MAX_SPREAD: usize = 256;
pub const SPREAD_PER_MISS: usize = 4;
/// How long a ready thread or a freed turn is left to another pod or pool. That is enough for a
/// wake-up and a commit under load, and too short for a person to notice.
pub const HEAD_START: Duration = millis(40);
/// How often a pool at its tenant's cap offers a freed turn to other pools, while none takes it.
pub const YIELD_INTERVAL: Duration = millis(1000);
/// A pod that has handed nothing out for this long has no share. So when traffic is light, pods
/// race, which costs little and is quickest.
pub const RIVAL_BUSY_FOR: Duration = millis(100);
/// How many other pods take part in dividing a pool's threads. Each costs a hash for every thread
/// that is looked at.
pub const MAX_RIVALS: usize = 64;
