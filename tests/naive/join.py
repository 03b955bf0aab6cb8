"""The join of predictions and labels, in ordered dicts. Ids are unique across keys."""

from collections import Counter


class Join:
    def __init__(self, max_pending, wait, assume_normal):
        self.limit, self.wait, self.assume_normal = max_pending, wait, assume_normal
        self.waiting, self.early, self.done, self.counts = {}, {}, {}, Counter()
        self.predicted, self.counted = [], []  # Events, in those two orders.

    def predict(self, id, alarm, key, t):
        if id in self.waiting or id in self.done:
            self.counts["duplicates"] += 1
            return
        for old, event in list(self.waiting.items()):
            if self.wait and event["t"] < t - self.wait:
                self.expire(old)
        event = self.waiting[id] = {"alarm": alarm, "key": key, "t": t, "label": None}
        self.predicted.append(event)
        if self.assume_normal:
            self.count(event, False)
        if id in self.early:
            self.label(id, self.early.pop(id))
        elif len(self.waiting) > self.limit:
            self.expire(next(iter(self.waiting)))

    def label(self, id, label):
        if id in self.waiting:
            self.counts["matched"] += 1
            self.count(self.waiting[id], label)
            self.close(id, self.waiting.pop(id))
        elif self.done.get(id) == "expired":
            self.counts["too_late"] += 1
            self.done[id] = "spent"
        elif self.done.get(id) == "spent":
            self.counts["duplicates"] += 1
        elif id in self.done:
            self.counts["duplicates" if self.done[id]["label"] == label else "corrected"] += 1
            self.count(self.done[id], label)
        elif id in self.early:
            self.counts["duplicates" if self.early[id] == label else "corrected"] += 1
            self.early[id] = label
        else:
            self.early[id] = label
            if len(self.early) > self.limit:
                del self.early[next(iter(self.early))]
                self.counts["expired_labels"] += 1

    def count(self, event, label):
        if event["label"] is None:
            self.counted.append(event)
        event["label"] = label

    def expire(self, id):
        del self.waiting[id]
        self.counts["expired"] += 1
        self.close(id, "expired")

    def close(self, id, what):
        self.done[id] = what
        if len(self.done) > self.limit:
            del self.done[next(iter(self.done))]
