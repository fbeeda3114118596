//! Installing on a node, and the DaemonSet's agent.
