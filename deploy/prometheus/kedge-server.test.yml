# promtool test rules kedge-server.test.yml
rule_files: [kedge-server.rules.yml]
evaluation_interval: 5m

tests:
  - interval: 5m
    input_series:
      - {series: 'up{job="kedge-server",instance="a"}', values: 1+0x60}
      - {series: 'up{job="kedge-server",instance="b"}', values: 0+0x60}
      - {series: 'up{job="other",instance="c"}', values: 0+0x60}
      - {series: 'kedge_server_commit_failures_total{account="well"}', values: 0+0x10 1+0x50}
      - {series: 'kedge_server_commit_failures_total{account="ill"}', values: 0+1x60}
      - {series: 'kedge_rollout_status{account="well",version="v1",status="halted"}', values: 0+0x60}
      - {series: 'kedge_rollout_status{account="ill",version="v2",status="halted",instance="a"}', values: 1+0x60}
      - {series: 'kedge_rollout_status{account="ill",version="v2",status="halted",instance="b"}', values: 1+0x60}
      - {series: 'kedge_rollout_stalled{account="stuck"}', values: 1+0x60}
      - {series: 'kedge_rollout_gate{account="stuck",gate="approval"}', values: 0+0x60}
      - {series: 'kedge_rollout_stalled{account="gated"}', values: 1+0x60}
      - {series: 'kedge_rollout_gate{account="gated",gate="approval"}', values: 1+0x60}
      - {series: 'kedge_changes{account="well",status="running"}', values: 1+0x60}
      - {series: 'kedge_changes{account="ill",status="halted"}', values: 1+0x60}
      - {series: 'kedge_changes_blocked{account="well"}', values: 0+0x60}
      - {series: 'kedge_changes_blocked{account="stuck"}', values: 1+0x60}
      - {series: 'kedge_fleet_machines{account="well",state="failed"}', values: 0+0x60}
      - {series: 'kedge_fleet_machines{account="well",state="converged"}', values: 100+0x60}
      - {series: 'kedge_fleet_offline_machines{account="well"}', values: 5+0x60}
      - {series: 'kedge_fleet_machines{account="ill",state="failed"}', values: 2+0x60}
      - {series: 'kedge_fleet_machines{account="ill",state="converged"}', values: 8+0x60}
      - {series: 'kedge_fleet_offline_machines{account="ill"}', values: 2+0x60}
      - {series: 'kedge_fleet_release_machines{account="well",version="v1",yanked="false"}', values: 100+0x60}
      - {series: 'kedge_fleet_release_machines{account="ill",version="v2",yanked="true"}', values: 2+0x60}
      - {series: 'kedge_server_tags_unreadable{account="well"}', values: 0+0x60}
      - {series: 'kedge_server_tags_unreadable{account="ill"}', values: 1+0x60}
      - {series: 'kedge_server_failing_webhooks{account="well"}', values: 0+0x60}
      - {series: 'kedge_server_failing_webhooks{account="ill"}', values: 1+0x60}
    promql_expr_test:
      - expr: count by (alertname, account) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples:
          - {labels: '{alertname="KedgeServerDown"}', value: 1}
          - {labels: '{alertname="KedgeRolloutHalted",account="ill"}', value: 1}
          - {labels: '{alertname="KedgeChangeHalted",account="ill"}', value: 1}
      - expr: count by (alertname, account) (ALERTS{alertstate="firing"})
        eval_time: 5h
        exp_samples:
          - {labels: '{alertname="KedgeServerDown"}', value: 1}
          - {labels: '{alertname="KedgeCommitsFailing",account="ill"}', value: 1}
          - {labels: '{alertname="KedgeRolloutHalted",account="ill"}', value: 1}
          - {labels: '{alertname="KedgeChangeHalted",account="ill"}', value: 1}
          - {labels: '{alertname="KedgeRolloutStalled",account="stuck"}', value: 1}
          - {labels: '{alertname="KedgeChangeBlocked",account="stuck"}', value: 1}
          - {labels: '{alertname="KedgeApprovalDue",account="gated"}', value: 1}
          - {labels: '{alertname="KedgeMachinesFailing",account="ill"}', value: 1}
          - {labels: '{alertname="KedgeMachinesOffline",account="ill"}', value: 1}
          - {labels: '{alertname="KedgeYankedReleaseInUse",account="ill"}', value: 1}
          - {labels: '{alertname="KedgeTagsUnreadable",account="ill"}', value: 1}
          - {labels: '{alertname="KedgeWebhookFailing",account="ill"}', value: 1}
