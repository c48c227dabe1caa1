import json
import re
from pathlib import Path


def page_contents(path):
    """The JSON that a saved report draws."""
    return json.loads(re.search(r'id="data">([^<]*)</script>', Path(path).read_text())[1])
