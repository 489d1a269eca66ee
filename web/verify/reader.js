// Reads the log's binary forms, which docs/reference/log-format.md specifies. A read past the end throws.

import { bytesToHex } from "./noble.js";

export class Reader {
  /** @param {Uint8Array} bytes */
  constructor(bytes) {
    this.rest = bytes;
  }

  /** @param {number} length */
  bytes(length) {
    if (length > this.rest.length) throw new RangeError("the bytes end too soon");
    const taken = this.rest.subarray(0, length);
    this.rest = this.rest.subarray(length);
    return taken;
  }

  /** @param {number} length */
  hex(length) {
    return bytesToHex(this.bytes(length));
  }

  /** A big-endian integer. @param {number} length */
  fixed(length) {
    return BigInt(`0x${this.hex(length)}`);
  }

  /** Bytes that follow their 4-byte length. */
  sized() {
    return this.bytes(Number(this.fixed(4)));
  }

  /** An unsigned integer of a payload. */
  varint() {
    const [first] = this.bytes(1);
    if (first < 251) return BigInt(first);
    return this.bytes(2 ** (first - 250)).reduceRight((value, byte) => value * 256n + BigInt(byte), 0n);
  }

  number() {
    return Number(this.varint());
  }

  /** In milliseconds since 1970. */
  time() {
    const zigzag = this.varint();
    return Number(((zigzag >> 1n) ^ -(zigzag & 1n)) / 1000n);
  }

  text() {
    return new TextDecoder().decode(this.bytes(this.number()));
  }

  uuid() {
    return [4, 2, 2, 2, 6].map((length) => this.hex(length)).join("-");
  }

  /** @template T @param {() => T} read */
  optional(read) {
    return this.bytes(1)[0] ? read() : null;
  }

  /** @template T @param {() => T} read */
  list(read) {
    const elements = [];
    for (let left = this.number(); left > 0; left--) elements.push(read());
    return elements;
  }

  /** @param {string} layout the fields' types, such as `str ?u64 *str`; `u64` stands for any integer, time or bool */
  skip(layout) {
    for (const type of layout.split(" ")) {
      const inner = () => this.skip(type.slice(1));
      if (type.startsWith("?")) this.optional(inner);
      else if (type.startsWith("*")) this.list(inner);
      else if (type === "str") this.text();
      else if (type === "f64") this.bytes(8);
      else this.varint();
    }
  }
}
