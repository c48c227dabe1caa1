"""Which models must hold a place after a pipeline's summaries, worked out without the merger."""

from collections import Counter


class Places:
    def __init__(self, forgetting, max_models):
        self.counts = Counter()  # of each model that holds a place, since it took it
        self.excess_vectors = 0
        self.cut_short = set()  # models that were turned away or removed at some time
        self._newest_ms = {}
        self._forgetting = forgetting
        self._max_models = max_models

    def fold(self, message):
        for piece in sorted(message.pieces, key=lambda piece: piece.model not in self.counts):
            model = piece.model
            if model in self.counts or self._make_room(piece.time_ms):
                self.counts[model] += piece.count
                self._newest_ms[model] = max(piece.time_ms, self._newest_ms.get(model, 0))
            else:
                self.excess_vectors += piece.count
                self.cut_short.add(model)

    def remove(self, model):
        del self.counts[model], self._newest_ms[model]
        self.cut_short.add(model)

    def _make_room(self, now_ms):
        if len(self.counts) >= self._max_models:
            time_ms, idlest = min((time_ms, name) for name, time_ms in self._newest_ms.items())
            if self._forgetting.outlived(time_ms, now_ms):
                self.remove(idlest)
        return len(self.counts) < self._max_models
