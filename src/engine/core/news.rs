//! What follows from a new version of a thread or a new epoch, on this pod and on the others.

use std::sync::Arc;

use super::{Core, Effect, Report};
use crate::{
    cluster::{Given, Hint, PodId},
    queue::{Command, Thread},
    store::{Epoch, Key, Write},
};

#[derive(Default)]
pub(super) struct Watched {
    /// The last version that was sent to the thread's watchers.
    pub version: i64,
    watchers: usize,
}

impl Core {
    pub(super) fn watch(&mut self, thread: Key) {
        self.watched.entry(thread).or_default().watchers += 1;
    }

    pub(super) fn unwatch(&mut self, thread: &Key) {
        let Some(watched) = self.watched.get_mut(thread) else { return };
        watched.watchers -= 1;
        if watched.watchers == 0 {
            self.watched.swap_remove(thread);
        }
    }

    /// Takes in a version that is on disk, whoever wrote it.
    pub(super) fn observe(&mut self, key: &Key, thread: &Arc<Thread>) {
        let epoch_floor = self.epoch_floor();
        self.cache.put(key, thread);
        self.dispatch.observe(key, thread, epoch_floor);
        let Some(watched) = self.watched.get_mut(key) else { return };
        if watched.version < thread.version {
            watched.version = thread.version;
            self.effects.push_back(Effect::Publish(key.clone(), thread.clone()));
        } else if thread.version < watched.version && watched.version <= epoch_floor {
            // The watchers have seen a higher version, which a failover lost. Versions may only
            // rise for them, so the thread is given a new number above it.
            self.submit_and_forget(key.clone(), Command::Renumber);
        }
    }

    /// Takes in a version that this pod wrote in `epoch`.
    pub(super) fn committed(&mut self, write: Write, epoch: Option<Epoch>) {
        let Write { key, base, thread, changes } = write;
        // A version from before a failover may have been lost since, so nothing is built on it.
        if epoch == self.epoch {
            self.observe(&key, &thread);
            self.announce(&key, &base, &thread);
        }
        self.effects.push_back(Effect::Report(Report { key, base, thread, changes }));
    }

    fn announce(&mut self, key: &Key, base: &Thread, thread: &Thread) {
        let handed_out = thread.was_handed_out_since(base);
        let freed = base.holder().is_some() && (thread.holder().is_none() || handed_out);
        let runner = thread.holder().filter(|_| handed_out);
        let given = thread.pool().zip(runner.map(Key::tenant_of));
        self.dispatch.count_turns(key.tenant(), freed, given.map(|(pool, _)| pool));
        if let Some(due) = thread.due {
            self.sweep_by(due);
        }
        if !self.settings.redis {
            return;
        }
        let stopping = thread.run.as_ref().is_some_and(|run| run.stop.is_some());
        self.effects.push_back(Effect::Hint(Hint {
            thread: key.as_str().to_owned(),
            version: thread.version,
            ready: thread.rank().zip(thread.pool()).map(|(rank, pool)| (pool.to_owned(), rank)),
            signal: stopping || thread.offered().next().is_some(),
            freed,
            given: given.map(|(pool, scope)| Given {
                pool: pool.to_owned(),
                scope: scope.to_owned(),
                has_room: self.dispatch.has_free_slot(pool, scope),
            }),
        }));
    }

    /// Takes in what another pod says it wrote.
    pub(super) fn hear(&mut self, from: PodId, hints: Vec<Hint>) {
        for hint in hints {
            let key = Key::stored(&hint.thread);
            let overtaken = self.cache.heard_of(&key, hint.version);
            let runner_cares = self.dispatch.hear(from, &key, &hint, overtaken);
            if runner_cares || self.watched.get(&key).is_some_and(|it| it.version < hint.version) {
                self.refresh(key);
            }
        }
    }

    /// Takes in the epoch that an answer came from. In a new one, commits may have been lost, so
    /// whatever the pod remembers of the database is read or written again.
    pub(super) fn note_epoch(&mut self, epoch: Epoch) {
        if self.epoch.replace(epoch).is_none_or(|known| known == epoch) {
            return;
        }
        tracing::warn!("Postgres has restarted, failed over or been restored; fences go on higher");
        metrics::counter!("turnq_epochs_total").increment(1);
        (self.epoch_since, self.floor) = (Some(self.now), None);
        self.cache = Default::default();
        self.lanes.forget_round_trip();
        self.doubt_leases();
        self.dispatch.doubt_holdings().into_iter().for_each(|thread| self.refresh(thread));
        self.poll_soon();
    }
}
