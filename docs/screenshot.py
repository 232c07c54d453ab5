"""Make docs/dashboard.png, of the demo's blocked run. From the repository's root:

python -m docs.screenshot
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.pages.browser import chromium
from tests.server.serving import serving

with tempfile.TemporaryDirectory() as store:
    demo = [sys.executable, "-m", "seatrial", "demo"]
    subprocess.run(demo, env=os.environ | {"SEATRIAL_STORE": store}, stdout=subprocess.DEVNULL, check=True)
    with serving(store=store) as server, chromium() as browser:
        page = browser.new_page(viewport={"width": 1180, "height": 1000})
        page.goto(f"{server.url}/runs/demo-v2")
        last = page.get_by_role("region", name="Regressed").bounding_box()
        area = {"x": 0, "y": 0, "width": 1180, "height": last["y"] + last["height"] + 24}
        page.screenshot(path=Path(__file__).with_name("dashboard.png"), clip=area, full_page=True)
