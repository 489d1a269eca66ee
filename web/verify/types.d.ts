import type { Round } from "./beacon.js";
import type { en } from "./en.js";

export type Texts = typeof en;
/** A text that can be shown in either language. */
export type Words = (t: Texts) => string;

/** Each finding is listed under the heading of its kind. */
export type Kind = "failed" | "caution" | "yours" | "proved" | "randomness" | "source" | "unproved";
export type Finding = { kind: Kind; words: Words };

export type Key = { name: string; id: Uint8Array; publicKey: Uint8Array };
export type Checkpoint = {
  origin: string;
  activity: string;
  size: number;
  root: Uint8Array;
  /** The lines that are signed. */
  text: string;
  signatures: { name: string; bytes: Uint8Array }[];
};
/** Times are in milliseconds since 1970. */
export type LogEvent = {
  hash: Uint8Array;
  activity: string;
  seq: number;
  at: number;
  type: string;
  version: number;
  payload: Uint8Array;
};
export type Receipt = {
  event: LogEvent;
  personal: Uint8Array;
  index: number;
  path: Uint8Array[];
  checkpoint: Checkpoint;
};

export type DrawEntry = {
  id: string;
  rank: number | null;
  status: string;
  outcome: string | null;
  ended_by?: string | null;
  lines: Record<string, number>;
};
export type DrawRecord = {
  commitment: string;
  opens_at: string;
  closed: boolean;
  beacon: Round | null;
  moves: { from: string; to: string; entries: number }[];
  randomness_source: string | null;
  digest: string | null;
  secret: string | null;
  randomness: string | null;
  count: number;
  served_late?: boolean;
  entries: DrawEntry[];
  next_cursor?: string | null;
};

/** All that the shop said about a sale. None of it is trusted, and it can be saved as JSON. */
export type Evidence = {
  format: string;
  activity: string;
  fetched_at: string;
  key: string | null;
  checkpoint: string | null;
  /** Consistency proofs to the checkpoint, by the size that they start from. */
  proofs: Record<number, string[]>;
  /** The receipts that the checkpoint is known to be no older than, as `nameOfReceipt` names them. */
  fetched_after: string[];
  draw: DrawRecord | null;
  draw_events: { type: string; receipt: string | null }[];
  /** The code of the first refusal that left a part of this empty. */
  refusal: string | null;
};

export type Report = {
  findings: Finding[];
  /** The entries by rank, if the draw has been made and its order is right. */
  order: DrawEntry[] | null;
};
