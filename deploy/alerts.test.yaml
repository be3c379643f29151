# Each alert, quiet and firing. Run with `promtool test rules`.
rule_files: [alerts.yaml]
tests:
  - interval: 1m
    input_series: [{series: 'braidstream_stalled_partitions{job="a",waits_for="sink"}', values: 0x20 1x40}]
    alert_rule_test:
      - {alertname: BraidstreamStalled, eval_time: 10m}
      - alertname: BraidstreamStalled
        eval_time: 30m
        exp_alerts:
          - exp_labels: {job: a, waits_for: sink, severity: page}
            exp_annotations: {summary: "Some keys stand still, waiting for the sink."}
  - interval: 1m
    input_series: [{series: 'braidstream_watermark_age_seconds{job="a"}', values: 120x20 1000x40}]
    alert_rule_test:
      - {alertname: BraidstreamBehind, eval_time: 23m}
      - alertname: BraidstreamBehind
        eval_time: 30m
        exp_alerts:
          - exp_labels: {job: a, severity: page}
            exp_annotations: {summary: "Some key is far behind. Changes that pass the stream's retention are lost."}
  - interval: 1m
    input_series: [{series: 'braidstream_watermark_age_seconds{job="a"}', values: 120x20}]
    alert_rule_test:
      - {alertname: BraidstreamAbsent, eval_time: 20m}
      - alertname: BraidstreamAbsent
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: page}
            exp_annotations: {summary: "No worker is running."}
  - interval: 1m
    input_series: [{series: 'braidstream_list_partitions_count{job="a"}', values: 1x120}]
    alert_rule_test:
      - {alertname: BraidstreamStartedAnew, eval_time: 90m}
      - alertname: BraidstreamStartedAnew
        eval_time: 5m
        exp_alerts:
          - exp_labels: {job: a, severity: page}
            exp_annotations: {summary: "A consumer started anew. Unless this is its first start, its store was lost and changes were skipped."}
  - interval: 1m
    input_series: [{series: 'braidstream_partition_reconciled_without_token_count{job="a"}', values: 0x20 1x40}]
    alert_rule_test:
      - {alertname: BraidstreamLostPosition, eval_time: 10m}
      - alertname: BraidstreamLostPosition
        eval_time: 30m
        exp_alerts:
          - exp_labels: {job: a, severity: page}
            exp_annotations: {summary: "A lost position was replaced by a time, which may have skipped changes."}
  - interval: 1m
    input_series: [{series: 'braidstream_dead_letters_total{job="a"}', values: 1x60}]
    alert_rule_test:
      - {alertname: BraidstreamDeadLetters, eval_time: 30m}
      - alertname: BraidstreamDeadLetters
        eval_time: 5m
        exp_alerts:
          - exp_labels: {job: a, severity: ticket}
            exp_annotations: {summary: "The destination lacks a change, which is among the dead letters."}
  - interval: 1m
    input_series: [{series: 'braidstream_lease_lapses_total{job="a"}', values: 0x70 1x20 4x20}]
    alert_rule_test:
      - {alertname: BraidstreamLeaseLapses, eval_time: 80m}
      - alertname: BraidstreamLeaseLapses
        eval_time: 100m
        exp_alerts:
          - exp_labels: {job: a, severity: ticket}
            exp_annotations: {summary: "A worker is starved, or the store is slow."}
  - interval: 1m
    input_series: [{series: 'braidstream_store_retries_total{job="a"}', values: 0+1x60}]
    alert_rule_test:
      - {alertname: BraidstreamStoreFailing, eval_time: 8m}
      - alertname: BraidstreamStoreFailing
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: a, severity: ticket}
            exp_annotations: {summary: "Requests to the store keep failing."}
  - interval: 1m
    input_series: [{series: 'braidstream_sink_retries_total{job="a"}', values: 0+1x60}]
    alert_rule_test:
      - {alertname: BraidstreamDestinationFailing, eval_time: 8m}
      - alertname: BraidstreamDestinationFailing
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: a, severity: ticket}
            exp_annotations: {summary: "Deliveries keep failing."}
