//! The `events` table of `state.db`. A write has reached the disk by the time that it returns.

use anyhow::Result;
use rusqlite::{Connection, Params};
use uuid::Uuid;

use super::Backlog;
use super::scrub::RemovalScope;
use crate::domain::event::{Event, EventType, NewEvent};
use crate::domain::tombstones::Tombstones;
use crate::storage::sqlite;
use crate::storage::state::StateDb;
use crate::util::text::compute_short_digest;
use crate::util::time::Time;
use crate::util::tokenize;

/// The highest `seq` that a consolidation has been given. It is stored in the `marks` table.
const LAST_SEEN_SEQUENCE_KEY: &str = "events-seen";
const MAX_QUERY_WORDS: usize = 32;

/// The result of consolidating an event.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum EventStatus {
    Pending,
    /// A memory cites it.
    Cited,
    /// It said only what a memory already says.
    Repeated,
    /// It became no memory.
    PassedOver,
    /// Only its id and dedupe key are left, so that sending it again stores nothing.
    Scrubbed,
}

/// Why a later consolidation has to process an event again.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ReprocessFlags {
    /// It holds a commitment that the user has not answered for.
    pub has_open_commitment: bool,
    /// The language model has not seen it.
    pub needs_llm: bool,
}

impl rusqlite::ToSql for EventStatus {
    fn to_sql(&self, assign: rusqlite::types::Assign) -> rusqlite::Result<()> {
        <&str>::from(self).to_sql(assign)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum AppendResult {
    Stored(Event),
    /// Nothing was stored; this is the earlier event with the same key.
    Duplicate(Event),
}

#[derive(Clone, Copy, Debug, Default)]
pub struct EventFilter<'a> {
    pub session_id: Option<&'a str>,
    pub event_type: Option<EventType>,
}

#[derive(Clone, Copy)]
pub struct EventStore<'a> {
    state: &'a StateDb,
    pub(super) db: &'a Connection,
}

impl StateDb {
    pub fn get_event_store(&self) -> EventStore<'_> {
        EventStore { state: self, db: self.get_connection() }
    }
}

impl EventStore<'_> {
    /// Validates, redacts and stores one event. Bad input is a `RequestError::Invalid`.
    pub fn append(self, event: NewEvent, now: Time) -> Result<AppendResult> {
        self.run_in_transaction(|| self.insert(event, now))
    }

    /// Runs `operation` in a transaction, unless the caller has opened one.
    pub fn run_in_transaction<T>(self, operation: impl FnOnce() -> Result<T>) -> Result<T> {
        let transaction = if self.db.is_autocommit() { Some(sqlite::begin_write_transaction(self.db)?) } else { None };
        let result = operation()?;
        if let Some(transaction) = transaction {
            transaction.commit()?;
        }
        Ok(result)
    }

    fn insert(self, mut sent: NewEvent, now: Time) -> Result<AppendResult> {
        sent.validate()?;
        let digest = sent.get_idempotency_key().map(|key| compute_short_digest(&key, 32));
        if let Some(existing_event) = self.select_events("WHERE dedupe_digest = ?", [&digest])?.pop() {
            return Ok(AppendResult::Duplicate(existing_event));
        }
        sent.redact();
        sent.occurred_at.get_or_insert(now);
        // An id that follows from the key lets the same transcript give the same tree on any machine.
        let id =
            digest.as_ref().map_or_else(Uuid::new_v4, |digest| Uuid::new_v5(&Uuid::NAMESPACE_OID, digest.as_bytes()));
        let mut event = Event { id, sent, created_at: now, updated_at: now };
        let is_forgotten = event.remove_forgotten(&*self.state.get_tombstones()?) == RemovalScope::Everything;
        let status = if is_forgotten { EventStatus::Scrubbed } else { EventStatus::Pending };
        let json = serde_json::to_string(&event)?;
        let occurred_at = event.get_effective_time().to_seconds();
        let row = (id.to_string(), digest, &event.sent.session_id, occurred_at, now.to_seconds(), status, json);
        let sequence_number =
            self.db.prepare_cached("INSERT INTO events VALUES (NULL, ?, ?, ?, ?, ?, ?, 0, ?)")?.insert(row)?;
        let mut search_insert = self.db.prepare_cached("INSERT INTO event_search (rowid, body) VALUES (?, ?)")?;
        search_insert.execute((sequence_number, event.build_search_text()))?;
        Ok(AppendResult::Stored(event))
    }

    fn select_events(self, clauses: &str, parameters: impl Params) -> Result<Vec<Event>> {
        let mut statement = self.db.prepare_cached(&format!("SELECT event FROM events {clauses}"))?;
        statement.query_and_then(parameters, |row| Ok(serde_json::from_str(row.get_ref(0)?.as_str()?)?))?.collect()
    }

    pub fn get(self, id: Uuid) -> Result<Option<Event>> {
        Ok(self.select_events("WHERE id = ? AND outcome != ?", (id.to_string(), EventStatus::Scrubbed))?.pop())
    }

    /// Newest first; within one session, oldest first.
    pub fn list(self, filter: EventFilter<'_>, limit: usize, offset: usize) -> Result<Vec<Event>> {
        let (session, order) =
            if filter.session_id.is_some() { ("session_id = ?1", "ASC") } else { ("?1 IS NULL", "DESC") };
        let clauses = format!(
            "WHERE {session} AND (?2 IS NULL OR event ->> 'event_type' = ?2) AND outcome != ?3
             ORDER BY occurred_at {order}, seq {order} LIMIT ?4 OFFSET ?5"
        );
        self.select_events(
            &clauses,
            (filter.session_id, filter.event_type.map(<&str>::from), EventStatus::Scrubbed, limit, offset),
        )
    }

    /// The latest message in or out that is not after `now`.
    pub fn find_last_message(self, now: Time) -> Result<Option<Event>> {
        let clauses = "WHERE event ->> 'event_type' LIKE 'message.%' AND outcome != ? AND occurred_at <= ?
                       ORDER BY occurred_at DESC, seq DESC LIMIT 1";
        Ok(self.select_events(clauses, (EventStatus::Scrubbed, now.to_seconds()))?.pop())
    }

    /// The latest `limit` events that are not yet consolidated, oldest first.
    pub fn list_latest_pending(self, limit: usize) -> Result<Vec<Event>> {
        let mut latest =
            self.select_events("WHERE outcome = ? ORDER BY seq DESC LIMIT ?", (EventStatus::Pending, limit))?;
        latest.reverse();
        Ok(latest)
    }

    pub fn count_by_status(self, status: EventStatus) -> Result<usize> {
        Ok(self.db.query_row("SELECT count(*) FROM events WHERE outcome = ?", [status], |row| row.get(0))?)
    }

    /// The first `limit` events that are not yet consolidated.
    pub fn list_oldest_pending(self, limit: usize) -> Result<Vec<Event>> {
        self.select_events("WHERE outcome = ? ORDER BY seq LIMIT ?", (EventStatus::Pending, limit))
    }

    /// The events with a [`ReprocessFlags`] flag set, in order of arrival.
    pub fn list_events_to_reprocess(self) -> Result<Vec<(Event, EventStatus, ReprocessFlags)>> {
        let mut statement = self
            .db
            .prepare("SELECT event, outcome, revisit & 1, revisit & 2 FROM events WHERE revisit != 0 ORDER BY seq")?;
        let rows = statement.query_and_then([], |row| {
            let flags = ReprocessFlags { has_open_commitment: row.get(2)?, needs_llm: row.get(3)? };
            Ok((serde_json::from_str(row.get_ref(0)?.as_str()?)?, row.get_ref(1)?.as_str()?.parse()?, flags))
        });
        rows?.collect()
    }

    /// The matching events, best first, each with its status. Takes any text as a query.
    pub fn search(self, query: &str, limit: usize) -> Result<Vec<(Event, EventStatus)>> {
        let folded = tokenize::fold_case(query);
        let terms = tokenize::split_words(&folded).filter(|word| !tokenize::is_stop_word(word)).take(MAX_QUERY_WORDS);
        let phrases: Vec<String> =
            terms.map(|word| format!("\"{}\"", tokenize::segment_unspaced_scripts(word))).collect();
        if phrases.is_empty() {
            return Ok(Vec::new());
        }
        let mut statement = self.db.prepare_cached(
            "SELECT event, outcome FROM events JOIN event_search ON event_search.rowid = seq
             WHERE event_search MATCH ? ORDER BY rank, seq LIMIT ?",
        )?;
        let rows = statement.query_and_then((phrases.join(" OR "), limit), |row| {
            Ok((serde_json::from_str(row.get_ref(0)?.as_str()?)?, row.get_ref(1)?.as_str()?.parse()?))
        });
        rows?.collect()
    }

    /// Returns the input of the accumulation gate. It is one indexed query.
    pub fn get_backlog(self) -> Result<Backlog> {
        let sql = "SELECT count(*), min(created_at), max(seq) FROM events
                   WHERE outcome = ? AND seq > coalesce((SELECT at FROM marks WHERE name = ?), 0)";
        Ok(self.db.prepare_cached(sql)?.query_row((EventStatus::Pending, LAST_SEEN_SEQUENCE_KEY), |row| {
            Ok(Backlog {
                last_sequence_number: row.get(2)?,
                event_count: row.get(0)?,
                first_arrival_time: row.get::<_, Option<i64>>(1)?.map(Time::from_seconds),
            })
        })?)
    }

    /// Removes `event_id` and all earlier events from the backlog. If they stay pending, as on a review branch,
    /// they wait for the next cycle and do not open the gate repeatedly.
    pub fn mark_seen(self, event_id: Uuid) -> Result<()> {
        self.db.execute(
            "INSERT OR REPLACE INTO marks SELECT ?, seq FROM events WHERE id = ?",
            (LAST_SEEN_SEQUENCE_KEY, event_id.to_string()),
        )?;
        Ok(())
    }

    pub fn update_statuses(self, statuses: &[(Uuid, EventStatus, ReprocessFlags)]) -> Result<()> {
        self.run_in_transaction(|| {
            for (id, status, ReprocessFlags { has_open_commitment, needs_llm }) in statuses {
                let mut update = self.db.prepare_cached(
                    "UPDATE events SET outcome = ?, revisit = ? + 2 * ? WHERE id = ? AND outcome != ?",
                )?;
                update.execute((status, has_open_commitment, needs_llm, id.to_string(), EventStatus::Scrubbed))?;
            }
            Ok(())
        })
    }

    /// Resets cited and repeated events to pending, unless `is_still_cited` holds for their id.
    pub fn requeue_uncited(self, mut is_still_cited: impl FnMut(&str) -> Result<bool>) -> Result<()> {
        self.run_in_transaction(|| {
            let mut statement = self.db.prepare("SELECT id FROM events WHERE outcome IN (?, ?)")?;
            let ids =
                statement.query_map([EventStatus::Cited, EventStatus::Repeated], |row| row.get::<_, String>(0))?;
            for id in ids.collect::<Result<Vec<_>, _>>()? {
                if !is_still_cited(&id)? {
                    self.db.execute(
                        "UPDATE events SET outcome = ?, revisit = 0 WHERE id = ?",
                        (EventStatus::Pending, id),
                    )?;
                }
            }
            Ok(())
        })
    }

    /// Deletes the tool calls and results from before `cutoff` that became no memory, and clears the reprocess flags of
    /// the other events from before it. A message is never deleted.
    pub fn expire_events(self, cutoff: Time) -> Result<()> {
        let is_old = "max(created_at, occurred_at) < ?";
        let expired = format!(
            "FROM events INDEXED BY events_expiring WHERE outcome IN (?, ?) AND {is_old} AND event ->> 'event_type' LIKE 'tool.%'"
        );
        let parameters = (EventStatus::PassedOver, EventStatus::Repeated, cutoff.to_seconds());
        self.run_in_transaction(|| {
            self.db.execute(&format!("DELETE FROM event_search WHERE rowid IN (SELECT seq {expired})"), parameters)?;
            self.db.execute(&format!("DELETE {expired}"), parameters)?;
            self.db.execute(
                &format!("UPDATE events SET revisit = 0 WHERE revisit != 0 AND {is_old}"),
                [cutoff.to_seconds()],
            )?;
            Ok(())
        })
    }

    /// Removes what `tombstones` cover from every stored event.
    pub fn purge(self, tombstones: &Tombstones) -> Result<()> {
        let mut statement = self.db.prepare("SELECT event FROM events WHERE outcome != ?")?;
        let mut rows = statement.query([EventStatus::Scrubbed])?;
        let mut changed = Vec::new();
        while let Some(row) = rows.next()? {
            let mut event: Event = serde_json::from_str(row.get_ref(0)?.as_str()?)?;
            let removal = event.remove_forgotten(tombstones);
            if removal != RemovalScope::None {
                changed.push((event, removal));
            }
        }
        for (event, removal) in changed {
            let id = event.id.to_string();
            let row = (serde_json::to_string(&event)?, &event.sent.session_id, &id);
            self.db.execute("UPDATE events SET event = ?, session_id = ? WHERE id = ?", row)?;
            let search_row = "rowid = (SELECT seq FROM events WHERE id = ?)";
            if removal == RemovalScope::Everything {
                self.db
                    .execute("UPDATE events SET outcome = ?, revisit = 0 WHERE id = ?", (EventStatus::Scrubbed, &id))?;
                self.db.execute(&format!("DELETE FROM event_search WHERE {search_row}"), [&id])?;
            } else {
                self.db.execute(
                    &format!("UPDATE event_search SET body = ? WHERE {search_row}"),
                    (event.build_search_text(), &id),
                )?;
            }
        }
        Ok(())
    }
}
