#!/usr/bin/env python3
"""Works a draw's order out again from its public record, as docs/reference/api.md describes, and prints the winners.

Usage: check_draw.py http://127.0.0.1:8080/v1/activities/drop

Each line is a served entry's rank and id. The exit status is 1 if the record does not hold together.
"""

from __future__ import annotations

import json
import sys
import urllib.request
from hashlib import sha256
from typing import Any
from uuid import UUID


def fetch(activity_url: str) -> dict[str, Any]:
    """The record, with the entries of all its pages."""
    entries, cursor = [], "0"
    while True:
        with urllib.request.urlopen(f"{activity_url}/draw?limit=10000&cursor={cursor}", timeout=60) as reply:
            page = json.load(reply)
        entries += page["entries"]
        if not (cursor := page["next_cursor"]):
            return {**page, "entries": entries}


def winners(record: dict[str, Any]) -> list[tuple[int, str]]:
    if record["secret"] is None:
        raise ValueError("the draw has not been made")
    secret = bytes.fromhex(record["secret"])
    if sha256(secret).hexdigest() != record["commitment"]:
        raise ValueError("the secret is not the one that was promised")
    digest = sha256(b"".join(UUID(entry["id"]).bytes for entry in record["entries"]))
    if digest.hexdigest() != record["digest"]:
        raise ValueError("the entries are not the ones that were sealed")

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
    return [(rank, entry["id"]) for rank, entry in enumerate(order, 1) if entry["status"] == "served"]


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    try:
        for winner in winners(fetch(sys.argv[1].rstrip("/"))):
            print(*winner)
    except (OSError, ValueError) as error:
        sys.exit(f"error: {error}")
