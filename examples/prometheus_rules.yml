# Alert rules for the metrics of `streamgauge watch --prometheus PORT`.
# Add this file under rule_files in prometheus.yml, and scrape each process as job "streamgauge".
# The rules sum counters, so they also hold for several processes that share a Kafka topic.
groups:
  - name: streamgauge
    rules:
      - record: streamgauge:scored:increase1h
        expr: sum by (job, cell) (increase(streamgauge_scored_total[1h]))

      # A key's counter first appears with its first alert, which increase() alone would miss.
      # The last line keeps a process that resumes from a checkpoint from repeating old alerts.
      - alert: AnomalyDetected
        expr: |
          increase(streamgauge_alerts_total[5m]) > 0
          or (
            streamgauge_alerts_total > 0
            unless last_over_time(streamgauge_alerts_total[1d] offset 5m)
            and on (job, instance) last_over_time(streamgauge_events_total[1d] offset 5m)
          )
        labels:
          severity: page
        annotations:
          summary: "{{ $labels.detector }} raised an alert"

      - alert: DetectorMissesAnomalies
        expr: |
          sum without (cell) (streamgauge:scored:increase1h{cell="tp"})
          / (sum without (cell) (streamgauge:scored:increase1h{cell=~"tp|fn"}) >= 20)
          < 0.5
        for: 15m
        labels:
          severity: ticket
        annotations:
          summary: Recall over the last hour is below 0.5

      - alert: DetectorRaisesFalseAlarms
        expr: |
          sum without (cell) (streamgauge:scored:increase1h{cell="tp"})
          / (sum without (cell) (streamgauge:scored:increase1h{cell=~"tp|fp"}) >= 20)
          < 0.5
        for: 15m
        labels:
          severity: ticket
        annotations:
          summary: Precision over the last hour is below 0.5

      - alert: StreamIsSilent
        expr: increase(streamgauge_events_total[15m]) == 0
        for: 5m
        labels:
          severity: ticket
        annotations:
          summary: No event has been read for 20 minutes

      - alert: StreamIsMalformed
        expr: rate(streamgauge_malformed_total[10m]) > 0.01 * rate(streamgauge_events_total[10m])
        for: 10m
        labels:
          severity: ticket
        annotations:
          summary: Over 1% of the lines cannot be read

      - alert: SourceIsAway
        expr: streamgauge_source_up == 0
        for: 5m
        labels:
          severity: ticket
        annotations:
          summary: The Kafka or Prometheus server that watch reads from does not answer

      - alert: WatchIsDown
        expr: up{job="streamgauge"} == 0
        for: 5m
        labels:
          severity: ticket
        annotations:
          summary: streamgauge watch does not answer
