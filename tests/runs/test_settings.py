import re

import pytest

from pyg_gnn.errors import InputError
from pyg_gnn.runs.settings import PRESETS, merge, read_settings
from pyg_gnn.sessions import SessionConfig


def test_text_is_parsed_by_each_settings_type():
    given = {"lr": "1e-3", "live": "true", "patience": "null", "data": "007", "epochs": "3"}
    read = {"read.columns.item": "sku", "read.click_events": "view, cart"}
    config = SessionConfig(**merge({"read": {"encoding": "cp1252"}}, given, read))
    assert (config.lr, config.live, config.patience, config.data) == (0.001, True, None, "007")
    assert (config.read.encoding, config.read.columns) == ("cp1252", {"item": "sku"})
    assert config.read.click_events == ("view", "cart")
    assert SessionConfig(**config.model_dump(mode="json")) == config


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"epoch": 3}, "epoch is not a setting. Did you mean epochs?"),
        ({"read.nope": 1}, "read.nope is not a setting"),
        ({"epochs": "2.5"}, "epochs is 2.5, but should be a valid integer"),
        ({"epochs": 0}, "epochs is 0, but should be greater than or equal to 1"),
        ({"lr": "nan"}, "lr is 'nan', but should be a finite"),
        ({"split": "latest"}, "should be 'time', 'order'"),
        ({"val_fraction": 0.5, "test_fraction": 0.5}, "nothing to train on"),
    ],
)
def test_a_bad_setting_is_named(settings, message):
    with pytest.raises(InputError, match=re.escape(message)):
        SessionConfig(**merge(settings))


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
