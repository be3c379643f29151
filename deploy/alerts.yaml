# Prometheus rules. They take each `job` for one consumer.
groups:
  - name: braidstream
    rules:
      - alert: BraidstreamStalled
        expr: max by (job, waits_for) (braidstream_stalled_partitions) > 0
        labels: {severity: page}
        annotations:
          summary: Some keys stand still, waiting for the {{ $labels.waits_for }}.
      - alert: BraidstreamBehind
        expr: max by (job) (braidstream_watermark_age_seconds) > 900
        for: 5m
        labels: {severity: page}
        annotations:
          summary: Some key is far behind. Changes that pass the stream's retention are lost.
      - alert: BraidstreamAbsent
        # With several consumers, repeat this rule for each job.
        expr: absent(braidstream_watermark_age_seconds)
        for: 5m
        labels: {severity: page}
        annotations:
          summary: No worker is running.
      - alert: BraidstreamStartedAnew
        expr: braidstream_list_partitions_count > 0 unless braidstream_list_partitions_count offset 1h > 0
        labels: {severity: page}
        annotations:
          summary: A consumer started anew. Unless this is its first start, its store was lost and changes were skipped.
      - alert: BraidstreamLostPosition
        expr: braidstream_partition_reconciled_without_token_count > 0
        labels: {severity: page}
        annotations:
          summary: A lost position was replaced by a time, which may have skipped changes.
      - alert: BraidstreamDeadLetters
        # The counter appears with the first change, which may be refused at once.
        expr: >-
          increase(braidstream_dead_letters_total[10m]) > 0
          or (braidstream_dead_letters_total > 0 unless braidstream_dead_letters_total offset 10m)
        labels: {severity: ticket}
        annotations:
          summary: The destination lacks a change, which is among the dead letters.
      - alert: BraidstreamLeaseLapses
        expr: increase(braidstream_lease_lapses_total[1h]) > 2
        labels: {severity: ticket}
        annotations:
          summary: A worker is starved, or the store is slow.
      - alert: BraidstreamStoreFailing
        expr: rate(braidstream_store_retries_total[5m]) > 0
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: Requests to the store keep failing.
      - alert: BraidstreamDestinationFailing
        expr: rate(braidstream_sink_retries_total[5m]) > 0
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: Deliveries keep failing.
