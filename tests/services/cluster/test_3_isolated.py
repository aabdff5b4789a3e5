"""`groundwire serve` without Kafka, in a network namespace that has only loopback."""

import json
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from benchmarks.rigs.service import PATIENCE, Service, wait_until
from tests.support.tools import require


@pytest.fixture(scope="module")
def isolated(tiny):
    unshare = [require("unshare"), "--map-root-user", "--net"]
    if subprocess.run([*unshare, "true"]).returncode:
        pytest.skip("needs the right to make a network namespace")
    launcher = [*unshare, "sh", "-c", f'{require("ip")} link set lo up && exec "$@"', "sh"]
    scaling = {"detector_max_replicas": 2, "upscale_seconds": 1, "downscale_seconds": 3}
    with Service(tiny.folder, launcher=launcher, detector_seconds=PATIENCE, **scaling) as service:
        yield service


def check(service, case):
    enter = [
        require("nsenter"),
        f"--target={service.process.pid}",
        "--user",
        "--net",
        "--preserve-credentials",
    ]
    post = [require("curl"), "-sf", "--noproxy", "*", "-H", "content-type: application/json", "-d", "@-"]
    output = subprocess.check_output(
        [*enter, *post, f"{service.url}/v1/check"], input=json.dumps(case).encode()
    )
    return json.loads(output)


def test_a_detector_scales_up_on_its_queue_and_down_again(isolated, cases):
    case = cases["returns_paraphrase"]
    long_case = {**case, "answer": " ".join([case["answer"]] * 6)}
    (slow,) = isolated.replicas("Aligner")
    slow.suspend()
    with ThreadPoolExecutor(4) as clients:
        results = [clients.submit(check, isolated, long_case) for _ in range(4)]
        try:
            wait_until(lambda: len(isolated.replicas("Aligner")) == 2, "a second Aligner starts")
        finally:
            slow.resume()
    assert {result.result()["reason"] for result in results} == {None}
    wait_until(lambda: len(isolated.replicas("Aligner")) == 1, "one Aligner stops")


def test_it_answers_and_has_tried_to_reach_nothing_outside(isolated, cases):
    assert check(isolated, cases["hotel_added_fact"])["status"] in ("grounded", "flagged")
    # The kernel counts each attempt to reach an address that has no route, DNS included.
    names, counts = Path(f"/proc/{isolated.process.pid}/net/snmp").read_text().splitlines()[:2]
    assert dict(zip(names.split(), counts.split(), strict=True))["OutNoRoutes"] == "0"
    assert isolated.terminate() == 0
