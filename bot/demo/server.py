"""SimCord's server, with the demo's script and styles added to its page."""

from pathlib import Path
from typing import Any, ClassVar

from simcord.preview._server import PreviewServer

from subagents.base.zones import find_zone

_STATIC = Path(__file__).with_name("static")
_SCRIPT = str(_STATIC / "demo.js")
_STYLES = str(_STATIC / "demo.css")
_HEAD = """<title>Gofer demo</title>
<link rel="stylesheet" href="/demo.css">
<script type="module" src="/demo.js"></script>"""


class DemoServer(PreviewServer):
    """SimCord's preview server, which also serves the demo's script and styles."""

    _STATIC_FILES: ClassVar = PreviewServer._STATIC_FILES | {
        "/demo.js": _SCRIPT,
        "/demo.css": _STYLES,
    }
    _STATIC_CONTENT_TYPES: ClassVar = PreviewServer._STATIC_CONTENT_TYPES | {_STYLES: "text/css"}

    async def _index(self, request: Any) -> Any:
        """Serve the page with the demo's title, script and styles in its head."""
        response = await super()._index(request)
        response.text = response.text.replace("<title>SimCord Preview</title>", _HEAD)
        return response

    async def _pages(self, request: Any) -> Any:
        """Open a page in the visitor's time zone, which the demo's script has put in a cookie."""
        if self._authorized(request):
            zone = find_zone(request.cookies.get("gofer-zone", ""))
            if zone:
                self.preview.timezone = zone.key
        return await super()._pages(request)
