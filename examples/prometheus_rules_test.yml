# Run with: promtool test rules prometheus_rules_test.yml
rule_files: [prometheus_rules.yml]
tests:
  - name: Each new alert fires, a key's first too, and none that a checkpoint brought back
    interval: 1m
    input_series:
      - series: streamgauge_events_total{job="streamgauge", instance="a"}
        values: 0+100x60
      - series: streamgauge_alerts_total{job="streamgauge", instance="a", detector="novelty", host="old"}
        values: 3x40 4x19
      - series: streamgauge_alerts_total{job="streamgauge", instance="a", detector="novelty", host="new"}
        values: _x20 1x40
    promql_expr_test:
      - expr: count(ALERTS)
        eval_time: 2m
      - expr: count by (alertname, host) (ALERTS)
        eval_time: 21m
        exp_samples: [{labels: '{alertname="AnomalyDetected", host="new"}', value: 1}]
      - expr: count(ALERTS)
        eval_time: 30m
      - expr: count by (alertname, host) (ALERTS)
        eval_time: 42m
        exp_samples: [{labels: '{alertname="AnomalyDetected", host="old"}', value: 1}]

  - name: The counts of two processes add up to poor recall and good precision
    interval: 1m
    input_series:
      - series: streamgauge_scored_total{job="streamgauge", instance="a", cell="tp"}
        values: 0+1x60
      - series: streamgauge_scored_total{job="streamgauge", instance="b", cell="fn"}
        values: 0+2x60
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 60m
        exp_samples: [{labels: '{alertname="DetectorMissesAnomalies"}', value: 1}]

  - name: A process that raised false alarms and now reads nothing, and one that is down
    interval: 1m
    input_series:
      - series: streamgauge_scored_total{job="streamgauge", instance="a", cell="tp"}
        values: 0x60
      - series: streamgauge_scored_total{job="streamgauge", instance="a", cell="fp"}
        values: 0+5x20 100x40
      - series: streamgauge_events_total{job="streamgauge", instance="a"}
        values: 0+5x20 100x40
      - series: streamgauge_malformed_total{job="streamgauge", instance="a"}
        values: 0x20 0+5x40
      - series: streamgauge_source_up{job="streamgauge", instance="a"}
        values: 1x20 0x40
      - series: up{job="streamgauge", instance="b"}
        values: 0x60
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 60m
        exp_samples:
          - {labels: '{alertname="DetectorRaisesFalseAlarms"}', value: 1}
          - {labels: '{alertname="StreamIsSilent"}', value: 1}
          - {labels: '{alertname="StreamIsMalformed"}', value: 1}
          - {labels: '{alertname="SourceIsAway"}', value: 1}
          - {labels: '{alertname="WatchIsDown"}', value: 1}
