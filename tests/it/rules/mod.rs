//! The rules of real sales: quotas, phases, carry-over, changes of a hold, codes and metadata.

mod access_codes;
mod carry_over;
mod changes;
mod generated_codes;
mod imported_codes;
mod metadata;
mod on_sale;
mod phase_edits;
mod phases;
mod quotas;
mod secrecy;
mod setup;
