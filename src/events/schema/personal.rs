//! Says which fields of an event are personal, and joins stored personal parts to their payload again.
//!
//! An event has a personal part for each person in it. Its payload is the struct with stand-ins for those fields,
//! followed by the SHA-256 of each part. The parts are stored beside it as one `Option<PersonalV2>` after another, so
//! erasing one changes no hash. An event whose part is missing reads with its stand-ins.

use std::collections::BTreeMap;

use sha2::{Digest, Sha256};

use super::codec::{decode, encode};
use super::stored::*;
use crate::domain::{Identity, Metadata};

/// The fields of an event that one personal part fills.
#[derive(Default)]
pub struct Fields<'d, 'a> {
    pub buyer: Option<&'d mut &'a str>,
    /// A buyer's idempotency key, which the payload leaves out.
    pub key: Option<&'d mut Option<&'a str>>,
    pub payment_ref: Option<&'d mut &'a str>,
    pub refund_ref: Option<&'d mut &'a str>,
    pub reason: Option<&'d mut Option<&'a str>>,
    pub identities: &'d mut [IdentityV1<'a>],
    pub metadata: Option<&'d mut Metadata>,
    /// The payload has nothing in their place.
    pub traits: Option<&'d mut Vec<Identity>>,
    /// The metadata of an activity and of its items. It is the shop's own, and no public route shows it.
    pub settings: Option<&'d mut OptionalSettings>,
}

/// The metadata in some settings, by item id. That of the activity itself is under an empty id.
pub type MetadataByOwner = BTreeMap<String, Metadata>;

impl OptionalSettings {
    pub(super) fn metadata_mut(&mut self) -> impl Iterator<Item = (&str, &mut Metadata)> {
        let of_items = self.item_settings.iter_mut().map(|(id, item)| (&**id, &mut item.metadata));
        [("", &mut self.metadata)].into_iter().chain(of_items)
    }
}

impl<'d, 'a> Fields<'d, 'a> {
    fn of(buyer: &'d mut &'a str) -> Self {
        Self { buyer: Some(buyer), ..Self::default() }
    }

    fn with(buyer: &'d mut &'a str, details: &'d mut OptionalDetails) -> Self {
        Self { metadata: Some(&mut details.metadata), traits: Some(&mut details.traits), ..Self::of(buyer) }
    }

    fn fill(self, part: PersonalV2<'a>) -> Result<(), String> {
        fn put<T>(field: Option<&mut T>, value: Option<T>) {
            if let Some((field, value)) = field.zip(value) {
                *field = value;
            }
        }
        put(self.buyer, part.buyer);
        put(self.key, part.key.map(Some));
        put(self.payment_ref, part.payment_ref);
        put(self.refund_ref, part.refund_ref);
        put(self.reason, part.reason.map(Some));
        self.identities.iter_mut().zip(part.identities).for_each(|(identity, hash)| identity.hash = hash);
        put(self.traits, Some(part.traits.into_iter().map(Into::into).collect()));
        let Some(json) = part.metadata else { return Ok(()) };
        let undecodable = |error| format!("its metadata cannot be decoded: {error}");
        if let Some(settings) = self.settings {
            let mut all: MetadataByOwner = serde_json::from_str(json).map_err(undecodable)?;
            settings.metadata_mut().for_each(|(owner, metadata)| put(Some(metadata), all.remove(owner)));
        } else {
            put(self.metadata, Some(serde_json::from_str(json).map_err(undecodable)?));
        }
        Ok(())
    }
}

impl<'a> Data<'a> {
    /// Calls `visit` for each personal part that the event has, in their stored order. No event of version 1 has any.
    pub fn visit_parts(&mut self, mut visit: impl FnMut(Fields<'_, 'a>)) {
        match self {
            Self::Reserved(Detailed { event: ReservedV1 { hold, key, identities, .. }, details }) => {
                visit(Fields { key: Some(key), identities, ..Fields::with(&mut hold.buyer, details) });
            }
            Self::Entered(Detailed { event: EnteredV1 { buyer, key, identities, .. }, details }) => {
                visit(Fields { key: Some(key), identities, ..Fields::with(buyer, details) });
            }
            Self::Changed(Detailed { event: ChangedV2 { hold, key, .. }, details }) => {
                visit(Fields { key: Some(key), ..Fields::with(&mut hold.buyer, details) });
            }
            Self::PartPaid(Detailed { event: PartPaidV2 { hold, payment, .. }, details })
            | Self::PaymentRejected(Detailed {
                event: PaymentRejectedV2 { rejected: PaymentRejectedV1 { hold, payment, .. }, .. },
                details,
            }) => {
                visit(Fields { payment_ref: Some(&mut payment.payment_ref), ..Fields::with(&mut hold.buyer, details) })
            }
            Self::Confirmed(Detailed { event: ConfirmedV2 { confirmed, .. }, details }) => {
                let payment_ref = confirmed.payment_ref.as_mut();
                visit(Fields { payment_ref, ..Fields::with(&mut confirmed.hold.buyer, details) });
            }
            Self::Expired(Detailed { event: ExpiredV1 { hold }, details })
            | Self::Extended(Detailed { event: ExtendedV1 { hold, .. }, details })
            | Self::Reinstated(Detailed { event: ReinstatedV1 { hold, .. }, details }) => {
                visit(Fields::with(&mut hold.buyer, details));
            }
            Self::Released(Detailed { event: ReleasedV1 { hold, why }, details }) => {
                visit(Fields { reason: Some(&mut why.reason), ..Fields::with(&mut hold.buyer, details) });
            }
            Self::Refunded(Detailed { event, details }) => visit(Fields {
                payment_ref: event.payment_ref.as_mut(),
                refund_ref: Some(&mut event.refund_ref),
                reason: Some(&mut event.why.reason),
                ..Fields::with(&mut event.hold.buyer, details)
            }),
            // Its reason is one of the queue's codes, and no free text.
            Self::Withdrawn(withdrawn) => visit(Fields::of(&mut withdrawn.buyer)),
            Self::Blocked(BlocksV2 { blocks, .. }) | Self::Unblocked(BlocksV2 { blocks, .. }) => {
                blocks.buyers.iter_mut().for_each(|buyer| visit(Fields::of(buyer)));
                visit(Fields { reason: Some(&mut blocks.why.reason), ..Fields::default() });
            }
            Self::ChangeRequested(ChangeRequestedV2 { why, .. }) => {
                visit(Fields { reason: Some(&mut why.reason), ..Fields::default() });
            }
            Self::Created(CreatedV2 { settings, .. }) => {
                visit(Fields { settings: Some(settings), ..Fields::default() })
            }
            Self::Edited(EditedV2 { edited, settings, .. }) => {
                visit(Fields { settings: Some(settings), reason: Some(&mut edited.why.reason), ..Fields::default() });
            }
            Self::CarriedOver(CarriedOverV2 { buyers, identities, .. }) => {
                buyers.iter_mut().for_each(|carried| visit(Fields::of(&mut carried.buyer)));
                for CarriedIdentityV2 { buyer, identity, .. } in identities {
                    visit(Fields { identities: std::slice::from_mut(identity), ..Fields::of(buyer) });
                }
            }
            _ => {}
        }
    }

    /// Decodes an event and fills in its personal parts, each checked against its hash. `observe` is given each part, or
    /// `None` for a missing one, while its fields still have their stand-ins. With no `personal` bytes, all are missing.
    pub fn join(
        kind: &str,
        version: i16,
        payload: &'a [u8],
        personal: &'a [u8],
        mut observe: impl FnMut(&Fields<'_, 'a>, Option<&PersonalV2<'a>>),
    ) -> Result<Self, String> {
        let (mut data, hashes) = Self::decode(kind, version, payload)?;
        let mut parts = Parts { hashes, bytes: personal, are_withheld: personal.is_empty() };
        let mut joined = Ok(());
        data.visit_parts(|fields| {
            if joined.is_ok() {
                joined = parts.next().and_then(|part| {
                    observe(&fields, part.as_ref());
                    part.map_or(Ok(()), |part| fields.fill(part))
                });
            }
        });
        joined?;
        match (parts.hashes.len(), parts.bytes.len()) {
            (0, 0) => Ok(data),
            (0, extra) => Err(format!("its personal parts have {extra} bytes too many")),
            (extra, _) => Err(format!("its payload has {extra} bytes too many")),
        }
    }
}

/// What is still to be read of an event's parts, and of their hashes.
struct Parts<'a> {
    hashes: &'a [u8],
    bytes: &'a [u8],
    are_withheld: bool,
}

impl<'a> Parts<'a> {
    fn next(&mut self) -> Result<Option<PersonalV2<'a>>, String> {
        let (hash, hashes) = self.hashes.split_first_chunk::<32>().ok_or("its payload lacks a personal part's hash")?;
        self.hashes = hashes;
        if self.are_withheld {
            return Ok(None);
        }
        let (part, rest): (Option<PersonalV2>, _) =
            decode(self.bytes).map_err(|error| format!("its personal part cannot be decoded: {error}"))?;
        // The first byte says that the part is there, and is not hashed.
        let stored = &self.bytes[1..self.bytes.len() - rest.len()];
        self.bytes = rest;
        if part.is_some() && Sha256::digest(stored)[..] != *hash {
            return Err("its personal part does not match the hash in its payload".into());
        }
        Ok(part)
    }
}

/// Appends one part, or the mark of an erased one, to an event's personal bytes.
pub fn put_part(part: Option<&PersonalV2>, personal: &mut Vec<u8>) {
    encode(&part, personal);
}
