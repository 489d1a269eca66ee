// The buyer's language, and money and times in it. It is the browser's first that we have, until they switch.

import { en } from "./en.js";
import { zh } from "./zh.js";

/** Prices are in ISO 4217's minor unit. Intl shows fewer decimals for some currencies, so it can't say what that is. */
const DECIMALS = {
  0: "BIF CLP DJF GNF ISK JPY KMF KRW PYG RWF UGX UYI VND VUV XAF XOF XPF",
  3: "BHD IQD JOD KWD LYD OMR TND",
  4: "CLF UYW",
};

let chosen = localStorage.getItem("language") ?? navigator.languages.find((tag) => /^(en|zh)\b/.test(tag));

export const texts = () => (chosen?.startsWith("zh") ? zh : en);

export const language = () => texts().tag;

export function switchLanguage() {
  chosen = texts().other.tag;
  localStorage.setItem("language", chosen);
}

/** @param {number} amount in the minor unit @param {string} currency */
export function money(amount, currency) {
  const decimals = Number(Object.entries(DECIMALS).find(([, codes]) => codes.includes(currency))?.[0] ?? 2);
  return (amount / 10 ** decimals).toLocaleString(language(), {
    style: "currency",
    currency,
    maximumFractionDigits: decimals,
  });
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
