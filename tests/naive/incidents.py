"""Incidents and alerts by their definitions. An event is (key, time, alarm)."""

from statistics import median


def covers(ticket, key, time):
    own, start, end = ticket
    return own in (None, key) and start <= time and (end is None or time <= end)


def alerts(events, cooldown):
    raised = []
    for key, time, alarm in events:
        if alarm and not any(k == key and abs(time - t) < cooldown for k, t in raised):
            raised.append((key, time))
    return raised


def figures(events, tickets, cooldown):
    def anomalous(key, time):
        return any(covers(ticket, key, time) for ticket in tickets)

    waits = [
        min(times) - ticket[1]
        for ticket in tickets
        if (times := [time for key, time, alarm in events if alarm and covers(ticket, key, time)])
    ]
    pairs = [(anomalous(key, time), bool(alarm)) for key, time, alarm in events]
    return {
        "count": len(tickets),
        "caught": len(waits),
        "time_to_detect": median(waits) if waits else None,
        "false_alerts": sum(not anomalous(*alert) for alert in alerts(events, cooldown)),
        "cells": [
            pairs.count((truth, alarm)) for alarm in (True, False) for truth in (True, False)
        ],
    }
