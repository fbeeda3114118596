apiVersion: kubelet.config.k8s.io/v1beta1
containerRuntimeEndpoint: "unix:///run/a.sock" # here
kind: KubeletConfiguration
