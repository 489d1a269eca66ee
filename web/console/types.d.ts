// The parts of the API's answers that the console reads, and what the router gives a page.

export type Caller = { role: "buyer" | "shop" | "auditor" | "admin"; name: string };

/** An activity gives `currency_decimals` where ISO 4217 does not. */
export type Currency = { currency: string; currency_decimals?: number };

export type Counts = { stock: number; available: number; held: number; sold: number };
export type Item = Counts & { id: string; title: string; price: number; availability: string; obtainable: number };
export type Quota = Omit<Counts, "stock"> & { id: string; size: number; items: string[] };
export type Phase = {
  id: string;
  starts_at: string;
  ends_at: string | null;
  tiers: string[] | null;
  limit_per_buyer: number | null;
};
export type Status = Currency & {
  id: string;
  title: string;
  state: string;
  detail?: string;
  opens_at: string;
  closes_at: string | null;
  seq: number;
  items: Item[];
  quotas?: Quota[];
  phase: Phase | null;
  next_phase: Phase | null;
  line?: { waiting: number; reached: Record<string, number>; drawn?: boolean; beacon?: "quicknet" | "other" | "none" };
};

export type Second = { at: string; outcomes: Record<string, number>; p50_ms: number; p99_ms: number; max_ms: number };
export type Traffic = { now: string; seconds: Second[]; silent_nodes: number };

export type Line = { item: string; quantity: number };
export type LogEvent = {
  seq: number;
  at: string;
  type: string;
  data: {
    buyer?: string;
    /** Ids, or what each bought in the activity that is carried over. */
    buyers?: (string | { buyer: string })[];
    /** A changed hold's old lines, or the activity that is carried over. */
    from?: Line[] | string;
    phase?: string | null;
    add_stock?: { item: string; units: number }[];
    prices?: { item: string; price: number }[];
    hashes?: string[];
    uses?: number;
    tier?: string | null;
    lines?: Line[];
    item?: string;
    change?: number;
    amount?: number | null;
    paid?: number;
    due?: number;
    action?: string;
    count?: number;
    discount?: number | null;
    currency?: string | null;
    payment_ref?: string | null;
    cause?: string;
    rank?: number | null;
    by?: string | null;
    reason?: string | null;
  };
};

export type Timeline = {
  at: string;
  status: Status;
  events: LogEvent[];
  next_after: number | null;
  changes: { at: string; item: string | null; phase?: string; became: string }[];
  more_changes_before: boolean;
  more_changes_after: boolean;
};

export type RejectedPayment = {
  payment_ref: string;
  amount: number | null;
  /** Only if it is not the activity's. */
  currency?: string;
  cause: string;
  repaid: boolean;
};

export type Order = Currency & {
  id: string;
  activity: string;
  buyer: string;
  status: string;
  lines: Line[];
  total: number;
  received: number;
  created_at: string;
  payment_ref: string | null;
  part_payments: { payment_ref: string; amount: number }[];
  rejected_payments: RejectedPayment[];
};

export type Webhook = {
  id: string;
  url: string;
  suspended: boolean;
  failing_since: string | null;
  last_error: string | null;
};
export type Failure = {
  activity: string;
  seq: number;
  type: string;
  attempts: number;
  last_error: string;
  next_attempt_at: string | null;
};

export type Verdict = {
  ok: boolean;
  seq: number;
  hash: string;
  compared: Record<string, number>;
  findings: { place: string; seq: number; difference: string }[];
};

export type View = {
  /** The page's own element. It leaves the document when the user moves on. */
  root: HTMLElement;
  /** Aborted at the same moment. */
  signal: AbortSignal;
  caller: Caller;
  /** From the address; empty on a page that is about no one activity. */
  activity: string;
  query: URLSearchParams;
};
