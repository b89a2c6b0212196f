# Every replica reports the same fleet, so those rules take the maximum by account.
groups:
  - name: kedge-server
    rules:
      - alert: KedgeServerDown
        expr: up{job="kedge-server"} == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped; machines keep to the release on disk"

      - alert: KedgeCommitsFailing
        expr: increase(kedge_server_commit_failures_total[15m]) > 0
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot write to its database; its log says why"

      - alert: KedgeRolloutHalted
        expr: max by (account, version) (kedge_rollout_status{status="halted"}) == 1
        labels: {severity: critical}
        annotations:
          summary: "The rollout of {{ $labels.version }} in {{ $labels.account }} has halted"

      # Waiting at a gate is what the gate is for.
      - alert: KedgeRolloutStalled
        expr: max by (account) (kedge_rollout_stalled) == 1 unless max by (account) (kedge_rollout_gate) == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "The rollout in {{ $labels.account }} is not moving; its page says why"

      - alert: KedgeChangeHalted
        expr: max by (account) (kedge_changes{status="halted"}) > 0
        labels: {severity: critical}
        annotations:
          summary: "A change in {{ $labels.account }} has halted; kedge change list says which"

      - alert: KedgeChangeBlocked
        expr: max by (account) (kedge_changes_blocked) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "A change in {{ $labels.account }} cannot move; kedge change show says why"

      - alert: KedgeApprovalDue
        expr: max by (account) (kedge_rollout_gate{gate="approval"}) == 1
        for: 4h
        labels: {severity: info}
        annotations:
          summary: "The rollout in {{ $labels.account }} has awaited approval for four hours"

      - alert: KedgeMachinesFailing
        expr: max by (account) (kedge_fleet_machines{state="failed"}) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Machines in {{ $labels.account }} cannot converge: {{ $value }}"

      - alert: KedgeMachinesOffline
        expr: sum by (account) (kedge_fleet_offline_machines) / sum by (account) (kedge_fleet_machines) > 0.1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Over a tenth of the machines in {{ $labels.account }} are offline"

      - alert: KedgeYankedReleaseInUse
        expr: max by (account, version) (kedge_fleet_release_machines{yanked="true"}) > 0
        for: 4h
        labels: {severity: warning}
        annotations:
          summary: "Machines in {{ $labels.account }} still run the yanked {{ $labels.version }}"

      - alert: KedgeTagsUnreadable
        expr: max by (account) (kedge_server_tags_unreadable) == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "New tags of {{ $labels.account }} are not being seen; the fleet page says why"

      - alert: KedgeWebhookFailing
        expr: max by (account) (kedge_server_failing_webhooks) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "A webhook of {{ $labels.account }} is not getting its events"
