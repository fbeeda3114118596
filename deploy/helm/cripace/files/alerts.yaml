# Prometheus rules for cripace. docs/runbook.md has an entry for each alert.
# They expect a scrape job named cripace, whose targets have the node's name in the label `node`.
# The metrics named cripace_agent_* come from the DaemonSet's agent, and cripace_controller_* from the controller,
# whose job is named cripace-controller. The other rules work without either.
groups:
  - name: cripace
    rules:
      - alert: CripaceDown
        expr: max without (state) (cripace_agent_state{state="down"}) == 1
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: No runtime answers through cripace's socket.
          description: The kubelet on {{ $labels.node }} cannot reach the runtime through cripace, so no pod starts or stops there.

      # A kubelet asks for Status every 5 s. It has no reason to ask while the agent installs or removes cripace.
      - alert: CripaceBypassed
        expr: |
          max without (state) (cripace_agent_state{state="bypassed"}) == 1
          or
          (
            cripace_pacer_up
            unless ignoring (method) rate(cripace_calls_total{method="Status"}[5m]) > 0
            unless ignoring (state) cripace_agent_state{state!~"active|paused|rejected"} == 1
          )
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: cripace is installed, but the kubelet is not using it.
          description: Pod starts on {{ $labels.node }} are not paced, because the kubelet's calls do not go through cripace.

      - alert: CripaceNotPacing
        expr: |
          max without (state) (cripace_agent_state{state="fallback"}) == 1
          or cripace_pacer_up == 0
          or sum without (reason) (increase(cripace_unpaced_calls_total[10m])) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: cripace has failed open.
          description: Pod starts on {{ $labels.node }} are forwarded to the runtime without being paced.

      - alert: CripaceMetricsMissing
        expr: |
          up{job="cripace"} == 0
          or
          (cripace_agent_daemon_up == 0 and ignoring (state) cripace_agent_state{state=~"active|paused|rejected"} == 1)
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: cripace's metrics cannot be read.
          description: Prometheus gets no metrics from the daemon on {{ $labels.node }}, so its other alerts cannot fire.

      - alert: CripaceRuntimeAway
        expr: cripace_runtime_up == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: cripace cannot reach the container runtime.
          description: No pod starts on {{ $labels.node }} until the runtime answers.

      - alert: CripaceWatchDown
        expr: cripace_watch_up == 0
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: cripace cannot watch its node's pods.
          description: Pacing on {{ $labels.node }} goes on by CPU use alone, without readiness, priorities or deletions.

      - alert: CripaceConfigRejected
        expr: cripace_config_ok == 0 or cripace_agent_settings_ok == 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: cripace has rejected its configuration.
          description: The last good settings are still in force on {{ $labels.node }}.

      # A halt holds every waiting node of a pool, and that is one problem.
      - alert: CripaceRolloutStopped
        expr: count without (state, instance, node, pod) (cripace_agent_state{state="halted"} == 1)
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: cripace's rollout has stopped.
          description: "Nodes that the halt keeps from their turn: {{ $value }}."

      - alert: CripaceControllerDown
        expr: absent(cripace_controller_leader == 1) and on () count(cripace_agent_settings_ok)
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: No cripace controller is at work.
          description: Pacing goes on, but only new nodes are switched, and weights and queues are not shared.

      - alert: CripaceNodeRolledBack
        expr: max without (state) (cripace_agent_state{state="rolled-back"}) == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: An install or upgrade of cripace failed on a node.
          description: It was undone on {{ $labels.node }}, which is unpaced or runs the version that it had.

      # Each node must itself have waited for the hour, or a cluster where nodes keep joining would always fire this.
      - alert: CripaceNodesLeftWaiting
        expr: |
          count without (instance, node, pod) (
            sum without (state) (avg_over_time(cripace_agent_state{state=~"starting|waiting|installing"}[1h])) > 0.99
            and max without (state) (cripace_agent_state offset 1h)
          )
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Nodes have waited for an hour for cripace to be installed.
          description: "Nodes that are not halted, and whose agents have not got through the install: {{ $value }}."

      - alert: CripaceTaintStuck
        expr: cripace_agent_taint_stuck == 1
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: A new node takes no pods.
          description: The agent on {{ $labels.node }} cannot take the start-up taint off.

      - alert: CripaceNodeUnsupported
        expr: max without (state) (cripace_agent_state{state="unsupported"}) == 1
        for: 30m
        labels:
          severity: info
        annotations:
          summary: cripace cannot be installed on a node.
          description: The agent has not installed cripace on {{ $labels.node }}, so pod starts there are not paced.

      # This comes before a Deployment's default progress deadline of 10 minutes. The gauge dips while a refused pod is away.
      - alert: CripacePodsWaitTooLong
        expr: max_over_time(cripace_oldest_wait_seconds[2m]) > 480
        labels:
          severity: warning
        annotations:
          summary: Pods have waited for over 8 minutes to start.
          description: A pod on {{ $labels.node }} has waited {{ $value | humanizeDuration }} for its turn.

      - alert: CripaceSlotsExpiring
        expr: sum without (reason) (increase(cripace_expiries_total{reason="timeout"}[30m])) >= 3
        for: 5m
        labels:
          severity: info
        annotations:
          summary: Pods keep their slots until they expire.
          description: Pods on {{ $labels.node }} are not up by slot_timeout, and may delay others until then.

      - alert: CripaceProbesKillStarts
        expr: increase(cripace_probe_kills_total[15m]) >= 5 unless max_over_time(cripace_observing[15m]) == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Probes kill starting containers in spite of cripace.
          description: Containers on {{ $labels.node }} are killed by their probes before they are up.

      - alert: CripaceLeftPaused
        expr: cripace_paused == 1 or max without (state) (cripace_agent_state{state="paused"}) == 1
        for: 12h
        labels:
          severity: info
        annotations:
          summary: cripace has been paused for 12 hours.
          description: Pod starts on {{ $labels.node }} are not paced.

      # The source of the inhibition rule. It outlasts the 5 minutes over which the kubelet's alert looks back.
      - alert: CripaceHoldingPods
        expr: max_over_time(cripace_oldest_wait_seconds[10m]) > 30
        labels:
          severity: info
        annotations:
          summary: cripace is holding pods, or was lately.
          description: Pods on {{ $labels.node }} are slow to start on purpose. This needs no action.
