//! Inserts rows with `COPY` in its binary format, which Postgres takes faster than an `INSERT` of arrays.

use bytes::BufMut;
use sqlx::PgConnection;
use tokio::task::yield_now;
use uuid::Uuid;

use crate::domain::Time;

/// The signature, no flags, and no header extension.
const HEADER: &[u8] = b"PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0";
/// The length of a null, and the number of fields that marks the end.
const NONE: i16 = -1;
/// Postgres counts microseconds from the start of the year 2000.
const POSTGRES_EPOCH: i64 = 946_684_800_000_000;
/// Postgres works on one chunk while the next is encoded.
const CHUNK_ROWS: usize = 500;

pub trait Field {
    fn put(&self, out: &mut Vec<u8>);
}

impl Field for [u8] {
    fn put(&self, out: &mut Vec<u8>) {
        out.put_i32(self.len() as i32);
        out.extend_from_slice(self);
    }
}

impl Field for str {
    fn put(&self, out: &mut Vec<u8>) {
        self.as_bytes().put(out);
    }
}

impl Field for i64 {
    fn put(&self, out: &mut Vec<u8>) {
        self.to_be_bytes().put(out);
    }
}

impl Field for bool {
    fn put(&self, out: &mut Vec<u8>) {
        [u8::from(*self)].put(out);
    }
}

impl Field for Uuid {
    fn put(&self, out: &mut Vec<u8>) {
        self.as_bytes().put(out);
    }
}

impl Field for Time {
    fn put(&self, out: &mut Vec<u8>) {
        (self.utc().timestamp_micros() - POSTGRES_EPOCH).put(out);
    }
}

impl<T: Field + ?Sized> Field for &T {
    fn put(&self, out: &mut Vec<u8>) {
        T::put(self, out);
    }
}

impl<T: Field> Field for Option<T> {
    fn put(&self, out: &mut Vec<u8>) {
        match self {
            Some(value) => value.put(out),
            None => out.put_i32(NONE.into()),
        }
    }
}

/// Runs a `COPY … FROM STDIN (FORMAT binary)` that names `columns` columns, unless there are no rows. `put_fields` puts
/// a row's fields in the statement's order.
pub async fn copy<T>(
    connection: &mut PgConnection,
    statement: &str,
    columns: i16,
    rows: &[T],
    put_fields: impl Fn(&T, &mut Vec<u8>),
) -> sqlx::Result<()> {
    if rows.is_empty() {
        return Ok(());
    }
    let mut copy = connection.copy_in_raw(statement).await?;
    let mut out = HEADER.to_vec();
    for (index, chunk) in rows.chunks(CHUNK_ROWS).enumerate() {
        if index > 0 {
            copy.send(out.as_slice()).await?;
            out.clear();
            yield_now().await;
        }
        for row in chunk {
            out.put_i16(columns);
            put_fields(row, &mut out);
        }
    }
    out.put_i16(NONE);
    copy.send(out).await?;
    copy.finish().await.map(drop)
}
