"""A real S3 server on loopback: MinIO, from the PATH."""

import secrets
import shutil
from contextlib import suppress

import httpx
import obstore
from obstore.store import S3Store

from tests.support.servers import Process, environment_for, free_port

BUCKET = "draws"


class S3Server(Process):
    def __init__(self, folder):
        assert shutil.which("minio"), "Put conda-forge's minio-server on the PATH."
        address, password = f"127.0.0.1:{free_port()}", secrets.token_hex(12)
        settings = {"ROOT_USER": "tests", "ROOT_PASSWORD": password, "UPDATE": "off", "BROWSER": "off"}
        environment = environment_for({}) | {f"MINIO_{name}": value for name, value in settings.items()}
        command = ["minio", "server", "--quiet", "--address", address, "--certs-dir", "certs", "data"]
        super().__init__(folder, command, environment)
        (self.folder / "data" / BUCKET).mkdir(parents=True, exist_ok=True)
        self.endpoint = f"http://{address}"
        # With all of these given, a client looks for credentials and a region nowhere else.
        self.variables = {
            "AWS_ACCESS_KEY_ID": "tests",
            "AWS_SECRET_ACCESS_KEY": password,
            "AWS_REGION": "us-east-1",
            "AWS_ENDPOINT_URL": self.endpoint,
            "AWS_ALLOW_HTTP": "true",
        }

    def is_ready(self):
        with suppress(httpx.TransportError):
            return httpx.get(f"{self.endpoint}/minio/health/cluster", trust_env=False).is_success

    def new_url(self):
        return f"s3://{BUCKET}/{secrets.token_hex(4)}"

    def files(self, url):
        store = S3Store.from_url(
            url,
            access_key_id="tests",
            secret_access_key=self.variables["AWS_SECRET_ACCESS_KEY"],
            region="us-east-1",
            endpoint=self.endpoint,
            client_options={"allow_http": True},
        )
        return [each["path"] for page in obstore.list(store) for each in page]
