//! How a call comes by its share of the pod: room for its request, a database connection, and room
//! for its reply. The engine shares out streams and commits itself.

use std::time::Duration;

use tokio::{sync::oneshot, time::timeout};
use tracing::Instrument;

use super::{Answer, Config, Service, access};
use crate::{
    auth::{Caller, Role},
    queue::{ErrorReason, Limits, Refusal},
    shares::{Party, Permit, Resource, Room, runners_room},
    store::Store,
};

const MIB: usize = 1024 * 1024;
/// A request up to this size takes no room for its bytes. It counts as a call or a connection.
pub const SMALL_REQUEST_BYTES: usize = 8 * 1024;
/// How long a request may take to arrive, and how long a large one may hold its room.
pub const REQUEST_TIMEOUT: Duration = Duration::from_secs(120);
/// A reply up to this size is made without asking for room first.
pub(super) const SMALL_REPLY_BYTES: usize = 16 * 1024;

const REQUEST_BYTES: usize = 96 * MIB;
const REPLY_BYTES: usize = 96 * MIB;
const WAITING_CALLS: usize = 12_000;
const PAUSE_RECHECK: Duration = Duration::from_secs(2);

pub(super) struct Rooms {
    requests: Room,
    pub replies: Room,
    database: Room,
    /// Bounds the calls that are still arriving, or are waiting for one of the other rooms.
    pub waiting: Room,
}

impl Rooms {
    pub fn new(config: &Config, limits: &Limits) -> Self {
        let room = |resource, limit| Room::new(resource, limit, runners_room(limit));
        // Postgres has only so many connections, so here the runners' room is part of the limit.
        let runners = (config.database_connections / 8).max(1);
        let common = config.database_connections.saturating_sub(runners).max(1);
        Self {
            requests: room(Resource::RequestBytes, REQUEST_BYTES.max(3 * limits.max_inline_bytes)),
            replies: room(Resource::ReplyBytes, REPLY_BYTES),
            database: Room::new(Resource::DatabaseConnections, common, runners),
            waiting: room(Resource::WaitingCalls, WAITING_CALLS),
        }
    }
}

impl From<&Caller> for Party {
    fn from(caller: &Caller) -> Self {
        match caller.role {
            Role::Runner => runner_party(caller),
            _ => Self::caller(&caller.tenant, access::only_for(caller).as_deref()),
        }
    }
}

/// Whose share a call of `RunnerService` counts against. An admin may act as a runner, and any
/// other role stays what it is, so that it cannot reach the runners' room.
pub fn runner_party(caller: &Caller) -> Party {
    match caller.role {
        Role::Runner | Role::Admin if caller.all_tenants => Party::runner(""),
        Role::Runner | Role::Admin => Party::runner(&caller.tenant),
        Role::EndUser | Role::Service => caller.into(),
    }
}

/// `OVERLOADED` promises that a call did nothing. This is the refusal for one that has made its
/// change, and has then found no room to answer.
pub fn after_change(refusal: Refusal) -> Refusal {
    if refusal.reason != ErrorReason::Overloaded {
        return refusal;
    }
    let message = format!("The change was made, but there is no room to answer. {refusal}");
    Refusal::new(ErrorReason::StoreUnavailable, message)
}

impl Service {
    /// Lets a call in, once its party has read enough of its earlier replies. The permit is to be
    /// held until the request has arrived.
    pub async fn admit(&self, party: &Party) -> Answer<Permit> {
        let arriving = self.rooms.waiting.take(party, 1)?;
        self.keep_up(party).await?;
        Ok(arriving)
    }

    /// Refuses a party that has no room for more unread replies, and does not make some soon.
    pub async fn keep_up(&self, party: &Party) -> Answer<()> {
        if !self.rooms.replies.has(party, 1) {
            Box::pin(self.in_time(&self.rooms.replies, party, 1)).await?;
        }
        Ok(())
    }

    /// Room for the bytes of a request, now or not at all.
    pub fn request_room(&self, party: &Party, bytes: usize) -> Answer<Permit> {
        self.rooms.requests.take(party, bytes)
    }

    /// The same for one message of a stream, which is worth a wait because a refusal ends it.
    pub async fn message_room(&self, party: &Party, bytes: usize) -> Answer<Permit> {
        self.in_time(&self.rooms.requests, party, bytes).await
    }

    /// Room to make a reply of about this size. Drop it on returning the reply, which the transport
    /// then [charges](Self::charge_reply) for.
    pub(super) async fn reply_room(&self, party: &Party, bytes: usize) -> Answer<Option<Permit>> {
        if bytes <= SMALL_REPLY_BYTES {
            return Ok(None);
        }
        Box::pin(self.in_turn(&self.rooms.replies, party, bytes)).await.map(Some)
    }

    /// Counts bytes that wait for a party to read them.
    pub fn charge_reply(&self, party: &Party, bytes: usize) -> Permit {
        self.rooms.replies.charge(party, bytes)
    }

    /// Returns once a stream may give its party more `bytes`, however long that takes.
    pub(super) async fn caught_up(&self, party: &Party, bytes: usize) {
        while let Some(needed) = self.stream_lacks(party, bytes) {
            // What is needed shrinks as the party reads, so it is worked out again now and then.
            let wait = self.rooms.replies.wait(party, needed.max(SMALL_REPLY_BYTES));
            drop(Box::pin(timeout(PAUSE_RECHECK, wait)).await);
        }
    }

    /// The room that a stream needs to give more `bytes`, if its party does not have that. Streams
    /// leave a quarter of the share free, so that slow readers do not hold up the party's calls.
    pub(super) fn stream_lacks(&self, party: &Party, bytes: usize) -> Option<usize> {
        let needed = bytes + self.rooms.replies.used_by(party) / 3;
        (!self.rooms.replies.has(party, needed)).then_some(needed)
    }

    /// Room for the next piece of a file. The wait has an end, because a caller that reads its
    /// files one by one would otherwise wait for ever for room that its later files hold.
    ///
    /// Files stop at two thirds of the share. If they went as far as other streams, one piece too
    /// many would hold up the party's watchers and its runners' starts for as long as it is unread.
    pub(super) async fn piece_room(&self, party: &Party, bytes: usize) -> Answer<Permit> {
        let with_margin = || bytes + self.rooms.replies.used_by(party) / 6;
        let caught_up = async {
            while self.stream_lacks(party, with_margin()).is_some() {
                self.caught_up(party, with_margin()).await;
            }
        };
        let waited = timeout(self.engine.store.timeout(), caught_up).await;
        let needed = waited.err().and_then(|_| self.stream_lacks(party, with_margin()));
        self.rooms.replies.take(party, needed.unwrap_or(bytes))
    }

    /// Works with Postgres, in the party's turn for a connection.
    ///
    /// The work has a task of its own. A stream that nobody reads is not polled, and would otherwise
    /// keep its connection; a call that is cancelled would otherwise break it.
    pub(super) async fn with_store<T, E, F>(
        &self,
        party: impl Into<Party>,
        work: impl FnOnce(Store) -> F + Send + 'static,
    ) -> Answer<T>
    where
        T: Send + 'static,
        E: Into<Refusal>,
        F: Future<Output = Result<T, E>> + Send + 'static,
    {
        let (service, party, (mut sender, receiver)) =
            (self.clone(), party.into(), oneshot::channel());
        let task = async move {
            let turn = tokio::select! {
                biased;
                () = sender.closed() => return,
                turn = service.in_turn(&service.rooms.database, &party, 1) => turn,
            };
            let answer = match turn {
                Ok(_turn) => work(service.engine.store.clone()).await.map_err(Into::into),
                Err(refusal) => Err(refusal),
            };
            _ = sender.send(answer);
        };
        tokio::spawn(task.in_current_span());
        let failed = |_| Refusal::new(ErrorReason::Internal, "The call failed. See the pod's log.");
        receiver.await.map_err(failed)?
    }

    /// Takes room, and waits for it as one of a bounded number of calls if there is none now.
    async fn in_turn(&self, room: &Room, party: &Party, amount: usize) -> Answer<Permit> {
        if let Some(permit) = room.try_take(party, amount) {
            return Ok(permit);
        }
        let _waiting = self.rooms.waiting.take(party, 1)?;
        self.in_time(room, party, amount).await
    }

    async fn in_time(&self, room: &Room, party: &Party, amount: usize) -> Answer<Permit> {
        let waited = timeout(self.engine.store.timeout(), room.wait(party, amount)).await;
        waited.or_else(|_| room.take(party, amount))
    }
}
