groups:
  - name: fleetmetrics
    rules:
      - alert: RunStalled
        expr: fleetmetrics_run_stalled == 1
        for: 2m
        annotations:
          summary: "The run {{ $labels.run }} has stopped recording, and did not finish."
      - alert: RunNeedsAttention
        expr: fleetmetrics_attention unless on (run) fleetmetrics_run_finished == 1
        for: 2m
        annotations:
          summary: >-
            In the run {{ $labels.run }}, {{ $labels.figure }} of {{ $labels.metric }} {{ $labels.slice }}
            needs attention ({{ $labels.kind }}).
      # With the server down, no run would ever look stalled.
      - alert: FleetmetricsDown
        expr: up{job="fleetmetrics"} == 0
        for: 5m
