# Generated from the Rust types by deploy/helm/manifest.
- group: fleet.cripace
  names:
    kind: PacedNode
    listKind: PacedNodeList
    plural: pacednodes
    singular: pacednode
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.state
      name: State
      type: string
    - jsonPath: .spec.pool
      name: Pool
      type: string
    - jsonPath: .spec.mode
      name: Mode
      type: string
    - jsonPath: .spec.waiting
      name: Waiting
      type: integer
    - jsonPath: .spec.updated
      name: Updated
      type: date
    - jsonPath: .spec.reason
      name: Reason
      type: string
    name: v1
    schema:
      openAPIV3Schema:
        description: How cripace stands on one node.
        properties:
          spec:
            description: How a node stands. It has the node's name, and goes with its Node.
            properties:
              back_of_queue:
                description: >-
                  The UIDs of the last pods in the queue that have no sandbox yet. The last comes
                  first.
                items:
                  maxLength: 36
                  type: string
                maxItems: 32
                type: array
              mode:
                description: "`enforce`, `observe` or `paused`, or empty if the daemon does not answer."
                maxLength: 32
                type: string
              node:
                maxLength: 253
                type: string
              paused_by:
                description: "Which switches besides the Node's annotation keep it paused: `settings`, `command` or both."
                items:
                  maxLength: 32
                  type: string
                maxItems: 2
                type: array
              pool:
                maxLength: 253
                type: string
              queue:
                description: Its waiting and starting pods. It is empty if there are none.
                format: byte
                maxLength: 16384
                type: string
              queue_seconds:
                description: How long the last pod in the queue is expected to wait.
                maximum: 1000000000.0
                minimum: 0.0
                type: integer
              reason:
                description: Why the node is not well, or what needs a look.
                maxLength: 512
                type: string
              room_millicores:
                description: |-
                  The thousandths of a core that other work leaves to starting pods, or 0 if that is not known. A change in this
                  alone is not written.
                maximum: 1000000000.0
                minimum: 0.0
                type: integer
              starting:
                maximum: 1000000000.0
                minimum: 0.0
                type: integer
              state:
                description: As in the label `cripace/state`.
                maxLength: 32
                type: string
              unwatched:
                description: It cannot watch its pods, so it counts no kills.
                type: boolean
              updated:
                format: date-time
                maxLength: 32
                type: string
              version:
                maxLength: 32
                type: string
              waiting:
                maximum: 1000000000.0
                minimum: 0.0
                type: integer
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
- group: fleet.cripace
  names:
    kind: Storm
    listKind: StormList
    plural: storms
    singular: storm
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.node
      name: Node
      type: string
    - jsonPath: .spec.pool
      name: Pool
      type: string
    - jsonPath: .spec.mode
      name: Mode
      type: string
    - jsonPath: .spec.pods
      name: Pods
      type: integer
    - jsonPath: .spec.probe_kills
      name: Kills
      type: integer
    - description: In seconds.
      jsonPath: .spec.longest_wait_seconds
      name: Longest-Wait
      type: number
    - jsonPath: .spec.ongoing
      name: Ongoing
      type: boolean
    - jsonPath: .spec.began
      name: Began
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: Many pods that started at once on one node.
        properties:
          spec:
            description: >-
              One of a node's storms. It is named after the node and a place from 0, which a
              later storm takes over.
            properties:
              began:
                format: date-time
                maxLength: 32
                type: string
              data:
                description: JSON in gzip. kubectl cripace reads it.
                format: byte
                maxLength: 16384
                type: string
              held:
                maximum: 1000000000.0
                minimum: 0.0
                type: integer
              longest_wait_seconds:
                maximum: 1000000000.0
                minimum: 0.0
                type: number
              mode:
                maxLength: 32
                type: string
              node:
                maxLength: 253
                type: string
              ongoing:
                type: boolean
              pods:
                maximum: 1000000000.0
                minimum: 0.0
                type: integer
              pool:
                maxLength: 253
                type: string
              probe_kills:
                maximum: 1000000000.0
                minimum: 0.0
                type: integer
              restarts:
                maximum: 1000000000.0
                minimum: 0.0
                type: integer
              seconds:
                maximum: 1000000000.0
                minimum: 0.0
                type: number
              state:
                description: The node's state when this was written.
                maxLength: 32
                type: string
              unwatched:
                description: The pod watch was down for some of it, so there may have been more kills.
                type: boolean
              up:
                maximum: 1000000000.0
                minimum: 0.0
                type: integer
              would_hold:
                properties:
                  disk:
                    maximum: 1000000000.0
                    minimum: 0.0
                    type: integer
                  in_flight:
                    maximum: 1000000000.0
                    minimum: 0.0
                    type: integer
                  namespace:
                    maximum: 1000000000.0
                    minimum: 0.0
                    type: integer
                  probes:
                    maximum: 1000000000.0
                    minimum: 0.0
                    type: integer
                  runtime:
                    maximum: 1000000000.0
                    minimum: 0.0
                    type: integer
                  slots:
                    maximum: 1000000000.0
                    minimum: 0.0
                    type: integer
                  tokens:
                    maximum: 1000000000.0
                    minimum: 0.0
                    type: integer
                type: object
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
- group: fleet.cripace
  names:
    kind: NodeWeights
    listKind: NodeWeightsList
    plural: nodeweights
    singular: nodeweights
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: What one node has learned that its workloads cost to start.
        properties:
          spec:
            description: What a node has learned. It has the node's name, and goes with its Node.
            properties:
              data:
                description: JSON in gzip. kubectl cripace reads it.
                format: byte
                maxLength: 16384
                type: string
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
- group: fleet.cripace
  names:
    kind: FleetWeights
    listKind: FleetWeightsList
    plural: fleetweights
    singular: fleetweights
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: One part of what all nodes have learned that workloads cost to start.
        properties:
          spec:
            description: >-
              One part of what the whole fleet has learned. The controller writes these, and
              every agent watches them.
            properties:
              data:
                description: JSON in gzip. kubectl cripace reads it.
                format: byte
                maxLength: 16384
                type: string
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
- group: fleet.cripace
  names:
    kind: PodMoves
    listKind: PodMovesList
    plural: podmoves
    singular: podmoves
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: Queued pods that were deleted so that they would start sooner on other nodes.
        properties:
          spec:
            description: >-
              Some of the pods that the controller has moved. It is named after a place,
              which later moves take over.
            properties:
              data:
                description: JSON in gzip. kubectl cripace reads it.
                format: byte
                maxLength: 16384
                type: string
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
- group: fleet.cripace
  names:
    kind: HeldDrain
    listKind: HeldDrainList
    plural: helddrains
    singular: helddrain
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.node
      name: Node
      type: string
    - jsonPath: .spec.pods
      name: Held
      type: integer
    - jsonPath: .spec.waiting
      name: Waiting
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: >-
          A drain whose evictions were held until there was room to start the
          replacements.
        properties:
          spec:
            description: >-
              A drain in which the controller has held evictions. It is named after the time
              at which that began, and the node.
            properties:
              data:
                description: JSON in gzip. kubectl cripace reads it.
                format: byte
                maxLength: 16384
                type: string
              node:
                maxLength: 253
                type: string
              pods:
                description: The pods that have been held, and those among them that still are.
                maximum: 1000000000.0
                minimum: 0.0
                type: integer
              waiting:
                maximum: 1000000000.0
                minimum: 0.0
                type: integer
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
- group: fleet.cripace
  names:
    kind: WorkloadOutages
    listKind: WorkloadOutagesList
    plural: workloadoutages
    singular: workloadoutages
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: Times at which workloads had no Ready pod.
        properties:
          spec:
            description: >-
              Some of the times at which workloads had no Ready pod. It is named after a
              place, which later ones take over.
            properties:
              data:
                description: JSON in gzip. kubectl cripace reads it.
                format: byte
                maxLength: 16384
                type: string
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
