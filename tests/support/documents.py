"""Centers documents as the dicts that users see."""

from ksharp.stored import centers, document


class DocumentJoiner:
    def __init__(self):
        self._follower = centers.DocumentFollower()

    def add(self, key, value):
        """The document that this record completes, if any."""
        update = self._follower.add(key, value)
        return update.document().as_dict() if update and update.parts else None


def load_centers(plain):
    return document.load_centers(document.Document.from_dict(plain))


def split_document(plain, limit_bytes):
    return centers.split_document(document.Document.from_dict(plain), limit_bytes)
