apiVersion: 1
providers:
  - name: topstream
    type: file
    options: {path: /etc/dashboards}
