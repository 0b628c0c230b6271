import shutil
import ssl
import subprocess

import pytest

from flakypipe.github import GitHub, GitHubError
from tests.support.github import TOKEN, serving


def says_token(request):
    return 200, {}, {"token": request.headers["Authorization"]}


@pytest.mark.parametrize(("method", "status"), [("GET", 302), ("POST", 307)])
def test_a_redirect_to_another_server_carries_no_credentials(tmp_path, monkeypatch, method, status):
    (tmp_path / "netrc").write_text("default login ann password secret")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))

    def redirects(request):
        target = {"/away": other, "/renamed": f"{api}/here"}.get(request.path)
        return (status, {"Location": target}, b"") if target else says_token(request)

    with serving(says_token) as other, serving(redirects) as api:
        tokens = [GitHub(api, TOKEN).call(method, path)["token"] for path in ("away", "renamed")]
    assert tokens == [None, f"Bearer {TOKEN}"]


def test_a_ci_job_does_not_wait_out_a_rate_limit(monkeypatch):
    monkeypatch.setattr("flakypipe.github.time.sleep", pytest.fail)
    with serving(lambda _: (429, {"retry-after": 3600}, {})) as api, pytest.raises(GitHubError, match="429"):
        GitHub(api, TOKEN).call("GET", "user")


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl on PATH")
def test_a_server_is_trusted_only_if_the_system_trusts_it(tmp_path, monkeypatch):
    make = "openssl req -x509 -newkey rsa:2048 -nodes -keyout key -out cert -subj /CN=a"
    subprocess.run(
        [*make.split(), "-addext", "subjectAltName=IP:127.0.0.1"], cwd=tmp_path, check=True, capture_output=True
    )
    (tls := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain(tmp_path / "cert", tmp_path / "key")
    with serving(says_token, tls) as api:
        with pytest.raises(GitHubError, match="SSLError"):
            GitHub(api, TOKEN).call("GET", "user")
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "cert"))
        assert GitHub(api, TOKEN).call("GET", "user") == {"token": f"Bearer {TOKEN}"}
