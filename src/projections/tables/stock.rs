//! The `activities` and `stock` tables, which hold an activity's public status as of the cursor. Blocked buyers are not
//! stored.

use std::sync::Arc;

use chrono::{DateTime, Utc};
use sqlx::PgConnection;
use sqlx::types::Json;

use crate::domain::queue::draw::Draw;
use crate::domain::{Counts, Event, Mode, PublicStatus, Rules, Seq, Time};
use crate::events::schema::stored::OptionalSettings;
use crate::events::{Corruption, Log, LogError, Record, Stream};

/// It is one statement, so that the terms and the counts are read from the same snapshot.
const LOAD: &str = "
    SELECT cursors.seq, activities.terms_seq, activities.created_at, activities.phase, activities.halt_seq,
        activities.phases_begun,
        array(SELECT (stock, held, sold) FROM doorbuster.stock WHERE stream = $1 ORDER BY position)
    FROM doorbuster.activities JOIN doorbuster.cursors USING (stream)
    WHERE stream = $1 AND projection = 'tables'";

const WRITE_ACTIVITY: &str = "
    INSERT INTO doorbuster.activities
        (stream, title, currency, created_at, opens_at, closes_at, terms_seq, listed, phase, currency_decimals, halt_seq,
            phases_begun, quotas, phases, beacon, beacon_round)
    VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16)
    ON CONFLICT (stream) DO UPDATE
    SET (title, currency, opens_at, closes_at, terms_seq, listed, phase, currency_decimals, halt_seq,
            phases_begun, quotas, phases, beacon, beacon_round)
        = ($2, $3, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16)";

const WRITE_STOCK: &str = "
    INSERT INTO doorbuster.stock AS kept (stream, item, position, title, price, stock, available, held, sold)
    SELECT $1, item, position, title, price, stock, stock - held - sold, held, sold
    FROM unnest($2::text[], $3::text[], $4::bigint[], $5::bigint[], $6::bigint[], $7::bigint[])
        WITH ORDINALITY AS fresh (item, title, price, stock, held, sold, position)
    ON CONFLICT (stream, item) DO UPDATE SET (title, price, stock, available, held, sold)
        = (excluded.title, excluded.price, excluded.stock, excluded.available, excluded.held, excluded.sold)
    WHERE kept IS DISTINCT FROM excluded";

/// An activity's status as of the cursor, or `None` before its first event.
pub struct Stock(Option<Row>);

struct Row {
    status: PublicStatus,
    created_at: Time,
    /// The [`version`] that the `activities` row has, if there is one.
    stored: Option<Version>,
}

type Version = (Seq, Mode, Option<Seq>, usize);

/// Everything that decides an `activities` row.
fn version(status: &PublicStatus) -> Version {
    (status.terms_seq, status.rules.mode, status.rules.halt, status.rules.terms.phases_begun)
}

impl Stock {
    pub async fn load(connection: &mut PgConnection, stream: &Stream) -> Result<Self, LogError> {
        type Stored = (i64, i64, DateTime<Utc>, String, Option<i64>, i32, Vec<(i64, i64, i64)>);
        let stored: Option<Stored> = sqlx::query_as(LOAD).bind(stream.id).fetch_optional(&mut *connection).await?;
        let Some((seq, terms_seq, created_at, mode, halt, phases_begun, counts)) = stored else {
            return Ok(Self(None));
        };
        let seq = seq as Seq;
        let terms_seq = terms_seq as Seq;

        let records = Log::read_on(connection, stream, terms_seq.saturating_sub(1), terms_seq).await?;
        let mut terms = match records.first().map(Record::event).transpose()? {
            Some(Event::Created { terms, .. } | Event::Edited { terms, .. }) => terms,
            _ => return Err(Corruption::at(terms_seq, "the projections expect terms here; rebuild them").into()),
        };
        Arc::make_mut(&mut terms).begin_phases(phases_begun as usize);
        let count = |(stock, held, sold): (i64, i64, i64)| {
            Counts::checked(stock.try_into().ok()?, held.try_into().ok()?, sold.try_into().ok()?)
        };
        let counts = counts.into_iter().map(count).collect::<Option<Vec<_>>>();
        let counts = counts.filter(|counts| counts.len() == terms.items.len());
        let counts = counts.ok_or_else(|| Corruption::at(seq, "the stock projection does not add up; rebuild it"))?;
        let mode = mode.parse::<Mode>().ok();
        let mode = mode.ok_or_else(|| Corruption::at(seq, "the projections have an unknown phase; rebuild them"))?;
        let rules = Rules::public(terms, mode, halt.map(|seq| seq as Seq));
        let status = PublicStatus::new(seq, terms_seq, rules, counts);
        Ok(Self(Some(Row { stored: Some(version(&status)), status, created_at: created_at.into() })))
    }

    pub fn into_status(self) -> Option<PublicStatus> {
        self.0.map(|row| row.status)
    }

    pub fn apply(&mut self, record: &Record, event: &Event) -> Result<&PublicStatus, Corruption> {
        let damage = |broken| Corruption::at(record.seq, broken);
        match &mut self.0 {
            Some(row) => row.status.apply(event).map(|()| &row.status).map_err(damage),
            none => {
                let status = PublicStatus::created(event).map_err(damage)?;
                Ok(&none.insert(Row { status, created_at: record.at, stored: None }).status)
            }
        }
    }

    pub async fn write(self, connection: &mut PgConnection, stream: &Stream) -> sqlx::Result<()> {
        let Some(Row { status, created_at, stored }) = self.0 else { return Ok(()) };
        let terms = &status.rules.terms;
        if stored != Some(version(&status)) {
            let OptionalSettings { quotas, phases, .. } = OptionalSettings::of(terms);
            let activity = sqlx::query(WRITE_ACTIVITY).bind(stream.id).bind(&*terms.title).bind(&*terms.currency);
            let activity =
                activity.bind(created_at.utc()).bind(terms.opens_at.utc()).bind(terms.closes_at.map(Time::utc));
            let activity = activity.bind(status.terms_seq as i64).bind(terms.listed).bind(status.rules.mode.name());
            let activity = activity.bind(terms.currency_decimals.map(i16::from));
            activity
                .bind(status.rules.halt.map(|seq| seq as i64))
                .bind(terms.phases_begun as i32)
                .bind(Json(quotas))
                .bind(Json(phases))
                .bind(terms.draw.as_ref().filter(|draw| draw.beacon.is_some()).map(Draw::beacon_name))
                .bind(terms.beacon().map(|beacon| beacon.round as i64))
                .execute(&mut *connection)
                .await?;
        }

        let column = |of: fn(&Counts) -> u64| status.counts.iter().map(|counts| of(counts) as i64).collect::<Vec<_>>();
        sqlx::query(WRITE_STOCK)
            .bind(stream.id)
            .bind(terms.items.keys().map(|id| &**id).collect::<Vec<_>>())
            .bind(terms.items.values().map(|item| &*item.title).collect::<Vec<_>>())
            .bind(terms.items.values().map(|item| item.price as i64).collect::<Vec<_>>())
            .bind(column(|counts| counts.stock))
            .bind(column(|counts| counts.held))
            .bind(column(|counts| counts.sold))
            .execute(connection)
            .await
            .map(drop)
    }
}
