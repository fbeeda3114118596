apiVersion: v2
name: cripace
description: A CRI proxy that starts a Kubernetes node's pods in waves
type: application
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.31.0-0"
