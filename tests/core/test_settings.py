import pytest

from longcall import ConfigurationError
from longcall.core.settings import Settings

MIB = 1024 * 1024
PROMISED = {
    "retention_seconds": 7 * 24 * 3600,
    "hold_seconds": 45,
    "max_running": 1_000,
    "max_live_tasks": 100_000,
    "max_argument_bytes": 4 * MIB,
    "max_step_result_bytes": MIB,
    "max_result_bytes": 16 * MIB,
    "max_journal_entries": 100_000,
    "max_open_questions": 16,
    "max_question_bytes": MIB,
    "max_url_chars": 8_000,
    "max_status_chars": 1_000,
}


def test_the_defaults_are_the_promised_ones():
    assert {name: getattr(Settings.load({}, {}), name) for name in PROMISED} == PROMISED


@pytest.mark.parametrize("name", PROMISED)
def test_code_wins_over_the_environment_which_wins_over_the_default(name):
    environment = {f"LONGCALL_{name.upper()}": " 7\n"}
    assert getattr(Settings.load({}, environment), name) == 7
    assert getattr(Settings.load({name: 3}, environment), name) == 3


def test_an_empty_variable_is_as_good_as_none():
    assert Settings.load({}, {"LONGCALL_HOLD_SECONDS": ""}) == Settings()


@pytest.mark.parametrize("value", [0, -1, True, "5", None, float("nan"), float("inf")])
@pytest.mark.parametrize("name", ["lease_seconds", "retention_seconds", "max_running"])
def test_a_value_that_cannot_work_is_refused_by_name(name, value):
    with pytest.raises(ConfigurationError, match=name):
        Settings.load({name: value}, {})


def test_a_count_must_be_whole_and_a_hold_may_be_zero():
    assert Settings(hold_seconds=0).hold_seconds == 0
    with pytest.raises(ConfigurationError, match="whole number"):
        Settings(max_running=1.5)


@pytest.mark.parametrize("text", ["45s", "1,5", "nan", "-3"])
def test_a_bad_variable_is_named(text):
    with pytest.raises(ConfigurationError, match=r"(?i)hold_seconds must be a number"):
        Settings.load({}, {"LONGCALL_HOLD_SECONDS": text})
