//! Reads a whole list from a route that pages by cursor, in the order in which the node gives it.

use anyhow::Result;

use crate::api::Page;

/// Calls `fetch` with no cursor, and then with each page's `next_cursor` until a page has none.
pub async fn all_pages<T>(fetch: impl AsyncFn(Option<String>) -> Result<Page<T>>) -> Result<Vec<T>> {
    let mut all = fetch(None).await?;
    while all.next_cursor.is_some() {
        let page = fetch(all.next_cursor).await?;
        all.elements.extend(page.elements);
        all.next_cursor = page.next_cursor;
    }
    Ok(all.elements)
}
