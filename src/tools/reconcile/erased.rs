//! Gives the orders of erased people their refs back, for the length of a comparison. Those orders have only keyed
//! hashes, so the node is asked to hash the refs in the provider's file.

use std::collections::{HashMap, HashSet};

use anyhow::Result;
use reqwest::Method;

use super::columns::Columns;
use super::records::{Activity, Order};
use crate::api::Client;
use crate::api::erasures::{MOST_REFS, RefHashes, Refs};
use crate::domain::Text;
use crate::domain::pseudonym::is_hashed_ref;

pub async fn recover_refs(client: &Client, activity: &mut Activity, columns: &Columns<'_>) -> Result<()> {
    let mut erased =
        Vec::from_iter(activity.orders.iter_mut().flat_map(Order::refs_mut).filter(|it| is_hashed_ref(it)));
    if erased.is_empty() {
        return Ok(());
    }
    let mut in_file: HashSet<Text> = HashSet::new();
    // A row that cannot be read is reported when the statement is read.
    for record in columns.table.rows().map_while(Result::ok) {
        in_file.extend(columns.refs.iter().filter_map(|&index| columns.cell(&record, index).text.parse().ok()));
    }
    let mut plain = HashMap::new();
    for refs in Vec::from_iter(in_file).chunks(MOST_REFS) {
        let request = client.activity(Method::POST, &activity.activity, "ref-hashes");
        let RefHashes { hashes } = client.json(request.json(&Refs { refs: refs.to_vec() })).await?;
        plain.extend(hashes.iter().map(Text::to_string).zip(refs.iter().map(Text::to_string)));
    }
    for reference in &mut erased {
        if let Some(known) = plain.get(*reference) {
            reference.clone_from(known);
        }
    }
    Ok(())
}
