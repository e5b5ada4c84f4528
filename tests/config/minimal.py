"""The least that a worker needs, for tests to lay their own settings over."""

import pytest

from topstream.config.loading import SettingsError, parse_settings

MINIMAL = {
    "id": "shop",
    "kafka": {"bootstrap.servers": "localhost:9092"},
    "sources": {"requests": {"topics": ["http.requests"]}},
}


def settings_with(source=None, ranking=None, **top_level):
    sections = {
        "sources": {"requests": {"topics": ["http.requests"], **(source or {})}},
        "rankings": {"top": {"source": "requests", "item": "url", **(ranking or {})}},
    }
    return parse_settings(MINIMAL | sections | top_level)


def problems_with(source=None, ranking=None, **top_level):
    with pytest.raises(SettingsError) as caught:
        settings_with(source, ranking, **top_level)
    return caught.value.problems
