import pytest

from plmsearch.errors import AccessError, UnavailableError
from plmsearch.rpc.security import Tokens

TOKEN = "a-token-of-some-length"


@pytest.fixture
def path(tmp_path):
    path = tmp_path / "private-name"
    path.write_text(f"# for the pipeline\n{TOKEN}\n")
    return path


@pytest.mark.parametrize(
    "authorization", ["", "Bearer ", "Bearer short", f"Basic {TOKEN}", "Bearer # for the pipeline"]
)
def test_only_a_listed_token_of_full_length_is_accepted(path, authorization):
    tokens = Tokens(path)
    path.write_text(path.read_text() + "short\n")
    tokens.check(f"bearer {TOKEN}")
    with pytest.raises(AccessError):
        tokens.check(authorization)


@pytest.mark.parametrize(
    "replace", [lambda path: None, lambda path: path.mkdir(), lambda path: path.write_bytes(b"\x80\x81")]
)
def test_a_tokens_file_that_cannot_be_read_is_named_in_the_log_and_not_to_callers(path, replace, caplog):
    tokens = Tokens(path)
    path.unlink()
    replace(path)
    with pytest.raises(UnavailableError) as caught:
        tokens.check(f"Bearer {TOKEN}")
    assert str(caught.value) == "tokens cannot be checked now; the server's log has the cause"
    assert str(path) in caplog.text
