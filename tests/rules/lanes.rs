//! One pod whose lane is split, against the model of Postgres. Its statements are answered one at a
//! time and in order, as they are on the connection that a lane shares with its twin.

use std::{
    collections::VecDeque,
    ops::Range,
    time::{Duration, Instant},
};

use turnq::{
    engine::core::{Core, Effect, Event, Purpose, Settings},
    queue::{Limits, Time},
    store::{Key, Query, StoreError},
};

use crate::{
    harness::{message, seconds},
    models::Postgres,
};

const WALL: Time = Time(1_800_000_000_000_000);
const NEAR: Duration = Duration::from_millis(1);

struct Pod {
    core: Core,
    postgres: Postgres,
    now: Instant,
    /// How long each statement takes.
    round_trip: Duration,
    asked: VecDeque<(Purpose, Query)>,
    sent: u64,
    accepted: u64,
    /// The lane and the number of threads of each write that Postgres has run.
    writes: Vec<(usize, usize)>,
}

fn key(thread: usize) -> Key {
    Key::new("tenant", &thread.to_string())
}

impl Pod {
    /// It has seen that 50 jobs are enough to split its lane.
    fn near_postgres() -> Self {
        let settings = Settings {
            limits: Limits::default(),
            lease: seconds(15),
            outage_grace: seconds(180),
            poll_interval: seconds(60),
            patience: seconds(5),
            lanes: 1,
            sweeper: false,
            redis: false,
        };
        let now = Instant::now();
        let mut core = Core::new(settings, 1, now, WALL);
        core.note_job_time(NEAR / 100);
        let (postgres, asked, writes) = Default::default();
        let mut pod =
            Self { core, postgres, now, round_trip: NEAR, asked, sent: 0, accepted: 0, writes };
        pod.commit(0..1);
        assert!(pod.splits(), "a batch of 100 was not split");
        pod
    }

    fn send(&mut self, threads: Range<usize>) {
        for thread in threads {
            self.sent += 1;
            let request = message(&format!("m{}", self.sent)).into();
            let event = Event::Submit { ticket: self.sent, thread: key(thread), request };
            self.core.handle(self.now, event);
        }
        self.advance();
    }

    fn advance(&mut self) {
        self.core.advance(self.now);
        while let Some(effect) = self.core.next_effect() {
            match effect {
                Effect::Postgres(purpose, query) => self.asked.push_back((purpose, query)),
                Effect::Answer(_, answer) => self.accepted += u64::from(answer.is_ok()),
                _ => {}
            }
        }
    }

    fn answer(&mut self, failure: Option<StoreError>) {
        let (purpose, query) = self.asked.pop_front().unwrap();
        if let (Purpose::Lane(lane), Query::Write(batch)) = (purpose, &query) {
            self.writes.push((lane, batch.writes.len()));
        }
        let is_of_lane = matches!(purpose, Purpose::Lane(_));
        self.now += if is_of_lane { self.round_trip } else { Duration::from_micros(1) };
        let rows = failure.map_or_else(|| self.postgres.perform(&query, WALL), Err);
        self.core.handle(self.now, Event::Postgres(purpose, rows));
        self.advance();
    }

    /// Answers statements until all sends but `held_up` have been accepted.
    fn run(&mut self, held_up: u64) {
        for _ in 0..1000 {
            if self.accepted + held_up == self.sent {
                return;
            }
            self.answer(None);
        }
        panic!("only {} of {} sends were accepted", self.accepted, self.sent);
    }

    fn commit(&mut self, threads: Range<usize>) {
        self.writes.clear();
        self.send(threads);
        self.run(0);
    }

    /// Whether sends to 100 threads are shared with the twin.
    fn splits(&mut self) -> bool {
        self.commit(0..100);
        self.writes.iter().any(|(lane, _)| *lane == 1)
    }
}

#[test]
fn a_locked_thread_in_each_half_does_not_make_the_others_commit_one_by_one() {
    let mut pod = Pod::near_postgres();
    pod.postgres.locked.extend((0..10).map(key));
    pod.writes.clear();
    pod.send(0..100);
    // The twin's write is ahead on the connection, so the join comes while the other is under way.
    pod.asked.make_contiguous().sort_by_key(|(purpose, _)| !matches!(purpose, Purpose::Lane(1)));
    pod.run(10);
    assert!(pod.writes.len() <= 4, "{:?}", pod.writes);
}

#[test]
fn a_lane_stays_whole_for_a_while_after_a_failed_statement() {
    let mut pod = Pod::near_postgres();
    pod.send(0..100);
    pod.answer(Some(StoreError::Conflict(String::new())));
    pod.run(0);
    assert!(!pod.splits());
    pod.now += seconds(6);
    assert!(pod.splits());
}

#[test]
fn a_lane_stays_whole_after_a_failover_to_a_distant_postgres() {
    let mut pod = Pod::near_postgres();
    pod.postgres.change_server();
    pod.round_trip = NEAR * 20;
    pod.commit(0..100);
    pod.now += seconds(6);
    assert!(!pod.splits());
    pod.round_trip = NEAR;
    pod.commit(0..1);
    assert!(pod.splits());
}
