// The parts of the vendored bundle that this page uses, with their types. WebCrypto is no alternative: it has no BLS,
// and a page on plain HTTP does not get it.

/**
 * @type {{
 *   sha256(message: Uint8Array): Uint8Array,
 *   bytesToHex(bytes: Uint8Array): string,
 *   hexToBytes(hex: string): Uint8Array,
 *   concatBytes(...parts: Uint8Array[]): Uint8Array,
 *   ed25519: {
 *     verify(signature: Uint8Array, message: Uint8Array, key: Uint8Array, options: {zip215: boolean}): boolean,
 *   },
 *   bls12_381: {shortSignatures: {
 *     hash(message: Uint8Array, domain: string): object,
 *     verify(signature: Uint8Array, message: object, key: Uint8Array): boolean,
 *   }},
 * }}
 */
export const { sha256, bytesToHex, hexToBytes, concatBytes, ed25519, bls12_381 } = Reflect.get(window, "noble");
