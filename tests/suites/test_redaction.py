import pytest

from lightsage.suites.redaction import redacted

PROSE = ["Use the Bearer prefix.", "Send Bearer YOUR_KEY.", "bearer expired", "Basic information"]
PROSE += ["Your password: forgotten?", {"remainingTokens": 42}]


@pytest.mark.parametrize("for_judge", [False, True])
def test_prose_stays_and_credentials_go(for_judge):
    given = ["Bearer xx9yy.zz", "resumeToken: xx9yyzz", "Cookie: sid=xx9", "Basic dXNlcjpwxx9z"]
    given += [
        "Authorization: Basic xx9yyzz",
        {"sessionTokens": ["xx9"]},
        f"eyJxx9{'a' * 9}.{'b' * 20}",
    ]

    assert redacted(PROSE, for_judge=for_judge) == PROSE
    assert "xx9" not in str(redacted(given, for_judge=for_judge))


def test_judge_sees_what_only_sounds_like_a_credential():
    given = {"hasPassword": True, "cookies": ["oat"], "secretMenu": "Bearer token-based"}

    assert redacted(given, for_judge=True) == given
    assert set(redacted(given).values()) == {"[REDACTED]"}
