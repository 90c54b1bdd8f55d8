# Alerting rules, for a scrape job named agenteval. Every web server reports the same, hence max().
groups:
  - name: agenteval
    rules:
      - alert: AgentEvalDown
        expr: max(up{job="agenteval"}) == 0
        for: 2m
        annotations:
          summary: No web server answers, or its database does not.
      - alert: AgentEvalSchedulerStalled
        expr: max(agenteval_reconcile_up) == 0
        for: 2m
        annotations:
          summary: No cluster is reconciling, so slots do not open.
      - alert: AgentEvalWorkWaits
        expr: max(agenteval_oldest_pending_task_age_seconds) > 300
        for: 5m
        annotations:
          summary: Work is due and no worker takes it.
      - alert: AgentEvalSessionsErr
        expr: >
          max(agenteval_recent_sessions{outcome="error"})
          > 0.1 * sum(max by (outcome) (agenteval_recent_sessions))
        for: 10m
        annotations:
          summary: Over a tenth of recent sessions end in an error. See agenteval_recent_errors.
