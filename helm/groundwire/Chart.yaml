apiVersion: v2
name: groundwire
description: A streaming guardrail for LLM answers, as a KubeRay RayService
type: application
version: 0.1.0
appVersion: "0.1.0"
keywords: [guardrail, hallucination, kafka, ray]
annotations:
  # Of the image. KubeRay and its autoscaler choose features by it.
  groundwire/ray-version: "2.61.0"
