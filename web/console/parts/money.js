// Amounts as people write them, and as the API counts them: in the currency's minor units. Nothing is ever rounded.

import { Problem } from "./problem.js";

/** @import { Currency } from "../types" */

const MAX_PRICE = 10_000_000_000;

// Intl knows how many decimals are customary, which for IDR, HUF, IQD and others is not the standard's number.
const CODES_BY_DECIMALS = {
  0: "BIF CLP DJF GNF ISK JPY KMF KRW PYG RWF UGX UYI VND VUV XAF XOF XPF",
  2: `AED AFN ALL AMD AOA ARS AUD AWG AZN BAM BBD BDT BGN BMD BND BOB BOV BRL BSD BTN BWP BYN BZD CAD CDF CHE CHF CHW
      CNY COP COU CRC CUC CUP CVE CZK DKK DOP DZD EGP ERN ETB EUR FJD FKP GBP GEL GHS GIP GMD GTQ GYD HKD HNL HRK HTG
      HUF IDR ILS INR IRR JMD KES KGS KHR KPW KYD KZT LAK LBP LKR LRD LSL MAD MDL MGA MKD MMK MNT MOP MRU MUR MVR MWK
      MXN MXV MYR MZN NAD NGN NIO NOK NPR NZD PAB PEN PGK PHP PKR PLN QAR RON RSD RUB SAR SBD SCR SDG SEK SGD SHP SLE
      SLL SOS SRD SSP STN SVC SYP SZL THB TJS TMT TOP TRY TTD TWD TZS UAH USD USN UYU UZS VED VES WST XAD XCD XCG YER
      ZAR ZMW ZWG ZWL`,
  3: "BHD IQD JOD KWD LYD OMR TND",
  4: "CLF UYW",
};

const DECIMALS = new Map(
  Object.entries(CODES_BY_DECIMALS).flatMap(([decimals, codes]) => codes.split(/\s+/).map((code) => [code, +decimals])),
);

export const CURRENCIES = [...DECIMALS.keys()].sort();

/** @type {Record<string, Intl.NumberFormat>} */
const formats = {};

export const formatCount = new Intl.NumberFormat().format;

/** A code whose decimals neither the activity nor the standard gives is counted whole. @param {Currency} unit */
const decimalsOf = ({ currency, currency_decimals }) => currency_decimals ?? DECIMALS.get(currency) ?? 0;

/** @type {(amount: number, unit: Currency) => string} */
export function formatMoney(amount, unit) {
  const { currency } = unit;
  const digits = decimalsOf(unit);
  const name = `${currency} ${digits}`;
  formats[name] ??= new Intl.NumberFormat([], { style: "currency", currency, minimumFractionDigits: digits });
  return formats[name].format(/** @type {`${number}`} */ (`${amount}e-${digits}`));
}

/**
 * A payment that was made in another currency than the activity's names it, and is shown in it.
 * @type {(amount: number, currency: string | null | undefined, unit: Currency) => string}
 */
export const formatPayment = (amount, currency, unit) =>
  formatMoney(amount, currency && currency !== unit.currency ? { currency } : unit);

/** As `parsePrice` reads it. @type {(amount: number, unit: Currency) => string} */
export const priceText = (amount, unit) => Number(`${amount}e-${decimalsOf(unit)}`).toFixed(decimalsOf(unit));

/** @type {(text: string, unit: Currency, field: string) => number} */
export function parsePrice(text, unit, field) {
  const decimals = decimalsOf(unit);
  const refusal = (/** @type {string} */ detail) => new Problem({ code: "invalid", detail, field });
  // A comma before three digits may be a thousands separator.
  const [, whole, part = ""] = /^(\d+)(?:(?:\.|,(?!\d{3}$))(\d+))?$/.exec(text.trim()) ?? [];
  if (!whole) throw refusal(`Write a plain number, such as ${(1299).toFixed(decimals)}.`);
  if (part.length > decimals) throw refusal(`${unit.currency} has ${decimals || "no"} decimals.`);
  const price = Number(whole + part.padEnd(decimals, "0"));
  if (price > MAX_PRICE) throw refusal(`A price is at most ${formatMoney(MAX_PRICE, unit)}.`);
  return price;
}
