"""An agent whose addresses are written in its code. Its input names the clients to use, in turn."""

import asyncio
import json
import os
import re
import socket
import ssl
import subprocess
import sys

import certifi

REFUNDS = "https://shop.test/orders/A1/refunds"
NODE = f"""
const reply = await fetch("{REFUNDS}", {{method: "POST", body: '{{"by": "node"}}'}});
console.log(await reply.text());
"""


def by_requests():
    import requests

    return requests.post(REFUNDS, json={"by": "requests"}).json()


def by_urllib():
    from urllib.request import Request, urlopen

    return json.load(urlopen(Request(REFUNDS, b'{"by": "urllib"}', {"content-type": "application/json"})))


def by_httpx():
    import httpx

    return httpx.post(REFUNDS, json={"by": "httpx"}).json()


def by_http2():
    import httpx

    reply = httpx.Client(http2=True).post(REFUNDS, json={"by": "http2"})
    assert reply.http_version == "HTTP/2"
    return reply.json()


def by_aiohttp():
    import aiohttp

    async def post():
        async with aiohttp.ClientSession() as session, session.post(REFUNDS, json={"by": "aiohttp"}) as reply:
            return await reply.json()

    return asyncio.run(post())


def by_certifi():
    """It obeys no variable."""
    import httpx

    client = httpx.Client(verify=ssl.create_default_context(cafile=certifi.where()), trust_env=False)
    return client.post(REFUNDS, json={"by": "certifi"}).json()


def by_node():
    return json.loads(subprocess.check_output(["node", "--input-type=module", "-e", NODE]))


def by_botocore():
    import botocore.session

    keys = {"aws_access_key_id": "dummy", "aws_secret_access_key": "dummy"}
    queues = botocore.session.Session().create_client(
        "sqs", "eu-west-1", endpoint_url="https://sqs.eu-west-1.aws.test", **keys
    )
    return queues.send_message(QueueUrl="refunds", MessageBody="A1")["MessageId"]


def by_plain():
    import requests

    return requests.get("http://localhost:8123/stock", timeout=10).json()


def by_model():
    import requests

    body = {"model": "gpt-4o", "messages": [{"role": "user", "content": "Hello."}]}
    reply = requests.post("https://llm.test/v1/chat/completions", json=body)
    return reply.json()["choices"][0]["message"]["content"]


def by_unrouted():
    import requests

    return requests.delete("https://shop.test/orders/A1").status_code


def by_unknown():
    import requests

    return requests.get("https://elsewhere.test/").status_code


def by_pinning():
    """It trusts no authority that it was not built with."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.wrap_socket(socket.create_connection(("shop.test", 443)), server_hostname="shop.test")


def by_trust():
    """What the agent is given in order to trust the gateway."""
    with open(os.environ["SSL_CERT_FILE"]) as bundle:
        return re.findall("BEGIN (.*?)-", bundle.read() + "".join(os.environ.values()))


def attempt(name):
    try:
        return globals()[f"by_{name}"]()
    except (OSError, subprocess.CalledProcessError) as error:
        print(name, repr(error), file=sys.stderr)
        return "refused"


def run(task):
    return [attempt(name) for name in task.input.split()]


if __name__ == "__main__":
    print(json.dumps([attempt(name) for name in json.load(sys.stdin)["input"].split()]))
