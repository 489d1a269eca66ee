// Every text, in English. The other languages take their type from this one, so none can miss a text.

/** In the device's zone, which it names. @param {number} ms @param {string} tag a language's */
export const formatMoment = (ms, tag) => new Date(ms).toLocaleString(tag, { dateStyle: "medium", timeStyle: "long" });

/** @param {number} ms */
const when = (ms) => formatMoment(ms, "en");

/** @param {number} count */
const entryCount = (count) => `${count.toLocaleString("en")} ${count === 1 ? "entry" : "entries"}`;

/** By the code of the node's refusal. @type {Record<string, string>} */
const REFUSALS_IN_ENGLISH = {
  unreachable: "The shop could not be reached. Check the address and your connection.",
  not_found: "The shop does not have this sale, or no longer keeps its log.",
  no_signing_key: "The shop does not sign its logs.",
  stock_hidden: "This sale hides its stock, so the shop shows no signed log until the sale ends.",
  not_signed_yet: "The shop has not signed its log yet. Try again in a moment.",
};

export const en = {
  tag: "en",
  other: { tag: "zh-Hans", name: "中文" },
  /** By their `data-text` in index.html. */
  labels: {
    title: "Check a receipt or a draw",
    about:
      "The shop keeps a signed log of each sale. This page checks it on your device, and sends your receipt nowhere.",
    receipt: "Your receipt",
    receiptHint: "The file that you saved from the shop. You can check a draw without one.",
    sale: "The sale",
    saleHint: "Its id, or the address of the shop’s page for checking it. With a receipt, you can leave this empty.",
    key: "The shop’s key, if you noted it earlier",
    keyHint: "Without it, this page asks the shop for its key, which proves less.",
    offline: "Check without asking the shop",
    evidence: "Saved evidence",
    evidenceHint: "A file from “Save the evidence” on this page.",
    check: "Check",
    failed: "What is wrong",
    caution: "What to be wary of",
    yours: "What your receipt says",
    proved: "What is proved",
    randomness: "The randomness",
    results: "The result",
    unproved: "What is not proved",
    source: "Where this came from",
    saveEvidence: "Save the evidence",
    keep: "Keep your own copy",
    keepHint:
      "The copy is one file that opens in any browser, and has the shop’s key in it. " +
      "Save it before the sale, and the " +
      "shop can change neither the checks nor the key afterwards.",
    savePage: "Save this page",
  },
  working: "Working…",
  /** @type {(read: number, count: number) => string} */
  reading: (read, count) => `Read ${read.toLocaleString("en")} of ${entryCount(count)}…`,
  verdicts: {
    proved: "Every check passed",
    caution: "Only partly proved",
    failed: "A check failed",
    unchecked: "Nothing was checked",
  },
  advice: {
    proved: "See below what that proves, and what it does not.",
    provedByShopsKey: "The key came from the shop itself, which proves less than one that you noted earlier.",
    caution: "No check failed, but some things still rest on the shop’s word.",
    failed: "Keep your receipt, save the evidence, and ask the shop to explain.",
  },
  cannot: {
    nothing: "Choose a receipt, or give the full address of a sale that has a draw.",
    noDraw: "This sale is not a draw. Choose a receipt to check.",
    noKey: "A receipt can only be checked with the shop’s key. Paste it in, or give an address where the shop has it.",
    notAKey: "That key is incomplete or mistyped. Copy all of it. It is one line, like shop.example+1a2b3c4d+AbCd…",
    secretKey: "That is the shop’s secret signing key, which nobody should share. This page needs its public key.",
    notAnAddress: "The sale’s address is not a web address.",
    /** @type {(name: string) => string} */
    unreadable: (name) => `“${name}” could not be opened. Choose it again.`,
    /** @type {(name: string) => string} */
    notAReceipt: (name) =>
      `“${name}” is not a receipt, or part of it is missing or garbled. Use the file as the shop gave it.`,
    /** @type {(name: string) => string} */
    notEvidence: (name) => `“${name}” is not evidence that this page saved.`,
    /** @type {(name: string) => string} */
    tooLarge: (name) => `“${name}” is larger than the 500 MB that this page can read.`,
    /** @type {(receipts: string, asked: string) => string} */
    otherSale: (receipts, asked) => `The receipt is from the sale “${receipts}”, not from “${asked}”.`,
    /** @type {(cause: string) => string} */
    malformed: (cause) => `The shop’s evidence is not in the form that it should have. (${cause})`,
  },
  /** @type {(code: string) => string} */
  refused: (code) => REFUSALS_IN_ENGLISH[code] ?? `The shop did not give all of its evidence (${code}).`,
  log: {
    wrongKey: "The shop’s latest log is not signed with this key. If the shop has changed its key, paste both keys.",
    /** @type {(activity: string) => string} */
    otherSale: (activity) => `The shop showed the log of another sale, “${activity}”.`,
  },
  receipt: {
    wrongKey:
      "The receipt is not signed with this key. Either the key is another one, or the receipt has been changed.",
    altered: "The receipt has been changed. What it says is not what the shop signed.",
    /** @type {(seq: number, activity: string) => string} */
    genuine: (seq, activity) => `The receipt is genuine. The shop signed it as event ${seq} of the sale “${activity}”.`,
    /** @type {(happening: string, goods: string, at: number) => string} */
    says: (happening, goods, at) => `${happening}: ${goods}, on ${when(at)}.`,
    /** @type {(type: string, at: number) => string} */
    other: (type, at) => `An event of the type “${type}”, on ${when(at)}.`,
    /** @type {(buyer: string, id: string) => string} */
    named: (buyer, id) => `It belongs to “${buyer}”, and has the number ${id}.`,
    /** @type {(id: string) => string} */
    nameless: (id) => `It has the number ${id}. The buyer’s name was erased or left out.`,
  },
  /** By the event's type. @type {Record<string, string>} */
  happenings: {
    entered: "Entered",
    reserved: "Reserved",
    changed: "Changed the reservation to",
    extended: "Got more time to pay for",
    part_paid: "Paid in part",
    confirmed: "Order confirmed",
    expired: "Ran out of time to pay for",
    released: "Reservation cancelled",
    reinstated: "Reserved again",
    payment_rejected: "Payment not accepted for",
    refunded: "Refunded",
  },
  fates: {
    kept: "The shop’s latest log still has your event, and nothing before it has been changed.",
    keptThroughHalt:
      "The sale was halted after your receipt was made, but the latest log still has all that the receipt covers.",
    survived:
      "The sale was halted, and some events that the shop had signed were lost. Yours is still in the latest log.",
    lost:
      "Your event is lost. The shop signed it, but its log was started again after a halt, and no longer has it. An " +
      "accident can cause that, but so can the shop.",
    rewritten:
      "The log has been rewritten. The history that the shop signs now does not continue the one in your receipt.",
    unknown:
      "The receipt could not be compared with the shop’s latest log, so your event may no longer be in it. " +
      "Ask the shop for an export of the log, which the command “doorbuster verify” can compare it with.",
  },
  draw: {
    /** @type {(at: number) => string} */
    notSealed: (at) => `The draw has not been made. Its entries are to be sealed on ${when(at)}.`,
    /** @type {(count: number) => string} */
    notDrawn: (count) => `The draw is sealed with ${entryCount(count)}, and is waiting for its randomness.`,
    /** @type {(digest: string) => string} */
    fingerprint: (digest) => `The fingerprint of the sealed entries: ${digest}`,
    closed: "The shop closed the sale without making the draw.",
    drawnEarly: "The log has the round’s value before it was due. Its times are wrong, or the value was known early.",
    entriesDiffer: "The list of entries is not the one that was sealed. An entry has been dropped, added or changed.",
    wrongSecret: "The secret that the shop revealed is not the one that it promised.",
    wrongOrder: "The published order is not the one that the randomness gives.",
    /** @type {(rank: number) => string} */
    passedOver: (rank) => `No. ${rank} was passed over for a later entry that wanted the same.`,
    /** @type {(count: number, first: number) => string} */
    removed: (count, first) =>
      `${entryCount(count)} ahead of one that was served, starting with No. ${first}, dropped out, and not by the ` +
      "buyer’s own act. The shop could have chosen the winners that way.",
    /** @type {(count: number) => string} */
    rightOrder: (count) => `This page drew the ${entryCount(count)} again, and got the order that the shop published.`,
    /** @type {(from: number, to: number, entries: number) => string} */
    moved: (from, to, entries) =>
      `After ${entryCount(entries)}, the shop moved the draw from ${when(from)} to ${when(to)}.`,
    wrongKey: "The draw is not signed with this key.",
    notInLog: "The shop’s proof that the draw is in its signed log is false.",
    notAsPromised: "The draw’s secret, time or round is not the one that the signed log promised.",
    promisedLate: "The shop chose the round after its value was public.",
    notAsSealed: "The entries are not those that the signed log sealed. An entry has been dropped, added or changed.",
    notAsDrawn: "The randomness shown is not the one in the signed log.",
    outOfOrder: "The signed log has the draw’s steps out of order, or seals the entries before the opening.",
    unsigned: "The shop gave no signed proof of some of the draw’s steps, so it could show others another draw.",
    signed: "The draw’s promise, its sealed entries and its randomness are all in the signed log.",
    signedSoFar: "The draw’s steps so far are in the signed log.",
    /** @type {(at: number) => string} */
    sealedInTime: (at) => `The log has the entries sealed on ${when(at)}, before the round was due.`,
    /** @type {(at: number) => string} */
    sealedLate: (at) =>
      `The entries were sealed only on ${when(at)}, when the round was already public. An outage can cause that. ` +
      "Only " +
      "an audit of the whole log shows that they had not changed since the opening.",
  },
  beacon: {
    none: "This draw has no verified beacon, which is a public source of randomness. The shop could have steered it.",
    other:
      "This draw’s beacon, or source of randomness, is one that the shop chose, not the public one of drand. " +
      "Whoever runs it could have steered the draw.",
    unpromised: "The shop mixed a value into the draw that it had not announced.",
    secretOnly: "Only a secret that the shop itself knew all along.",
    /** @type {(source: string, value: string | null) => string} */
    typed: (source, value) =>
      `The shop’s secret, and a value that the shop types in and says is “${source}”${value ? `: “${value}”` : ""}. ` +
      "This page cannot check that value.",
    /** @type {(isQuicknet: boolean, round: number, at: number) => string} */
    round: (isQuicknet, round, at) =>
      `Round ${round} of ${isQuicknet ? "quicknet, the public beacon of drand" : "the shop’s chosen beacon"}, due on ` +
      `${when(at)}, mixed with the shop’s secret.`,
    /** @type {(signature: string) => string} */
    value: (signature) => `The round’s value: ${signature}`,
    /** @type {(isQuicknet: boolean, round: number) => string} */
    right: (isQuicknet, round) =>
      `The randomness really is round ${round} of ` +
      (isQuicknet ? "quicknet, which the shop does not control." : "that beacon."),
    /** @type {(round: number) => string} */
    wrong: (round) => `The randomness is not the beacon’s value for round ${round}.`,
    /** @type {(round: number) => string} */
    tooEarly: (round) => `Round ${round} was public while entries were still being taken.`,
  },
  entry: {
    included: "Your entry is among those that were sealed for the draw.",
    missing: "Your entry is not in the draw. Unless you gave it up yourself, the shop dropped it.",
    late: "You entered after the draw was sealed, so you wait behind all who were in it.",
    noRecord: "The draw’s record could not be had, so this does not show that your entry is in the draw.",
    hiddenChange: "The shop changed the draw after you had entered, and its record does not say so.",
    /** @type {(rank: number, count: number, result: string) => string} */
    drew: (rank, count, result) => `You drew No. ${rank} of ${count}. The shop reports that ${result}.`,
  },
  results: {
    won: "you won",
    forfeited: "your turn came, but you did not pay in time or gave it up",
    refunded: "you won, and were refunded",
    withdrawn: "you withdrew your entry",
    removed: "your entry or your reservation was cancelled, and not by you",
    waiting: "your turn has not come yet",
    lost: "your turn did not come",
  },
  groups: {
    won: "Winners",
    forfeited: "Forfeited their turn",
    refunded: "Won, and were refunded",
    withdrawn: "Withdrawn by their buyer",
    removed: "Removed by the shop",
    waiting: "Still waiting",
    lost: "Did not win",
  },
  /** @type {(rank: number) => string} */
  rank: (rank) => `No. ${rank}`,
  /** @type {(count: number) => string} */
  andMore: (count) => `The saved evidence has the other ${entryCount(count)}.`,
  unproved: {
    later: "What happened after the event on your receipt, such as a cancellation or a refund.",
    sameLog: "That everyone is shown the same log. The more people check their receipts, the harder that is to fake.",
    rest: "That the rest of the sale kept to its stock and its limits. That takes an audit of the whole log.",
    ownEntry: "That your own entry is in the draw. Choose the receipt of your entry to check that.",
    clock: "That the shop’s clock was right. Anyone who noted the same fingerprint before the round knows that.",
    onlySeal:
      "That the log has no other sealed list or promise, from which the shop could have picked once it knew the " +
      "round. An export of the whole log shows that.",
    willing: "That those who withdrew, did not pay or were refunded chose to. The shop runs their sign-in and payment.",
    people: "That each entry is a different, real person. The shop could have made entries of its own.",
    keptOut: "That nobody was kept from entering.",
    outcomes: "Who was served and who paid. That is the shop’s report, which only an audit of the whole log checks.",
    edits: "That the shop has listed every change that it made to the draw. An audit checks that too.",
  },
  source: {
    /** @type {(key: string) => string} */
    ownKey: (key) => `You gave the key. It is as trustworthy as the place where you got it: ${key}`,
    /** @type {(at: number, key: string) => string} */
    notedKey: (at, key) => `The key was noted in this copy of the page on ${when(at)}: ${key}`,
    /** @type {(key: string) => string} */
    shopKey: (key) => `The shop handed over the key just now. It could hand others another, so note this one: ${key}`,
    /** @type {(key: string) => string} */
    filedKey: (key) => `The key came with the saved evidence, so whoever made that file could have chosen it: ${key}`,
    /** @type {(key: string) => string} */
    otherKey: (key) => `The shop gives out another key than yours: ${key}`,
    /** @type {(node: string) => string} */
    node: (node) => `The evidence was fetched just now from ${node}.`,
    /** @type {(at: number) => string} */
    file: (at) => `The evidence is from a file dated ${when(at)}, so “the latest log” means the log of that time.`,
    page: "This page came from the same shop. A copy that you saved earlier, or from someone you trust, proves more.",
  },
};
