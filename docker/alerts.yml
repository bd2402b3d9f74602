groups:
  - name: fleetmetrics
    rules:
      - alert: RunStalled
        expr: fleetmetrics_run_stalled == 1
        for: 2m
        annotations:
          summary: "The run {{ $labels.run }} has stopped recording, and did not finish."
      # With the server down, no run would ever look stalled.
      - alert: FleetmetricsDown
        expr: up{job="fleetmetrics"} == 0
        for: 5m
