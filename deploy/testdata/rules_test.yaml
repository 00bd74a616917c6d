rule_files: [../monitoring/rules.yaml]
tests:
  - name: each alert fires on its trouble, and not before
    interval: 1m
    input_series:
      - {series: 'holdfast_leader{pod="a"}', values: 1x10 0x1500}
      - {series: 'holdfast_leader{pod="b", shard="east"}', values: 1x1500}
      - {series: 'holdfast_resources{kind="HelmRelease", state="failed"}', values: 0x10 1x1500}
      - {series: 'holdfast_resources{kind="HelmRelease", state="ready"}', values: 9x1500}
      - {series: 'holdfast_objects{state="managed"}', values: 90x1500}
      - {series: 'holdfast_objects{state="contested"}', values: 0x10 1x1500}
      - {series: 'holdfast_objects{state="held"}', values: 0x10 1x1500}
      - {series: 'holdfast_objects{state="paused"}', values: 0x10 1x1500}
      - {series: 'holdfast_alerts_total{result="sent"}', values: 0+1x1500}
      - {series: 'holdfast_alerts_total{result="failed"}', values: 0x10 1+1x1500}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 10m, exp_samples: []}
      - expr: count(ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples: [{labels: "{}", value: 4}]
      - expr: count(ALERTS{alertstate="firing"})
        eval_time: 24h30m
        exp_samples: [{labels: "{}", value: 6}]
