apiVersion: 1
providers:
  - name: groundwire
    type: file
    options: {path: /etc/grafana/dashboards}
