"""What a dishonest shop would need: its own signing key, a beacon of its own, and trees of whatever events it likes.

The trees follow RFC 6962 and share no code with the page. Python has no curves, so the vendored library signs.
"""

import json
from base64 import b64decode, b64encode
from hashlib import sha256
from pathlib import Path

WEB = Path(__file__).parents[2] / "web"
BLS_DOMAIN = "BLS_SIG_BLS12381G1_XMD:SHA-256_SSWU_RO_NUL_"


def base64(data):
    return b64encode(data).decode()


def left_size(size):
    return 1 << ((size - 1).bit_length() - 1)


def root(leaves):
    if len(leaves) == 1:
        return sha256(b"\0" + leaves[0]).digest()
    left = left_size(len(leaves))
    return sha256(b"\1" + root(leaves[:left]) + root(leaves[left:])).digest()


def inclusion(leaves, index):
    if len(leaves) == 1:
        return []
    left = left_size(len(leaves))
    if index < left:
        return [*inclusion(leaves[:left], index), root(leaves[left:])]
    return [*inclusion(leaves[left:], index - left), root(leaves[:left])]


def consistency(leaves, old_size, is_whole=True):
    if old_size == len(leaves):
        return [] if is_whole else [root(leaves)]
    left = left_size(len(leaves))
    if old_size <= left:
        return [*consistency(leaves[:left], old_size, is_whole), root(leaves[left:])]
    return [*consistency(leaves[left:], old_size - left, False), root(leaves[:left])]


def with_extra(receipt, old, new):
    """The receipt with some bytes of its event, or of its personal part, replaced."""
    header, extra, rest = receipt.split("\n", 2)
    data = b64decode(extra.removeprefix("extra "))
    assert old in data
    return f"{header}\nextra {base64(data.replace(old, new))}\n{rest}"


class Signer:
    """One secret serves as an Ed25519 key and as a beacon's BLS key."""

    def __init__(self, page, secret, name="shop.example"):
        self.page, self.secret, self.name = page, bytes([secret]) * 32, name
        page.add_script_tag(path=WEB / "vendor/noble.iife.min.js")
        public = b"\1" + self.compute("noble.ed25519.getPublicKey(secret)")
        self.id = sha256(f"{name}\n".encode() + public).digest()[:4]
        self.verifier_key = f"{name}+{self.id.hex()}+{base64(public)}"
        self.signing_key = f"PRIVATE+KEY+{name}+{self.id.hex()}+{base64(bytes([1]) + self.secret)}"

    def compute(self, expression, message=b""):
        function = f"""(given) => {{
          const [secret, message] = given.map(noble.hexToBytes);
          const bls = noble.bls12_381.shortSignatures;
          return noble.bytesToHex({expression});
        }}"""
        return bytes.fromhex(self.page.evaluate(function, [self.secret.hex(), message.hex()]))

    def checkpoint(self, origin, leaves):
        text = f"{origin}\n{len(leaves)}\n{base64(root(leaves))}\n"
        signature = self.compute("noble.ed25519.sign(message, secret)", text.encode())
        return f"{text}\n— {self.name} {base64(self.id + signature)}\n"

    def chain(self):
        key = self.compute("bls.getPublicKey(secret).toBytes(true)").hex()
        times = {"genesis_time": 1_700_000_000, "period": 1}
        return json.dumps({"hash": "ab" * 32, "public_key": key, **times, "schemeID": "bls-unchained-g1-rfc9380"})

    def round(self, number):
        message = sha256(number.to_bytes(8, "big")).digest()
        return self.compute(f"bls.sign(bls.hash(message, '{BLS_DOMAIN}'), secret).toBytes(true)", message).hex()


def redrawn(record, **changes):
    """A draw's record with some fields changed, and its digest and ranks made to agree with them."""
    record = {**record, **changes}
    ids = {entry["id"]: bytes.fromhex(entry["id"].replace("-", "")) for entry in record["entries"]}
    digest = sha256(b"".join(ids.values())).digest()
    seed = sha256(b"doorbuster.draw.v1" + bytes.fromhex(record["secret"]) + digest + record["randomness"].encode())
    order = sorted(ids, key=lambda entry: sha256(seed.digest() + ids[entry]).digest())
    waiting = {"status": "waiting", "outcome": None}
    entries = [{**entry, **waiting, "rank": order.index(entry["id"]) + 1} for entry in record["entries"]]
    return {**record, "digest": digest.hex(), "count": len(entries), "entries": entries}
