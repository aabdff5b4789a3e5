"""Writes the chart's values.schema.json. What concerns a setting comes from that setting's definition."""

import json
import re
from pathlib import Path

import msgspec

from groundwire.detectors.bundle.profiles import PROFILES
from groundwire.services.settings import describe

PATH = Path(__file__).parent / "groundwire" / "values.schema.json"
MOST_REPLICAS = 128
# Settings that have values of their own, and so are not allowed under `settings`.
OWN_VALUES = re.compile(
    r"host|port|bundle|shutdown_seconds|tenants|judge(_model)?|review_db|kafka(_.*)?|.*_(replicas|cpus|gpus)"
)
SETTINGS = {setting.name: setting for setting in describe() if not setting.is_secret}

TEXT, FLAG = {"type": "string"}, {"type": "boolean"}
NAME = {"type": "string", "minLength": 1}
KEY = {"type": "string", "pattern": "^[-._a-zA-Z0-9]+$"}
LABELS = {"type": "object", "additionalProperties": TEXT}
# Kubernetes checks what is inside these.
MAPPING, MAPPINGS = {"type": "object"}, {"type": "array", "items": {"type": "object"}}


def closed(**properties):
    return {
        "type": "object",
        "additionalProperties": False,
        "required": [*properties],
        "properties": properties,
    }


def integer(least, most):
    return {"type": "integer", "minimum": least, "maximum": most}


def setting(name):
    # Python's end of text is Go's $.
    return json.loads(json.dumps(msgspec.json.schema(SETTINGS[name].type)).replace(r"\\Z", "$"))


def text_setting(name):
    """Empty where the setting is unset."""
    return {"type": "string", "anyOf": [{"const": ""}, setting(name)]}


def scaled(least, **properties):
    bounds = {"minReplicas": integer(least, MOST_REPLICAS), "maxReplicas": integer(1, MOST_REPLICAS)}
    return closed(**bounds, **properties) | {"allOf": [{"$ref": "#/definitions/minNotAboveMax"}]}


def min_not_above_max():
    """JSON Schema cannot compare two values, so each minimum has a rule."""
    return [
        {
            "if": {"properties": {"minReplicas": {"const": least}}},
            "then": {"properties": {"maxReplicas": {"minimum": least}}},
        }
        for least in range(2, MOST_REPLICAS + 1)
    ]


def values():
    secret = closed(existingSecret=TEXT, key=KEY)
    quantities = {"type": "object", "additionalProperties": {"type": ["string", "number"]}}
    resources = closed(requests=quantities, limits=quantities, claims=MAPPINGS) | {"required": []}
    pod = {"resources": resources, "nodeSelector": LABELS, "tolerations": MAPPINGS, "affinity": MAPPING}
    worker = {"enabled": FLAG, "minAvailable": integer(0, MOST_REPLICAS), **pod}
    share = {"type": "number", "minimum": 0, "maximum": 1}
    # A replica that asks for no core could be placed on the head.
    model = scaled(1, cpus={"type": "number", "minimum": 0.001}, gpus=share)
    free = {name: setting(name) for name in SETTINGS if not OWN_VALUES.fullmatch(name)}
    return closed(
        image=closed(
            repository=NAME,
            tag=TEXT,
            cudaTag=TEXT,
            pullPolicy={"enum": ["Always", "IfNotPresent", "Never"]},
            pullSecrets={"type": "array", "items": closed(name=NAME)},
        ),
        model=closed(profile={"enum": [*PROFILES]}, bundle=TEXT, existingClaim=TEXT, offline=FLAG),
        kafka=closed(
            brokers=setting("kafka"),
            tls=closed(
                enabled=FLAG,
                ca=secret,
                clientCertificate=closed(existingSecret=TEXT, certificateKey=KEY, keyKey=KEY),
            ),
            sasl=closed(
                existingSecret=TEXT,
                mechanism=setting("kafka_mechanism"),
                username=TEXT,
                usernameKey=KEY,
                passwordKey=KEY,
                oauth=closed(
                    tokenUrl=text_setting("kafka_token_url"),
                    scope=TEXT,
                    audience=TEXT,
                    extensions=text_setting("kafka_token_extensions"),
                ),
                awsRegion=TEXT,
            ),
        ),
        apiKey=closed(existingSecret=NAME, key=KEY),
        upstreamApiKey=secret,
        tenants=secret,
        judge=closed(url=text_setting("judge"), model=TEXT, apiKey=secret),
        review=closed(enabled=FLAG, existingClaim=TEXT, storageClassName=TEXT, size=NAME),
        # Below are Ray's fixed ports and root's, and above those that Ray gives its workers.
        port=integer(8300, 9999),
        settings=closed(**free) | {"required": []},
        deployments=closed(
            analyzer=model, entailment=model, aligner=model, observer=model, ingress=scaled(1)
        ),
        head=closed(**pod),
        workers=closed(cpu=scaled(0, **worker), gpu=scaled(0, **worker, runtimeClassName=TEXT)),
        workerIdleSeconds=integer(1, 86_400),
        drainSeconds=integer(30, 3_600),  # a replica gets at least half of it to stop
        otlp=closed(
            endpoint={"type": "string", "pattern": r"^(https?://\S+)?$"},
            protocol={"enum": ["http/protobuf", "grpc"]},
            signals={"type": "array", "items": {"enum": ["traces", "metrics", "logs"]}},
            sampleRatio=share,
            headers=secret,
        ),
        networkPolicy=closed(enabled=FLAG, operatorNamespace=NAME, httpFrom=MAPPINGS),
        podMonitor=closed(enabled=FLAG, interval={"type": "string", "pattern": r"^\d+[sm]$"}, labels=LABELS),
        ingress=closed(enabled=FLAG, className=TEXT, host=TEXT, tlsSecret=TEXT, annotations=LABELS),
        podAnnotations=LABELS,
        priorityClassName=TEXT,
        serviceAccountName=TEXT,
        extraEnv=MAPPINGS,
        podSecurityContext=MAPPING,
        securityContext=MAPPING,
    )


def render():
    schema = {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "$comment": "Written by `python -m helm.write_values_schema`.",
        **values(),
        "definitions": {"minNotAboveMax": {"allOf": ["RULES"]}},
    }
    schema["properties"]["global"] = MAPPING  # Helm adds it to a subchart
    rules = ",\n        ".join(map(json.dumps, min_not_above_max()))
    return json.dumps(schema, indent=2).replace('"RULES"', rules) + "\n"


if __name__ == "__main__":
    PATH.write_text(render(), "utf-8")
