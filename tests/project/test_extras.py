"""What someone gets who installs Signoff from a wheel or a git URL, and has no checkout."""

import json
from importlib.metadata import PathDistribution

import pytest

from signoff.domain import extras


@pytest.mark.parametrize(
    ("record", "command"),
    [
        (
            {"url": "https://example.com/signoff.git", "vcs_info": {"vcs": "git", "commit_id": "ab12"}},
            '`pip install "signoff[server] @ git+https://example.com/signoff.git@ab12"`',
        ),
        (
            {"url": "https://example.com/signoff.whl?token=secret", "archive_info": {}},
            '`pip install "signoff[server] @ https://example.com/signoff.whl"`',
        ),
        ({"url": "file:///signoff", "dir_info": {}}, '`pip install "signoff[server] @ file:///signoff"`'),
        (
            {"url": "file:///signoff", "dir_info": {"editable": True}},
            '`pip install ".[server]"` in Signoff\'s checkout',
        ),
        (None, '`pip install ".[server]"` in Signoff\'s checkout'),
    ],
)
def test_an_extra_is_installed_from_where_signoff_came(record, command, tmp_path, monkeypatch):
    if record:
        (tmp_path / "direct_url.json").write_text(json.dumps(record))
    monkeypatch.setattr(extras, "distribution", lambda _: PathDistribution(tmp_path))
    monkeypatch.setattr(extras, "_source", extras._source.__wrapped__)
    assert extras.install_command("server") == command
