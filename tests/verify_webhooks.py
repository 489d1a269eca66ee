"""Checks webhooks with the specification's own library, and prints how many it accepted and refused.

Usage: verify_webhooks.py SECRET FILE, where each line of FILE is {"headers": {...}, "body": "..."}.
"""

import json
import sys
from pathlib import Path

from standardwebhooks import Webhook, WebhookVerificationError

webhook = Webhook(sys.argv[1])
accepted = refused = 0
for line in Path(sys.argv[2]).read_bytes().splitlines():
    request = json.loads(line)
    try:
        webhook.verify(request["body"], request["headers"])
        accepted += 1
    except WebhookVerificationError:
        refused += 1
print(f"{accepted} accepted, {refused} refused")
