"""`fleetmetrics serve`: a live page, JSON and Prometheus gauges of runs. It needs the extra `serve`."""
