apiVersion: v2
name: ksharp
description: One-pass k-means for Kafka streams
type: application
version: 0.3.0
appVersion: 0.3.0
