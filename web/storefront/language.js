// The buyer's language, and goods, money and times in it. It is the browser's first that we have, until they switch.

import { en } from "./en.js";
import { thisBrowser } from "./storage.js";
import { zh } from "./zh.js";

/** @import { Line, Sale } from "./api.js" */

/** Prices are in ISO 4217's minor unit. Intl shows fewer decimals for some currencies, so it can't say what that is. */
const DECIMALS = {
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

let chosen = thisBrowser.get("language") ?? navigator.languages.find((tag) => /^(en|zh)\b/.test(tag));

export const texts = () => (chosen?.startsWith("zh") ? zh : en);

export const language = () => texts().tag;

export function switchLanguage() {
  chosen = texts().other.tag;
  thisBrowser.set("language", chosen);
}

/** @param {Sale} sale @param {string} id an item's */
export const titleOf = (sale, id) => sale.items.find((item) => item.id === id)?.title ?? id;

/** @param {Sale} sale @param {Line[]} lines */
export const goods = (sale, lines) =>
  lines.map(({ item, quantity }) => `${titleOf(sale, item)} × ${quantity}`).join(", ");

/** Making one is slow, and every price is shown five times a second. @type {Record<string, Intl.NumberFormat>} */
const formats = {};

/**
 * A code whose decimals neither the activity nor the standard gives is shown as it is counted.
 * @param {number} amount in the minor unit @param {{currency: string, currency_decimals?: number}} sale
 */
export function money(amount, { currency, currency_decimals }) {
  const standard = Object.entries(DECIMALS).find(([, codes]) => codes.includes(currency))?.[0];
  const decimals = currency_decimals ?? Number(standard ?? 0);
  const isWhole = amount % 10 ** decimals === 0;
  const format = (formats[`${language()} ${currency} ${decimals} ${isWhole}`] ??= new Intl.NumberFormat(language(), {
    style: "currency",
    currency,
    minimumFractionDigits: isWhole ? undefined : decimals,
    maximumFractionDigits: decimals,
  }));
  return format.format(amount / 10 ** decimals);
}

/** In the device's zone, which it names. @param {string} time */
export const moment = (time) =>
  new Date(time).toLocaleString(language(), {
    month: "short",
    day: "numeric",
    hour: "numeric",
    minute: "2-digit",
    timeZoneName: "short",
  });

/** Rounds up, so that it shows zero only when the time has come. @param {number} ms */
export function countdown(ms) {
  const seconds = Math.max(Math.ceil(ms / 1000), 0);
  const days = Math.floor(seconds / 86_400);
  const time = new Date(1000 * seconds).toISOString().slice(seconds < 3600 ? 14 : 11, 19);
  return days ? `${texts().days(days)} ${time}` : time;
}
