//! Group commit with compare-and-set: load, apply, write, answer, and what each failure leads to.
//!
//! A send, a settle or a hand-out skips the load when it can. It is applied to the cached thread,
//! or to a new one, on the guess that its id is new and its tenant has no cap or quota. The write
//! checks all three, and a thread that guessed wrong loses and is loaded.

use std::{
    collections::{HashMap, HashSet},
    mem,
    sync::Arc,
    time::{Duration, Instant},
};

use super::{
    Core, Done, Purpose,
    drafting::{Outcome, Proposal},
    job::{Asker, Job, overloaded},
    lane::{Group, Lane, Step},
    tuning::{
        BLOCKED_DELAY, LOSSES_TO_RESERVE, MAX_GOVERNED_TENANTS, MAX_LOCKED_DELAY, SKIP_LOCKED_FOR,
    },
};
use crate::{
    queue::{Command, ErrorReason, Facts, HandOut, Refusal, Reply, Request, Thread},
    store::{Batch, Epoch, Loaded, Query, Rows, Snapshot, StoreError},
};

type Proposals = Vec<(Group, Proposal)>;

impl Core {
    pub(super) fn enqueue(&mut self, job: Job) {
        self.lanes.push(job);
    }

    /// Begins a batch in each lane that is idle and has one.
    pub(super) fn advance_lanes(&mut self) -> Option<Instant> {
        self.lanes.rebalance(self.now);
        // Refusing a job can free a slot, and the hand-out for that can fall to any lane.
        let mut began = true;
        while mem::take(&mut began) {
            for lane in 0..self.lanes.iter().count() {
                if let Some(groups) = self.lanes[lane].next_batch(self.now) {
                    self.begin_batch(lane, groups);
                    self.take_from_dispatch();
                    began = true;
                }
            }
        }
        self.lanes.iter().filter_map(Lane::deadline).min()
    }

    fn begin_batch(&mut self, lane: usize, groups: Vec<Group>) {
        let (mut guessed, mut unknown) = (Vec::with_capacity(groups.len()), Vec::new());
        for mut group in groups {
            self.drop_hopeless_jobs(&mut group);
            if group.jobs.is_empty() {
                continue;
            }
            self.jobs_begun += group.jobs.len();
            match self.guess(&group) {
                Some(proposal) => guessed.push((group, proposal)),
                None => unknown.push(group),
            }
        }
        if unknown.is_empty() {
            return self.write(lane, guessed);
        }
        let threads = unknown.iter().map(|group| (&group.key, group.requests(), group.losses));
        let skip_locked = self.lanes[lane].decide_skipping(self.now);
        let load = self.plan_load(threads, self.lanes[lane].writer, skip_locked);
        self.ask_postgres(Purpose::Lane(lane), Query::Load(load));
        self.lanes[lane].step = Step::Loading { guessed, unknown, asked: self.now };
    }

    /// Refuses the jobs that have waited too long to be worth a commit. A hand-out also ends if
    /// its runner's lease is in doubt, or if it would keep a slot waiting for a lock.
    fn drop_hopeless_jobs(&mut self, group: &mut Group) {
        let locked = group.locked;
        let hopeless = |job: &mut Job| match &job.asker {
            _ if self.now - job.accepted > self.settings.patience => true,
            Asker::Claim(claim) => locked || !self.dispatch.is_standing(&claim.slot.runner),
            _ => false,
        };
        for job in group.jobs.extract_if(.., hopeless).collect::<Vec<_>>() {
            match job.asker {
                Asker::Claim(claim) => self.dispatch.claimed(claim, Some(HandOut::NotReady), None),
                _ if locked => {
                    let message = "Another transaction in Postgres has locked this thread, so \
                        nothing was done. Try again once it has ended.";
                    self.answer(job, Err(Refusal::new(ErrorReason::Overloaded, message)));
                }
                _ => self.answer(job, Err(overloaded())),
            }
        }
    }

    /// Drafts the group's next version without a load. Returns `None` if it needs one.
    fn guess(&mut self, group: &Group) -> Option<Proposal> {
        let guessable = |request: &Request| {
            use Command::{HandOut, Send, Settle};
            matches!(request.command, Send(_) | Settle { .. } | HandOut { .. })
        };
        let floor = self.floor?;
        if group.must_load
            || self.governed.contains(group.key.tenant())
            || !group.requests().all(guessable)
        {
            return None;
        }
        let base = match self.cache.get(&group.key) {
            Some((thread, outdated)) => (!outdated).then_some(thread)?,
            None => Arc::new(Thread::new(floor)),
        };
        let Outcome { replies, write, slot, .. } =
            self.draft(&group.key, &base, Facts::default(), group.requests(), true).ok()?;
        // A guess is only checked by its write. A refusal writes nothing and may be wrong for lack
        // of a record that was not looked up, so the group is loaded instead.
        match write.filter(|_| replies.iter().all(Result::is_ok)) {
            Some(write) => Some(Proposal { write, replies, slot, guessed: true, gate: None }),
            None => {
                self.dispatch.release(slot);
                None
            }
        }
    }

    pub(super) fn lane_answered(&mut self, lane: usize, result: Result<Rows, StoreError>) {
        match (mem::take(&mut self.lanes[lane].step), result) {
            (Step::Loading { guessed, unknown, asked }, Ok(Rows::Snapshot(snapshot))) => {
                self.loaded(lane, guessed, unknown, snapshot, asked);
            }
            (Step::Loading { guessed, mut unknown, .. }, Err(error)) => {
                unknown.extend(self.withdraw(guessed));
                self.batch_failed(lane, unknown, error);
            }
            (Step::Writing { proposals, epoch, asked }, result) => {
                metrics::histogram!("turnq_commit_seconds").record(self.now - asked);
                metrics::histogram!("turnq_batch_size").record(proposals.len() as f64);
                match result {
                    Ok(Rows::Won(won)) => {
                        // A statement that writes nothing does not wait for the disk.
                        if !won.is_empty() {
                            self.lanes.note_commit(
                                lane,
                                proposals.len(),
                                self.now - asked,
                                self.now,
                            );
                        }
                        self.written(lane, proposals, &won, epoch);
                    }
                    Ok(_) => unreachable!("a write is answered by its winners"),
                    Err(error) => {
                        let groups = self.withdraw(proposals);
                        self.batch_failed(lane, groups, error);
                    }
                }
            }
            _ => unreachable!("a lane gets only the answer that it waits for"),
        }
    }

    fn loaded(
        &mut self,
        lane: usize,
        mut proposals: Proposals,
        mut unknown: Vec<Group>,
        snapshot: Snapshot,
        asked: Instant,
    ) {
        if !self.take_in_snapshot(&snapshot, asked) {
            unknown.extend(self.withdraw(proposals));
            return unknown.into_iter().for_each(|group| self.lanes[lane].retry(group));
        }
        let mut free_turns = HashMap::new();
        for (group, loaded) in unknown.into_iter().zip(snapshot.threads) {
            match loaded {
                Ok(loaded) => proposals.extend(self.apply(group, loaded, &mut free_turns)),
                // A row is decoded on top of the cached thread, so the cache may be at fault. Try
                // once more without it.
                Err(_) if self.cache.get(&group.key).is_some() => {
                    self.cache.remove(&group.key);
                    self.lanes[lane].retry(group);
                }
                Err(error) => {
                    tracing::error!(thread = ?group.key, "a thread cannot be loaded");
                    self.refuse(group, &error.into());
                }
            }
        }
        self.write(lane, proposals);
    }

    /// Updates the clock and the epoch from a snapshot, and returns whether its threads may be
    /// used. They may not if the epoch has changed, because they were decoded on top of cached
    /// threads from the epoch before.
    pub(super) fn take_in_snapshot(&mut self, snapshot: &Snapshot, asked: Instant) -> bool {
        self.clock.read(snapshot.now, asked, self.now);
        self.note_epoch(snapshot.epoch);
        self.floor = Some(snapshot.floor);
        self.epoch_since.is_none_or(|since| since < asked)
    }

    /// Applies a group to its loaded thread. If nothing changes, it is answered at once.
    fn apply(
        &mut self,
        group: Group,
        loaded: Loaded,
        free_turns: &mut HashMap<String, i64>,
    ) -> Option<(Group, Proposal)> {
        let Loaded { thread: base, mut facts, cap, has_quotas } = loaded;
        let tenant = group.key.tenant();
        self.note_policy(tenant, has_quotas || cap.is_some());
        let free = cap.map(|cap| free_turns.entry(tenant.to_owned()).or_insert(cap.free_turns));
        facts.free_turns = free.as_deref().copied();
        // A capped tenant's hand-out can lose at the gate, and a send or a settle in the same
        // commit loses with it. So once this group has lost, it is written without the hand-out.
        let may_ride = cap.is_none() || !group.must_load;
        let outcome = match self.draft(&group.key, &base, facts, group.requests(), may_ride) {
            Ok(outcome) => outcome,
            Err(refusal) => {
                self.refuse(group, &refusal);
                return None;
            }
        };
        if let (Some(free), Some(left)) = (free, outcome.free_turns) {
            *free = left;
        }
        let Outcome { replies, write, slot, .. } = outcome;
        let Some(write) = write else {
            self.observe(&group.key, &base);
            self.answer_group(group, &base, replies);
            return None;
        };
        // Cache the loaded thread, so that if this write loses, the next load only has to fetch
        // what changed in between.
        self.cache.put(&group.key, &base);
        let hands_out = write.thread.was_handed_out_since(&base);
        let gate = cap.filter(|_| hands_out).map(|cap| cap.gate);
        Some((group, Proposal { write, replies, slot, guessed: false, gate }))
    }

    fn note_policy(&mut self, tenant: &str, governed: bool) {
        if !governed {
            self.governed.remove(tenant);
        } else if !self.governed.contains(tenant) {
            if self.governed.len() >= MAX_GOVERNED_TENANTS {
                self.governed.clear();
            }
            self.governed.insert(tenant.to_owned());
        }
    }

    fn write(&mut self, lane: usize, proposals: Proposals) {
        if proposals.is_empty() {
            return;
        }
        let mut batch = self.empty_batch(self.lanes[lane].writer);
        batch.skip_locked = self.lanes[lane].decide_skipping(self.now);
        for (group, Proposal { write, guessed, gate, .. }) in &proposals {
            let tenant = group.key.tenant();
            batch.writes.push(write.clone());
            if *guessed && !batch.assumed.contains(tenant) {
                batch.assumed.insert(tenant.to_owned());
            }
            batch.gates.extend(gate.map(|gate| (tenant.to_owned(), gate)));
        }
        self.ask_postgres(Purpose::Lane(lane), Query::Write(batch));
        self.lanes[lane].step = Step::Writing { proposals, epoch: self.epoch, asked: self.now };
    }

    pub(super) fn empty_batch(&self, writer: i64) -> Batch {
        let server = self.epoch.unwrap_or_default().server;
        Batch { writer, server, now: self.time(), ..Batch::default() }
    }

    fn written(
        &mut self,
        lane: usize,
        proposals: Proposals,
        won: &HashSet<String>,
        epoch: Option<Epoch>,
    ) {
        let skipped_locked = self.lanes[lane].is_skipping;
        for (mut group, proposal) in proposals {
            let Proposal { write, replies, slot, guessed, gate } = proposal;
            if won.contains(group.key.as_str()) {
                let thread = write.thread.clone();
                self.committed(write, epoch);
                self.dispatch.release(slot);
                self.answer_group(group, &thread, replies);
                continue;
            }
            self.dispatch.release(slot);
            metrics::counter!("turnq_commit_conflicts_total").increment(1);
            group.must_load = true;
            if !guessed {
                self.lanes.note_trouble(lane, self.now);
            }
            // Enough losses make the lane reserve the thread. A wrong guess does not count as one.
            // Nor does a hand-out that may have lost at the tenant's gate, because reserving the
            // thread would not open the gate and would only hold up other pods.
            group.losses += u32::from(!guessed && (gate.is_none() || skipped_locked));
            if skipped_locked && group.losses > LOSSES_TO_RESERVE {
                group.locked = true;
                let delay = Duration::from_millis(1 << group.losses.min(16)).min(MAX_LOCKED_DELAY);
                self.lanes[lane].retry_at(self.now + delay, group);
            } else {
                self.lanes[lane].retry(group);
            }
        }
        self.lanes[lane].give_way(self.now);
    }

    /// Gives back the slots of proposals that were not written.
    fn withdraw(&mut self, proposals: Proposals) -> Vec<Group> {
        let groups = proposals.into_iter().map(|(group, proposal)| {
            self.dispatch.release(proposal.slot);
            Group { must_load: true, ..group }
        });
        groups.collect()
    }

    /// A whole statement has failed.
    fn batch_failed(&mut self, index: usize, groups: Vec<Group>, error: StoreError) {
        let (now, skipped_locked) = (self.now, self.lanes[index].is_skipping);
        self.lanes.note_trouble(index, now);
        let lane = &mut self.lanes[index];
        match error {
            StoreError::Locked(_) if !skipped_locked => {
                lane.skip_locked_until = now + SKIP_LOCKED_FOR;
                groups.into_iter().for_each(|group| lane.retry(group));
            }
            StoreError::Locked(_) if groups.len() > 1 => lane.retry_apart(now, groups),
            StoreError::Conflict(_) | StoreError::Rejected(_) | StoreError::Corrupt(_)
                if groups.len() > 1 =>
            {
                lane.retry_in_halves(groups);
            }
            // The lock is not on the thread's row, but on another that it writes.
            StoreError::Locked(_) => {
                lane.skip_locked_until = now + SKIP_LOCKED_FOR;
                for group in groups {
                    lane.retry_at(
                        now + BLOCKED_DELAY,
                        Group { locked: true, alone: true, ..group },
                    );
                }
            }
            StoreError::Conflict(_) => groups.into_iter().for_each(|group| lane.retry(group)),
            // A write with no answer is never repeated here. Callers repeat it under the same ids,
            // and the poll finds a hand-out that was committed after all.
            error => {
                let refusal = error.into();
                groups.into_iter().for_each(|group| self.refuse(group, &refusal));
            }
        }
    }

    fn refuse(&mut self, group: Group, refusal: &Refusal) {
        group.jobs.into_iter().for_each(|job| self.answer(job, Err(refusal.clone())));
    }

    fn answer_group(
        &mut self,
        group: Group,
        thread: &Arc<Thread>,
        replies: Vec<Result<Reply, Refusal>>,
    ) {
        for (job, reply) in group.jobs.into_iter().zip(replies) {
            self.answer(job, reply.map(|reply| Done { thread: thread.clone(), reply }));
        }
    }
}
