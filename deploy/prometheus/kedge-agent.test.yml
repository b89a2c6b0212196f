# promtool test rules kedge-agent.test.yml
rule_files: [kedge-agent.rules.yml]
evaluation_interval: 5m

tests:
  - interval: 5m
    input_series:
      - {series: 'datum_host_state{instance="well",state="failed"}', values: 0+0x900}
      - {series: 'datum_host_state{instance="failing",state="failed"}', values: 1+0x900}
      - {series: 'kedge_latched{instance="failing"}', values: 0+0x900}
      - {series: 'datum_host_state{instance="latched",state="failed"}', values: 1+0x900}
      - {series: 'kedge_latched{instance="latched"}', values: 1+0x900}
      - {series: 'datum_host_state{instance="drifted",state="drifted"}', values: 1+0x900}
      - {series: 'datum_pass_last_attempt_timestamp_seconds{instance="well"}', values: 0+300x900}
      - {series: 'datum_pass_last_attempt_timestamp_seconds{instance="stuck"}', values: 0+0x900}
      - {series: 'datum_pass_last_attempt_timestamp_seconds{instance="paused"}', values: 0+0x900}
      - {series: 'datum_pass_last_attempt_timestamp_seconds{instance="latched"}', values: 0+0x900}
      - {series: 'kedge_paused{instance="paused"}', values: 1+0x900}
      - {series: 'kedge_source_up{instance="well"}', values: 1+0x900}
      - {series: 'kedge_source_up{instance="cut-off"}', values: 0+0x900}
      - {series: 'kedge_fights{instance="well"}', values: 0+0x900}
      - {series: 'kedge_fights{instance="fighting"}', values: 2+0x900}
      - {series: 'datum_reboot_required{instance="old-kernel"}', values: 1+0x900}
      - {series: 'datum_revisions_refused_total{instance="well",reason="invalid"}', values: 0+0x20 1+0x900}
      - {series: 'datum_revisions_refused_total{instance="wary",reason="untrusted-signer"}', values: 0+0x20 1+0x900}
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples:
          - {labels: '{alertname="KedgeReleaseLatched",instance="latched"}', value: 1}
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 2h
        exp_samples:
          - {labels: '{alertname="KedgeHostFailed",instance="failing"}', value: 1}
          - {labels: '{alertname="KedgeReleaseLatched",instance="latched"}', value: 1}
          - {labels: '{alertname="KedgePassesStopped",instance="stuck"}', value: 1}
          - {labels: '{alertname="KedgeNoNewWork",instance="cut-off"}', value: 1}
          - {labels: '{alertname="KedgeRevisionRefused",instance="wary"}', value: 1}
          - {labels: '{alertname="KedgeFight",instance="fighting"}', value: 1}
          - {labels: '{alertname="KedgeHostDrifted",instance="drifted"}', value: 1}
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing",severity="info"})
        eval_time: 73h
        exp_samples:
          - {labels: '{alertname="KedgePauseForgotten",instance="paused"}', value: 1}
          - {labels: '{alertname="KedgeRebootOverdue",instance="old-kernel"}', value: 1}
