import re

import pytest

from pyg_gnn.errors import InputError
from pyg_gnn.runs.settings import PRESETS, build, merge, read_settings, to_settings
from pyg_gnn.sessions import SessionConfig


def test_text_is_parsed_by_each_settings_type():
    given = {"lr": "1e-3", "live": "true", "patience": "null", "data": "007", "epochs": "3"}
    read = {"read.columns.item": "sku", "read.click_events": "view, cart"}
    config = build(SessionConfig, merge({"read": {"encoding": "cp1252"}}, given, read))
    assert (config.lr, config.live, config.patience, config.data) == (0.001, True, None, "007")
    assert (config.read.encoding, config.read.columns) == ("cp1252", {"item": "sku"})
    assert config.read.click_events == ("view", "cart")
    assert build(SessionConfig, to_settings(config)) == config


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"epoch": 3}, "epoch is not a setting. Did you mean epochs?"),
        ({"read.nope": 1}, "read.nope is not a setting"),
        ({"epochs": "2.5"}, "epochs is '2.5', expected a whole number"),
        ({"epochs": 0}, "epochs is 0, expected at least 1"),
        ({"lr": "nan"}, "lr is nan"),
        ({"split": "public"}, "expected time or random"),
        ({"val_fraction": 0.5, "test_fraction": 0.5}, "nothing to train on"),
    ],
)
def test_a_bad_setting_is_named(settings, message):
    with pytest.raises(InputError, match=re.escape(message)):
        build(SessionConfig, merge(settings))


def test_a_config_file_cannot_run_code(tmp_path):
    path = tmp_path / "config.yaml"
    path.write_text(f"lr: !!python/object/apply:os.mkdir ['{tmp_path}/made']")
    with pytest.raises(InputError, match="not valid YAML"):
        read_settings("sessions", path)
    assert not (tmp_path / "made").exists()


def test_an_unknown_preset_lists_the_known():
    assert (PRESETS / "sessions").is_dir()
    with pytest.raises(InputError, match="recsys-tutorial"):
        read_settings("sessions", "tutorial")
