// The API's types under short names, the answers that the OpenAPI document leaves as bare objects, and what the router
// gives a page.

import type { components } from "../api";

/** Every type of the OpenAPI document, such as `Schemas["Report"]`. */
export type Schemas = components["schemas"];

/** The document also describes what a buyer gets. The console's keys always get these fields. */
type Given<Type, Name extends keyof Type> = Omit<Type, Name> & { [Field in Name]-?: NonNullable<Type[Field]> };
type With<Type, Fields> = Omit<Type, keyof Fields> & Fields;

export type Caller = Schemas["Caller"];
export type Currency = Pick<Schemas["ActivityStatus"], "currency" | "currency_decimals">;
export type Item = Given<Schemas["ItemStatus"], "stock" | "available" | "held" | "sold" | "obtainable">;
export type Counts = Pick<Item, "stock" | "available" | "held" | "sold">;
export type Quota = Given<Schemas["QuotaStatus"], "size" | "available" | "held" | "sold">;
export type Phase = Schemas["PhaseStatus"];
export type Status = With<Given<Schemas["ActivityStatus"], "seq">, { items: Item[]; quotas?: Quota[] }>;
export type Settings = Schemas["ActivitySettings"];
export type Traffic = Schemas["Traffic"];
export type Line = Pick<Schemas["Line"], "item" | "quantity">;
export type Order = With<Schemas["Order"], { lines: Schemas["Line"][] }>;
export type Timeline = With<Schemas["BuyerTimeline"], { status: Status; events: LogEvent[] }>;
export type Webhook = Schemas["Webhook"];
export type Failure = Schemas["WebhookFailure"];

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
    /** Of `created` and `edited`, which have the other settings too. */
    items?: { id: string; price: number; stock: number }[];
    intact_seq?: number;
    acknowledged_seq?: number;
    ends_halt?: unknown;
    people?: number;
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
  /** From the address; empty but on an order's page. */
  order: string;
  query: URLSearchParams;
};
