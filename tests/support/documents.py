"""Centers documents as the dicts that users see."""

import json

from ksharp.stored import centers, document


class DocumentJoiner:
    def __init__(self):
        self._follower = centers.DocumentFollower()

    def add(self, key, value):
        """The document that this record completes, if any."""
        update = self._follower.add(key, value)
        if not (update and update.parts):
            return None
        parts = [json.loads(part) for part in update.parts]
        head = {name: item for name, item in parts[0].items() if name not in ("part", "parts")}
        return head | {"clusters": [cluster for part in parts for cluster in part["clusters"]]}


def load_centers(plain):
    return document.load_centers(document.Document.from_dict(plain))


def split_document(plain, limit_bytes):
    return centers.split_document(document.Document.from_dict(plain), limit_bytes)
