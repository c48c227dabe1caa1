"""Users' records to points. Nothing here trusts its input.

Each format has a general path, and fast paths that agree with it.
"""
