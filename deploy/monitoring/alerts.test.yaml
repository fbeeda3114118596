# Each alert firing and not firing: promtool test rules alerts.test.yaml
# Samples are a minute apart, and each node is named for its case.
rule_files: [alerts.yaml]
tests:
  - name: CripaceDown
    interval: 1m
    input_series:
      - {series: 'cripace_agent_state{node="down", state="down"}', values: 1x10}
      - {series: 'cripace_agent_state{node="restarted", state="down"}', values: 0 1 1 0x7}
      - {series: 'cripace_agent_state{node="fine", state="down"}', values: 0x10}
      - {series: 'cripace_agent_state{node="fine", state="active"}', values: 1x10}
    alert_rule_test:
      - {alertname: CripaceDown, eval_time: 1m, exp_alerts: []}
      - alertname: CripaceDown
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical, node: down}
            exp_annotations:
              summary: No runtime answers through cripace's socket.
              description: The kubelet on down cannot reach the runtime through cripace, so no pod starts or stops there.

  - name: CripaceBypassed
    interval: 1m
    input_series:
      - {series: 'cripace_pacer_up{node="used"}', values: 1x30}
      - {series: 'cripace_calls_total{node="used", method="Status"}', values: 0+12x30}
      - {series: 'cripace_pacer_up{node="never"}', values: 1x30}
      - {series: 'cripace_calls_total{node="never", method="Status"}', values: 0x30}
      - {series: 'cripace_calls_total{node="never", method="Version"}', values: 0+2x30}
      - {series: 'cripace_pacer_up{node="left"}', values: 1x30}
      - {series: 'cripace_calls_total{node="left", method="Status"}', values: 0+12x5 60x25}
      - {series: 'cripace_agent_state{node="left", state="active"}', values: 1x30}
      - {series: 'cripace_agent_state{node="left", state="waiting"}', values: 0x30}
      - {series: 'cripace_pacer_up{node="agent"}', values: 1x30}
      - {series: 'cripace_agent_state{node="agent", state="bypassed"}', values: 1x30}
      - {series: 'cripace_pacer_up{node="in-line"}', values: 1x30}
      - {series: 'cripace_agent_state{node="in-line", state="waiting"}', values: 1x30}
    alert_rule_test:
      - {alertname: CripaceBypassed, eval_time: 9m, exp_alerts: []}
      - alertname: CripaceBypassed
        eval_time: 12m
        exp_alerts:
          - &Bypassed-never
            exp_labels: {severity: warning, node: never}
            exp_annotations:
              summary: cripace is installed, but the kubelet is not using it.
              description: Pod starts on never are not paced, because the kubelet's calls do not go through cripace.
          - &Bypassed-agent
            exp_labels: {severity: warning, node: agent}
            exp_annotations:
              summary: cripace is installed, but the kubelet is not using it.
              description: Pod starts on agent are not paced, because the kubelet's calls do not go through cripace.
      - alertname: CripaceBypassed
        eval_time: 25m
        exp_alerts:
          - *Bypassed-never
          - *Bypassed-agent
          - exp_labels: {severity: warning, node: left}
            exp_annotations:
              summary: cripace is installed, but the kubelet is not using it.
              description: Pod starts on left are not paced, because the kubelet's calls do not go through cripace.

  - name: CripaceNotPacing
    interval: 1m
    input_series:
      - {series: 'cripace_pacer_up{node="fine"}', values: 1x30}
      - {series: 'cripace_unpaced_calls_total{node="fine", reason="any"}', values: 7x30}
      - {series: 'cripace_pacer_up{node="dead"}', values: 0x30}
      - {series: 'cripace_unpaced_calls_total{node="dead", reason="any"}', values: 0+1x30}
      - {series: 'cripace_unpaced_calls_total{node="once", reason="any"}', values: 0 3x29}
      - {series: 'cripace_agent_state{node="fallback", state="fallback"}', values: 1x30}
    alert_rule_test:
      - {alertname: CripaceNotPacing, eval_time: 4m, exp_alerts: []}
      - alertname: CripaceNotPacing
        eval_time: 7m
        exp_alerts:
          - &NotPacing-dead
            exp_labels: {severity: warning, node: dead}
            exp_annotations:
              summary: cripace has failed open.
              description: Pod starts on dead are forwarded to the runtime without being paced.
          - exp_labels: {severity: warning, node: once}
            exp_annotations:
              summary: cripace has failed open.
              description: Pod starts on once are forwarded to the runtime without being paced.
          - &NotPacing-fallback
            exp_labels: {severity: warning, node: fallback}
            exp_annotations:
              summary: cripace has failed open.
              description: Pod starts on fallback are forwarded to the runtime without being paced.
      - alertname: CripaceNotPacing
        eval_time: 20m
        exp_alerts:
          - *NotPacing-dead
          - *NotPacing-fallback

  - name: CripaceMetricsMissing
    interval: 1m
    input_series:
      - {series: 'up{node="fine", job="cripace"}', values: 1x20}
      - {series: 'up{node="other", job="kubelet"}', values: 0x20}
      - {series: 'up{node="away", job="cripace"}', values: 0x20}
      - {series: 'cripace_agent_daemon_up{node="silent"}', values: 0x20}
      - {series: 'cripace_agent_state{node="silent", state="active"}', values: 1x20}
      - {series: 'cripace_agent_daemon_up{node="in-line"}', values: 0x20}
      - {series: 'cripace_agent_state{node="in-line", state="active"}', values: 0x20}
    alert_rule_test:
      - {alertname: CripaceMetricsMissing, eval_time: 9m, exp_alerts: []}
      - alertname: CripaceMetricsMissing
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, node: away, job: cripace}
            exp_annotations:
              summary: cripace's metrics cannot be read.
              description: Prometheus gets no metrics from the daemon on away, so its other alerts cannot fire.
          - exp_labels: {severity: warning, node: silent}
            exp_annotations:
              summary: cripace's metrics cannot be read.
              description: Prometheus gets no metrics from the daemon on silent, so its other alerts cannot fire.

  - name: CripaceRuntimeAway
    interval: 1m
    input_series:
      - {series: 'cripace_runtime_up{node="away"}', values: 0x10}
      - {series: 'cripace_runtime_up{node="restarted"}', values: 1 0 0 1x7}
    alert_rule_test:
      - {alertname: CripaceRuntimeAway, eval_time: 4m, exp_alerts: []}
      - alertname: CripaceRuntimeAway
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, node: away}
            exp_annotations:
              summary: cripace cannot reach the container runtime.
              description: No pod starts on away until the runtime answers.

  - name: CripaceWatchDown
    interval: 1m
    input_series:
      - {series: 'cripace_watch_up{node="blind"}', values: 0x40}
      - {series: 'cripace_watch_up{node="booted"}', values: 0x10 1x30}
    alert_rule_test:
      - {alertname: CripaceWatchDown, eval_time: 29m, exp_alerts: []}
      - alertname: CripaceWatchDown
        eval_time: 31m
        exp_alerts:
          - exp_labels: {severity: warning, node: blind}
            exp_annotations:
              summary: cripace cannot watch its node's pods.
              description: Pacing on blind goes on by CPU use alone, without readiness, priorities or deletions.

  - name: CripaceConfigRejected
    interval: 1m
    input_series:
      - {series: 'cripace_config_ok{node="file"}', values: 0x20}
      - {series: 'cripace_config_ok{node="map"}', values: 1x20}
      - {series: 'cripace_agent_settings_ok{node="map"}', values: 0x20}
      - {series: 'cripace_config_ok{node="mended"}', values: 0x5 1x15}
    alert_rule_test:
      - {alertname: CripaceConfigRejected, eval_time: 9m, exp_alerts: []}
      - alertname: CripaceConfigRejected
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, node: file}
            exp_annotations:
              summary: cripace has rejected its configuration.
              description: The last good settings are still in force on file.
          - exp_labels: {severity: warning, node: map}
            exp_annotations:
              summary: cripace has rejected its configuration.
              description: The last good settings are still in force on map.

  - name: A halt, a rollback and a refusal each have their own alert
    interval: 1m
    input_series:
      - {series: 'cripace_agent_state{node="failed", state="rolled-back"}', values: 1x100 0x10}
      - {series: 'cripace_agent_state{node="held", state="halted"}', values: 0x10 1x69 0x30}
      - {series: 'cripace_agent_state{node="held-too", state="halted"}', values: 0x10 1x69 0x30}
      - {series: 'cripace_agent_state{node="refused", state="unsupported"}', values: 1x110}
      - {series: 'cripace_agent_state{node="fine", state="halted"}', values: 0x110}
      - {series: 'cripace_agent_state{node="fine", state="rolled-back"}', values: 0x110}
      - {series: 'cripace_agent_state{node="fine", state="active"}', values: 1x110}
    alert_rule_test:
      - {alertname: CripaceNodeRolledBack, eval_time: 4m, exp_alerts: []}
      - {alertname: CripaceRolloutStopped, eval_time: 9m, exp_alerts: []}
      - {alertname: CripaceRolloutStopped, eval_time: 15m, exp_alerts: []}
      - alertname: CripaceRolloutStopped
        eval_time: 17m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: cripace's rollout has stopped.
              description: "Nodes that the halt keeps from their turn: 2."
      - alertname: CripaceNodeRolledBack
        eval_time: 17m
        exp_alerts:
          - exp_labels: {severity: warning, node: failed}
            exp_annotations:
              summary: An install or upgrade of cripace failed on a node.
              description: It was undone on failed, which is unpaced or runs the version that it had.
      - alertname: CripaceNodeUnsupported
        eval_time: 79m
        exp_alerts:
          - exp_labels: {severity: info, node: refused}
            exp_annotations:
              summary: cripace cannot be installed on a node.
              description: The agent has not installed cripace on refused, so pod starts there are not paced.
      - {alertname: CripaceNodesLeftWaiting, eval_time: 79m, exp_alerts: []}
      - {alertname: CripaceRolloutStopped, eval_time: 82m, exp_alerts: []}
      - {alertname: CripaceNodeRolledBack, eval_time: 102m, exp_alerts: []}

  - name: CripaceControllerDown
    interval: 1m
    input_series:
      - {series: 'cripace_agent_settings_ok{node="a"}', values: 1x60}
      - {series: 'cripace_controller_leader{pod="standby"}', values: 0x100}
      - {series: 'cripace_controller_leader{pod="leader"}', values: 1x20 0x80}
    alert_rule_test:
      - {alertname: CripaceControllerDown, eval_time: 30m, exp_alerts: []}
      - alertname: CripaceControllerDown
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: No cripace controller is at work.
              description: Pacing goes on, but only new nodes are switched, and weights and queues are not shared.
      - {alertname: CripaceControllerDown, eval_time: 90m, exp_alerts: []}

  - name: CripaceNodesLeftWaiting
    interval: 1m
    input_series:
      - {series: 'cripace_agent_state{node="no-settings", state="starting"}', values: 1x80 0x10}
      - {series: 'cripace_agent_state{node="stuck", state="waiting"}', values: 1x30 0x59}
      - {series: 'cripace_agent_state{node="stuck", state="installing"}', values: 0x30 1x49 0x10}
      - {series: 'cripace_agent_state{node="done", state="waiting"}', values: 1x40 0x50}
      - {series: 'cripace_agent_state{node="joined-later", state="waiting"}', values: _x40 1x50}
    alert_rule_test:
      - {alertname: CripaceNodesLeftWaiting, eval_time: 64m, exp_alerts: []}
      - alertname: CripaceNodesLeftWaiting
        eval_time: 70m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Nodes have waited for an hour for cripace to be installed.
              description: "Nodes that are not halted, and whose agents have not got through the install: 2."
      - {alertname: CripaceNodesLeftWaiting, eval_time: 83m, exp_alerts: []}

  - name: CripaceTaintStuck
    interval: 1m
    input_series:
      - {series: 'cripace_agent_taint_stuck{node="stuck"}', values: 1x10}
      - {series: 'cripace_agent_taint_stuck{node="retried"}', values: 0 1 1 0x7}
    alert_rule_test:
      - {alertname: CripaceTaintStuck, eval_time: 1m, exp_alerts: []}
      - alertname: CripaceTaintStuck
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical, node: stuck}
            exp_annotations:
              summary: A new node takes no pods.
              description: The agent on stuck cannot take the start-up taint off.

  - name: CripaceNodeUnsupported
    interval: 1m
    input_series:
      - {series: 'cripace_agent_state{node="odd", state="unsupported"}', values: 1x40}
      - {series: 'cripace_agent_state{node="fine", state="unsupported"}', values: 0x40}
    alert_rule_test:
      - {alertname: CripaceNodeUnsupported, eval_time: 29m, exp_alerts: []}
      - alertname: CripaceNodeUnsupported
        eval_time: 31m
        exp_alerts:
          - exp_labels: {severity: info, node: odd}
            exp_annotations:
              summary: cripace cannot be installed on a node.
              description: The agent has not installed cripace on odd, so pod starts there are not paced.

  - name: CripacePodsWaitTooLong
    interval: 1m
    input_series:
      - {series: 'cripace_oldest_wait_seconds{node="slow"}', values: 0+60x9 0x10}
      - {series: 'cripace_oldest_wait_seconds{node="busy"}', values: 400x20}
    alert_rule_test:
      - {alertname: CripacePodsWaitTooLong, eval_time: 8m, exp_alerts: []}
      - alertname: CripacePodsWaitTooLong
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, node: slow}
            exp_annotations:
              summary: Pods have waited for over 8 minutes to start.
              description: A pod on slow has waited 9m 0s for its turn.
      - {alertname: CripacePodsWaitTooLong, eval_time: 12m, exp_alerts: []}

  - name: CripaceSlotsExpiring
    interval: 1m
    input_series:
      - {series: 'cripace_expiries_total{node="stuck", reason="timeout"}', values: 0+1x4 4x50}
      - {series: 'cripace_expiries_total{node="once", reason="timeout"}', values: 0 1x50}
      - {series: 'cripace_expiries_total{node="batch", reason="busy"}', values: 0+1x50}
    alert_rule_test:
      - {alertname: CripaceSlotsExpiring, eval_time: 5m, exp_alerts: []}
      - alertname: CripaceSlotsExpiring
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: info, node: stuck}
            exp_annotations:
              summary: Pods keep their slots until they expire.
              description: Pods on stuck are not up by slot_timeout, and may delay others until then.
      - {alertname: CripaceSlotsExpiring, eval_time: 40m, exp_alerts: []}

  - name: CripaceProbesKillStarts
    interval: 1m
    input_series:
      - {series: 'cripace_probe_kills_total{node="tight"}', values: 0+2x20}
      - {series: 'cripace_observing{node="tight"}', values: 0x20}
      - {series: 'cripace_probe_kills_total{node="trial"}', values: 0+2x20}
      - {series: 'cripace_observing{node="trial"}', values: 1x20}
      - {series: 'cripace_probe_kills_total{node="once"}', values: 0 1x19}
    alert_rule_test:
      - {alertname: CripaceProbesKillStarts, eval_time: 5m, exp_alerts: []}
      - alertname: CripaceProbesKillStarts
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, node: tight}
            exp_annotations:
              summary: Probes kill starting containers in spite of cripace.
              description: Containers on tight are killed by their probes before they are up.

  - name: CripaceLeftPaused
    interval: 1m
    input_series:
      - {series: 'cripace_paused{node="node"}', values: 1x730}
      - {series: 'cripace_agent_state{node="cluster", state="paused"}', values: 1x730}
      - {series: 'cripace_paused{node="resumed"}', values: 1x60 0x670}
    alert_rule_test:
      - {alertname: CripaceLeftPaused, eval_time: 11h, exp_alerts: []}
      - alertname: CripaceLeftPaused
        eval_time: 12h5m
        exp_alerts:
          - exp_labels: {severity: info, node: node}
            exp_annotations:
              summary: cripace has been paused for 12 hours.
              description: Pod starts on node are not paced.
          - exp_labels: {severity: info, node: cluster}
            exp_annotations:
              summary: cripace has been paused for 12 hours.
              description: Pod starts on cluster are not paced.

  - name: CripaceHoldingPods
    interval: 1m
    input_series:
      - {series: 'cripace_oldest_wait_seconds{node="storm"}', values: 0 20 80 0x20}
      - {series: 'cripace_oldest_wait_seconds{node="calm"}', values: 5x20}
    alert_rule_test:
      - {alertname: CripaceHoldingPods, eval_time: 1m, exp_alerts: []}
      - alertname: CripaceHoldingPods
        eval_time: 2m
        exp_alerts:
          - &HoldingPods-storm
            exp_labels: {severity: info, node: storm}
            exp_annotations:
              summary: cripace is holding pods, or was lately.
              description: Pods on storm are slow to start on purpose. This needs no action.
      - alertname: CripaceHoldingPods
        eval_time: 10m
        exp_alerts:
          - *HoldingPods-storm
      - {alertname: CripaceHoldingPods, eval_time: 13m, exp_alerts: []}
