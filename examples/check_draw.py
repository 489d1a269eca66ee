#!/usr/bin/env python3
"""Works a draw's order out again from its public record, as docs/reference/api.md describes, and gives a verdict.

Usage: check_draw.py http://127.0.0.1:8080/v1/activities/drop/draw

The URL can also be that of the activity, or of its page, /verify?activity=drop.
After the verdict, each line is a served entry: `winner`, `forfeited` or `refunded`, its rank and its id.
The exit status is 1 if the record does not hold together, or if the shop removed an entry ahead of a served one.
Python's library cannot check signatures, so this script verifies neither the beacon's nor the log's.
`doorbuster verify` does both.
"""

from __future__ import annotations

import json
import sys
import urllib.request
from collections import Counter
from hashlib import sha256
from typing import Any
from urllib.parse import parse_qs, urlsplit
from uuid import UUID

RESULTS = {"holding": "winner", "paid": "winner", "forfeited": "forfeited", "refunded": "refunded"}


def activity_url_in(given: str) -> str:
    url = urlsplit(given)
    node, _, rest = url.path.rstrip("/").partition("/v1/activities/")
    activity = rest.split("/")[0] or parse_qs(url.query).get("activity", [""])[0]
    if not activity:
        raise ValueError("a draw's URL has the form https://shop.example/v1/activities/ID/draw")
    return f"{url.scheme}://{url.netloc}{node.removesuffix('/verify')}/v1/activities/{activity}"


def fetch(activity_url: str) -> dict[str, Any]:
    """The record, with the entries of all its pages."""
    entries, cursor = [], "0"
    while True:
        with urllib.request.urlopen(f"{activity_url}/draw?limit=10000&cursor={cursor}", timeout=60) as reply:
            page = json.load(reply)
        entries += page["entries"]
        if not (cursor := page["next_cursor"]):
            return {**page, "entries": entries}


def served(record: dict[str, Any]) -> list[dict[str, Any]]:
    """The entries that were served, by rank."""
    if record["secret"] is None:
        raise ValueError("the draw has not been made")
    secret = bytes.fromhex(record["secret"])
    if sha256(secret).hexdigest() != record["commitment"]:
        raise ValueError("the secret is not the one that was promised")
    digest = sha256(b"".join(UUID(entry["id"]).bytes for entry in record["entries"]))
    if digest.hexdigest() != record["digest"]:
        raise ValueError("the entries are not the ones that were sealed")
    if record["beacon"] and record["beacon"]["signature"] != record["randomness"]:
        raise ValueError("the randomness is not the beacon's signature")

    seed = sha256(b"doorbuster.draw.v1" + secret + digest.digest() + (record["randomness"] or "").encode()).digest()
    order = sorted(record["entries"], key=lambda entry: sha256(seed + UUID(entry["id"]).bytes).digest())
    passed_over: dict[str, int] = {}
    for rank, entry in enumerate(order, 1):
        if entry["rank"] != rank:
            raise ValueError(f"entry {entry['id']} has rank {entry['rank']}, and drew {rank}")
        # Those who want the same are served strictly by rank, so the winners are the first of them who stayed in.
        basket = json.dumps(entry["lines"], sort_keys=True)
        if entry["status"] in ("waiting", "lost"):
            passed_over.setdefault(basket, rank)
        elif entry["status"] == "served" and basket in passed_over:
            raise ValueError(f"rank {rank} was served before rank {passed_over[basket]}, which wants the same")
    return [entry for entry in order if entry["status"] == "served"]


def removed(record: dict[str, Any]) -> list[int]:
    """The ranks that lost their place or their hold, unless the record says that their buyer gave it up."""
    ended = (it for it in record["entries"] if it["status"] == "withdrawn" or it["outcome"] == "forfeited")
    return [entry["rank"] for entry in ended if entry.get("ended_by") != "buyer"]


def removed_ahead(record: dict[str, Any]) -> int:
    """How many of those rank ahead of a served entry. Entries that came after the seal rank behind all others."""
    last_served = max((entry["rank"] for entry in record["entries"] if entry["status"] == "served"), default=0)
    return sum(record.get("served_late", False) or rank < last_served for rank in removed(record))


def report(record: dict[str, Any]) -> list[str]:
    results = [(RESULTS[entry["outcome"]], entry["rank"], entry["id"]) for entry in served(record)]
    if beacon := record["beacon"]:
        randomness = (
            f"It used round {beacon['round']} of the drand chain {beacon['chain_hash']}.\n"
            f"Not checked: that the round's signature is {beacon['signature']}."
        )
    else:
        randomness = "The draw has no verified beacon, so the shop could have steered it."
    counts = Counter(result for result, _, _ in results)
    return [
        f"The order follows from the record. {randomness}",
        "Not checked: that the log has no other seal or promise, which an export shows.",
        *(
            f"The opening moved from {it['from']} to {it['to']} after {it['entries']} entries."
            for it in record["moves"]
        ),
        f"Of {record['count']} entries, {counts['winner']} won, {counts['forfeited']} forfeited their turn, "
        f"and {counts['refunded']} were refunded.",
        f"After the seal, {len(removed(record))} lost their place or their hold, and not by their buyer's own act.",
        *(f"{result} {rank} {entry}" for result, rank, entry in results),
    ]


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    try:
        draw = fetch(activity_url_in(sys.argv[1]))
        lines = report(draw)
    except (OSError, ValueError) as error:
        sys.exit(f"error: {error}")
    if ahead := removed_ahead(draw):
        print(f"INCOMPLETE: the shop could have chosen the winners, since it removed {ahead} ahead of a served entry.")
    print(*lines, sep="\n")
    sys.exit(1 if ahead else 0)
