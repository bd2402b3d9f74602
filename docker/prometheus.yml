# Scrapes `fleetmetrics serve` on the same machine:
#   prometheus --config.file docker/prometheus.yml
rule_files: [alerts.yml]

scrape_configs:
  - job_name: fleetmetrics
    scrape_interval: 15s
    static_configs:
      - targets: ["127.0.0.1:8765"]
    # For a server that has a token:
    # authorization:
    #   credentials_file: /etc/prometheus/fleetmetrics-token
