import base64

import pytest
from pydantic import SecretStr

from lightsage.core.masking import Masker
from lightsage.sandbox.withhold import _holds


@pytest.mark.parametrize("width", [4, 16, 76])
def test_file_with_a_secret_in_wrapped_base64_stays_out_of_the_image(tmp_path, width):
    masker = Masker([("KEY", SecretStr("a-rather-long-secret-value"))])
    forms = [(form.hints, form.pattern) for form in masker.forms]
    for text, held in [("user:a-rather-long-secret-value", True), ("user:a-rather-long", False)]:
        encoded = base64.b64encode(text.encode()).decode()
        lines = (encoded[at : at + width] for at in range(0, len(encoded), width))
        (tmp_path / "login").write_text("\n".join(lines))

        assert _holds(str(tmp_path / "login"), forms, masker.reach) is held
