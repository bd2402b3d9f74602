# Scrapes `fleetmetrics serve` on the same machine. The two share a token:
#   (umask 077; openssl rand -hex 16 >docker/fleetmetrics-token)
#   FLEETMETRICS_TOKEN=$(cat docker/fleetmetrics-token) fleetmetrics serve runs
#   prometheus --config.file docker/prometheus.yml
rule_files: [alerts.yml]

scrape_configs:
  - job_name: fleetmetrics
    scrape_interval: 15s
    static_configs:
      - targets: ["127.0.0.1:8765"]
    authorization:
      credentials_file: fleetmetrics-token # Beside this file.
