global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yaml]

scrape_configs:
  - job_name: groundwire
    authorization:
      credentials_file: /run/secrets/api_key
    static_configs:
      - targets: ["groundwire:8400"]
