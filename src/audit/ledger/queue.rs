//! Enters the events of the queue. It makes the draw again from the logged entries and secret, and checks at every
//! turn that nobody who stood further ahead could have been served instead.

use std::collections::BTreeSet;

use hashbrown::{HashMap, HashSet};
use sha2::{Digest, Sha256};

use super::details::Details;
use super::sales::units_of;
use super::{Ledger, Line, Name, Ordered};
use crate::domain::{Seq, Time};
use crate::events::schema::stored::*;

#[derive(Default)]
pub struct Queue {
    pub entries: Ordered<Uuid, Entry>,
    /// The distinct baskets, as JSON, each with its items' positions and quantities.
    pub baskets: Ordered<String, Vec<(usize, u64)>>,
    /// The ranks that wait for each basket.
    queues: HashMap<usize, BTreeSet<u32>>,
    /// Who waits for which item. In a draw, where a buyer has one entry, the item is `None`.
    waiting: HashSet<(Name, Option<usize>)>,
    /// By item.
    waiting_for: HashMap<usize, Demand>,
    /// The details of the waiting entries that have any.
    details: HashMap<usize, Details>,
    last_rank: u32,
    /// The seq of the `sealed` event, its digest, and the positions of the sealed entries.
    pub sealed: Option<(Seq, Hex32, Vec<usize>)>,
    pub seed: Option<Hex32>,
}

/// How many entries wait for an item, and for how many units.
#[derive(Default)]
struct Demand {
    entries: i64,
    units: i128,
}

#[derive(Default)]
pub struct Entry {
    pub buyer: Name,
    pub basket: usize,
    pub status: &'static str,
    pub reason: Option<Name>,
    pub seq: Seq,
    pub created_at: i64,
    pub logged_rank: Option<u32>,
    rank: Option<u32>,
    pub reservation: Option<Uuid>,
}

impl Ledger {
    pub(super) fn enter_queue(
        &mut self,
        seq: Seq,
        entered: &EnteredV1,
        details: &OptionalDetails,
    ) -> Result<(), String> {
        let EnteredV1 { entry: id, buyer, rank, decided_at: Micros(created_at), .. } = *entered;
        let want = |want: &WantV1| Some((self.items.get_index_of(want.item)?, want.quantity));
        let wants = entered.lines.iter().map(want).collect::<Option<_>>().ok_or("an entry is for no known item")?;
        if self.queue.entries.contains_key(&id) {
            return Err(format!("entry {id} is made twice"));
        }
        let json = serde_json::to_string(&entered.lines).expect("stored types are plain data");
        let (basket, _) = self.queue.baskets.insert_full(json, wants);

        let terms = self.terms.as_ref().expect("only `created` is entered without terms");
        let is_before_draw = terms.draw.is_some() && self.queue.sealed.is_none();
        let has_opened = if terms.draw.is_some() {
            !is_before_draw || created_at < terms.opens_at
        } else {
            (terms.waiting_list || !self.queue.waiting.is_empty()) && created_at >= terms.opens_at
        };
        let is_open = has_opened
            && self.mode == "running"
            && self.halt.is_none()
            && terms.closes_at.is_none_or(|end| created_at < end);
        require!(self, is_open, "an entry is taken at {}, when the queue was not open", Time(created_at));
        require!(self, !self.blocked.contains(buyer), "{buyer:?} is blocked");
        for claim in self.claims(basket) {
            require!(self, self.queue.waiting.insert((buyer.into(), claim)), "{buyer:?} has two entries waiting");
        }
        self.count_demand(basket, 1);
        self.check_entry_terms(entered, basket, details);
        require!(self, entered.proof.is_none_or(|proof| self.proofs.insert(proof)), "a proof of work is used twice");
        let due = (!is_before_draw).then(|| self.queue.last_rank.saturating_add(1));
        require!(self, rank == due, "the entry's rank should be {due:?}");

        if let Some(rank) = due {
            self.queue.last_rank = rank;
            self.queue.queues.entry(basket).or_default().insert(rank);
        }
        let buyer = buyer.into();
        let status = "waiting";
        let entry = Entry { buyer, basket, status, seq, created_at, logged_rank: rank, rank: due, ..Entry::default() };
        let (index, _) = self.queue.entries.insert_full(id, entry);
        let details = self.condense(details);
        self.queue.details.extend((details != Details::default()).then_some((index, details)));
        Ok(())
    }

    fn check_entry_terms(&mut self, entered: &EnteredV1, basket: usize, details: &OptionalDetails) {
        // A draw takes entries at any time, also before and between its phases.
        if self.settings().draw.is_none() {
            self.check_schedule(entered.decided_at.0);
        }
        self.check_all_is_carried();
        self.check_order_size(entered.lines.iter().map(|want| want.quantity));
        for (item, _) in self.queue.baskets[basket].clone() {
            self.check_on_sale(item);
        }
        self.use_access_code(details.access_code_hash);
        let tier = self.access_codes.tier(details.access_code_hash);
        let is_its_tier = tier.is_none_or(|tier| entered.tier == Some(tier.as_str()));
        require!(self, is_its_tier, "the entry does not have the tier of its access code");
    }

    fn count_demand(&mut self, basket: usize, sign: i64) {
        for &(item, units) in &self.queue.baskets[basket] {
            let demand = self.queue.waiting_for.entry(item).or_default();
            demand.entries += sign;
            demand.units += i128::from(sign) * i128::from(units);
        }
    }

    /// The items for which a buyer with this basket may have no other waiting entry. In a draw, `None` stands for all
    /// items.
    fn claims(&self, basket: usize) -> Vec<Option<usize>> {
        match self.settings().draw {
            Some(_) => vec![None],
            None => self.queue.baskets[basket].iter().map(|&(item, _)| Some(item)).collect(),
        }
    }

    pub(super) fn withdraw(&mut self, seq: Seq, at: i64, withdrawn: &WithdrawnV1) -> Result<(), String> {
        self.check_round_is_unknown(at, "an entry is withdrawn before the seal, and");
        let index = self.end_entry(seq, withdrawn.entry, withdrawn.buyer, "withdrawn")?;
        self.queue.entries[index].reason = withdrawn.why.reason.map(Name::from);
        let details = self.queue.details.remove(&index).unwrap_or_default();
        self.free_access_code(details.access_code);
        Ok(())
    }

    fn end_entry(&mut self, seq: Seq, id: Uuid, buyer: &str, status: &'static str) -> Result<usize, String> {
        let entry = self.queue.entries.get_full_mut(&id).filter(|(.., it)| it.status == "waiting" && it.buyer == buyer);
        let (index, _, entry) = entry.ok_or_else(|| format!("{buyer:?} has no entry {id} waiting"))?;
        entry.status = status;
        entry.seq = seq;
        let Entry { basket, rank, .. } = *entry;
        for claim in self.claims(basket) {
            self.queue.waiting.remove(&(buyer.into(), claim));
        }
        self.count_demand(basket, -1);
        if let Some((queue, rank)) = self.queue.queues.get_mut(&basket).zip(rank) {
            queue.remove(&rank);
            if queue.is_empty() {
                self.queue.queues.remove(&basket);
            }
        }
        Ok(index)
    }

    pub(super) fn seal(&mut self, seq: Seq, at: i64, sealed: &SealedV1) -> Result<(), String> {
        if self.settings().draw.is_none() || self.queue.sealed.is_some() {
            return Err("entries are sealed twice, or for no draw".into());
        }
        require!(self, at >= self.settings().opens_at, "the entries are sealed before the opening");
        let waiting = || self.queue.entries.iter().enumerate().filter(|(_, (_, entry))| entry.status == "waiting");
        let digest =
            Hex(waiting().fold(Sha256::new(), |so_far, (_, (id, _))| so_far.chain_update(id.0)).finalize().into());
        let positions: Vec<usize> = waiting().map(|(index, _)| index).collect();
        self.queue.last_rank = positions.len() as u32;
        let is_true = (sealed.entries, sealed.digest) == (self.queue.last_rank, digest);
        require!(self, is_true, "the digest is not that of the {} entries that were waiting", positions.len());
        self.queue.sealed = Some((seq, digest, positions));
        Ok(())
    }

    pub(super) fn draw(&mut self, drawn: &DrawnV1) -> Result<(), String> {
        self.check_round_is_signed(drawn.randomness);
        let promised = self.settings().draw;
        let (Some((commitment, has_source)), Some((_, digest, positions)), None) =
            (promised, &self.queue.sealed, self.queue.seed)
        else {
            return Err("the draw is made twice, or before its entries are sealed".into());
        };
        require!(
            self,
            Sha256::digest(drawn.secret.0)[..] == commitment.0,
            "the secret is not the one that was promised"
        );
        require!(
            self,
            drawn.randomness.is_some() == (has_source || self.beacon.is_some()),
            "the public randomness is missing, or was never named"
        );
        let parts: [&[u8]; 4] =
            [b"doorbuster.draw.v1", &drawn.secret.0, &digest.0, drawn.randomness.unwrap_or("").as_bytes()];
        let seed = Hex(Sha256::digest(parts.concat()).into());
        require!(self, drawn.seed == seed, "the seed does not follow from the secret and the entries");

        let mut order = positions.clone();
        order.sort_by_cached_key(|&index| {
            let (id, _) = self.queue.entries.get_index(index).expect("a sealed entry is in the ledger");
            <[u8; 32]>::from(Sha256::new_with_prefix(seed.0).chain_update(id.0).finalize())
        });
        for (rank, index) in (1..).zip(order) {
            let entry = &mut self.queue.entries[index];
            entry.rank = Some(rank);
            if entry.status == "waiting" {
                self.queue.queues.entry(entry.basket).or_default().insert(rank);
            }
        }
        self.queue.seed = Some(drawn.seed);
        Ok(())
    }

    pub(super) fn check_nobody_waits(&mut self, gained: &[Line]) {
        for line in gained {
            let (id, _) = self.items.get_index(line.item as usize).expect("a line has an item");
            let waiting = self.queue.waiting_for.get(&(line.item as usize)).map_or(0, |demand| demand.entries);
            require!(self, waiting == 0, "units go past {waiting} who wait in the queue for {id}");
        }
    }

    /// Checks that an order which has gone from the lines `before` to `lines` has left enough of each quota for the
    /// entries that wait for its items. Entries claim no more than their item had available, and nothing while it is
    /// off sale.
    pub(super) fn check_quotas_spare(&mut self, lines: &[Line], before: &[Line]) {
        if self.queue.waiting.is_empty() {
            return;
        }
        for quota in &self.quotas {
            let gain = |&item: &usize| units_of(lines, item as u32) - units_of(before, item as u32);
            let on_sale = quota.items.iter().filter(|&&item| !self.items[item].is_off_sale);
            let claim = |item: &usize| {
                let asked = self.queue.waiting_for.get(item).map_or(0, |demand| demand.units);
                asked.min(self.items[*item].available() + gain(item))
            };
            let needed: i128 = on_sale.map(claim).sum();
            let is_spare =
                needed == 0 || needed <= quota.available() || quota.items.iter().map(gain).sum::<i128>() <= 0;
            require!(self, is_spare, "units of the quota {} go past entries that wait for {needed}", quota.id);
        }
    }

    /// Checks a reservation, which has not taken its units yet, against the queue. Returns the details of the entry
    /// that it serves, if any.
    pub(super) fn check_turn(&mut self, seq: Seq, reserved: &ReservedV1) -> Result<Option<Details>, String> {
        let is_draw = self.settings().draw.is_some();
        let most_holds = self.settings().max_open_holds;
        let Some(TurnV1 { id, rank }) = reserved.entry else {
            require!(self, !is_draw, "a draw sells to a buyer with no entry");
            return Ok(None);
        };
        require!(self, !is_draw || self.queue.seed.is_some(), "an entry is served before the draw");
        require!(self, most_holds.is_none_or(|most| self.open_holds < most.into()), "max_open_holds is passed");
        let index = self.end_entry(seq, id, reserved.hold.buyer, "served")?;
        let entry = &mut self.queue.entries[index];
        entry.reservation = Some(reserved.hold.reservation);
        require!(
            self,
            entry.rank == Some(rank),
            "entry {id} is served as rank {rank}, and its rank is {:?}",
            entry.rank
        );
        let given = reserved.hold.lines.iter().map(|line| (self.items.get_index_of(line.item), line.quantity));
        let is_as_asked = given.eq(self.queue.baskets[entry.basket].iter().map(|&(item, units)| (Some(item), units)));
        require!(self, is_as_asked, "entry {id} is served with other lines than it asked for");

        let firsts = self.queue.queues.iter().filter_map(|(&basket, ranks)| Some((*ranks.first()?, basket)));
        let passed = firsts.filter(|&(first, basket)| first <= rank && self.fits(&self.queue.baskets[basket]));
        if let Some((ahead, _)) = passed.min() {
            self.faults.push(format!("rank {rank} is served before rank {ahead}"));
        }
        Ok(Some(self.queue.details.remove(&index).unwrap_or_default()))
    }
}
