# Prometheus alert rules. For the operator, make this the spec of a PrometheusRule.
groups:
  - name: holdfast
    rules:
      - alert: HoldfastHasNoLeader
        expr: absent(holdfast_leader{shard=""} == 1) or (max by (shard) (max_over_time(holdfast_leader[1h])) unless max by (shard) (holdfast_leader == 1))
        for: 5m
        labels: {severity: critical}
        annotations: {summary: Nothing is applied or healed. Run holdfast check.}
      - alert: HoldfastResourceFails
        expr: sum by (kind) (holdfast_resources{state="failed"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "A {{ $labels.kind }} keeps failing. Run holdfast status."}
      - alert: HoldfastDriftStays
        expr: sum by (state) (holdfast_objects{state=~"drifted|contested"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "Objects stay {{ $labels.state }}. Run holdfast drift."}
      - alert: HoldfastWaitsForApproval
        expr: sum(holdfast_objects{state="held"}) > 0
        for: 1h
        labels: {severity: warning}
        annotations: {summary: Deletions are held. Run holdfast status.}
      - alert: HoldfastPauseForgotten
        expr: sum(holdfast_objects{state="paused"}) > 0
        for: 24h
        labels: {severity: info}
        annotations: {summary: Healing has been paused for a day. Run holdfast status.}
      - alert: HoldfastAlertsAreLost
        expr: sum(increase(holdfast_alerts_total{result!="sent"}[15m])) > 0
        labels: {severity: warning}
        annotations: {summary: A Provider does not take events. Read the Events of its Alert.}
