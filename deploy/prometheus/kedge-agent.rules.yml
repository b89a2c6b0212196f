groups:
  - name: kedge-agent
    rules:
      - alert: KedgeHostFailed
        expr: datum_host_state{state="failed"} == 1 unless ignoring (state) kedge_latched == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot converge; kedge status on it says why"

      - alert: KedgeReleaseLatched
        expr: kedge_latched == 1
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has stopped retrying its release; ship a fix or force a reapply"

      # Three times the default interval.
      - alert: KedgePassesStopped
        expr: time() - datum_pass_last_attempt_timestamp_seconds > 90 * 60 unless kedge_paused == 1 unless kedge_latched == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has finished no pass for 90 minutes"

      - alert: KedgeNoNewWork
        expr: kedge_source_up == 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot get new releases, and keeps to the one on disk"

      - alert: KedgeRevisionRefused
        expr: increase(datum_revisions_refused_total{reason!="invalid"}[1h]) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} refused a revision: {{ $labels.reason }}"

      - alert: KedgeFight
        expr: kedge_fights > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Something on {{ $labels.instance }} keeps undoing repairs; kedge drift on it shows what"

      - alert: KedgeHostDrifted
        expr: datum_host_state{state="drifted"} == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has had unrepaired drift for an hour"

      - alert: KedgePauseForgotten
        expr: kedge_paused == 1
        for: 24h
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.instance }} has been paused for a day"

      - alert: KedgeRebootOverdue
        expr: datum_reboot_required == 1
        for: 3d
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.instance }} has awaited a reboot for three days"
