global:
  scrape_interval: 30s
  evaluation_interval: 30s

rule_files: [alerts.yml]

# Alerts reach people through your Alertmanager:
# alerting: {alertmanagers: [{static_configs: [{targets: ["alerts.example:9093"]}]}]}

scrape_configs:
  - job_name: helmetloop-proxy
    static_configs:
      - targets: ["127.0.0.1:9180"]
  - job_name: helmetloop-edge
    file_sd_configs:
      - files: [devices.yml]
