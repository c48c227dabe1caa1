"""Which models must hold a place after a pipeline's summaries, worked out without the merger."""

from collections import Counter


class Places:
    def __init__(self, forgetting, max_models):
        self.counts = Counter()  # of each model that holds a place, since it took it
        self.excess_vectors = 0
        self.cut_short = set()  # models that were turned away or removed at some time
        self.pins = {}  # the version of each pinned model
        self.wrong_answers = []
        self._newest_ms = {}
        self._forgetting = forgetting
        self._max_models = max_models

    def start_from_given(self, model):
        self.counts[model] = self._newest_ms[model] = 0

    def fold(self, message):
        for piece in sorted(message.pieces, key=lambda piece: piece.model not in self.counts):
            model = piece.model
            if model in self.counts or self._make_room(piece.time_ms):
                self.counts[model] += piece.count
                self._newest_ms[model] = max(piece.time_ms, self._newest_ms.get(model, 0))
            else:
                self.excess_vectors += piece.count
                self.cut_short.add(model)

    def obey(self, command, answer):
        """A pin may be refused for its timing, so there the merger's word is taken."""
        model, action = command.model, command.action
        possible = model in (self.pins if action == "unpin" else self.counts)
        done = possible and (action in ("unpin", "drop") or not answer.refusal)
        if done == bool(answer.refusal):
            self.wrong_answers.append((action, model, answer))
        if done and action == "drop":
            self.remove(model)
        elif done and action == "unpin":
            del self.pins[model]
        elif done:
            self.pins[model] = answer.version

    def remove(self, model):
        self.pins.pop(model, None)
        del self.counts[model], self._newest_ms[model]
        self.cut_short.add(model)

    def _make_room(self, now_ms):
        loose = [(ms, name) for name, ms in self._newest_ms.items() if name not in self.pins]
        if loose and len(self.counts) >= self._max_models:
            time_ms, idlest = min(loose)
            if self._forgetting.outlived(time_ms, now_ms):
                self.remove(idlest)
        return len(self.counts) < self._max_models
