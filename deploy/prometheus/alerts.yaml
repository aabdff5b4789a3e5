# Each expression is a query and then one comparison, so that tests can check that the query has data.
groups:
  - name: groundwire
    rules:
      - alert: GroundwireDown
        expr: (max by (job) (up{job=~".*groundwire.*"}) or absent(up{job=~".*groundwire.*"}) - 1) < 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Groundwire's /metrics cannot be scraped.
          description: Look at the head pod and the Ingress replicas, and at the API key that Prometheus sends.

      - alert: GroundwireNoReplica
        expr: sum by (job, deployment) (groundwire_replicas{deployment!~"Judge|Review"}) < 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No {{ $labels.deployment }} replica is running."
          description: Answers get no verdicts. Look for pods that cannot be placed and models that do not load.

      - alert: GroundwireOptionalPartDown
        expr: sum by (job, deployment) (groundwire_replicas{deployment=~"Judge|Review"}) < 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.deployment }} replica is not running."
          description: Verdicts go on without it. Read its log; Review's is in the head pod, with its volume.

      - alert: GroundwireBrokerUnreachable
        expr: min by (job) (groundwire_broker_reachable) < 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: An Analyzer cannot reach Kafka.
          description: Its streams wait, and go on when the broker is back. Check the broker, TLS and SASL.

      - alert: GroundwireStreamsFailing
        expr: |
          sum by (job) (rate(groundwire_results_total{reason=~"overloaded|detector_down|internal_error"}[5m]))
            / sum by (job) (rate(groundwire_results_total[5m])) > 0.01
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanizePercentage }} of streams end unverified by the service's fault."
          description: The dashboard gives the reasons. Add replicas for `overloaded`; read the logs for the others.

      - alert: GroundwireVerdictsSlow
        expr: |
          histogram_quantile(0.95, sum by (job, le) (rate(groundwire_verdict_lag_seconds_bucket[5m]))) > 2
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "One verdict in twenty takes {{ $value | humanizeDuration }} or more."
          description: A slow stream's trace shows whether it waits for Kafka, admission, its sources or a detector.

      - alert: GroundwireFallingBehind
        expr: sum by (job) (groundwire_consumer_lag) > 10000
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanize }} records are unread."
          description: Raise the Analyzers' maximum, and the partition count if there is a replica for each.

      - alert: GroundwireCacheFull
        expr: max by (job) (avg_over_time(groundwire_cache_use[5m])) > 0.9
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: An Analyzer's cache is nearly full, so new streams wait.
          description: Raise cache_megabytes, or lower analyzer_target_streams so that replicas are added sooner.

      - alert: GroundwireBadInput
        expr: |
          sum by (job) (rate(groundwire_results_total{reason=~"seq_gap|.*_start|malformed_event|idle"}[15m]))
            / sum by (job) (rate(groundwire_results_total[15m])) > 0.05
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of streams are broken or abandoned by their producer."
          description: Check the chat product's sequence numbers, record keys and `end` events.

      - alert: GroundwireRecordsRejected
        expr: sum by (job, cause) (rate(groundwire_rejected_total[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Records are being rejected as {{ $labels.cause }}."
          description: The rejected topic gives each one's partition and offset, and `groundwire tail` shows them.

      - alert: GroundwireJudgeFailing
        expr: |
          sum by (job) (rate(groundwire_judge_calls_total{outcome!~"agreed|flagged|cleared"}[5m]))
            / sum by (job) (rate(groundwire_judge_calls_total[5m])) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of calls to the judge fail, and the detectors' verdicts stand."
          description: The dashboard gives the outcomes. `refused` is the key or the model; for `rate_limited`, lower judge_share.

      - alert: GroundwireJudgeOverused
        expr: |
          sum by (job) (rate(groundwire_judge_calls_total[30m]))
            / sum by (job) (rate(groundwire_verdict_lag_seconds_count[30m])) > 0.5
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of sentences go to the judge."
          description: Answers have become more doubtful, and the judge's bill grows. Raise this limit if judge_share is near it.

      - alert: GroundwireHttpErrors
        expr: |
          sum by (job) (
            rate(http_server_request_duration_seconds_count{deployment="Ingress", http_response_status_code=~"5.."}[5m])
            or 0 * rate(http_server_request_duration_seconds_count{deployment="Ingress"}[5m])
          ) / sum by (job) (rate(http_server_request_duration_seconds_count{deployment="Ingress"}[5m])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of HTTP requests fail."
          description: 502 is the upstream LLM, 503 is Kafka or a lost replica, and 504 is a late verdict or a silent upstream.
