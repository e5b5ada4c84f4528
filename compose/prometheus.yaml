global: {scrape_interval: 5s, evaluation_interval: 5s}
rule_files: [rules.yaml]
scrape_configs:
  - job_name: topstream
    static_configs:
      - targets: ["topstream:6066"]
