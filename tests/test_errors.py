import pytest

from paretosweep.errors import redact


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("postgresql://ann:p@ss/w0rd@db:5432/x", "postgresql://***@db:5432/x"),
        ("see s3://KEY:SECRET@bucket/a?region=x now", "see s3://***@bucket/a?region=x now"),
        ("https://token@host/a?x=1&sig=abc&y=2", "https://***@host/a?x=1&sig=***&y=2"),
        ("f'https://{user}:{word}@host/?token={t[0]}'", "f'https://{user}:{word}@host/?token={t[0]}'"),
        ("http://host:5000/ann@example", "http://host:5000/ann@example"),
    ],
)
def test_credentials_are_hidden(text, shown):
    assert redact(text) == shown
