# For `promtool test rules`. `run` takes rules.yml from docs/console.md.
rule_files: [rules.yml]

tests:
  # One pool begins to reject; the other did so long ago.
  - interval: 1m
    input_series:
      - series: shiftwork_pool_tasks_rejected_total{pool="a"}
        values: 0x10 1+1x10
      - series: shiftwork_pool_tasks_rejected_total{pool="b"}
        values: 7x20
    alert_rule_test:
      - { eval_time: 12m, alertname: PoolRejects, exp_alerts: [] }
      - { eval_time: 20m, alertname: PoolRejects, exp_alerts: [{ exp_labels: { pool: a } }] }

  # One queue fills.
  - interval: 1m
    input_series:
      - series: shiftwork_pool_queued_tasks{pool="a"}
        values: 90x10 95x10
      - series: shiftwork_pool_queue_capacity{pool="a"}
        values: 100x21
    alert_rule_test:
      - { eval_time: 10m, alertname: PoolQueueNearlyFull, exp_alerts: [] }
      - { eval_time: 20m, alertname: PoolQueueNearlyFull, exp_alerts: [{ exp_labels: { pool: a } }] }

  # A thread is stuck for a moment, and later for good.
  - interval: 1m
    input_series:
      - series: shiftwork_pool_stuck_threads{pool="a"}
        values: 0 1 0 0 1x5
    alert_rule_test:
      - { eval_time: 1m, alertname: TaskStuck, exp_alerts: [] }
      - { eval_time: 7m, alertname: TaskStuck, exp_alerts: [{ exp_labels: { pool: a } }] }

  # Tasks are on time, and then none is.
  - interval: 1m
    input_series:
      - series: shiftwork_timer_lateness_seconds_bucket{timer="a",le="0.01"}
        values: 0+60x15 900x20
      - series: shiftwork_timer_lateness_seconds_bucket{timer="a",le="1.0"}
        values: 0+60x35
      - series: shiftwork_timer_lateness_seconds_bucket{timer="a",le="+Inf"}
        values: 0+60x35
    alert_rule_test:
      - { eval_time: 15m, alertname: TimerLate, exp_alerts: [] }
      - { eval_time: 35m, alertname: TimerLate, exp_alerts: [{ exp_labels: { timer: a } }] }

  # A standby process is logged in nowhere, which is no fault.
  - interval: 1m
    input_series:
      - series: shiftwork_sms_gateway_up{instance="a",gateway="main"}
        values: 1x5 0x10
      - series: shiftwork_sms_dispatching{instance="a"}
        values: 1x15
      - series: shiftwork_sms_gateway_up{instance="b",gateway="main"}
        values: 0x15
      - series: shiftwork_sms_dispatching{instance="b"}
        values: 0x15
    alert_rule_test:
      - { eval_time: 5m, alertname: GatewayDown, exp_alerts: [] }
      - { eval_time: 10m, alertname: GatewayDown, exp_alerts: [{ exp_labels: { instance: a, gateway: main } }] }

  # The database is away for one scrape, and later for good.
  - interval: 1m
    input_series:
      - series: shiftwork_sms_database_up{instance="a"}
        values: 1 0 1 1 0x5
    alert_rule_test:
      - { eval_time: 1m, alertname: DatabaseDown, exp_alerts: [] }
      - { eval_time: 7m, alertname: DatabaseDown, exp_alerts: [{ exp_labels: { instance: a } }] }

  # Lines are dropped once.
  - interval: 1m
    input_series:
      - series: shiftwork_sms_log_lines_dropped_total{instance="a"}
        values: 0x5 9x5
    alert_rule_test:
      - { eval_time: 5m, alertname: LogLinesDropped, exp_alerts: [] }
      - { eval_time: 7m, alertname: LogLinesDropped, exp_alerts: [{ exp_labels: { instance: a } }] }

  # A large backlog shrinks, and then stands.
  - interval: 1m
    input_series:
      - series: shiftwork_sms_messages{status="queued"}
        values: 9000-100x30 6000x40
    alert_rule_test:
      - { eval_time: 30m, alertname: BacklogNotShrinking, exp_alerts: [] }
      - { eval_time: 65m, alertname: BacklogNotShrinking, exp_alerts: [{ exp_labels: { status: queued } }] }

  # A gateway refuses a twentieth, and then half.
  - interval: 1m
    input_series:
      - series: shiftwork_sms_gateway_parts_total{gateway="main",outcome="accepted"}
        values: 0+95x40
      - series: shiftwork_sms_gateway_parts_total{gateway="main",outcome="refused"}
        values: 0+5x20 200+95x19
    alert_rule_test:
      - { eval_time: 20m, alertname: GatewayRefusesOverATenth, exp_alerts: [] }
      - { eval_time: 40m, alertname: GatewayRefusesOverATenth, exp_alerts: [{ exp_labels: { gateway: main } }] }

  # An urgent message begins to wait. Bulk ones may.
  - interval: 1m
    input_series:
      - series: shiftwork_sms_oldest_waiting_seconds{instance="a",priority="urgent"}
        values: 0x5 60+60x5
      - series: shiftwork_sms_oldest_waiting_seconds{instance="a",priority="bulk"}
        values: 9000x11
    alert_rule_test:
      - { eval_time: 5m, alertname: LoginCodesWaiting, exp_alerts: [] }
      - { eval_time: 9m, alertname: LoginCodesWaiting, exp_alerts: [{ exp_labels: { priority: urgent } }] }

  # Urgent messages go out within a second, and then take over five. Bulk ones always do.
  - interval: 1m
    input_series:
      - series: shiftwork_sms_time_to_gateway_seconds_bucket{priority="urgent",le="1.0"}
        values: 0+60x15 900x15
      - series: shiftwork_sms_time_to_gateway_seconds_bucket{priority="urgent",le="5.0"}
        values: 0+60x15 900x15
      - series: shiftwork_sms_time_to_gateway_seconds_bucket{priority="urgent",le="30.0"}
        values: 0+60x30
      - series: shiftwork_sms_time_to_gateway_seconds_bucket{priority="urgent",le="+Inf"}
        values: 0+60x30
      - series: shiftwork_sms_time_to_gateway_seconds_bucket{priority="bulk",le="1.0"}
        values: 0x30
      - series: shiftwork_sms_time_to_gateway_seconds_bucket{priority="bulk",le="5.0"}
        values: 0x30
      - series: shiftwork_sms_time_to_gateway_seconds_bucket{priority="bulk",le="30.0"}
        values: 0+600x30
      - series: shiftwork_sms_time_to_gateway_seconds_bucket{priority="bulk",le="+Inf"}
        values: 0+600x30
    alert_rule_test:
      - { eval_time: 15m, alertname: LoginCodesSentLate, exp_alerts: [] }
      - { eval_time: 28m, alertname: LoginCodesSentLate, exp_alerts: [{ exp_labels: { priority: urgent } }] }

  # Their reports come within ten seconds, and then take over a minute.
  - interval: 1m
    input_series:
      - series: shiftwork_sms_time_to_report_seconds_bucket{priority="urgent",le="10.0"}
        values: 0+60x15 900x25
      - series: shiftwork_sms_time_to_report_seconds_bucket{priority="urgent",le="60.0"}
        values: 0+60x15 900x25
      - series: shiftwork_sms_time_to_report_seconds_bucket{priority="urgent",le="300.0"}
        values: 0+60x40
      - series: shiftwork_sms_time_to_report_seconds_bucket{priority="urgent",le="+Inf"}
        values: 0+60x40
    alert_rule_test:
      - { eval_time: 15m, alertname: LoginCodesDeliveredLate, exp_alerts: [] }
      - { eval_time: 38m, alertname: LoginCodesDeliveredLate, exp_alerts: [{ exp_labels: { priority: urgent } }] }

  # Clients' mistakes do not count; the service's faults do.
  - interval: 1m
    input_series:
      - series: shiftwork_sms_http_answers_total{instance="a",status="202"}
        values: 0+100x25
      - series: shiftwork_sms_http_answers_total{instance="a",status="422"}
        values: 0+100x25
      - series: shiftwork_sms_http_answers_total{instance="a",status="503"}
        values: 0x10 50+50x14
    alert_rule_test:
      - { eval_time: 10m, alertname: RequestsFail, exp_alerts: [] }
      - { eval_time: 22m, alertname: RequestsFail, exp_alerts: [{ exp_labels: { instance: a } }] }

  # A bad file is mended at once, and later is left.
  - interval: 1m
    input_series:
      - series: shiftwork_sms_reload_failed{instance="a"}
        values: 0 1 1 0 1x10
    alert_rule_test:
      - { eval_time: 2m, alertname: ReloadFailed, exp_alerts: [] }
      - { eval_time: 12m, alertname: ReloadFailed, exp_alerts: [{ exp_labels: { instance: a } }] }
