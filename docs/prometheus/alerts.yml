# Prometheus alerts on the metrics of queries.yml.  Fit the times to your jobs.

groups:
  - name: pg_stride
    rules:
      - alert: StrideJobFailed
        expr: pg_stride_job_failed > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Job {{ $labels.job_name }} has failed"
          description: Its owner finds the error in stride.history. Fix the cause, then call restart_job or abandon_job.

      - alert: StrideJobHeld
        expr: pg_stride_job_held > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "Job {{ $labels.job_name }} waits for an operator"
          description: The column held of stride.job_executions says why. No schedule will restart it.

      - alert: StrideJobQueued
        expr: pg_stride_job_queued_seconds > 900
        labels: {severity: warning}
        annotations:
          summary: "Job {{ $labels.job_name }} has been queued for 15 minutes"
          description: See waiting_for in stride.running. You may need to raise stride.max_workers.

      - alert: StrideJobRunsLong
        expr: pg_stride_job_running_seconds > 6 * 3600
        labels: {severity: warning}
        annotations:
          summary: "Job {{ $labels.job_name }} has run for 6 hours"
          description: See bottleneck in stride.progress.

      - alert: StrideStepBlocked
        expr: pg_stride_step_blocked == 1 and changes(pg_stride_step_items_done[10m]) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Execution {{ $labels.execution }} of job {{ $labels.job_name }} is blocked"
          description: The column blocked_by of stride.progress has the process that holds the lock.

      - alert: StrideItemsSkipped
        expr: pg_stride_job_completed_with_skips > 0
        labels: {severity: info}
        annotations:
          summary: "Job {{ $labels.job_name }} completed, but left items out"
          description: Its owner finds them in stride.skipped_items.

      # Name your daily jobs here.
      - alert: StrideJobLate
        expr: time() - pg_stride_job_last_completion_time_seconds{job_name=~"daily_.*"} > 25 * 3600
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Job {{ $labels.job_name }} has not completed for 25 hours"
          description: Check its schedule.
