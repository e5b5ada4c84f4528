apiVersion: v2
name: topstream
description: The top K items of Kafka event streams, per time window, in bounded memory, with error bounds
type: application
version: 0.1.0
appVersion: "0.1.0"
kubeVersion: ">=1.27.0-0"
