//! Connections to Postgres, and the one way in which statements run on them.

use std::{
    sync::{Arc, Weak, atomic::AtomicI32},
    time::{Duration, Instant},
};

use futures_util::future::select_ok;
use parking_lot::Mutex;
use sqlx::{
    AssertSqlSafe, ConnectOptions, PgConnection, Postgres, Row,
    postgres::{PgArguments, PgConnectOptions, PgRow},
    query::Query,
};
use tokio::{sync::Semaphore, time::timeout};

use super::{
    Format, Key, StoreError, Unwritable, address,
    known_feeds::KnownFeeds,
    primary::{Primary, ServerId},
};

/// If a connection was last checked this long ago, it is checked again before it is used: its
/// server must still be a primary that takes writes. That also finds a connection that died while
/// it was idle.
const CHECK_AFTER: Duration = Duration::from_secs(1);
/// Calls that may wait for each connection before further ones are refused.
const WAITERS_PER_CONNECTION: usize = 1024;

/// Every statement is a set of index lookups. These settings keep it so, whatever the planner
/// believed about a table when the statement was prepared.
const PLANNER: [&str; 7] = [
    "enable_seqscan = off",
    "enable_bitmapscan = off",
    "enable_hashjoin = off",
    "enable_mergejoin = off",
    "enable_memoize = off",
    "jit = off",
    "plan_cache_mode = force_generic_plan",
];

/// Which server this is, and whether it takes writes. A standby's transactions are read-only too.
const SERVER_FACTS: &str = "select date_part('epoch', pg_postmaster_start_time()), \
    current_setting('transaction_read_only') = 'on', pg_is_in_recovery()";

#[derive(Clone)]
pub struct StoreConfig {
    pub url: String,
    /// For reads. Each commit lane and background job has one more of its own.
    pub max_connections: u32,
    /// Keep nothing in the session: every statement is unnamed, in a transaction of its own.
    pub transaction_pooler: bool,
    /// The deadline of each statement, connecting included.
    pub timeout: Duration,
}

#[derive(Clone)]
pub struct Store {
    settings: Arc<Settings>,
    shared: Arc<Shared>,
    pool: Arc<Pool>,
}

/// The state that a store shares with its clones and its dedicated stores.
#[derive(Default)]
struct Shared {
    primary: Primary,
    pools: Mutex<Vec<Weak<Pool>>>,
    format_in_use: AtomicI32,
    feeds: KnownFeeds,
}

/// A connection to a server that was the primary when it was last asked.
struct Session {
    connection: PgConnection,
    server: ServerId,
    checked: Instant,
}

#[derive(Clone)]
struct Settings {
    /// One for each host in the URL.
    servers: Vec<PgConnectOptions>,
    transaction_pooler: bool,
    timeout: Duration,
    /// Run once per connection or, behind a pooler, before each statement.
    prelude: Arc<str>,
}

/// sqlx's pool pings on every release, which doubles the round trips of a commit and has no
/// deadline. Here a connection goes back only after a clean answer, so it needs no ping.
struct Pool {
    idle: Mutex<Vec<Session>>,
    connections: Semaphore,
    callers: Semaphore,
}

impl Shared {
    fn new_pool(&self, size: usize) -> Arc<Pool> {
        let pool = Arc::new(Pool {
            idle: Mutex::default(),
            connections: Semaphore::new(size),
            callers: Semaphore::new(size * WAITERS_PER_CONNECTION),
        });
        let mut pools = self.pools.lock();
        pools.retain(|pool| pool.strong_count() > 0);
        pools.push(Arc::downgrade(&pool));
        pool
    }

    /// Closes the idle connections of every pool that do not lead to the primary.
    fn close_strays(&self) {
        for pool in self.pools.lock().iter().filter_map(Weak::upgrade) {
            pool.idle.lock().retain(|session| self.primary.is(session.server));
        }
    }

    /// A read-only server may be an old primary, whose data is out of date, so nothing reads it.
    fn leave_read_only(&self, server: ServerId) {
        self.primary.note(Unwritable::ReadOnly, true);
        if self.primary.forget(server) {
            self.close_strays();
        }
    }
}

pub(super) type Statement<'q> = Query<'q, Postgres, PgArguments>;

impl Store {
    /// Checks the URL. Connections are made when they are first needed.
    pub fn new(config: &StoreConfig) -> Result<Self, StoreError> {
        let servers = address::servers(&config.url).map_err(StoreError::Schema)?;
        let servers = servers.into_iter().map(|options| {
            let name = options.get_application_name().unwrap_or("turnq").to_owned();
            options.application_name(&name).extra_float_digits(None).disable_statement_logging()
        });
        let settings = Settings {
            servers: servers.collect(),
            transaction_pooler: config.transaction_pooler,
            timeout: config.timeout,
            prelude: prelude(config.transaction_pooler, config.timeout, None),
        };
        let shared = Arc::new(Shared::default());
        let pool = shared.new_pool(config.max_connections.max(1) as usize);
        Ok(Self { settings: Arc::new(settings), shared, pool })
    }

    /// The same database through one connection of its own, which no other work can crowd out.
    pub fn dedicated(&self) -> Self {
        Self { pool: self.shared.new_pool(1), ..self.clone() }
    }

    /// Like [`dedicated`](Self::dedicated), but a statement that has waited `limit` for one lock
    /// fails with [`StoreError::Locked`].
    pub fn with_lock_timeout(&self, limit: Duration) -> Self {
        let prelude = prelude(self.settings.transaction_pooler, self.timeout(), Some(limit));
        let settings = Settings { prelude, ..Settings::clone(&self.settings) };
        Self { settings: Arc::new(settings), ..self.dedicated() }
    }

    pub fn timeout(&self) -> Duration {
        self.settings.timeout
    }

    pub fn is_behind_pooler(&self) -> bool {
        self.settings.transaction_pooler
    }

    pub(super) fn primary(&self) -> &Primary {
        &self.shared.primary
    }

    /// The format that the database was last seen to be in, or zero.
    pub(super) fn format_in_use(&self) -> &AtomicI32 {
        &self.shared.format_in_use
    }

    pub(super) fn feeds(&self) -> &KnownFeeds {
        &self.shared.feeds
    }

    /// A connection without the prelude. Several hosts are all asked at once, so that a silent one
    /// costs no time, and the first that takes writes is used.
    pub(super) async fn connect(&self) -> Result<PgConnection, StoreError> {
        match &self.settings.servers[..] {
            [only] => Ok(self.in_time(connect(only)).await??),
            several => {
                let tries = several.iter().map(|server| Box::pin(connect_if_primary(server)));
                Ok(self.in_time(select_ok(tries)).await??.0)
            }
        }
    }

    async fn in_time<T>(&self, work: impl Future<Output = T>) -> Result<T, StoreError> {
        let limit = self.settings.timeout;
        let late = |_| StoreError::Unavailable(format!("no answer within {limit:?}"));
        timeout(limit, work).await.map_err(late)
    }

    pub(super) async fn fetch(&self, statement: Statement<'_>) -> Result<Vec<PgRow>, StoreError> {
        let Ok(_caller) = self.pool.callers.try_acquire() else {
            return Err(StoreError::Unavailable("too many calls wait for it".to_owned()));
        };
        // Boxed, so that the many futures that wait on the store stay small.
        let result = self.in_time(Box::pin(self.run(statement))).await.flatten();
        if let Err(StoreError::Unavailable(_)) = result {
            metrics::counter!("turnq_store_errors_total", "store" => "postgres").increment(1);
            self.pool.idle.lock().clear();
        }
        result
    }

    pub(super) async fn fetch_one(&self, statement: Statement<'_>) -> Result<PgRow, StoreError> {
        let row = self.fetch(statement).await?.pop();
        row.ok_or_else(|| StoreError::Corrupt("a statement gave no row".to_owned()))
    }

    pub(super) async fn fetch_keys(
        &self,
        statement: Statement<'_>,
    ) -> Result<Vec<Key>, StoreError> {
        self.fetch(statement).await?.iter().map(|row| Ok(Key::stored(row.try_get(0)?))).collect()
    }

    async fn run(&self, statement: Statement<'_>) -> Result<Vec<PgRow>, StoreError> {
        let _permit = self.pool.connections.acquire().await;
        let mut session = match self.reuse().await {
            Some(session) => session,
            None => self.open().await?,
        };
        let connection = &mut session.connection;
        let result = if self.settings.transaction_pooler {
            let result = statement.persistent(false).fetch_all(&mut *connection).await;
            // After an error, Postgres turns the commit into a rollback.
            let committed = sqlx::raw_sql("commit").execute(connection).await;
            committed.and(result)
        } else {
            statement.fetch_all(connection).await
        };
        let code = result.as_ref().err().and_then(|error| error.as_database_error()?.code());
        match code.as_deref() {
            Some("25006") => self.shared.leave_read_only(session.server),
            Some("53100") => self.primary().note(Unwritable::Full, true),
            _ => {}
        }
        let result = result.map_err(StoreError::from);
        if !matches!(result, Err(StoreError::Unavailable(_))) && self.primary().is(session.server) {
            // Otherwise each connection would keep buffers for the largest file that it has carried.
            sqlx::Connection::shrink_buffers(&mut session.connection);
            self.pool.idle.lock().push(session);
        }
        result
    }

    /// An idle connection that is ready for a statement, if there is one.
    async fn reuse(&self) -> Option<Session> {
        let idle = self.pool.idle.lock().pop();
        let mut session = idle.filter(|session| self.primary().is(session.server))?;
        let is_due = session.checked.elapsed() >= CHECK_AFTER;
        let sql = match self.settings.transaction_pooler {
            true => self.settings.prelude.clone(),
            false if is_due => facts_and_durability(false).into(),
            false => return Some(session),
        };
        // The check gets only part of the deadline, so that there is time to open another
        // connection if this one has died.
        let limit = if is_due { self.timeout() / 4 } else { self.timeout() };
        let asked = Instant::now();
        timeout(limit, self.check(&mut session.connection, sql)).await.ok()?.ok()?;
        Some(Session { checked: asked, ..session })
    }

    /// A new connection that is ready for a statement.
    async fn open(&self) -> Result<Session, StoreError> {
        let (primary, began) = (self.primary(), Instant::now());
        primary.back_off.lock().admit(began)?;
        let attempt = async {
            let connection = self.connect().await;
            let mut connection =
                connection.inspect_err(|_| primary.note(Unwritable::ReadOnly, false))?;
            let server = self.check(&mut connection, self.settings.prelude.clone()).await?;
            Ok(Session { connection, server, checked: began })
        };
        let session = attempt.await.map_err(|error| {
            // A refused login or a missing database is no fault of the call that met it.
            let error = match error {
                StoreError::Rejected(why) => StoreError::Unavailable(why),
                other => other,
            };
            primary.back_off.lock().failed(error.clone(), Instant::now());
            error
        })?;
        primary.back_off.lock().succeeded();
        if primary.change_to(session.server) {
            self.shared.close_strays();
        }
        Ok(session)
    }

    /// Runs `sql`, which ends with [`SERVER_FACTS`], and fails unless the server takes writes.
    /// Behind a pooler a failure leaves the transaction open. Dropping the connection then makes
    /// the pooler close its own connection to that server.
    async fn check(
        &self,
        connection: &mut PgConnection,
        sql: Arc<str>,
    ) -> Result<ServerId, StoreError> {
        let facts = sqlx::raw_sql(AssertSqlSafe(sql)).fetch_all(connection).await?.pop();
        let facts = facts.ok_or(sqlx::Error::RowNotFound)?;
        let server = ServerId(facts.try_get::<f64, _>(0)?.to_bits());
        if facts.try_get(1)? {
            self.shared.leave_read_only(server);
            let what = if facts.try_get(2)? { "a standby, not the primary" } else { "read-only" };
            return Err(StoreError::Unavailable(format!("it is {what}")));
        }
        self.primary().note(Unwritable::ReadOnly, false);
        Ok(server)
    }
}

/// sqlx keeps the certificates that it has read until a TLS option is set. Setting one here makes
/// each connection read them again, as in libpq, so that renewed files need no restart.
async fn connect(server: &PgConnectOptions) -> sqlx::Result<PgConnection> {
    server.clone().ssl_mode(server.get_ssl_mode()).connect().await
}

async fn connect_if_primary(server: &PgConnectOptions) -> Result<PgConnection, StoreError> {
    let mut connection = connect(server).await?;
    let facts = sqlx::raw_sql(SERVER_FACTS).fetch_one(&mut connection).await?;
    match facts.try_get(1)? {
        true => Err(StoreError::Unavailable("none of its hosts takes writes".to_owned())),
        false => Ok(connection),
    }
}

/// The SQL that sets up a session or, behind a pooler, opens a transaction and sets that up.
fn prelude(
    transaction_pooler: bool,
    timeout: Duration,
    lock_timeout: Option<Duration>,
) -> Arc<str> {
    let (opening, scope) = if transaction_pooler {
        ("begin isolation level read committed", "set local")
    } else {
        ("set default_transaction_isolation = 'read committed'", "set")
    };
    let millis = timeout.as_millis();
    let mut settings = PLANNER.map(str::to_owned).to_vec();
    settings.push(format!("statement_timeout = {millis}"));
    settings.push(format!("idle_in_transaction_session_timeout = {}", millis.div_ceil(2)));
    settings.push(format!("turnq.format = {}", Format::NEWEST.0));
    // Postgres takes a lock timeout of zero to mean no limit.
    settings
        .extend(lock_timeout.map(|limit| format!("lock_timeout = {}", limit.as_millis().max(1))));
    let settings: String = settings.iter().map(|each| format!("{scope} {each};")).collect();
    format!("{opening}; {settings} {}", facts_and_durability(transaction_pooler)).into()
}

/// [`SERVER_FACTS`], and commits that wait for the disk. A reload of the server's settings can turn
/// those off in an open session, so every check of a connection sees to them.
fn facts_and_durability(for_transaction: bool) -> String {
    format!(
        "{SERVER_FACTS}, case current_setting('synchronous_commit') \
         when 'off' then set_config('synchronous_commit', 'on', {for_transaction}) end"
    )
}

/// A duration as the schema counts time.
pub(super) fn micros(span: Duration) -> i64 {
    span.as_micros().try_into().unwrap_or(i64::MAX / 2)
}
