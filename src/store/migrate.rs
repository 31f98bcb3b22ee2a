//! Brings the schema up to date, safely when several pods start together.

use sqlx::{AssertSqlSafe, Connection, PgConnection, Row};

use super::{Store, StoreError};

struct Migration {
    sql: &'static str,
    /// Pods of the release before it keep working once it has been applied.
    additive: bool,
}

/// Version 1 first. Never edit one that has been released.
const MIGRATIONS: &[Migration] = &[
    Migration { sql: include_str!("migrations/0001_initial.sql"), additive: true },
    Migration { sql: include_str!("migrations/0002_formats_and_space.sql"), additive: true },
    Migration { sql: include_str!("migrations/0003_pods_and_epochs.sql"), additive: true },
    Migration { sql: include_str!("migrations/0004_shares_and_links.sql"), additive: true },
    Migration { sql: include_str!("migrations/0005_timers.sql"), additive: true },
    Migration { sql: include_str!("migrations/0006_feed.sql"), additive: true },
    Migration { sql: include_str!("migrations/0007_runs_usage_and_erasure.sql"), additive: true },
];

/// The version that this release needs.
pub(super) const SCHEMA_VERSION: i32 = MIGRATIONS.len() as i32;

/// One transaction holds the lock and every step, so this works behind a transaction pooler too.
///
/// While a migration waits to lock a table, as during a backup, the statements of running pods
/// queue behind it. So its lock timeout is short. It is still over a second, which is how long
/// Postgres waits before it cancels an autovacuum that is in the way.
const BEGIN: &str = "
    begin isolation level read committed;
    set local idle_in_transaction_session_timeout = '30s';
    set local client_min_messages = warning;
    select pg_advisory_xact_lock(hashtext('turnq.migrations'));
    set local lock_timeout = '1500ms';
    do $$ begin
        if to_regnamespace('turnq') is null then create schema turnq; end if;
    end $$;
    create table if not exists turnq.migrations (
        version integer primary key,
        additive boolean not null,
        applied_at timestamptz not null default now()
    )";

impl Store {
    /// Applies the migrations that are missing. If none is, the database role needs no right to
    /// change the schema.
    pub async fn migrate(&self) -> Result<(), StoreError> {
        match self.check_schema().await {
            Err(StoreError::Schema(_)) => {}
            result => return result,
        }
        let mut connection = self.connect().await?;
        apply_missing(&mut connection).await?;
        connection.close().await?;
        self.check_schema().await
    }

    /// Succeeds if a primary answers, with this release's schema or a newer additive one, and holds
    /// nothing in a format that this release does not know.
    pub async fn check_schema(&self) -> Result<(), StoreError> {
        let facts = "select to_regclass('turnq.migrations') is not null,
            current_setting('server_version_num')::int >= 150000";
        let row = self.fetch_one(sqlx::query(facts)).await?;
        if !row.try_get::<bool, _>(1)? {
            return Err(StoreError::Rejected("turnq needs Postgres 15 or later".to_owned()));
        }
        let own = SCHEMA_VERSION;
        let (newest, compatible) = if row.try_get(0)? {
            // `turnq.check_in_reader` recognises pods of the first release by the text of their
            // version query, so this one must be spelt differently.
            let versions = "select coalesce(max(version), 0),
                count(*) filter (where version > $1 and not additive) = 0 from turnq.migrations";
            let row = self.fetch_one(sqlx::query(versions).bind(own)).await?;
            (row.try_get(0)?, row.try_get(1)?)
        } else {
            (0, true)
        };
        let advice = match (newest < own, compatible) {
            (true, _) => "Run `turnq migrate`",
            (_, false) => "Upgrade turnq",
            _ => return self.check_in().await,
        };
        Err(StoreError::Schema(format!(
            "the database has schema version {newest}, and this release needs {own}. {advice}."
        )))
    }
}

async fn apply_missing(connection: &mut PgConnection) -> Result<(), StoreError> {
    sqlx::raw_sql(BEGIN).execute(&mut *connection).await?;
    let newest = sqlx::raw_sql("select coalesce(max(version), 0) from turnq.migrations");
    let newest: i32 = newest.fetch_one(&mut *connection).await?.try_get(0)?;
    for (version, migration) in (1..).zip(MIGRATIONS).filter(|(version, _)| *version > newest) {
        let Migration { sql, additive } = migration;
        let step = format!("{sql}\ninsert into turnq.migrations values ({version}, {additive})");
        sqlx::raw_sql(AssertSqlSafe(step)).execute(&mut *connection).await?;
        tracing::info!(version, "applied a migration");
    }
    sqlx::raw_sql("commit").execute(connection).await?;
    Ok(())
}
