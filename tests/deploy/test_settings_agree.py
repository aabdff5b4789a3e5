"""Settings are defined once. The page, the chart and the command line follow that definition."""

import pytest

from docs import write_settings_page
from groundwire.services.cli.serve import command
from groundwire.services.settings import describe
from helm import write_values_schema
from tests.support.chart import Rendered

SETTINGS = {setting.name: setting for setting in describe()}


@pytest.mark.parametrize("writer", [write_settings_page, write_values_schema])
def test_the_generated_files_are_current(writer):
    assert writer.PATH.read_text("utf-8") == writer.render(), f"run `python -m {writer.__name__}`"


def test_the_page_has_every_setting():
    page = write_settings_page.PATH.read_text("utf-8")
    assert [name for name in SETTINGS if page.count(f"| `{name}` |") != 1] == []


def test_serve_has_an_option_for_every_setting_but_the_secrets():
    options = {option.name: option.help for option in command.params}
    assert options.keys() == {name for name, setting in SETTINGS.items() if not setting.is_secret}
    assert all(text.startswith(SETTINGS[name].description) for name, text in options.items())


def test_the_chart_gives_every_setting_in_exactly_one_way():
    secret = {"existingSecret": "other"}
    oauth = {"tokenUrl": "https://login.example/token", "scope": "kafka", "extensions": "pool=1"}
    sasl = {**secret, "mechanism": "OAUTHBEARER", "oauth": oauth}
    kafka = {"tls": {"ca": secret, "clientCertificate": secret}, "sasl": sasl}
    judge = {"url": "http://llm:8000/v1", "model": "m", "apiKey": secret}
    optional = {"upstreamApiKey": secret, "tenants": secret, "judge": judge, "review": {"enabled": True}}
    chart = Rendered(values={"kafka": kafka, **optional})
    variables = {variable["name"] for variable in chart.container("cpu")["env"]}
    ways = [
        *(name for name, value in chart.args.items() if not isinstance(value, dict)),
        *chart.args["entailment"],
        "kafka_token_file",  # from `oauth.audience`, which rules `tokenUrl` out
        *(name.removeprefix("GROUNDWIRE_").lower() for name in variables if name.startswith("GROUNDWIRE_")),
        *write_values_schema.values()["properties"]["settings"]["properties"],
    ]
    assert sorted(ways) == sorted(SETTINGS)
