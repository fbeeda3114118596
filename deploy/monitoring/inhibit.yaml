# Add this to Alertmanager's configuration. The kubelet counts a hold as start-up latency.
inhibit_rules:
  - source_matchers: ['alertname="CripaceHoldingPods"']
    target_matchers: ['alertname="KubeletPodStartUpLatencyHigh"']
    equal: [cluster, node]
